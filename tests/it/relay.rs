//! Relaying a turn's request for permission, as every front end does.

use std::time::Duration;

use callboard::{PermissionId, PermissionRequest, Runtime, TurnHandle, agent_fn};
use callboard_actors::Relayed;
use futures::future::{ok, pending};

use crate::support::{soon, until};

/// A turn at its question. Once answered it writes the answer, and then runs until it is stopped.
async fn asking() -> (Runtime, TurnHandle, PermissionId) {
    let agent = agent_fn("asker", |turn| async move {
        turn.write(&turn.ask(PermissionRequest::new("go on", "other")).await?.to_string());
        pending::<callboard::Result<()>>().await
    });
    let runtime = Runtime::builder().agent(agent).start().await.unwrap();
    let turn = runtime.submit_task("asker", "ask").await.unwrap();
    let question = soon(turn.wait(None)).await.unwrap().permission.unwrap().permission_id;
    (runtime, turn, question)
}

#[tokio::test]
async fn a_question_stays_open_until_it_is_answered_and_is_then_not_asked_again() {
    let (_runtime, turn, question) = asking().await;
    assert_eq!(turn.relay(&question, None, ok(None)).await, Ok(Relayed::LeftOpen));
    assert_eq!(soon(turn.relay(&question, Some(Duration::ZERO), pending())).await, Ok(Relayed::Withdrawn));
    assert_eq!(turn.relay(&question, None, ok(Some(true))).await, Ok(Relayed::Answered));
    until(async || turn.wait(Some(Duration::ZERO)).await.unwrap().text == "true").await;
    assert_eq!(turn.relay(&question, None, async { panic!("it was asked again") }).await, Ok(Relayed::Withdrawn));
}

#[tokio::test]
async fn a_question_is_withdrawn_when_somebody_else_decides_though_the_turn_goes_on() {
    let (runtime, turn, question) = asking().await;
    let overtaken = async {
        runtime.permit(turn.session_id(), &question, false).await?;
        pending().await
    };
    assert_eq!(soon(turn.relay(&question, None, overtaken)).await, Ok(Relayed::Withdrawn));
    assert!(!turn.wait(Some(Duration::ZERO)).await.unwrap().done);
}

#[tokio::test]
async fn an_answer_that_comes_too_late_is_no_error() {
    let (runtime, turn, question) = asking().await;
    let late = async { runtime.permit(turn.session_id(), &question, false).await.map(|_| Some(true)) };
    assert_eq!(soon(turn.relay(&question, None, late)).await, Ok(Relayed::Withdrawn));
    until(async || turn.wait(Some(Duration::ZERO)).await.unwrap().text == "false").await;
}
