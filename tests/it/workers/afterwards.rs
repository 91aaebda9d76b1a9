//! How a worker's words are kept apart, and what becomes of those that follow its answer.

use callboard::{StatusQuery, StopReason};

use super::*;

fn message(id: &str, text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": {"type": "text", "text": text}})
}

fn state(state: &str) -> Value {
    json!({"method": "_claude/sdkMessage", "params": {"message": {"subtype": "session_state_changed", "state": state}}})
}

fn background(names: &[&str]) -> Value {
    let tasks: Vec<_> = names.iter().map(|name| json!({"description": name})).collect();
    json!({"method": "_claude/sdkMessage", "params": {"message": {"subtype": "background_tasks_changed", "tasks": tasks}}})
}

/// Claude's way with a command in the background, which ends at the cue `done`.
fn tests_in_the_background() -> String {
    play(json!([
        state("running"), background(&["the tests"]), message("1", "Started."), answer("end_turn"), state("idle"),
        {"await": "done"},
        background(&[]), state("running"), message("2", "3 failed."), {"ask": call("fix", "edit", json!({}))},
        state("idle"),
    ]))
}

/// The turn that follows `earlier` unasked, once it has ended or asks.
async fn sequel(rig: &Rig, earlier: &TurnView) -> TurnView {
    let latest = async || rig.runtime.status(&earlier.session_id, StatusQuery::default()).await.unwrap().turn.unwrap();
    until(async || latest().await.request_id != earlier.request_id).await;
    let turn = rig.runtime.turn(&earlier.session_id, &latest().await.request_id).await.unwrap();
    soon(turn.wait(None)).await.unwrap()
}

#[tokio::test]
async fn messages_stay_apart_and_the_last_is_the_answer() {
    let rig = Rig::new(&[]).await;
    let look = call("1", "read", json!({"status": "completed"}));
    for steps in [
        json!(["I will look.", look, "# Res", "ult"]),
        json!([message("a", "I will look."), message("b", "# Res"), look, message("b", "ult")]),
    ] {
        let turn = rig.task(play(steps)).await;
        assert_eq!((turn.text.as_str(), &turn.extra["answer"]), ("I will look.\n\n# Result", &json!("# Result")));
    }
}

#[tokio::test]
async fn an_answer_that_is_longer_than_a_page_is_pointed_at() {
    let rig = Rig::with(&[], json!({}), json!({"limits": {"maxResultChars": 2000}})).await;
    let turn = rig.task(play(json!([message("a", "So."), message("b", &"x".repeat(2001))]))).await;
    assert_eq!((turn.extra.get("answer"), &turn.extra["answerOffset"]), (None, &json!(5)));
}

#[tokio::test]
async fn a_notice_is_a_warning_and_no_part_of_the_answer() {
    let rig = Rig::new(&[]).await;
    let notice = json!({"sessionUpdate": "notice", "severity": "warning", "title": "Old model", "description": "Mind"});
    let turn = rig.task(play(json!([notice, "ok"]))).await;
    assert_eq!((turn.text.as_str(), &turn.warnings[..]), ("ok", &["Old model: Mind".to_owned()][..]));
    assert!(rig.heard("initialize")[0]["clientCapabilities"]["session"]["notices"].is_object());
}

#[tokio::test]
async fn text_that_trails_the_answer_stays_with_its_turn() {
    let rig = Rig::new(&[]).await;
    let session = rig.session().await;
    rig.say(&session, "first").await;
    let turn = rig.say(&session, play(json!(["The total is ", answer("end_turn"), 20, "42."]))).await;
    assert_eq!((turn.text.as_str(), &turn.extra["answer"]), ("The total is 42.", &json!("The total is 42.")));
    // Now that it is known to trail, its text need not look unfinished.
    assert_eq!(rig.say(&session, play(json!(["4", answer("end_turn"), 20, "2"]))).await.text, "42");
    assert_eq!(rig.say(&session, "next").await.text, "next");
}

#[tokio::test]
async fn a_first_answer_that_may_go_on_is_waited_for() {
    for (start, rest) in [("The tot", "al is 42."), ("It is 3.", "14.")] {
        let turn = Rig::new(&[]).await.task(play(json!([start, answer("end_turn"), 20, rest]))).await;
        assert_eq!(turn.text, format!("{start}{rest}"));
    }
}

