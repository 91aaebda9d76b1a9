//! From plain words to a run.

use std::sync::{Arc, Mutex};

use callboard::{Runtime, TurnView, providers::tool_fn, specialists::Specialist, workflows::Run};
use serde_json::{Value, json};

use super::{assert_has, say, thinking, with};
use crate::support::soon;

/// Composes with an agent that gives these drafts in turn, and gives the prompts that it got too.
async fn compose(drafts: Vec<Value>) -> (Runtime, TurnView, Vec<String>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let composer = thinking(move |prompt| {
        let mut log = log.lock().unwrap();
        log.push(prompt.to_owned());
        drafts[log.len() - 1].clone()
    });
    let scoped = |name: &str, scope: &str| Specialist::prompted(name, "p").with_scope(scope);
    let tool = tool_fn("ring_bell", "Rings.", |_: callboard::JsonObject| async { Ok("rung") });
    let runtime =
        composer.specialists([scoped("ours", "house"), scoped("theirs", "other")]).tool(tool).start().await.unwrap();
    let run = Run::compose("greet the name").with_input(json!({"name": "Ada"})).with_scope("house");
    let turn = soon(runtime.submit_run(run).await.unwrap().wait(None)).await.unwrap();
    let heard = heard.lock().unwrap().clone();
    (runtime, turn, heard)
}

fn greeting(reference: &str) -> Value {
    json!({"name": "greet", "steps": [say("hello", "echo", reference)]})
}

#[tokio::test]
async fn a_faulty_draft_is_repaired_stored_and_run() {
    let (runtime, turn, heard) = compose(vec![greeting("payload.nmae"), greeting("payload.name")]).await;
    assert_eq!((&*turn.text, &turn.extra["recipe"]["name"]), ("Ada", &json!("greet")));
    assert_has(&heard[0], &["greet the name", "\"classify\"", "\"ours\"", "ring_bell"]);
    assert_has(&heard[1], &["steps[0].inputs.prompt: \"payload.nmae\" leads nowhere"]);
    assert!(!heard[0].contains("theirs"));

    let again = Run::new(runtime.recipe("greet").await.unwrap()).with_input(json!({"name": "Bo"}));
    assert_eq!(runtime.submit_run(again).await.unwrap().finished().await.unwrap().text, "Bo");
    assert!(runtime.as_caller(callboard::Caller::named("stranger")).recipe("greet").await.is_err());
}

#[tokio::test]
async fn repairs_are_bounded_and_a_draft_cannot_choose_its_scope() {
    let grasping = json!({"scope": "other", "steps": [{"id": "a", "specialist": "theirs"}]});
    let (_, turn, heard) = compose(vec![grasping; 3]).await;
    assert_has(turn.failure.as_ref().unwrap(), &["in 3 drafts", "steps[0].specialist"]);
    assert_eq!(heard.len(), 3);
}

#[tokio::test]
async fn missing_capabilities_are_named_and_nothing_runs() {
    let (_, turn, _) = compose(vec![with(greeting("x"), json!({"missing": ["send a fax"]}))]).await;
    let failure = turn.failure.as_ref().unwrap();
    assert!(failure.reason() == "missing_capabilities" && failure.message().contains("send a fax"));
    assert!(!turn.extra.contains_key("steps"));
}

#[tokio::test]
async fn a_composed_gate_goes_to_the_caller() {
    let steps = [with(say("a", "echo", "x"), json!({"gate": true})), say("b", "echo", "y")];
    let (_, turn, _) = compose(vec![json!({"steps": steps})]).await;
    assert!(!turn.done && turn.permission.unwrap().gate);
}
