//! Other processes that are stopped, inside a commit or outside one.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::{assert_has, ended, health, lock_store, signal, under_way};
use crate::support::{Home, Model, Server, until};

/// Stops `server` at a moment when it does not hold the store's lock.
fn freeze(home: &Home, server: &Server) {
    let _held = lock_store(home);
    signal(server, Signal::STOP);
    // The signal takes a moment to reach each thread, and the writer could take the lock in it.
    let threads = || std::fs::read_dir(format!("/proc/{}/task", server.child.id().unwrap())).unwrap().flatten();
    while threads()
        .any(|thread| std::fs::read_to_string(thread.path().join("stat")).is_ok_and(|stat| !stat.contains(") T ")))
    {
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[tokio::test]
async fn a_lock_that_is_never_released_fails_calls_and_a_cancel_still_stops_the_work() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({})));
    let mut server = home.serve().await;
    let running = under_way(&mut server, json!({"prompt": "hang"})).await;

    let held = lock_store(&home);
    let refused = server.call("tasks_delegate", json!({"prompt": "refused", "waitMs": 1000})).await;
    assert_eq!(refused["data"]["reason"], "store_failed");
    assert_has(&health(&mut server).await["problem"], &["locked by another process"]);
    assert_has(&server.call("sessions_cancel", running.clone()).await, &["the running turn was stopped"]);
    until(async || model.open() == 0).await;

    drop(held);
    until(async || health(&mut server).await["healthy"] == true).await;
    assert_eq!(ended(&mut server, &running).await["stopReason"], "cancelled");
    assert_eq!(model.heard(), ["hang"]);
}

#[tokio::test]
async fn a_server_starts_beside_one_that_is_stuck_in_its_set_up() {
    let home = Home::new(json!({}));
    home.serve().await.finish().await;
    let setup = std::fs::File::open(home.path().join("state/callboard.db-nodes/setup")).unwrap();
    setup.lock().unwrap();
    let mut server = home.serve().await;
    assert_has(&health(&mut server).await["problem"], &["locked by another process"]);
    drop(setup);
    assert_eq!(server.call("tasks_delegate", json!({"agentId": "echo", "prompt": "hi"})).await["text"], "hi");
}

#[tokio::test]
async fn a_frozen_process_loses_its_turns_and_is_fenced_when_it_wakes() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"limits": {"leaseMs": 3000}})));
    let (mut frozen, mut other) = (home.serve().await, home.serve().await);
    let running = under_way(&mut frozen, json!({"prompt": "hang"})).await;
    freeze(&home, &frozen);
    assert_eq!(ended(&mut other, &running).await["stopReason"], "interrupted");
    until(async || health(&mut other).await["warnings"].to_string().contains("suspended")).await;

    signal(&frozen, Signal::CONT);
    until(async || model.open() == 0).await;
    assert_eq!(ended(&mut frozen, &running).await["stopReason"], "interrupted");
    assert_eq!(frozen.call("tasks_delegate", json!({"prompt": "awake"})).await["text"], "awake");
}

#[tokio::test]
async fn a_turn_ends_by_its_timeout_though_its_holder_is_frozen() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"limits": {"leaseMs": 600_000}})));
    let (mut frozen, mut other) = (home.serve().await, home.serve().await);
    let running = frozen.call("tasks_delegate", json!({"prompt": "hang", "timeout": 2000, "waitMs": 0})).await;
    freeze(&home, &frozen);
    assert_eq!(ended(&mut other, &running).await["failure"]["data"]["type"], "TIMEOUT");
}

#[tokio::test]
async fn processes_that_sleep_together_keep_their_turns() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"limits": {"leaseMs": 4000}})));
    let (mut holder, mut other) = (home.serve().await, home.serve().await);
    let running = under_way(&mut holder, json!({"prompt": "hang"})).await;
    [&holder, &other].into_iter().for_each(|server| freeze(&home, server));
    // Time itself is the condition: they sleep for longer than a lease, and the holder wakes last.
    tokio::time::sleep(Duration::from_secs(5)).await;
    signal(&other, Signal::CONT);
    tokio::time::sleep(Duration::from_secs(1)).await;
    signal(&holder, Signal::CONT);
    assert_eq!(other.call("sessions_cancel", running.clone()).await["cancelled"], true);
    assert_eq!(ended(&mut other, &running).await["stopReason"], "cancelled");
}
