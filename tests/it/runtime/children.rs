//! Turns that start turns, budgets, and turns that outlast their process.

use std::time::Duration;

use callboard::{
    Agent, Builder, PermissionRequest, Price, Prompt, Reply, Result, StatusQuery, StopReason, Turn, agent_fn,
    async_trait,
};

use super::{Scripted, sharing::on};
use crate::support::{PATIENCE, soon, until};

/// Adds `boss`, which hands each `;`-separated part of its prompt to `actor` in turn, or `deeper` to itself.
fn with_boss(agent: &Scripted) -> Builder {
    let boss = agent_fn("boss", |turn| async move {
        for task in turn.prompt().split(';') {
            turn.write(&turn.delegate(if task == "deeper" { "boss" } else { "actor" }, task).await?.text);
        }
        Ok(())
    });
    agent.builder().agent(boss).limits(|limits| limits.max_concurrent_requests = 1)
}

#[tokio::test]
async fn children_run_on_the_parents_admission_and_ask_through_it() {
    let runtime = with_boss(&Scripted::default()).start().await.unwrap();
    let asked = soon(runtime.delegate("boss", "a;ask go")).await.unwrap();
    let turn = runtime.permit(&asked.session_id, &asked.permission.unwrap().permission_id, true).await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().text, "Atrue");
    assert_eq!(runtime.delegate("boss", "deeper").await.unwrap_err().reason(), "too_deep");
}

#[tokio::test]
async fn cancelling_the_parent_cancels_the_child() {
    let agent = Scripted::default();
    let runtime = with_boss(&agent).start().await.unwrap();
    let turn = runtime.submit_task("boss", "hang").await.unwrap();
    until(async || agent.notes().contains(&"hang".into())).await;
    turn.cancel().await.unwrap();
    until(async || agent.notes() == ["created", "hang", "dropped", "told", "closed"]).await;
}

#[tokio::test]
async fn a_budget_covers_all_that_a_turn_starts() {
    let job = Prompt::new("spend 60;spend 60;spend 60");
    let runtime = with_boss(&Scripted::default()).price("p/m", Price::new(1e6, 0.0)).start().await.unwrap();
    for capped in [
        job.clone().with_budget(|budget| budget.max_tokens = Some(100)),
        job.clone().with_budget(|budget| budget.max_cost_usd = Some(100.0)),
    ] {
        let turn = runtime.delegate("boss", capped).await.unwrap();
        assert_eq!(
            (&turn.stop_reason, turn.usage.unwrap().input_tokens, turn.cost_usd),
            (&StopReason::Budget, 120, Some(120.0))
        );
    }

    let unpriced = with_boss(&Scripted::default()).start().await.unwrap();
    let turn = unpriced.delegate("boss", job.with_budget(|budget| budget.max_cost_usd = Some(1.0))).await.unwrap();
    assert!(turn.stop_reason == StopReason::EndTurn && turn.warnings[0].contains("prices"));
}

struct Gated;

#[async_trait]
impl Agent for Gated {
    fn id(&self) -> &str {
        "gated"
    }

    fn is_resumable(&self) -> bool {
        true
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        let child = turn.delegate("actor", Prompt::new("once").with_idempotency_key("step")).await?;
        if turn.attempt() == 1 {
            turn.write("before, ");
        }
        let allowed = turn.gate("gate", PermissionRequest::new("go on?", "gate")).await?;
        Ok(format!("{} {allowed} {}", child.text, turn.attempt()).into())
    }
}

#[tokio::test]
async fn a_gate_outlasts_restarts_and_is_answered_while_no_runtime_runs_it() {
    let (folder, agent) = (tempfile::tempdir().unwrap(), Scripted::default());
    let first = on(&folder, agent.builder().agent(Gated)).await;
    let asked = first.delegate("gated", "go").await.unwrap();
    let (id, question) = (&asked.session_id, asked.permission.as_ref().unwrap());
    first.shutdown(Duration::ZERO).await;

    let second = on(&folder, agent.builder().agent(Gated)).await;
    let turn = second.turn(id, &asked.request_id).await.unwrap();
    until(async || turn.wait(None).await.unwrap().activity.as_deref() != Some("waiting to be resumed")).await;
    assert_eq!(turn.wait(None).await.unwrap().permission.as_ref(), Some(question));
    second.shutdown(Duration::ZERO).await;

    on(&folder, agent.builder()).await.permit(id, &question.permission_id, true).await.unwrap();
    let last = on(&folder, agent.builder().agent(Gated)).await;
    let turn = last.status(id, StatusQuery::default().with_wait(PATIENCE)).await.unwrap().turn.unwrap();
    assert_eq!(turn.text, "before, ONCE true 3");
    assert_eq!(agent.notes().iter().filter(|note| *note == "once").count(), 1);
}
