//! A run whose process is killed or stopped.

use std::time::Duration;

use callboard::{Event, Runtime, store::SqliteStore, workflows::Run};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::{Web, assert_has, callboard, say, serve, summarize, with};
use crate::support::{Server, soon, until};

/// Starts a run, and kills the server once the model has stalled on it.
pub async fn kill_at_stall(mut server: Server, web: &Web, steps: Value) -> Value {
    let id = server.call("workflow_run", json!({"recipe": {"steps": steps}, "waitMs": 0})).await["sessionId"].take();
    until(async || web.asked("STALL") == 1).await;
    server.child.kill().await.unwrap();
    id
}

pub async fn ending(server: &mut Server, id: &Value) -> Value {
    server.call("sessions_status", json!({"sessionId": id, "waitMs": 25_000})).await
}

#[tokio::test]
async fn a_run_killed_between_steps_finishes_without_a_repeated_model_call() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    let steps =
        [summarize("a", "one"), with(summarize("b", "a.summary"), json!({"gate": true})), summarize("c", "b.summary")];
    let mut first = serve(&home).await;
    let paused = first.call("workflow_run", json!({"recipe": {"steps": steps}})).await;
    first.child.kill().await.unwrap();

    // A server with only the core tools answers the gate and takes the run up.
    let (mut second, id) = (home.serve().await, &paused["sessionId"]);
    assert_eq!(ending(&mut second, id).await["permission"], paused["permission"]);
    let permit = json!({"sessionId": id, "permissionId": paused["permission"]["permissionId"], "allow": true});
    let turn = second.call("sessions_permit", permit).await;
    assert!(turn["result"]["summary"] == "sum(sum(sum(one)))" && turn["steps"]["a"]["summary"] == "sum(one)", "{turn}");
    assert_eq!((web.asked(""), &turn["usage"]["inputTokens"]), (3, &json!(30)));
}

#[tokio::test]
async fn a_model_call_that_was_cut_off_is_the_only_one_made_again() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    let each = with(summarize("each", "item"), json!({"for_each": ["two", "STALL", "three"], "max_parallel": 1}));
    let id = kill_at_stall(serve(&home).await, &web, json!([summarize("a", "one"), each])).await;
    let (out, _) = callboard(&home, 0, &["workflow", "run", "--continue", id.as_str().unwrap()]).await;
    assert_has(out, &["sum(two)", "sum(STALL)", "sum(three)"]);
    assert_eq!(["one\n", "two", "STALL", "three"].map(|text| web.asked(text)), [1, 1, 2, 1]);
}

#[tokio::test]
async fn an_agents_step_that_was_cut_off_is_repeated_only_on_request() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    let id = kill_at_stall(serve(&home).await, &web, json!([summarize("a", "one"), say("b", "model", "STALL")])).await;
    let mut server = serve(&home).await;
    let stopped = ending(&mut server, &id).await;
    assert!(stopped["stopReason"] == "interrupted" && stopped["steps"]["a"].is_object(), "{stopped}");
    assert_has(&stopped["failure"]["error"], &["side effects", "workflow_run with run_id"]);
    assert_eq!(web.asked(""), 2);

    let turn = server.call("workflow_run", json!({"run_id": id})).await;
    assert_eq!((&turn["text"], web.asked("")), (&json!("m heard STALL"), 3));
}

async fn on_disk(folder: &tempfile::TempDir) -> Runtime {
    Runtime::builder().store(SqliteStore::open(folder.path().join("runs.db")).await.unwrap()).start().await.unwrap()
}

fn gated() -> Run {
    Run::new(json!({"steps": [with(say("a", "echo", "draft"), json!({"gate": true})), say("b", "echo", "a.text")]}))
}

#[tokio::test]
async fn a_shutdown_does_not_wait_for_a_gate_and_leaves_it_open() {
    let folder = tempfile::tempdir().unwrap();
    let first = on_disk(&folder).await;
    let paused = soon(first.submit_run(gated()).await.unwrap().wait(None)).await.unwrap();
    soon(first.shutdown(Duration::from_secs(3600))).await;

    let (second, gate) = (on_disk(&folder).await, paused.permission.unwrap().permission_id);
    let turn = second.permit(&paused.session_id, &gate, true).await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().text, "draft");
}

#[tokio::test]
async fn a_view_of_a_run_is_never_older_than_its_events() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = on_disk(&folder).await;
    for _ in 0..30 {
        let turn = runtime.submit_run(gated()).await.unwrap();
        let mut entries = turn.events();
        while let Some(entry) = soon(entries.try_next()).await.unwrap() {
            let view = turn.wait(Some(Duration::ZERO)).await.unwrap();
            match entry.event {
                Event::PermissionAsked(asked) => {
                    assert!(view.permission.is_some());
                    runtime.permit(turn.session_id(), &asked.permission_id, true).await.unwrap();
                }
                Event::Finished(_) => assert!(view.done),
                _ => {}
            }
        }
    }
}
