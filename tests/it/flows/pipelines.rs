//! Templates, `when` on a step, recipes that call recipes, and gates that stand alone.

use std::{sync::Arc, time::Duration};

use callboard::{
    Caller, Decision, Runtime, StopReason, TurnView, agent_fn,
    workflows::{Options, Run},
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{
    Web, assert_has, callboard,
    crashes::{ending, kill_at_stall},
    failures::{go_on, moody},
    gates::is_parked,
    ran, run, say, serve, summarize, with,
};
use crate::support::{soon, until};

fn call(id: &str, recipe: &str, word: &str) -> Value {
    json!({"id": id, "workflow": recipe, "inputs": {"word": word}})
}

fn for_each(recipe: &str, list: Value) -> Value {
    with(call("each", recipe, "item"), json!({"for_each": list}))
}

async fn decide(runtime: &Runtime, paused: &TurnView, decision: Decision) -> TurnView {
    let gate = &paused.permission.as_ref().unwrap_or_else(|| panic!("{paused:?}")).permission_id;
    soon(runtime.decide(&paused.session_id, gate, decision).await.unwrap().wait_past(gate, None)).await.unwrap()
}

#[tokio::test]
async fn a_template_is_checked_before_the_run_and_what_fills_it_stays_text() {
    let runtime = Runtime::builder().start().await.unwrap();
    let worded = |id: &str, text: &str| json!({"id": id, "agentId": "echo", "inputs": {"prompt": {"template": text}}});
    let recipe =
        json!({"steps": [worded("a", "Fix {{payload.title}}"), worded("b", "{{a.text}}|{{run.id}}|{{run.date}}")]});
    let turn = run(&runtime, recipe, json!({"title": "{{payload.secret}}", "secret": "no"})).await;
    let began = runtime.session(&turn.session_id).await.unwrap().created_at;
    let day = &jiff::Timestamp::from_millisecond(began as i64).unwrap().to_string()[..10];
    assert_eq!(turn.text, format!("Fix {{{{payload.secret}}}}|{}|{day}", turn.session_id));

    let faulty = Run::new(json!({"steps": [worded("a", "{{b.text}} {{payload.none}}"), worded("b", "{{a.txt}}")]}));
    assert_has(runtime.submit_run(faulty).await.unwrap_err(), &["not known yet", "leads nowhere", "no field \"txt\""]);
}

#[tokio::test]
async fn when_skips_a_step_or_an_element_and_the_run_goes_on() {
    let runtime = moody().0.start().await.unwrap();
    let recipe = json!({"steps": [
        with(say("never", "moody", "bad"), json!({"when": "payload.list.length > 5"})),
        with(say("each", "moody", "item.word"), json!({"for_each": "payload.list", "when": "item.n > 1"})),
        with(say("neither", "moody", "bad"), json!({"when": "never.text", "gate": true})),
    ]});
    let turn = run(&runtime, recipe, json!({"list": [{"n": 1}, {"n": 2, "word": "two"}]})).await;
    assert_eq!((&turn.extra["result"], ran(&turn)), (&json!({"items": [null, {"text": "TWO"}]}), vec!["each"]));
}

#[tokio::test]
async fn each_element_goes_through_its_pipeline_without_waiting_for_the_others() {
    // The slow element's first step ends only once the quick one has reached its second.
    let overtaken = Arc::new(Notify::new());
    let racer = agent_fn("racer", move |turn| {
        let overtaken = overtaken.clone();
        async move {
            match turn.prompt() {
                "slow" => overtaken.notified().await,
                "quick+" => overtaken.notify_one(),
                _ => {}
            }
            Ok(format!("{}+", turn.prompt()))
        }
    });
    let inner = json!({"steps": [say("a", "racer", "payload.word"), say("b", "racer", "a.text")], "result": "b.text"});
    let builder = Runtime::builder().agent(racer).recipe("inner", inner);
    let runtime = builder.limits(|limits| limits.max_concurrent_requests = 1).start().await.unwrap();
    let recipe = json!({"steps": [for_each("inner", json!(["slow", "quick"]))], "result": "each.items.*.result"});
    assert_eq!(run(&runtime, recipe, json!({})).await.extra["result"], json!(["slow++", "quick++"]));
}

#[tokio::test]
async fn a_failure_in_a_called_recipe_is_its_steps_and_a_retry_repeats_no_finished_step() {
    let (builder, heard) = moody();
    let inner = json!({"steps": [say("a", "moody", "first"), say("b", "moody", "payload.word")], "result": "b.text"});
    let endless = json!({"steps": [say("a", "echo", "x")], "edges": [{"from": "a", "to": "a", "when": "text"}]});
    let runtime = builder.recipe("inner", inner).recipe("endless", endless).start().await.unwrap();
    let handling = json!({"on_error": "continue", "retry": {"attempts": 2, "backoffMs": 0}});
    let each = with(for_each("inner", json!(["bad", "flaky 1", "ok"])), handling);
    let turn = run(&runtime, json!({"steps": [each]}), json!({})).await;
    let items = json!([{"error": "step \"b\": out of order"}, {"result": "FLAKY 1"}, {"result": "OK"}]);
    assert_eq!(turn.extra["result"]["items"], items);
    assert_eq!(heard.lock().unwrap().iter().filter(|prompt| *prompt == "first").count(), 3);

    let turn = run(&runtime, json!({"steps": [call("a", "endless", "x"), say("b", "echo", "x")]}), json!({})).await;
    assert_eq!(turn.failure.as_ref().unwrap().reason(), "max_visits");
}

#[tokio::test]
async fn calls_are_checked_before_the_run() {
    let calling = |name: &str| json!({"steps": [call("a", name, "x")]});
    let leaf = json!({"steps": [say("a", "echo", "payload.word")]});
    let mut builder =
        Runtime::builder().recipe("leaf", leaf).recipe("broken", json!({"steps": [say("a", "nobody", "x")]}));
    for (name, callee) in [("ping", "pong"), ("pong", "ping"), ("two", "leaf"), ("three", "two"), ("four", "three")] {
        builder = builder.recipe(name, calling(callee));
    }
    let wide = |name: &str| json!({"steps": [with(for_each(name, json!([1])), json!({"max_parallel": 64}))]});
    let runtime = builder.recipe("wide", wide("leaf")).start().await.unwrap();
    assert_eq!(run(&runtime, calling("three"), json!({})).await.stop_reason, StopReason::EndTurn);
    for (recipe, said) in [
        (calling("four"), "limits.maxDepth is 4"),
        (calling("ping"), "ping → pong → ping"),
        (calling("lef"), "did you mean \"leaf\""),
        (calling("broken"), "in \"broken\", steps[0].agentId"),
        (json!({"steps": [{"id": "a", "workflow": "leaf"}]}), "needs the input \"word\""),
        (wide("wide"), "4096 elements"),
    ] {
        assert_has(runtime.check_recipe(&recipe.into()).unwrap_err(), &[said]);
    }
}

#[tokio::test]
async fn the_deepest_calls_that_are_allowed_fit_the_stack() {
    let calling = |level: u32| json!({"steps": [with(for_each(&level.to_string(), json!(["x"])), json!({"max_parallel": 1}))], "result": "each.items.0.result"});
    let leaf = json!({"steps": [say("a", "echo", "payload.word")], "result": "a.text"});
    let builder = Runtime::builder().limits(|limits| limits.max_depth = 100).recipe("1", leaf);
    let runtime = (2..=8).fold(builder, |builder, level| builder.recipe(level.to_string(), calling(level - 1)));
    let runtime = runtime.start().await.unwrap();
    assert_eq!(run(&runtime, calling(7), json!({})).await.text, "x");
    assert_has(runtime.check_recipe(&calling(8).into()).unwrap_err(), &["the most is 8 levels"]);
}

#[tokio::test]
async fn the_budgets_of_the_run_and_of_the_calling_step_cover_a_called_recipe() {
    let (builder, heard) = moody();
    let inner =
        json!({"steps": (["a", "b", "c", "d"].map(|id| with(say(id, "moody", id), json!({"on_error": "continue"}))))});
    let runtime = builder.recipe("inner", inner).start().await.unwrap();
    let options = Options::default().with_budget(|budget| budget.max_tokens = Some(25));
    let bounded = with(call("a", "inner", "x"), json!({"config": {"budget": {"maxTokens": 25}}}));
    for run in [
        Run::new(json!({"steps": [call("a", "inner", "x")]})).with_options(options),
        Run::new(json!({"steps": [bounded]})),
    ] {
        let turn = soon(runtime.submit_run(run).await.unwrap().finished()).await.unwrap();
        assert_eq!((&turn.stop_reason, std::mem::take(&mut *heard.lock().unwrap()).len()), (&StopReason::Budget, 2));
    }
}

#[tokio::test]
async fn a_cancel_or_a_timeout_reaches_the_agents_of_a_called_recipe() {
    let held = Arc::new(());
    let weak = Arc::downgrade(&held);
    let endless = agent_fn("endless", move |_| {
        let held = weak.upgrade();
        async move { std::future::pending::<callboard::Result<&str>>().await.inspect(|_| drop(held)) }
    });
    let inner = json!({"steps": [with(say("a", "endless", "x"), json!({"on_error": "continue"}))]});
    let runtime = Runtime::builder().agent(endless).recipe("inner", inner).start().await.unwrap();
    let turn = runtime.submit_run(Run::new(json!({"steps": [for_each("inner", json!([1, 2]))]}))).await.unwrap();
    until(async || Arc::strong_count(&held) == 3).await;
    turn.cancel().await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().stop_reason, StopReason::Cancelled);
    until(async || Arc::strong_count(&held) == 1).await;

    let hurried = with(call("a", "inner", "x"), json!({"config": {"timeout": 50}}));
    assert_eq!(
        run(&runtime, json!({"steps": [hurried]}), json!({})).await.failure.as_ref().unwrap().reason(),
        "timeout"
    );
    until(async || Arc::strong_count(&held) == 1).await;
}

