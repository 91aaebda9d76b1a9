//! The examples that the README points to.

use serde_json::json;
use tokio::process::Command;

use super::home;
use crate::support::{Server, example, soon};

#[tokio::test]
async fn the_demo_applies_the_better_change_recovers_from_a_killed_worker_and_uses_the_configured_model() {
    let (model, home) = home(json!({})).await;
    let demo = Command::new(example("demo")).env("CALLBOARD_CONFIG", home.path().join("callboard.json")).output();
    let output = soon(demo).await.unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert!(shown.contains("and the test fails") && shown.contains("tree has: The curtain rises at eight"), "{shown}");
    assert!(shown.contains("answers \"The show goes on.\"") && shown.contains("restarts 1"), "{shown}");
    assert!(shown.contains(&format!("says \"{}\"", model.heard()[0])), "{shown}");
}

#[tokio::test]
async fn a_custom_agent_is_served_over_mcp() {
    let mut server = Server::ready(Command::new(example("custom_agent"))).await;
    let turn = server.call("tasks_delegate", json!({"prompt": "one two three"})).await;
    assert_eq!(turn["text"], "Counting… 3 words, after 0 earlier messages.");
    assert!(server.finish().await.success());
}
