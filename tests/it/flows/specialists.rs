//! The specialists that reason, and those of a user.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use callboard::{Runtime, mcp::ToolSet, specialists::Specialist};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{Web, assert_has, callboard, serve, thinking, with};
use crate::support::{example, soon};

/// Each specialist with an input, and an output that fits it.
fn twelve() -> Vec<(String, Value, Value)> {
    let sure = |more| with(json!({"confidence": 0.5, "reasoning": "r"}), more);
    let all = json!([
        ["classify", {"item": "i", "categories": ["a", "b"], "criteria": "c"}, sure(json!({"label": "b"}))],
        ["summarize", {"text": "t", "brief": "b"}, {"summary": "s"}],
        ["forecast", {"situation": "s", "outcomes": ["up", "down"]}, sure(json!({"prediction": "up"}))],
        ["extract", {"text": "t", "target": "names"}, {"items": ["x"], "reasoning": "r"}],
        ["rank", {"item": {"any": "json"}, "scoring": "s"}, {"score": 1, "reasoning": "r"}],
        ["verify", {"subject": "s", "standard": "s"}, {"verdict": "fail", "confidence": 1, "issues": ["i"]}],
        ["sequence", {"items": [{"id": "a", "text": "t"}, {"id": 2, "text": "u"}], "criteria": "c"}, {"order": [2, "a"], "reasoning": "r"}],
        ["match", {"a": 1, "b": 2, "criteria": "c"}, sure(json!({"same": false}))],
        ["route", {"item": "i", "components": [{"name": "ui"}, "db"]}, {"component": "ui", "escalate": true, "reasoning": "r"}],
        ["respond", {"item": "i", "tone": "warm"}, {"reply": "r"}],
        ["write", {"topic": "t", "sources": [], "brief": "b"}, {"post": "p"}],
        ["review", {"item": "i", "checklist": ["c"]}, {"risk": "low", "findings": [], "comment": "c"}],
    ]);
    serde_json::from_value(all).unwrap()
}

/// Calls a specialist on an agent that gives these replies in turn, and then the last again. It counts the replies.
async fn answered(name: &str, input: &Value, replies: Vec<Value>) -> (callboard::Result<Value>, usize) {
    let given = Arc::new(AtomicUsize::new(0));
    let count = given.clone();
    let reply = move |_: &str| replies[count.fetch_add(1, Ordering::Relaxed).min(replies.len() - 1)].clone();
    let output = thinking(reply).start().await.unwrap().call_specialist(name, input.clone()).await;
    (output, given.load(Ordering::Relaxed))
}

#[tokio::test]
async fn each_gives_its_documented_output_and_never_a_default() {
    for (name, input, output) in twelve() {
        let chatty = with(output.clone(), json!({"error": "a field of the model's own"}));
        assert_eq!(answered(&name, &input, vec![json!({}), chatty]).await, (Ok(output), 2), "{name}");
        let (failed, tries) = answered(&name, &input, vec![json!({})]).await;
        assert_eq!((failed.unwrap_err().reason(), tries), ("invalid_output", 3), "{name}");
        let (refused, tries) = answered(&name, &json!({}), Vec::new()).await;
        assert_eq!((refused.unwrap_err().reason(), tries), ("invalid_arguments", 0), "{name}");
    }
}

#[tokio::test]
async fn an_answer_that_does_not_fit_the_input_is_repaired() {
    for (wanted, slip) in [
        ("classify", json!({"label": "c"})),
        ("classify", json!({"confidence": 90})),
        ("forecast", json!({"prediction": "sideways"})),
        ("route", json!({"component": "net"})),
        ("sequence", json!({"order": ["a", "a"]})),
        ("sequence", json!({"order": ["a"]})),
        ("sequence", json!({"order": ["a", 3]})),
    ] {
        let (name, input, output) = twelve().into_iter().find(|(name, ..)| name == wanted).unwrap();
        let replies = vec![with(output.clone(), slip.clone()), output.clone()];
        assert_eq!(answered(&name, &input, replies).await, (Ok(output), 2), "{slip}");
    }
}

#[tokio::test]
async fn a_long_input_arrives_whole_or_is_refused() {
    let runtime =
        thinking(|prompt| json!({"summary": prompt.matches('語').count().to_string()})).start().await.unwrap();
    let of =
        async |chars| runtime.call_specialist("summarize", json!({"text": "語".repeat(chars), "brief": "b"})).await;
    assert_eq!(of(300_000).await.unwrap()["summary"], "300000");
    assert_has(of(400_000).await.unwrap_err(), &["maxPromptBytes"]);
}

