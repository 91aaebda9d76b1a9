//! What fails a step, and what a recipe can do about it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use callboard::{
    Builder, Error, PermissionRequest, Reply, Runtime, StopReason, TurnView, Usage, agent_fn,
    specialists::Specialist,
    workflows::{Options, Run},
};
use serde_json::{Value, json};

use super::{Web, assert_has, callboard, ran, run, say, serve, summarize, with};
use crate::support::{example, soon};

pub type Heard = Arc<Mutex<Vec<String>>>;

/// Has the agent `moody`, at 15 tokens a turn. `bad` always fails, `flaky N` fails N times, `stop REASON` stops so, and
/// `ask` asks for permission.
pub fn moody() -> (Builder, Heard) {
    let heard = Heard::default();
    let notes = heard.clone();
    let agent = agent_fn("moody", move |turn| {
        let (prompt, mut notes) = (turn.prompt().to_owned(), notes.lock().unwrap());
        let before = notes.iter().filter(|note| **note == prompt).count();
        notes.push(prompt.clone());
        turn.add_usage(Usage::new(10, 5));
        async move {
            let mut reply = Reply::from(prompt.to_uppercase());
            match prompt.split_once(' ').unwrap_or((&prompt, "")) {
                ("bad", _) => return Err(Error::agent("out of order")),
                ("flaky", times) if before < times.parse().unwrap() => return Err(Error::agent("not yet")),
                ("stop", reason) => reply.stop_reason = reason.into(),
                ("ask", _) => reply.text = turn.ask(PermissionRequest::new("May I?", "edit")).await?.to_string(),
                _ => {}
            }
            Ok(reply)
        }
    });
    (Runtime::builder().agent(agent), heard)
}

pub async fn go_on(runtime: &Runtime, turn: &TurnView, options: Options) -> TurnView {
    soon(runtime.continue_run(&turn.session_id, options).await.unwrap().wait(None)).await.unwrap()
}

fn reason(turn: &TurnView) -> &str {
    turn.failure.as_ref().unwrap_or_else(|| panic!("{turn:?}")).reason()
}

#[tokio::test]
async fn a_refused_or_filtered_step_fails_unless_the_recipe_deals_with_it() {
    let runtime = moody().0.start().await.unwrap();
    for stop in ["refusal", "content_filter"] {
        let (first, next) = (say("a", "moody", &format!("stop {stop}")), say("b", "echo", "a.stopReason"));
        let turn = run(&runtime, json!({"steps": [first, next]}), json!({})).await;
        assert_eq!((reason(&turn), ran(&turn)), ("refused", vec![]));

        let edges = json!([{"from": "a", "to": "b", "when": "stopReason != 'end_turn'"}]);
        assert_eq!(run(&runtime, json!({"steps": [first, next], "edges": edges}), json!({})).await.text, stop);
        let tolerant = with(first, json!({"on_error": "continue"}));
        let turn = run(&runtime, json!({"steps": [tolerant, next]}), json!({})).await;
        assert!(turn.text == stop && turn.extra["steps"]["a"]["error"].is_string(), "{turn:?}");
    }
    let cut = json!({"steps": [say("a", "moody", "stop max_tokens")], "result": ["a.stopReason", "a.receipt"]});
    assert_eq!(run(&runtime, cut, json!({})).await.extra["result"], json!(["max_tokens", null]));
}

#[tokio::test]
async fn a_question_that_nobody_answers_fails_its_step_and_a_persons_no_does_not() {
    let asking = Specialist::function("asking", |call| async move {
        Ok(json!({"allowed": call.turn().ask(PermissionRequest::new("May I?", "edit")).await?}))
    });
    for step in [say("a", "moody", "ask"), json!({"id": "a", "specialist": "asking"})] {
        for patience in [1, 600_000] {
            let builder = moody().0.specialist(asking.clone()).limits(|limits| limits.permission_timeout_ms = patience);
            let runtime = builder.start().await.unwrap();
            let turn = runtime.submit_run(Run::new(json!({"steps": [step]}))).await.unwrap();
            if patience == 1 {
                assert_eq!(soon(turn.finished()).await.unwrap_err().reason(), "unanswered");
                continue;
            }
            let question = soon(turn.wait(None)).await.unwrap().permission.unwrap().permission_id;
            runtime.permit(turn.session_id(), &question, false).await.unwrap();
            assert_has(&soon(turn.finished()).await.unwrap().text, &["false"]);
        }
    }
}

fn saving(content: &str) -> Value {
    let inputs = json!({"target": "file", "mode": "live", "payload": {"path": "out.txt", "content": content}});
    json!({"id": "save", "specialist": "act", "inputs": inputs})
}

