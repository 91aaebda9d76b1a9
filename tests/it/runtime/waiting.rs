//! Waiting for a person costs no capacity, and no caller can take it all.

use std::time::Duration;

use callboard::{Caller, Runtime, TurnView, workflows::FanOut};

use super::{Scripted, hang, session};
use crate::support::{soon, until};

async fn start(running: usize, waiting: usize) -> Runtime {
    let builder = Scripted::default().builder();
    builder
        .limits(|limits| (limits.max_concurrent_requests, limits.max_waiting_turns) = (running, waiting))
        .start()
        .await
        .unwrap()
}

async fn counts(runtime: &Runtime) -> (usize, usize) {
    let requests = runtime.health().await.unwrap().requests;
    (requests.active, requests.waiting)
}

async fn allow(runtime: &Runtime, asking: &TurnView) -> callboard::TurnHandle {
    runtime.permit(&asking.session_id, &asking.permission.as_ref().unwrap().permission_id, true).await.unwrap()
}

#[tokio::test]
async fn turns_that_wait_for_a_person_have_a_bound_of_their_own() {
    let runtime = start(1, 60).await;
    let mut asking = Vec::new();
    for _ in 0..60 {
        asking.push(runtime.delegate("actor", "ask go").await.unwrap());
    }
    assert_eq!(counts(&runtime).await, (0, 60));
    assert_eq!(runtime.delegate("echo", "hi").await.unwrap().text, "hi");

    // Past that bound a turn keeps the place that it runs in.
    asking.push(runtime.delegate("actor", "ask go").await.unwrap());
    assert_eq!(counts(&runtime).await, (1, 60));
    assert_eq!(runtime.delegate("echo", "hi").await.unwrap_err().reason(), "overloaded");
    runtime.cancel(&asking.remove(0).session_id, None).await.unwrap();
    until(async || counts(&runtime).await == (0, 60)).await;
    for turn in &asking {
        assert_eq!(soon(allow(&runtime, turn).await.finished()).await.unwrap().text, "true");
    }
    assert_eq!(counts(&runtime).await, (0, 0));
}

#[tokio::test]
async fn answered_turns_go_on_in_a_full_runtime_but_not_all_at_once() {
    let then_hang = callboard::agent_fn("slow", |turn| async move {
        turn.ask(callboard::PermissionRequest::new("go", "edit")).await?;
        turn.write("going");
        std::future::pending::<callboard::Result<()>>().await
    });
    let runtime = start(1, 9).await;
    runtime.add_agent(then_hang).unwrap();
    let asking = [runtime.delegate("slow", "a").await.unwrap(), runtime.delegate("slow", "b").await.unwrap()];
    let busy = hang(&runtime, &session(&runtime).await).await;
    let text = async |turn: &callboard::TurnHandle| turn.wait(Some(Duration::ZERO)).await.unwrap().text;

    let first = allow(&runtime, &asking[0]).await;
    until(async || text(&first).await == "going").await;
    let second = allow(&runtime, &asking[1]).await;
    assert_eq!((counts(&runtime).await, text(&second).await), ((2, 1), String::new()));
    busy.cancel().await.unwrap();
    until(async || text(&second).await == "going").await;
}

#[tokio::test]
async fn a_parent_waits_only_when_all_its_children_do() {
    let runtime = start(2, 9).await;
    runtime.add_agent(callboard::agent_fn("slow", |_| std::future::pending::<callboard::Result<()>>())).unwrap();
    for (targets, expected) in [(["actor", "actor"], (0, 1)), (["actor", "slow"], (1, 0))] {
        let turn = runtime.submit_fanout(FanOut::new(targets), "ask go").await.unwrap();
        soon(turn.wait(None)).await.unwrap().permission.unwrap();
        until(async || counts(&runtime).await == expected).await;
        turn.cancel().await.unwrap();
    }
}

#[tokio::test]
async fn one_of_several_callers_cannot_lock_out_the_rest() {
    let runtime = start(50, 9).await;
    let callers = ["ann", "bo"].map(Caller::named);
    runtime.expect_callers(&callers);
    let [ann, bo] = callers.map(|caller| runtime.as_caller(caller));
    let admitted = async |runtime: &Runtime| {
        let mut count = 0;
        while runtime.submit_task("actor", "hang").await.is_ok() {
            count += 1;
        }
        count
    };
    assert_eq!((admitted(&ann).await, admitted(&bo).await), (38, 12));
}

#[tokio::test]
async fn prompts_that_queue_behind_a_question_wait_too() {
    let runtime = start(3, 9).await;
    let id = session(&runtime).await;
    let busy = hang(&runtime, &id).await;
    let (asking, early) = (runtime.submit(&id, "ask go").await.unwrap(), runtime.submit(&id, "early").await.unwrap());
    busy.cancel().await.unwrap();
    let asking = soon(asking.wait(None)).await.unwrap();
    until(async || counts(&runtime).await == (0, 2)).await;
    let late = runtime.submit(&id, "late").await.unwrap();
    assert_eq!(counts(&runtime).await, (0, 3));

    allow(&runtime, &asking).await;
    assert_eq!(
        [soon(early.finished()).await.unwrap().text, soon(late.finished()).await.unwrap().text],
        ["EARLY", "LATE"]
    );
}
