//! A run whose every branch is at a gate is parked in the store.

use std::time::Duration;

use callboard::{
    Builder, Prompt, Runtime, StopReason, TurnView, agent_fn,
    store::SqliteStore,
    workflows::{Options, Run},
};
use futures::{StreamExt, stream};
use serde_json::json;
use tempfile::TempDir;

use super::{say, with};
use crate::{
    runtime::{Scripted, hang, session, status},
    support::{soon, until},
};

fn gated() -> Run {
    Run::new(json!({"steps": [with(say("a", "echo", "draft"), json!({"gate": true})), say("b", "actor", "a.text")]}))
}

async fn on(folder: &TempDir, builder: Builder) -> Runtime {
    builder.store(SqliteStore::open(folder.path().join("db")).await.unwrap()).start().await.unwrap()
}

async fn at_gate(runtime: &Runtime, run: Run) -> TurnView {
    soon(runtime.submit_run(run).await.unwrap().wait(None)).await.unwrap()
}

pub async fn is_parked(runtime: &Runtime) -> bool {
    let requests = runtime.health().await.unwrap().requests;
    requests.active + requests.waiting == 0
}

async fn allow(runtime: &Runtime, paused: &TurnView) -> TurnView {
    let gate = &paused.permission.as_ref().unwrap().permission_id;
    soon(runtime.permit(&paused.session_id, gate, true).await.unwrap().wait_past(gate, None)).await.unwrap()
}

#[tokio::test]
async fn ten_thousand_runs_at_a_gate_hold_no_permit_and_no_task() {
    let runtime = Scripted::default().builder().start().await.unwrap();
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let before = tasks();
    let paused: Vec<_> = stream::iter(0..10_000).map(|_| at_gate(&runtime, gated())).buffered(40).collect().await;
    until(async || is_parked(&runtime).await).await;
    // The router keeps up to 64 spare session actors.
    until(async || tasks() <= before + 64).await;

    let view = status(&runtime, &paused[0].session_id).await.turn.unwrap();
    assert_eq!((&view.permission, &view.activity), (&paused[0].permission, &paused[0].activity));
    assert_eq!((&view.stop_reason, &view.extra["run_id"]), (&StopReason::Permission, &json!(view.session_id)));
    assert_eq!(allow(&runtime, &paused[0]).await.text, "DRAFT");
}

#[tokio::test]
async fn runs_wake_in_a_full_runtime() {
    let builder = Scripted::default()
        .builder()
        .limits(|limits| (limits.max_concurrent_requests, limits.max_waiting_turns) = (1, 5));
    let runtime = builder.start().await.unwrap();
    let mut paused = Vec::new();
    for _ in 0..12 {
        paused.push(at_gate(&runtime, gated()).await);
        until(async || is_parked(&runtime).await).await;
    }
    hang(&runtime, &session(&runtime).await).await;
    let ends = futures::future::join_all(paused.iter().map(|paused| allow(&runtime, paused))).await;
    assert!(ends.iter().all(|end| end.text == "DRAFT"), "{ends:?}");
}

#[tokio::test]
async fn a_run_is_parked_only_when_every_branch_is_at_a_gate() {
    let release = std::sync::Arc::new(tokio::sync::Notify::new());
    let released = release.clone();
    let slow = agent_fn("slow", move |_| {
        let released = released.clone();
        async move {
            released.notified().await;
            Ok("late")
        }
    });
    let agent = Scripted::default();
    let runtime = agent.builder().agent(slow).start().await.unwrap();
    let gate = |step| with(step, json!({"gate": true}));
    let steps = [say("start", "actor", "go"), gate(say("a", "actor", "x")), gate(say("b", "slow", "y"))];
    let edges = json!([{"from": "start", "to": "a"}, {"from": "start", "to": "b"}]);
    let first = at_gate(&runtime, Run::new(json!({"steps": steps, "edges": edges}))).await;
    assert_eq!(runtime.health().await.unwrap().requests.active, 1);
    release.notify_one();
    until(async || is_parked(&runtime).await).await;

    let second = allow(&runtime, &first).await;
    until(async || is_parked(&runtime).await).await;
    assert_eq!(allow(&runtime, &second).await.extra["steps"]["b"]["text"], "late");
    assert_eq!(agent.notes().iter().filter(|note| matches!(note.as_str(), "go" | "x")).count(), 2);
}

