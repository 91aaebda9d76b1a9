//! The config file's keys.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{
    assert_unbroken, callboard, of_this_release, read_json, releases,
    schema::{narrowings, without_wording},
    write_json_once,
};
use crate::support::{Home, Model, soon};

async fn schema() -> Value {
    let output = callboard(&Home::new(json!({})), &["init", "--schema"]).await;
    without_wording(&serde_json::from_slice(&output.stdout).unwrap())
}

#[tokio::test]
async fn every_released_key_takes_the_values_that_it_took() {
    let today = schema().await;
    for release in releases() {
        assert_unbroken(&release, &narrowings(&read_json(&release.join("config.schema.json")), &today, "config"));
    }
}

/// The config also has the other names of keys and values, which the schema does not list.
#[tokio::test]
async fn a_released_config_with_every_key_still_loads_and_answers() {
    let (home, model) = (Home::new(json!({})), Model::start().await);
    let url = model.config(json!({}))["providers"]["local"]["baseUrl"].take();
    let url = url.as_str().unwrap();
    for release in releases() {
        // A variable can stand only in a string.
        let config = std::fs::read_to_string(release.join("config.jsonc")).unwrap();
        let config = config.replace(r#""MOCK_PORT""#, url.rsplit(':').next().unwrap());
        std::fs::write(home.path().join("callboard.json"), config).unwrap();
        std::fs::copy(release.join("recipe.json"), home.path().join("recipe.json")).unwrap();
        let run = async |args: &[&str]| {
            let mut command = home.command(args);
            let output = soon(command.env("MOCK_URL", url).stdin(Stdio::null()).output()).await.unwrap();
            assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        let turn: Value = serde_json::from_str(&run(&["run", "places", "--json"]).await).unwrap();
        assert!(turn["text"] == "places" && turn["agentId"] == "writer" && turn["model"] == "small", "{turn}");
        run(&["workflow", "check", "whole"]).await;
        assert_eq!(run(&["workflow", "run", "filed", "--set", "line=curtain"]).await.trim(), "curtain");
    }
}

#[tokio::test]
#[ignore = "writes fixtures; run it once, at a release"]
async fn capture_this_release() {
    write_json_once(&of_this_release("config.schema.json"), &schema().await);
}
