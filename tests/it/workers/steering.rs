//! `steer`, for each sort of agent.

use std::sync::Arc;

use callboard::{Event, StopReason, agent_fn};
use tokio::sync::Semaphore;

use super::*;
use crate::support::Model;

/// How each steering prompt of `session` reached its agent.
async fn ways(runtime: &Runtime, session: &SessionId) -> Vec<String> {
    let journal = runtime.journal(session, 0, 1000).await.unwrap().into_iter();
    journal
        .filter_map(|entry| if let Event::Steered { through, .. } = entry.event { Some(through.into()) } else { None })
        .collect()
}

#[tokio::test]
async fn a_worker_with_a_steering_method_gets_it_without_a_cancel() {
    let rig = Rig::new(&["--steering"]).await;
    let session = rig.session().await;
    let running = rig.begin(&session, &play(json!(["waiting", {"await": "go"}, ", done"]))).await;
    let steered = rig.runtime.submit(&session, Prompt::new("use tabs").steering()).await.unwrap();
    assert_eq!(steered.request_id(), running.request_id());
    until(async || ways(&rig.runtime, &session).await == ["steering_method"]).await;
    rig.cue("go");
    assert_eq!(soon(steered.finished()).await.unwrap().text, "waiting, done");
    assert_eq!(rig.heard("_session/steering")[0]["prompt"][0]["text"], "use tabs");
    assert_eq!((rig.heard("session/cancel").len(), rig.heard("session/prompt").len()), (0, 1));
}

#[tokio::test]
async fn any_other_worker_is_cancelled_and_prompted_again_in_the_same_turn_ahead_of_the_queue() {
    let rig = Rig::new(&[]).await;
    let session = rig.session().await;
    let running = rig.begin(&session, "wait").await;
    let queued = rig.runtime.submit(&session, "recall").await.unwrap();
    let turn = rig.say(&session, Prompt::new("use tabs").steering()).await;
    assert_eq!((&turn.request_id, &turn.stop_reason), (running.request_id(), &StopReason::EndTurn));
    assert_eq!((turn.text.as_str(), &turn.extra["answer"]), ("waiting, stopped\n\nuse tabs", &json!("use tabs")));
    assert_eq!(soon(queued.finished()).await.unwrap().text, "wait|use tabs");
    assert_eq!(ways(&rig.runtime, &session).await, ["cancel_and_prompt"]);
    assert_eq!(rig.say(&session, Prompt::new("nothing runs").steering()).await.text, "nothing runs");
}

#[tokio::test]
async fn a_background_task_is_steered_from_a_process_that_lacks_its_agent() {
    let home = home(&[], json!({}));
    let mut server = home.serve().await;
    let task = server.call("tasks_delegate", json!({"prompt": "wait", "background": true, "waitMs": 0})).await;
    until(async || home.path().join("waiting").exists()).await;
    std::fs::write(home.path().join("callboard.json"), "{}").unwrap();
    printed(&home, &["sessions", "steer", task["sessionId"].as_str().unwrap(), "use", "tabs"]).await;
    let task = settled(&mut server, &task).await;
    assert_eq!(
        (&task["answer"], &task["success"], &task["status"]),
        (&json!("use tabs"), &json!(true), &json!("closed"))
    );
}

#[tokio::test]
async fn a_model_gets_it_before_its_next_request_and_later_turns_have_it_in_its_place() {
    let model = Model::start().await;
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let tool = callboard::providers::tool_fn("hold", "Waits.", move |_: callboard::JsonObject| {
        let held = held.clone();
        async move { Ok(held.acquire().await.map(|_| "held").unwrap()) }
    });
    let config: Config = model.config(json!({"store": "memory"})).to_string().parse().unwrap();
    let runtime = config.builder().await.unwrap().tool(tool).start().await.unwrap();
    let session = runtime.create_session("model").await.unwrap().session_id;
    let running = runtime.submit(&session, "call hold").await.unwrap();
    until(async || running.wait(Some(Duration::ZERO)).await.unwrap().activity.as_deref() == Some("running hold")).await;
    runtime.submit(&session, Prompt::new("use tabs").steering()).await.unwrap();
    gate.add_permits(1);
    assert_eq!(soon(running.finished()).await.unwrap().text, "use tabs");
    assert_eq!(model.heard(), ["call hold", "use tabs"]);
    assert_has(
        runtime.prompt(&session, "recall").await.unwrap().text,
        &["held|(no answer yet)|use tabs|use tabs|recall"],
    );
    assert_eq!(ways(&runtime, &session).await, ["next_request"]);
}

#[tokio::test]
async fn one_that_the_agent_never_took_in_runs_next_unless_the_turn_was_stopped() {
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let deaf = agent_fn("deaf", move |turn| {
        let held = held.clone();
        async move {
            held.acquire().await.unwrap().forget();
            Ok(turn.prompt().to_owned())
        }
    });
    let runtime = Runtime::builder().agent(deaf).start().await.unwrap();
    let steered = async || {
        let task = runtime.submit_task("deaf", "first").await.unwrap();
        runtime.submit(task.session_id(), Prompt::new("late").steering()).await.unwrap()
    };
    let stopped = steered().await;
    stopped.cancel().await.unwrap();
    let view = runtime.status(stopped.session_id(), Default::default()).await.unwrap();
    assert_eq!(view.session.status, callboard::SessionStatus::Closed);
    assert_has(&view.turn.unwrap().warnings[0], &["before its agent had heard"]);

    let task = steered().await;
    gate.add_permits(2);
    let first = soon(task.finished()).await.unwrap();
    assert_has(&first.warnings[0], &["runs as the next turn"]);
    let query = callboard::StatusQuery::default().with_wait(crate::support::PATIENCE);
    let late = runtime.status(task.session_id(), query).await.unwrap().turn.unwrap();
    assert!(late.text == "late" && first.next.unwrap().contains(late.request_id.as_str()));
}