#[tokio::test]
async fn a_called_recipe_that_is_killed_goes_on_as_it_was_written_then() {
    let web = Web::start().await;
    let inner = json!({"steps": [summarize("a", "before"), summarize("b", "payload.word")], "result": "b.summary"});
    let home = web.home(json!({"workflows": {"inner": "inner.json"}}));
    std::fs::write(home.path().join("inner.json"), inner.to_string()).unwrap();
    let each = with(for_each("inner", json!(["one", "STALL"])), json!({"max_parallel": 1}));
    let id = kill_at_stall(serve(&home).await, &web, json!([each])).await;
    std::fs::write(home.path().join("inner.json"), json!({"steps": [say("z", "echo", "changed")]}).to_string())
        .unwrap();
    let turn = ending(&mut serve(&home).await, &id).await;
    assert_eq!(turn["result"]["items"], json!([{"result": "sum(one)"}, {"result": "sum(STALL)"}]), "{turn}");
    assert_eq!(["before", "STALL", ""].map(|text| web.asked(text)), [2, 2, 5]);
}

#[tokio::test]
async fn gates_in_called_recipes_park_the_run_once_nothing_else_can_go_on() {
    let (builder, heard) = moody();
    let gate = json!({"id": "ok", "gate": {"template": "{{a.text}}"}, "when": "a.text != 'FREE'"});
    let inner = json!({"steps": [say("a", "moody", "payload.word"), gate], "result": "ok.comment"});
    let runtime = builder.recipe("inner", inner).start().await.unwrap();
    let recipe = json!({"steps": [for_each("inner", json!(["x", "y", "free", "free", "free"]))], "result": "each.items.*.result"});
    let mut turn = run(&runtime, recipe, json!({})).await;
    for _ in 0..2 {
        until(async || is_parked(&runtime).await).await;
        assert_eq!(heard.lock().unwrap().len(), 5);
        let comment = format!("{} is fine", turn.permission.as_ref().unwrap().title);
        turn = decide(&runtime, &turn, Decision::from(true).with_reason(comment)).await;
    }
    assert_eq!(turn.extra["result"], json!(["X is fine", "Y is fine", null, null, null]));
}