#[tokio::test]
async fn a_live_act_with_no_terminal_fails_and_is_continued() {
    let web = Web::start().await;
    let home =
        web.home(json!({"roots": ["."], "workflows": {"r": {"steps": [summarize("a", "x"), saving("a.summary")]}}}));
    let file = home.path().join("out.txt");
    assert_has(callboard(&home, 1, &["workflow", "run", "r"]).await.1, &["nobody answered", "--continue"]);
    assert!(!file.exists());
    callboard(&home, 0, &["workflow", "run", "--continue", "last", "--permissions", "allow"]).await;
    assert_eq!((std::fs::read_to_string(&file).unwrap(), web.asked("")), ("sum(x)".into(), 1));
    assert_has(callboard(&home, 0, &["workflow", "run", "r", "--permissions", "deny"]).await.0, &["denied"]);
}

#[tokio::test]
async fn a_filtered_answer_overwrites_nothing() {
    let (web, write) = (Web::start().await, say("a", "model", "FILTERED"));
    let recipes = json!({
        "strict": {"steps": [write, saving("a.text")]},
        "lax": {"steps": [with(write, json!({"on_error": "continue"})), saving("a.text")]},
    });
    let home = web.home(json!({"roots": ["."], "workflows": recipes}));
    std::fs::write(home.path().join("out.txt"), "yesterday").unwrap();
    for (name, status, said) in [("strict", 1, "content_filter"), ("lax", 2, "content is null")] {
        assert_has(callboard(&home, status, &["workflow", "run", name, "--permissions", "allow"]).await.1, &[said]);
        assert_eq!(std::fs::read_to_string(home.path().join("out.txt")).unwrap(), "yesterday");
    }
}

#[tokio::test]
async fn the_config_allows_the_act_of_a_named_recipe_but_not_its_gate_or_a_namesake() {
    let recipes = json!({
        "r": {"steps": [saving("payload.text")]},
        "gated": {"steps": [{"id": "ok", "gate": true}, saving("gated")]},
        "other": {"steps": [saving("other")]},
    });
    let allowed = json!({"act": {"allowWorkflows": ["r", "gated"]}});
    let home = Web::start().await.home(json!({"roots": ["."], "workflows": recipes, "integrations": allowed}));
    callboard(&home, 0, &["workflow", "run", "r", "--set", "text=mine"]).await;
    assert_has(callboard(&home, 1, &["workflow", "run", "gated"]).await.1, &["waits at a gate"]);
    callboard(&home, 1, &["workflow", "run", "other"]).await;
    let namesake = json!({"recipe": {"name": "r", "steps": [saving("theirs")]}}).to_string();
    assert_has(callboard(&home, 1, &["call", "workflow_run", &namesake]).await.1, &["nobody answered"]);
    assert_eq!(std::fs::read_to_string(home.path().join("out.txt")).unwrap(), "mine");
}

#[tokio::test]
async fn a_run_that_failed_keeps_what_is_left_of_its_budget() {
    let (builder, heard) = moody();
    let runtime = builder.start().await.unwrap();
    let steps = ["one", "flaky 2", "three", "four", "five"].map(|word| say(&word.replace(' ', ""), "moody", word));
    let options = Options::default().with_budget(|budget| budget.max_tokens = Some(70));
    let turn = runtime.submit_run(Run::new(json!({"steps": steps})).with_options(options)).await.unwrap();
    let failed = soon(turn.wait(None)).await.unwrap();
    // Neither a stray prompt nor a second failure loses it.
    runtime.prompt(&failed.session_id, "why?").await.unwrap_err();
    assert_eq!(reason(&go_on(&runtime, &failed, Options::default()).await), "agent_error");
    assert_eq!(go_on(&runtime, &failed, Options::default()).await.stop_reason, StopReason::Budget);
    assert_eq!(*heard.lock().unwrap(), ["one", "flaky 2", "flaky 2", "flaky 2", "three"]);
}

#[tokio::test(start_paused = true)]
async fn only_a_step_that_asks_for_it_is_retried_and_each_element_has_its_own_tries() {
    let (builder, heard) = moody();
    let runtime = builder.start().await.unwrap();
    let retry = json!({"attempts": 3, "backoffMs": 1000});
    let each = json!({"for_each": ["ok", "flaky 2", "bad"], "retry": retry, "on_error": "continue"});
    let recipe = json!({"steps": [with(say("each", "moody", "item"), each)], "result": ["each.items.*.text", "each.items.*.error"]});
    let began = tokio::time::Instant::now();
    let turn = run(&runtime, recipe, json!({})).await;
    assert_eq!(turn.extra["result"], json!([["OK", "FLAKY 2", null], [null, null, "out of order"]]));
    assert!(began.elapsed() >= Duration::from_secs(3) && heard.lock().unwrap().len() == 7);
    assert_has(
        turn.warnings.join("\n"),
        &["try 2 of 3 of the step \"each[1]\"", "\"each[2]\" failed, and was passed over"],
    );

    assert_eq!(
        reason(&run(&runtime, json!({"steps": [say("a", "moody", "flaky 1")]}), json!({})).await),
        "agent_error"
    );
    let stubborn = with(say("a", "moody", "flaky 3"), json!({"retry": {"attempts": 2}}));
    let failed = run(&runtime, json!({"steps": [stubborn]}), json!({})).await;
    assert_eq!(reason(&failed), "agent_error");
    assert_eq!(go_on(&runtime, &failed, Options::default()).await.text, "FLAKY 3");
}

