//! Recipes through the library.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use callboard::{
    Error, Runtime, StopReason, agent_fn,
    workflows::{Options, Run},
};
use serde_json::json;
use tokio::sync::{Barrier, Semaphore};

use super::{assert_has, ran, run, say, summarize, thinking, with};
use crate::support::{soon, until};

#[tokio::test]
async fn branches_run_side_by_side_on_one_admission_and_join() {
    let both = Arc::new(Barrier::new(2));
    let meet = agent_fn("meet", move |turn| {
        let both = both.clone();
        async move {
            both.wait().await;
            Ok(turn.prompt().to_uppercase())
        }
    });
    let runtime =
        Runtime::builder().agent(meet).limits(|limits| limits.max_concurrent_requests = 1).start().await.unwrap();
    let join = json!({"id": "c", "agentId": "echo", "inputs": {"prompt": ["a.text", "b.text"]}});
    let recipe = json!({
        "steps": [say("a", "meet", "payload.word"), say("b", "meet", "right"), join],
        "edges": [{"from": "a", "to": "c"}, {"src": "b", "dst": "c"}],
    });
    let turn = run(&runtime, recipe, json!({"word": "left"})).await;
    assert_eq!((&*turn.text, &turn.extra["run_id"]), (r#"["LEFT","RIGHT"]"#, &json!(turn.session_id)));
}

#[tokio::test]
async fn a_condition_chooses_a_branch_and_only_an_or_join_follows_it() {
    let runtime = Runtime::builder().start().await.unwrap();
    for (join, word, steps) in
        [("or", "up", vec!["a", "high", "end"]), ("or", "x", vec!["a", "low", "end"]), ("and", "up", vec!["a", "high"])]
    {
        let end = with(say("end", "echo", "e"), json!({"join": join}));
        let recipe = json!({
            "steps": [say("a", "echo", "payload.word"), say("high", "echo", "h"), say("low", "echo", "l"), end],
            "edges": [
                {"from": "a", "to": "high", "when": "text == 'up'"}, {"from": "a", "to": "low", "when": "text != 'up'"},
                {"from": "high", "to": "end"}, {"from": "low", "to": "end"},
            ],
        });
        let turn = run(&runtime, recipe, json!({"word": word})).await;
        assert_eq!((ran(&turn), turn.warnings.len()), (steps, usize::from(join == "and")));
    }
}

#[tokio::test]
async fn a_loop_that_never_passes_ends_at_max_visits_and_says_so() {
    let runtime = thinking(|_| json!({"summary": "long"})).start().await.unwrap();
    let recipe = json!({
        "max_visits": 4,
        "steps": [summarize("cut", "t"), say("publish", "echo", "cut.summary")],
        "edges": [{"from": "cut", "to": "cut", "when": "summary == 'long'"}, {"from": "cut", "to": "publish"}],
    });
    let turn = run(&runtime, recipe, json!({})).await;
    assert_eq!(
        (&turn.stop_reason, ran(&turn), turn.usage.unwrap().input_tokens),
        (&StopReason::MaxTurns, vec!["cut"], 40)
    );
    assert_has(&turn.warnings[0], &["max_visits (4)"]);
}

#[tokio::test]
async fn a_map_keeps_the_order_and_its_bound_and_a_cancel_reaches_its_items() {
    // Each item under way holds a clone.
    let (door, held) = (Arc::new(Semaphore::new(0)), Arc::new(()));
    let (inner, weak, most) = (door.clone(), Arc::downgrade(&held), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let slow = agent_fn("slow", move |turn| {
        let (door, held) = (inner.clone(), weak.upgrade());
        seen.fetch_max(weak.strong_count() - 1, Ordering::Relaxed);
        async move {
            door.acquire().await.unwrap().forget();
            drop(held);
            Ok(turn.prompt().to_owned())
        }
    });
    let runtime = Runtime::builder().agent(slow).start().await.unwrap();
    let each = with(say("each", "slow", "item"), json!({"for_each": "payload.list", "max_parallel": 3}));
    let list: Vec<String> = (0..20).map(|number| number.to_string()).collect();
    let recipe = json!({"steps": [each], "result": "each.items.*.text"});
    let start = async || {
        let turn = runtime.submit_run(Run::new(recipe.clone()).with_input(json!({"list": list}))).await.unwrap();
        until(async || Arc::strong_count(&held) == 4).await;
        turn
    };

    let turn = start().await;
    door.add_permits(20);
    assert_eq!(
        (&soon(turn.finished()).await.unwrap().extra["result"], most.load(Ordering::Relaxed)),
        (&json!(list), 3)
    );

    let turn = start().await;
    turn.cancel().await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().stop_reason, StopReason::Cancelled);
    until(async || Arc::strong_count(&held) == 1).await;
}

#[tokio::test]
async fn every_fault_is_reported_with_its_place_before_anything_runs() {
    let runtime = thinking(|_| panic!("a step ran")).start().await.unwrap();
    let recipe = json!({
        "steps": [
            summarize("summary", "payload.none"),
            {"id": "b", "specialist": "clasify", "inputs": {}},
            {"id": "c", "specialist": "respond", "inputs": {"item": "sumary.text"}, "gaet": true},
            say("d", "nobody", "summary.text"),
            say("island", "echo", "x"),
        ],
        "edges": [
            {"from": "summary", "to": "b", "when": "summary = 1"}, {"from": "b", "to": "c"}, {"from": "c", "to": "d"},
            {"from": "d", "to": "b"},
        ],
    });
    let faults = [
        "steps[0].inputs.text: \"payload.none\" leads nowhere",
        "steps[1].specialist: there is no specialist \"clasify\"; did you mean \"classify\"?",
        "steps[2].gaet: unknown key",
        "steps[2].inputs.item: \"sumary.text\"",
        "steps[2].inputs: respond needs the input \"tone\"",
        "steps[3].agentId: there is no agent",
        "steps[3].inputs.prompt: \"summary.text\": the step gives no field \"text\"",
        "steps[4]: the step \"island\" is unreachable",
        "edges[0].when: ",
        "edges[3]: the loop from \"d\" back to \"b\" is unguarded",
    ];
    assert_has(runtime.submit_run(Run::new(recipe)).await.unwrap_err(), &faults);
    let astray = json!({"steps": [say("first", "echo", "x")], "edges": [{"from": "first", "to": "frist"}]});
    assert_has(runtime.check_recipe(&astray.into()).unwrap_err(), &["edges[0].to: there is no step \"frist\""]);
    assert!(runtime.list(Default::default()).await.unwrap().sessions.is_empty());
}

#[tokio::test]
async fn a_failed_run_is_continued_from_the_item_that_failed() {
    let calls = Arc::new(AtomicUsize::new(0));
    let count = calls.clone();
    let flaky = agent_fn("flaky", move |turn| {
        let fails = count.fetch_add(1, Ordering::Relaxed) == 2;
        async move { if fails { Err(Error::agent("out of order")) } else { Ok(turn.prompt().to_owned()) } }
    });
    let runtime = Runtime::builder().agent(flaky).start().await.unwrap();
    let each = with(say("each", "flaky", "item"), json!({"for_each": ["x", "y", "z"], "max_parallel": 1}));
    let failed =
        run(&runtime, json!({"steps": [say("a", "flaky", "w"), each], "result": "each.items.*.text"}), json!({})).await;
    assert_has(failed.failure.as_ref().unwrap(), &["step \"each\": item 1: out of order", failed.session_id.as_str()]);
    assert_has(runtime.prompt(&failed.session_id, "hello?").await.unwrap_err(), &["run of a workflow"]);
    for _ in 0..2 {
        let turn =
            runtime.continue_run(&failed.session_id, Options::default()).await.unwrap().finished().await.unwrap();
        assert_eq!(
            (&turn.extra["result"], ran(&turn), calls.load(Ordering::Relaxed)),
            (&json!(["x", "y", "z"]), vec!["a", "each"], 5)
        );
    }
}

#[tokio::test]
async fn a_gate_outlasts_the_deadline_of_a_permission_and_a_denial_stops_the_run() {
    let runtime = Runtime::builder().limits(|limits| limits.permission_timeout_ms = 1).start().await.unwrap();
    let recipe =
        json!({"steps": [with(say("a", "echo", "draft"), json!({"gate": "Send it?"})), say("b", "echo", "a.text")]});
    for (allow, stop, steps) in [(true, StopReason::EndTurn, vec!["a", "b"]), (false, StopReason::Refusal, vec!["a"])] {
        let paused = run(&runtime, recipe.clone(), json!({})).await;
        let gate = paused.permission.unwrap();
        assert_eq!((&*gate.title, &gate.detail), ("Send it?", &json!({"text": "draft"})));
        let turn = runtime.turn(&paused.session_id, &paused.request_id).await.unwrap();
        assert!(!turn.wait_past(&gate.permission_id, Some(std::time::Duration::from_millis(50))).await.unwrap().done);
        let turn =
            runtime.permit(&paused.session_id, &gate.permission_id, allow).await.unwrap().finished().await.unwrap();
        assert_eq!((&turn.stop_reason, ran(&turn)), (&stop, steps));
    }
}

#[tokio::test]
async fn a_budget_covers_every_step_and_the_run_can_go_on_with_another() {
    let runtime = thinking(|_| json!({"summary": "s"})).start().await.unwrap();
    let recipe = json!({"steps": [summarize("a", "t"), summarize("b", "t"), summarize("c", "t"), summarize("d", "t")]});
    let options = Options::default().with_budget(|budget| budget.max_tokens = Some(25));
    let turn = runtime.submit_run(Run::new(recipe).with_options(options)).await.unwrap().finished().await.unwrap();
    assert_eq!((&turn.stop_reason, ran(&turn), turn.usage.unwrap().input_tokens), (&StopReason::Budget, vec!["a"], 20));
    let turn = runtime.continue_run(&turn.session_id, Options::default()).await.unwrap().finished().await.unwrap();
    assert_eq!((&turn.stop_reason, ran(&turn).len()), (&StopReason::EndTurn, 4));
}

#[tokio::test]
async fn a_step_that_keeps_delegating_meets_the_depth_limit() {
    let deeper = agent_fn("deeper", |turn| async move { turn.delegate("deeper", "on").await.map(|child| child.text) });
    let runtime = Runtime::builder().agent(deeper).start().await.unwrap();
    let turn = run(&runtime, json!({"steps": [say("a", "deeper", "go")]}), json!({})).await;
    assert_eq!(turn.failure.as_ref().unwrap().reason(), "too_deep");
}