#[tokio::test]
async fn a_functions_wrong_output_or_panic_fails_that_call() {
    let odd = Specialist::function("odd", |call| async move { Ok(json!({"n": call.input()["n"]})) });
    let odd = odd.with_output(json!({"properties": {"n": {"type": "integer"}}}));
    let runtime = Runtime::builder().specialist(odd).start().await.unwrap();
    assert_eq!(runtime.call_specialist("odd", json!({})).await.unwrap_err().reason(), "panic");
    assert_has(runtime.call_specialist("odd", json!({"n": "x"})).await.unwrap_err(), &["output.n"]);
    assert_has(runtime.call_specialist("od", json!({})).await.unwrap_err(), &["did you mean \"odd\""]);
    assert_eq!(runtime.call_specialist("odd", json!({"n": 1})).await.unwrap(), json!({"n": 1}));
}

fn own_specialists() -> Value {
    let own = json!({
        "prompt": "Summarize it in verse.",
        "input": {"properties": {"text": {"$ref": "#/$defs/line"}}, "required": ["text"], "$defs": {"line": {"type": "string"}}},
        "output": {"properties": {"summary": {"type": "string"}}, "required": ["summary"]},
    });
    json!({"specialists": {"verse": own, "house_verse": with(own.clone(), json!({"scope": "house"}))}})
}

#[tokio::test]
async fn the_set_has_a_tool_for_each_specialist_without_a_scope() {
    let web = Web::start().await;
    let home = web.home(own_specialists());
    let mut server = serve(&home).await;
    let tools = server.request("tools/list", json!({})).await["result"]["tools"].take();
    let names: Vec<&str> = tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    let mut expected: Vec<String> = twelve().into_iter().map(|(name, ..)| name).collect();
    expected.extend(["fetch", "act", "mcp_call", "verse", "compose_and_run", "workflow_run"].map(String::from));
    assert_eq!(names[15..], expected);
    tools.as_array().unwrap().iter().for_each(|tool| drop(jsonschema::validator_for(&tool["inputSchema"]).unwrap()));

    let merged =
        server.call("summarize", json!({"input": {"text": "won"}, "config": {"text": "lost", "brief": "b"}})).await;
    assert!(
        merged["summary"] == "sum(won)" && merged["usage"]["inputTokens"] == 10 && merged.get("text").is_none(),
        "{merged}"
    );
    assert_eq!(server.call("verse", json!({"input": {"text": "t"}})).await["summary"], "sum(t)");

    let recipe = json!({"steps": [{"id": "a", "specialist": "house_verse", "inputs": {"text": "t"}}]});
    assert_has(
        &server.call("workflow_run", json!({"recipe": recipe})).await["error"],
        &["only for runs with the scope"],
    );
    assert_eq!(
        server.call("workflow_run", json!({"recipe": recipe, "scope": "house"})).await["result"]["summary"],
        "sum(t)"
    );
}

#[tokio::test]
async fn the_core_set_cannot_reach_a_specialist() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    let mut server = home.serve().await;
    assert!(server.request("tools/call", json!({"name": "fetch", "arguments": {}})).await["error"].is_object());
    for agent in ["callboard:specialist", "callboard:workflow"] {
        let call = json!({"agentId": agent, "prompt": "p", "targets": [{"agentId": agent}]});
        for tool in ["sessions_create", "tasks_delegate", "tasks_fanout"] {
            assert_has(&server.call(tool, call.clone()).await["error"], &["only serves other tools"]);
        }
    }
}

#[tokio::test]
async fn a_specialist_runs_on_the_worker_that_is_named() {
    let web = Web::start().await;
    let home = web.home(json!({"workers": {"w": {"command": example("scripted-worker")}}}));
    let call = json!({"input": {"text": "t", "brief": "b"}, "config": {"agentId": "w"}}).to_string();
    // This worker echoes, so it is asked three times and never gives JSON.
    assert_has(
        callboard(&home, 1, &["call", "summarize", &call]).await.1,
        &["specialist \"summarize\"", "attempts: 3"],
    );
    assert_has(std::fs::read_to_string(home.path().join("heard")).unwrap(), &["Summarize the text", "minLength"]);
    assert_eq!(web.asked(""), 0);
}

#[tokio::test]
async fn a_library_serves_its_specialists_over_mcp() {
    let runtime = thinking(|_| json!({"reply": "gladly"})).start().await.unwrap();
    let (mut client, server) = tokio::io::duplex(1 << 16);
    let (input, output) = tokio::io::split(server);
    tokio::spawn(callboard::mcp::Service::new(runtime).tools([ToolSet::Specialists]).serve(input, output));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "respond", "arguments": {"input": {"item": "i", "tone": "t"}}, "_meta": meta});
    client
        .write_all(
            format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})).as_bytes(),
        )
        .await
        .unwrap();
    let reply: Value =
        serde_json::from_str(&soon(BufReader::new(client).lines().next_line()).await.unwrap().unwrap()).unwrap();
    assert_eq!(reply["result"]["structuredContent"]["reply"], "gladly", "{reply}");
}