#[tokio::test]
async fn an_edge_can_follow_a_failure() {
    let runtime = moody().0.start().await.unwrap();
    let first = with(say("a", "moody", "payload.word"), json!({"on_error": "continue"}));
    let recipe = json!({
        "steps": [first, say("good", "echo", "a.text"), say("sorry", "echo", "a.error")],
        "edges": [{"from": "a", "to": "good", "when": "not error"}, {"from": "a", "to": "sorry", "when": "error"}],
    });
    for (word, text) in [("fine", "FINE"), ("bad", "out of order")] {
        assert_eq!(run(&runtime, recipe.clone(), json!({"word": word})).await.text, text);
    }
}

#[tokio::test]
async fn a_bad_element_loses_no_good_result_and_can_be_passed_over() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    let mut server = serve(&home).await;
    let each = with(summarize("each", "item.text"), json!({"for_each": "payload.list", "max_parallel": 1}));
    let recipe = json!({"steps": [each], "result": "each.items.*.summary"});
    let input = json!({"list": [{"text": "a"}, {}, {"text": "c"}]});
    let failed = server.call("workflow_run", json!({"recipe": recipe, "input": input})).await;
    assert_has(&failed["error"], &["item 1", "skip_failed"]);
    let items = &failed["steps"]["each"]["items"];
    assert!(items[0]["summary"] == "sum(a)" && items[1]["error"].is_string() && items[2].is_null(), "{failed}");

    let id = failed["run_id"].as_str().unwrap();
    assert_has(callboard(&home, 2, &["workflow", "run", "--continue", id]).await.1, &["--skip-failed"]);
    let turn = server.call("workflow_run", json!({"run_id": id, "skip_failed": true})).await;
    assert_eq!((&turn["result"], web.asked("")), (&json!(["sum(a)", null, "sum(c)"]), 2), "{turn}");
}

#[tokio::test]
async fn json_that_a_tool_gives_as_text_can_be_looked_into() {
    let home = Web::start().await.home(json!({"mcpServers": {"s": {"command": example("scripted-server")}}}));
    let mut server = serve(&home).await;
    for list in ["list.structured", "list.result"] {
        let inputs = json!({"server": "s", "tool": "echo", "arguments": {"text": r#"[{"n": "x"}, {"n": "y"}]"#}});
        let each = with(say("each", "echo", "item.n"), json!({"for_each": list}));
        let steps = json!([{"id": "list", "specialist": "mcp_call", "inputs": inputs}, each]);
        let turn =
            server.call("workflow_run", json!({"recipe": {"steps": steps, "result": "each.items.*.text"}})).await;
        assert_eq!(turn["result"], json!(["x", "y"]), "{turn}");
    }
}

#[tokio::test]
async fn check_and_doctor_warn_of_what_would_hardly_work_as_meant() {
    let steps = json!([
        {"id": "a", "specialist": "mcp_call", "inputs": {"server": "nowhere", "tool": "t"}},
        with(say("b", "echo", "x"), json!({"config": {"timeoutMs": 5}})),
        {"id": "c", "agentId": "echo", "inputs": {"prompt": {"template": "Dear {{name}}"}}},
    ]);
    let report = json!([say("report", "echo", "x"), say("save", "echo", "report.md")]);
    let recipes = json!({"doubtful": {"steps": steps}, "wrong": {"steps": report}});
    let home = crate::support::Home::new(json!({"workflows": recipes}));
    let doubts = ["no MCP server \"nowhere\"", "did you mean the option \"timeout\"", "\"name\" is no reference"];
    let (out, err) = callboard(&home, 0, &["workflow", "check", "doubtful"]).await;
    assert!(!out.contains(": ok"), "{out}");
    assert_has(err, &doubts);
    assert_has(
        callboard(&home, 2, &["workflow", "check", "wrong"]).await.1,
        &["{\"literal\": \"report.md\"}", "template"],
    );
    let (out, _) = callboard(&home, 1, &["doctor"]).await;
    assert_has(out, &[&doubts[..], &["failed   recipe wrong"]].concat());
}