#[tokio::test]
async fn later_work_is_a_turn_of_its_own_under_the_policy() {
    for (policy, chosen) in [("allow", "allow_once"), ("deny", "reject_once"), ("ask", "allow_once")] {
        let rig = Rig::with(&[], json!({"permissions": policy}), json!({})).await;
        let first = rig.task(tests_in_the_background()).await;
        assert_eq!(first.text, "Started.");
        assert_has(first.warnings.join("\n"), &["in the background (the tests)"]);
        rig.cue("done");
        let mut later = sequel(&rig, &first).await;
        assert_eq!(later.permission.is_some(), policy == "ask");
        if let Some(permission) = later.permission.take() {
            let turn = rig.runtime.permit(&first.session_id, &permission.permission_id, true).await.unwrap();
            later = soon(turn.finished()).await.unwrap();
        }
        assert_eq!(later.text, format!("3 failed.\n\n{chosen}"));
        assert_eq!(rig.say(&first.session_id, "next").await.text, "next");
        assert_eq!(rig.heard("session/prompt").len(), 2);
    }
}

#[tokio::test]
async fn later_words_are_kept_from_an_agent_that_never_says_what_it_does() {
    let rig = Rig::new(&[]).await;
    let first = rig.task(play(json!(["Done.", answer("end_turn"), {"await": "go"}, "Or not."]))).await;
    rig.cue("go");
    assert_eq!(sequel(&rig, &first).await.text, "Or not.");
}

#[tokio::test]
async fn the_end_of_a_command_that_outlived_its_turn_is_shown() {
    let rig = Rig::new(&[]).await;
    let end = json!({"sessionUpdate": "tool_call_update", "toolCallId": "make", "status": "failed"});
    let start = call("make", "execute", json!({"status": "in_progress"}));
    let first = rig.task(play(json!([start, "Building.", answer("end_turn"), {"await": "go"}, end]))).await;
    assert_has(first.warnings.join("\n"), &["in the background (make)"]);
    rig.cue("go");
    let receipt = sequel(&rig, &first).await.outcome.receipt.unwrap();
    assert_eq!(receipt["toolCalls"], json!([{"title": "make", "kind": "execute", "status": "failed"}]));
}

#[tokio::test]
async fn a_task_is_not_finished_while_its_background_work_is_pending() {
    let rig = Rig::with(&[], json!({"permissions": "allow"}), json!({})).await;
    let task = rig.runtime.submit_task("w", tests_in_the_background()).await.unwrap();
    let activity = async || task.wait(Some(Duration::ZERO)).await.unwrap().activity;
    until(async || activity().await.is_some_and(|text| text.ends_with("background work: the tests"))).await;
    rig.cue("done");
    let turn = soon(task.finished()).await.unwrap();
    assert_eq!((turn.text.as_str(), turn.warnings.len()), ("Started.\n\n3 failed.\n\nallow_once", 0));
}

#[tokio::test]
async fn a_task_whose_background_work_never_ends_fails() {
    let rig = Rig::with(&[], json!({"silenceTimeoutMs": 1000}), json!({})).await;
    let error = rig.failure(tests_in_the_background()).await;
    assert_eq!((error.reason(), rig.health().await.restarts), ("worker_silent", 0));
    assert_has(error, &["the tests"]);
}

#[tokio::test]
async fn a_request_that_follows_a_cancel_is_denied_whatever_the_policy() {
    let rig = Rig::with(&[], json!({"permissions": "allow"}), json!({})).await;
    let late = json!({"ask": call("1", "edit", json!({}))});
    let steps = json!(["waiting", "until cancelled", answer("cancelled"), {"await": "go"}, late]);
    let turn = rig.begin(&rig.session().await, &play(steps)).await;
    turn.cancel().await.unwrap();
    soon(turn.finished()).await.unwrap();
    rig.cue("go");
    let heard = || std::fs::read_to_string(rig.folder.path().join("heard")).unwrap();
    until(async || heard().contains(r#""optionId":"reject_once""#)).await;
}

#[tokio::test]
async fn a_cancel_that_leaves_a_command_running_closes_the_workers_session() {
    for (status, closes) in [("in_progress", 1), ("completed", 0)] {
        let rig = Rig::new(&["--close", "--resume"]).await;
        let (session, command) = (rig.session().await, call("1", "execute", json!({"status": status})));
        let turn =
            rig.begin(&session, &play(json!([command, "waiting", "until cancelled", answer("cancelled")]))).await;
        turn.cancel().await.unwrap();
        assert_eq!(soon(turn.finished()).await.unwrap().stop_reason, StopReason::Cancelled);
        assert!(rig.say(&session, "recall").await.text.starts_with("play"));
        assert_eq!((rig.heard("session/close").len(), rig.heard("session/resume").len()), (closes, closes));
    }
}
