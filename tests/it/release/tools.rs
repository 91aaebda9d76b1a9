//! The MCP tools: their names, their arguments, and the fields of their results.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    assert_unbroken, of_this_release, read_json, releases,
    schema::{narrowings, without_wording},
    serve, write_json_once,
};
use crate::support::Home;

fn home() -> Home {
    Home::new(json!({"store": "memory", "defaultAgentId": "echo"}))
}

/// Each set's tools, as their input schemas by name.
async fn schemas() -> Value {
    let (home, mut sets) = (home(), json!({}));
    for set in ["core", "specialists"] {
        let listed = serve(&home, set).await.request("tools/list", json!({})).await;
        for tool in listed["result"]["tools"].as_array().unwrap() {
            sets[set][tool["name"].as_str().unwrap()] = without_wording(&tool["inputSchema"]);
        }
    }
    sets
}

/// The fields that a round of calls gives back, each as `call.path: type`.
async fn result_fields() -> BTreeSet<String> {
    let (home, mut fields) = (home(), BTreeSet::new());
    let mut server = serve(&home, "core,specialists").await;
    let mut call = async |tool: &str, arguments: Value| {
        let result = server.call(tool, arguments).await;
        let place = if result.get("error").is_some() { format!("{tool} (failed)") } else { tool.to_owned() };
        note_fields(&result, &place, &mut fields);
        result
    };
    let id = call("sessions_create", json!({})).await["sessionId"].take();
    call("sessions_prompt", json!({"sessionId": id, "prompt": "hello"})).await;
    for tool in ["sessions_status", "sessions_cancel", "sessions_close"] {
        call(tool, json!({"sessionId": id})).await;
    }
    call("sessions_prompt", json!({"sessionId": id, "prompt": "too late"})).await;
    call("tasks_delegate", json!({"prompt": "long ".repeat(10_000)})).await;
    call("tasks_delegate", json!({"prompt": "{}", "outputSchema": {"type": "object"}})).await;
    call("tasks_delegate", json!({"prompt": "hello", "agentId": "nobody"})).await;
    call("sessions_list", json!({"limit": 1})).await;
    call("tasks_fanout", json!({"prompt": "hello", "targets": [{"agentId": "echo"}]})).await;
    call("act", json!({"input": {"target": "file", "payload": {"path": "a", "content": "b"}}})).await;
    let step = json!({"id": "a", "agentId": "echo", "inputs": {"prompt": "hello"}, "gate": true});
    let run = call("workflow_run", json!({"recipe": {"steps": [step]}})).await;
    let gate = &run["permission"]["permissionId"];
    call("sessions_permit", json!({"sessionId": run["sessionId"], "permissionId": gate, "allow": true})).await;
    call("agents_discover", json!({})).await;
    call("bridge_health", json!({})).await;
    fields
}

fn note_fields(value: &Value, place: &str, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(all) => {
            return all.iter().for_each(|(key, it)| note_fields(it, &format!("{place}.{key}"), fields));
        }
        Value::Array(all) => return all.iter().for_each(|it| note_fields(it, &format!("{place}[]"), fields)),
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    fields.insert(format!("{place}: {kind}"));
}

#[tokio::test]
async fn every_released_tool_takes_the_arguments_that_it_took() {
    let today = schemas().await;
    for release in releases() {
        let mut faults = Vec::new();
        for (set, tools) in read_json(&release.join("tools.json")).as_object().unwrap() {
            for (name, schema) in tools.as_object().unwrap() {
                match today[set].get(name) {
                    Some(now) => faults.extend(narrowings(schema, now, name)),
                    None => faults.push(format!("{name} is gone from the set {set}")),
                }
            }
        }
        assert_unbroken(&release, &faults);
    }
}

#[tokio::test]
async fn every_released_field_of_a_result_is_still_given() {
    let today = result_fields().await;
    for release in releases() {
        let released: BTreeSet<String> = serde_json::from_value(read_json(&release.join("results.json"))).unwrap();
        let faults: Vec<_> = released.difference(&today).map(|field| format!("{field} is gone")).collect();
        assert_unbroken(&release, &faults);
    }
}

/// No schema lists these.
#[tokio::test]
async fn the_other_names_of_arguments_still_work() {
    let home = Home::new(json!({"store": "memory"}));
    let mut server = serve(&home, "core,specialists").await;
    for tool in ["sessions_create", "tasks_delegate"] {
        let result = server.call(tool, json!({"workerId": "echo", "prompt": "hello"})).await;
        assert_eq!(result["agentId"], "echo", "{result}");
    }
    let fanout = server.call("tasks_fanout", json!({"prompt": "hello", "targets": [{"workerId": "echo"}]})).await;
    assert_eq!(fanout["results"][0]["text"], "hello", "{fanout}");

    let payload = json!({"repo": "o/r", "issue_number": 1, "body": "hello"});
    let staged = server.call("act", json!({"input": {"target": "github"}, "config": {"payload": payload}})).await;
    assert_eq!(staged["status"], "staged", "{staged}");

    let step = |id: &str, prompt: &str| json!({"id": id, "agentId": "echo", "inputs": {"prompt": prompt}});
    let recipe = json!({"steps": [step("a", "hello"), step("b", "a.text")], "edges": [{"src": "a", "dst": "b"}]});
    let run = server.call("workflow_run", json!({"recipe": recipe.to_string()})).await;
    assert_eq!(run["steps"]["b"]["text"], "hello", "{run}");
    let again = server.call("workflow_run", json!({"runId": run["run_id"]})).await;
    assert_eq!(again["run_id"], run["run_id"], "{again}");
}

/// A specialist's inputs may come in `config`, so its tool's schema cannot say which are required.
#[tokio::test]
async fn no_specialist_requires_more_than_it_did() {
    let least = json!({
        "classify": {"item": "a", "categories": ["b"], "criteria": "c"},
        "summarize": {"text": "a", "brief": "b"},
        "forecast": {"situation": "a", "outcomes": ["b"]},
        "extract": {"text": "a", "target": "b"},
        "rank": {"item": "a", "scoring": "b"},
        "verify": {"subject": "a", "standard": "b"},
        "sequence": {"items": [{"id": "a"}], "criteria": "b"},
        "match": {"a": "a", "b": "b", "criteria": "c"},
        "route": {"item": "a", "components": ["b"]},
        "respond": {"item": "a", "tone": "b"},
        "write": {"topic": "a", "sources": "b", "brief": "c"},
        "review": {"item": "a", "checklist": "b"},
    });
    let home = home();
    let mut server = serve(&home, "specialists").await;
    for (name, input) in least.as_object().unwrap() {
        // The input was taken if `echo` got as far as giving a wrong answer.
        let result = server.call(name, json!({"input": input})).await;
        assert_eq!(result["data"]["reason"], "invalid_output", "{name}: {result}");
    }
}

#[tokio::test]
#[ignore = "writes fixtures; run it once, at a release"]
async fn capture_this_release() {
    write_json_once(&of_this_release("tools.json"), &schemas().await);
    write_json_once(&of_this_release("results.json"), &json!(result_fields().await));
}
