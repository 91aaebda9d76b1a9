//! Servers that come and go, and a client that never reads stderr.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use super::{assert_has, ended, health, signal};
use crate::support::{Home, Server, example, soon};

#[tokio::test]
async fn prompts_that_reached_no_agent_stay_queued() {
    let slow = "echo >> starts; until test -e go; do sleep 0.05; done; exec \"$0\"";
    let home =
        Home::new(json!({"workers": {"w": {"command": "sh", "args": ["-c", slow, example("scripted-worker")]}}}));
    let starts = || std::fs::read(home.path().join("starts")).unwrap_or_default().len();
    let mut server = home.serve().await;
    let (id, mut turns) = (server.session("w").await, Vec::new());
    for prompt in ["one", "two", "three"] {
        turns.push(server.call("sessions_prompt", json!({"sessionId": id, "prompt": prompt, "waitMs": 0})).await);
    }
    crate::support::until(async || starts() == 1).await;
    server.child.kill().await.unwrap();

    for _ in 0..3 {
        let mut asking = home.serve().await;
        asking.request("tools/list", json!({})).await;
        asking.finish().await;
    }
    assert_eq!(starts(), 1, "a server that was only asked for its tools took up work");
    let mut leaving = home.serve().await;
    health(&mut leaving).await;
    crate::support::until(async || starts() == 2).await;
    leaving.finish().await;

    std::fs::write(home.path().join("go"), "").unwrap();
    let mut server = home.serve().await;
    assert_eq!(ended(&mut server, &turns[0]).await["text"], "three");
    for (turn, text) in turns.iter().zip(["one", "two"]) {
        assert_eq!(
            server.call("sessions_status", json!({"sessionId": id, "requestId": turn["requestId"]})).await["text"],
            text
        );
    }
}

#[tokio::test]
async fn log_lines_are_dropped_when_nobody_reads_them() {
    let home = Home::new(json!({"store": "memory"}));
    let mut command = home.command(&["serve"]);
    command.env("CALLBOARD_LOG", "trace").stderr(Stdio::piped());
    let mut server = Server::ready(command).await;
    for _ in 0..1000 {
        assert_eq!(server.call("tasks_delegate", json!({"agentId": "echo", "prompt": "hi"})).await["text"], "hi");
    }
    assert_has(&health(&mut server).await["warnings"], &["were dropped"]);
    signal(&server, Signal::TERM);
    assert!(soon(server.child.wait()).await.unwrap().success());
}