#[tokio::test]
async fn a_denial_takes_only_its_own_edge_and_says_who_gave_it_and_why() {
    let runtime = Runtime::builder().start().await.unwrap().as_caller(Caller::named("ann"));
    let draft = |notes: &str| json!({"id": "draft", "agentId": "echo", "inputs": {"prompt": {"template": notes}}});
    let alone = json!({
        "steps": [draft("v[{{ok.comment}}]"), {"id": "ok", "gate": "Good?", "inputs": {"text": "draft.text"}}, say("send", "echo", "ok.by")],
        "edges": [{"from": "draft", "to": "ok"}, {"from": "ok", "to": "send"}, {"from": "ok", "to": "draft", "on": "denied", "when": "comment"}],
    });
    let after = json!({
        "steps": [with(draft("v[{{draft.gate.comment}}]"), json!({"gate": true})), say("send", "echo", "draft.gate.by")],
        "edges": [{"from": "draft", "to": "send"}, {"from": "draft", "to": "draft", "on": "denied", "when": "gate.comment"}],
    });
    for recipe in [alone, after] {
        let first = run(&runtime, recipe, json!({})).await;
        until(async || is_parked(&runtime).await).await;
        let second = decide(&runtime, &first, Decision::from(false).with_reason("shorter")).await;
        assert_eq!(second.permission.as_ref().unwrap().detail, json!({"text": "v[shorter]"}));

        let stopped = decide(&runtime, &second, false.into()).await;
        assert!(stopped.stop_reason == StopReason::Refusal && !ran(&stopped).contains(&"send"), "{stopped:?}");
        let again = go_on(&runtime, &stopped, Options::default().with_timeout(Duration::from_secs(60))).await;
        assert_eq!(again.permission.as_ref().unwrap().detail, json!({"text": "v[shorter]"}));
        assert_eq!(decide(&runtime, &again, true.into()).await.text, "ann");
    }
}

