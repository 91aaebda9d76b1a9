//! `callboard store copy`.

use callboard::store::SqliteStore;
use callboard_actors::store::{Filter, Store};
use serde_json::{Value, json};

use super::{Database, open};
use crate::support::{Home, Model, Server, soon, until};

async fn copy(home: &Home, url: &str) -> (Option<i32>, Value) {
    let output = soon(home.command(&["store", "copy", "--json", "--to", url]).output()).await.unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

async fn say(server: &mut Server, session: &Value, prompt: &str) -> Value {
    server.call("sessions_prompt", json!({"sessionId": session, "prompt": prompt})).await["text"].take()
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn sessions_arrive_whole_and_a_second_copy_adds_only_what_is_new() {
    let (database, model) = (Database::new().await, Model::start().await);
    let (home, url) = (Home::new(model.config(json!({}))), database.url());
    let mut old = home.serve().await;
    let (talk, long, busy) = (old.session("model").await, old.session("echo").await, old.session("model").await);
    say(&mut old, &talk, "a \0 b").await;
    for turn in 0..40 {
        say(&mut old, &long, &turn.to_string()).await;
    }
    for _ in 0..210 {
        old.session("echo").await;
    }
    old.call("sessions_prompt", json!({"sessionId": busy, "prompt": "hang", "waitMs": 0})).await;
    let source = SqliteStore::open(home.path().join("state/callboard.db")).await.unwrap();
    let id = busy.as_str().unwrap().into();
    until(async || source.session(&id).await.unwrap().unwrap().state.open[0].text_len > 0).await;
    let report = |copied: u64, present: u64, busy: &[&Value], diverged: &[&Value]| json!({"copied": copied, "present": present, "busy": busy, "diverged": diverged, "sourceChanged": false});
    assert_eq!(copy(&home, &url).await, (Some(1), report(212, 0, &[&busy], &[])));

    old.call("sessions_cancel", json!({"sessionId": busy})).await;
    say(&mut old, &talk, "c").await;
    assert_eq!(copy(&home, &url).await, (Some(0), report(2, 211, &[], &[])));
    let target = open(&url).await;
    let everything = Filter { limit: 1000, ..Filter::default() };
    let sessions = source.list(&everything).await.unwrap();
    assert_eq!(target.list(&everything).await.unwrap(), sessions);
    for id in sessions.iter().map(|session| &session.info.id) {
        let journal = source.journal(id, 0, 1000).await.unwrap();
        assert_eq!(target.journal(id, 0, 1000).await.unwrap(), journal);
        for turn in journal.iter().filter_map(|entry| entry.request_id.as_ref()) {
            assert_eq!(target.finished_turn(id, turn).await.unwrap(), source.finished_turn(id, turn).await.unwrap());
        }
    }

    let mut new = Server::ready(home.command(&["serve", "--store", &url])).await;
    assert_eq!(say(&mut new, &talk, "recall").await, "a \0 b|a \0 b|c|c|recall");
    assert_eq!(copy(&home, &url).await, (Some(0), report(0, 213, &[], &[])));
    say(&mut old, &talk, "elsewhere").await;
    assert_eq!(copy(&home, &url).await, (Some(1), report(0, 212, &[], &[&talk])));
}

#[tokio::test]
async fn a_copy_with_no_source_or_no_target_says_which() {
    let home = Home::new(json!({}));
    for (target, advice) in [("sqlite", "--to"), ("postgres:///work", "--from")] {
        let (status, error) = copy(&home, target).await;
        assert!(status == Some(2) && error["error"].as_str().unwrap().contains(advice), "{error}");
    }
    assert!(!home.path().join("state").exists());
}