#[tokio::test]
async fn a_parked_run_times_out_or_is_cancelled_with_its_finished_steps_even_after_its_process_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let first = on(&folder, Scripted::default().builder()).await;
    let hurried = gated().with_options(Options::default().with_timeout(Duration::from_secs(2)));
    let paused = [at_gate(&first, hurried).await, at_gate(&first, gated()).await];
    until(async || is_parked(&first).await).await;
    first.shutdown(Duration::ZERO).await;

    let second = on(&folder, Runtime::builder()).await;
    assert!(second.cancel(&paused[1].session_id, None).await.unwrap());
    for (paused, reason) in paused.iter().zip([Some("timeout"), None]) {
        until(async || status(&second, &paused.session_id).await.turn.unwrap().done).await;
        let end = status(&second, &paused.session_id).await.turn.unwrap();
        assert_eq!(
            (end.failure.as_ref().map(|error| error.reason()), &end.extra["steps"]["a"]["text"]),
            (reason, &json!("draft"))
        );
    }
}

#[tokio::test]
async fn a_run_goes_on_in_the_process_that_parked_it_whoever_decides() {
    let (folder, agents) = (tempfile::tempdir().unwrap(), [Scripted::default(), Scripted::default()]);
    let starter = on(&folder, agents[0].builder().adopt_queued_turns(false)).await;
    let other = on(&folder, agents[1].builder()).await;
    let paused = at_gate(&starter, gated()).await;
    until(async || is_parked(&starter).await).await;
    assert_eq!(allow(&other, &paused).await.text, "DRAFT");
    assert!(agents[0].notes().contains(&"draft".into()) && agents[1].notes().is_empty());
}

#[tokio::test]
async fn a_prompt_that_strays_into_a_failed_run_repeats_no_step() {
    let (folder, agent) = (tempfile::tempdir().unwrap(), Scripted::default());
    let file = folder.path().join("notes.txt");
    std::fs::write(&file, "notes").unwrap();
    let runtime = agent.builder().start().await.unwrap();
    let failed = at_gate(&runtime, Run::new(json!({"steps": [say("a", "actor", "fail")]}))).await;
    for prompt in [Prompt::new("why?"), Prompt::new("why?").with_file(&file), Prompt::new("continue").with_file(&file)]
    {
        let refusal = runtime.prompt(&failed.session_id, prompt).await.unwrap_err();
        assert!(refusal.message().contains("takes only the prompt"), "{refusal}");
    }
    assert_eq!(agent.notes().iter().filter(|note| *note == "fail").count(), 1);

    let first = runtime.journal(&failed.session_id, 0, 1).await.unwrap();
    assert!(json!(first[0])["event"]["job"].is_object() && json!(first[0])["event"].get("attachments").is_none());
    let refusal = runtime.delegate("callboard:workflow", Prompt::new("run").with_file(&file)).await.unwrap_err();
    assert!(refusal.message().contains("only serves other tools"), "{refusal}");
}

#[tokio::test]
async fn a_run_keeps_its_place_while_a_function_works_beside_its_gate() {
    let slow = callboard::specialists::Specialist::function("slow", |_| std::future::pending());
    let runtime = Runtime::builder().specialist(slow).start().await.unwrap();
    let steps = [
        say("start", "echo", "go"),
        with(say("a", "echo", "x"), json!({"gate": true})),
        json!({"id": "b", "specialist": "slow"}),
    ];
    let edges = json!([{"from": "start", "to": "a"}, {"from": "start", "to": "b"}]);
    at_gate(&runtime, Run::new(json!({"steps": steps, "edges": edges}))).await.permission.unwrap();
    let requests = runtime.health().await.unwrap().requests;
    assert_eq!((requests.active, requests.waiting), (1, 0));
}