#[tokio::test]
async fn keys_that_would_do_nothing_are_faults() {
    let home = crate::support::Home::new(json!({"checks": {"test": {"command": "true"}}}));
    let steps = json!([
        {"id": "a", "check": ["rm", "x"]},
        {"id": "b", "check": "tset", "workspace": "isolated"},
        {"id": "c", "gate": true, "for_each": [1], "session": "b"},
        with(say("d", "echo", "x"), json!({"retry": {"attempts": 0, "wait": 1}, "on_error": "ignore", "when": "passed"})),
        with(say("e", "echo", "x"), json!({"session": "f", "workspace": "isolated"})),
        with(say("f", "echo", "x"), json!({"attempts": 2})),
    ]);
    std::fs::write(home.path().join("r.json"), json!({"steps": steps}).to_string()).unwrap();
    let faults = [
        "steps[0].check: a step runs only what the config names",
        "steps[1].check: the config has no check \"tset\"; did you mean \"test\"",
        "steps[1].workspace: a check takes no",
        "steps[2].for_each: a gate",
        "steps[2].session: no agent does the step \"b\"",
        "steps[3].retry.attempts",
        "steps[3].retry.wait: unknown key",
        "steps[3].on_error",
        "steps[3].when: \"passed\" is no path",
        "steps[4].session: that session has its folder",
        "steps[4].session: no edge leads from \"f\"",
        "steps[5]: attempts needs a check",
    ];
    assert_has(callboard(&home, 2, &["workflow", "check", "r.json"]).await.1, &faults);
}
