use std::process::Stdio;

use serde_json::json;

use super::{delegation, home};
use crate::support::{Home, soon, until};

#[tokio::test]
async fn end_of_input_answers_what_is_in_flight_and_exits() {
    let (model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let stuck = server.send("tools/call", delegation("model", "hang")).await;
    until(async || model.open() == 1).await;
    let quick = server.send("tools/call", delegation("echo", "hi")).await;
    server.stdin = None;
    assert_eq!(server.result(quick).await["text"], "hi");
    assert_eq!(server.result(stuck).await["data"]["reason"], "interrupted");
    assert!(server.finish().await.success());
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_interrupts_running_turns_and_exits_with_input_still_open() {
    use crate::support::process::{Signal, signal};
    let (model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let stuck = server.send("tools/call", delegation("model", "hang")).await;
    until(async || model.open() == 1).await;
    signal(server.child.id().unwrap(), Signal::TERM);
    assert_eq!(server.result(stuck).await["data"]["reason"], "interrupted");
    assert!(soon(server.child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_wrong_config_is_named_on_stderr_with_status_two() {
    for (config, words) in [
        (json!({"limits": {"maxConcurentRequests": 1}}), ["limits.maxConcurentRequests", "\"maxConcurrentRequests\""]),
        (json!({"defaultAgentId": "nobody"}), ["defaultAgentId", "echo"]),
        (json!({"roots": ["${CALLBOARD_UNSET}"]}), ["roots[0]", "CALLBOARD_UNSET"]),
    ] {
        let output = Home::new(config).command(&["serve"]).stdin(Stdio::null()).output().await.unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2)
                && output.stdout.is_empty()
                && words.iter().all(|word| stderr.contains(word)),
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn a_config_file_in_the_working_directory_is_not_read() {
    let home = Home::new(json!("not even an object"));
    let output = home.command(&["serve"]).env_remove("CALLBOARD_CONFIG").stdin(Stdio::null()).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}
