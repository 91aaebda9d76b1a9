//! The binary of the last release of store format 1, on one store with today's.

use std::process::Stdio;

use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    cluster::Database,
    support::{Home, Model, Server, assert_has, soon, until},
};

#[tokio::test]
#[ignore = "needs the released binary: tests/it/release/run-beside"]
async fn the_release_shares_a_file_while_it_lives_and_then_refuses_it() {
    share("sqlite").await;
}

#[tokio::test]
#[ignore = "needs the released binary: tests/it/release/run-beside"]
async fn the_release_shares_a_database_while_it_lives_and_then_refuses_it() {
    share(&Database::new().await.url()).await;
}

async fn share(store: &str) {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"store": store, "limits": {"leaseMs": 3000}})));
    let released = || home.program(std::env::var_os("CALLBOARD_RELEASED_BIN").unwrap(), &["serve"]);
    let (mut old, mut new) = (Server::ready(released()).await, home.serve().await);

    let talk = old.session("model").await;
    let say = |prompt: &str| json!({"sessionId": talk, "prompt": prompt});
    old.call("sessions_prompt", say("one")).await;
    new.call("sessions_prompt", say("two")).await;
    assert_eq!(old.call("sessions_prompt", say("recall")).await["text"], "one|one|two|two|recall");

    let answers = join_all([tasks(&mut old, "old"), tasks(&mut new, "new")]).await.concat();
    assert_all_are_read(&mut old, &answers).await;
    cancel(&mut old, &mut new).await;
    cancel(&mut new, &mut old).await;

    let unknown_to_it = json!({"prompt": "later", "background": true});
    assert_eq!(new.call("tasks_delegate", unknown_to_it.clone()).await["data"]["reason"], "mixed_versions");

    let running = hang(&mut old).await;
    let queued = json!({"sessionId": running["sessionId"], "prompt": "queued", "waitMs": 0});
    old.call("sessions_prompt", queued).await;
    old.child.kill().await.unwrap();
    let waited = json!({"sessionId": running["sessionId"], "waitMs": 30_000});
    assert_eq!(new.call("sessions_status", waited).await["text"], "queued");
    let cut_off = new.call("sessions_status", running).await;
    assert!(cut_off["stopReason"] == "interrupted" && cut_off["text"] == "so far", "{cut_off}");

    until(async || new.call("tasks_delegate", unknown_to_it.clone()).await["text"] == "later").await;
    let refused = soon(released().stdin(Stdio::null()).output()).await.unwrap();
    assert!(!refused.status.success());
    assert_has(String::from_utf8_lossy(&refused.stderr), &["a newer Callboard", "upgrade"]);
    assert_all_are_read(&mut new, &answers).await;

    let mut heard = model.heard();
    heard.retain(|prompt| prompt != "hang");
    assert_eq!(heard.iter().collect::<std::collections::HashSet<_>>().len(), heard.len(), "a prompt ran twice");
}

/// Runs forty tasks at once, and gives their results.
async fn tasks(server: &mut Server, name: &str) -> Vec<Value> {
    let (mut calls, mut answers) = (Vec::new(), Vec::new());
    for number in 0..40 {
        calls.push(server.start("tasks_delegate", json!({"prompt": format!("{name} {number}")})).await);
    }
    for (number, call) in calls.into_iter().enumerate() {
        answers.push(server.result(call).await);
        assert_eq!(answers[number]["text"], format!("{name} {number}"));
    }
    answers
}

async fn assert_all_are_read(server: &mut Server, answers: &[Value]) {
    for answer in answers {
        let stored = server.call("sessions_status", json!({"sessionId": answer["sessionId"]})).await;
        assert_eq!((&stored["text"], &stored["stopReason"]), (&answer["text"], &answer["stopReason"]));
    }
}

/// Starts a turn that never ends, and names it once its first text is stored.
async fn hang(server: &mut Server) -> Value {
    let session = server.session("model").await;
    let turn = server.call("sessions_prompt", json!({"sessionId": session, "prompt": "hang", "waitMs": 0})).await;
    let turn = json!({"sessionId": session, "requestId": turn["requestId"]});
    until(async || server.call("sessions_status", turn.clone()).await["activity"] == "answering").await;
    turn
}

async fn cancel(runner: &mut Server, other: &mut Server) {
    let turn = hang(runner).await;
    assert_eq!(other.call("sessions_cancel", turn.clone()).await["cancelled"], true);
    until(async || runner.call("sessions_status", turn.clone()).await["stopReason"] == "cancelled").await;
}
