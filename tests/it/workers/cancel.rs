use callboard::{ErrorKind, StopReason};

use super::*;

#[tokio::test]
async fn a_cancel_reaches_the_worker_and_keeps_the_text_and_the_process() {
    let rig = Rig::new(&[]).await;
    let session = rig.session().await;
    let turn = rig.begin(&session, "wait").await;
    assert!(turn.cancel().await.unwrap());
    let turn = soon(turn.finished()).await.unwrap();
    assert!(turn.text.starts_with("waiting") && turn.receipt.is_some() && turn.stop_reason == StopReason::Cancelled);
    assert_eq!(rig.say(&session, "recall").await.text, "wait");
    assert_eq!((rig.heard("session/cancel").len(), rig.health().await.restarts), (1, 0));
}

#[tokio::test]
async fn what_a_worker_says_long_after_a_cancel_does_not_reach_the_next_turn() {
    let rig = Rig::with(&[], json!({}), json!({"limits": {"cancelGraceMs": 30_000}})).await;
    let session = rig.session().await;
    rig.begin(&session, "linger").await.cancel().await.unwrap();
    assert_eq!((rig.say(&session, "next").await.text, rig.health().await.restarts), ("next".into(), 0));
}

#[tokio::test]
async fn a_worker_that_ignores_a_cancel_is_restarted_and_other_sessions_are_told() {
    let rig = Rig::with(&["--resume"], json!({}), json!({"limits": {"cancelGraceMs": 200}})).await;
    let (deaf, other) = (rig.session().await, rig.session().await);
    let bystander = rig.begin(&other, "wait").await;
    let turn = rig.begin(&deaf, "deaf").await;
    let pid = rig.health().await.pid.unwrap();
    turn.cancel().await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().stop_reason, StopReason::Cancelled);

    let told = soon(bystander.finished()).await.unwrap_err();
    assert_eq!(told.reason(), "worker_crashed");
    assert_has(told, &["ignored a cancel"]);
    assert_eq!(
        (rig.say(&deaf, "recall").await.text, rig.say(&other, "recall").await.text),
        ("deaf".into(), "wait".into())
    );
    assert_eq!((is_alive(pid), rig.health().await.restarts), (false, 1));
}

#[cfg(unix)]
#[tokio::test]
async fn a_timeout_replaces_a_frozen_worker_even_if_the_prompt_cannot_be_written() {
    let rig = Rig::with(&["--resume"], json!({}), json!({"limits": {"cancelGraceMs": 100}})).await;
    let session = rig.session().await;
    let pid = rig.say(&session, "pid").await.text.parse().unwrap();
    signal(pid, Signal::STOP);
    let fills_the_pipe = Prompt::new("x".repeat(500_000)).with_timeout(Duration::from_secs(2));
    assert_eq!(soon(rig.runtime.prompt(&session, fills_the_pipe)).await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!((rig.say(&session, "recall").await.text, is_alive(pid)), ("pid".into(), false));
}

#[tokio::test]
async fn the_watchdog_stops_a_silent_turn_but_not_a_long_one() {
    let rig = Rig::with(&[], json!({"silenceTimeoutMs": 2000}), json!({})).await;
    let (error, long) = tokio::join!(rig.failure("wait"), rig.task("tick"));
    assert_eq!((error.kind(), error.reason(), long.text.as_str()), (ErrorKind::Timeout, "worker_silent", "done"));
    assert_eq!(rig.heard("session/cancel").len(), 1);
}

#[tokio::test]
async fn a_turn_can_be_cancelled_while_its_worker_starts() {
    let rig = Rig::new(&["--wait-for-login"]).await;
    let turn = rig.runtime.submit_task("w", "hello").await.unwrap();
    until(async || rig.health().await.pid.is_some()).await;
    let pid = rig.health().await.pid.unwrap();
    turn.cancel().await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().stop_reason, StopReason::Cancelled);
    soon(rig.runtime.shutdown(Duration::ZERO)).await;
    assert!(!is_alive(pid));
}
