use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};

use super::{COUNTER, Rig};
use crate::support::{example, until};

#[tokio::test]
async fn every_route_answers_as_the_openapi_document_says() {
    let folder = tempfile::tempdir().unwrap();
    let project = crate::support::repository::project(folder.path());
    let config = json!({"workers": {"w": {"command": example("scripted-worker"), "cwd": project}}});
    let copies = callboard::workspaces::Workspaces::new(folder.path().join("copies"));
    let rig = Rig::built(config, |builder| builder.workspaces(copies)).await;
    let document = rig.client.get("/api/openapi.json").await.ok().await;
    let mut visited = BTreeSet::new();
    let mut call = async |method: &str, path: &str, (id, query): (&str, &str), body: Value| {
        let described = &document["paths"][path][method.to_lowercase()];
        let check = |content: &Value, value: &Value| {
            let schema =
                json!({"allOf": [content["application/json"]["schema"]], "components": document["components"]});
            jsonschema::validate(&schema, value).unwrap_or_else(|error| panic!("{method} {path}: {error}"));
        };
        if method == "POST" && described.get("requestBody").is_some() {
            check(&described["requestBody"]["content"], &body);
        }
        let request = format!("{method} {}{query}", path.replace("{id}", id));
        let result = rig.client.send(&request, &body.to_string()).await.ok().await;
        check(&described["responses"]["200"]["content"], &result);
        visited.insert(described["operationId"].as_str().unwrap().to_owned());
        result
    };
    let (none, nothing) = (("", ""), || json!({}));

    let session = call("POST", "/api/sessions", none, json!({"agentId": "asker"})).await;
    let id = session["sessionId"].as_str().unwrap();
    assert_eq!(call("GET", "/api/sessions/{id}", (id, ""), nothing()).await["status"], "active");
    let asked = call("POST", "/api/sessions/{id}/prompts", (id, ""), json!({"prompt": "p"})).await;
    let decision = json!({"permissionId": asked["permission"]["permissionId"], "allow": true});
    assert_eq!(call("POST", "/api/sessions/{id}/permit", (id, ""), decision).await["text"], "true");
    call("POST", "/api/sessions/{id}/prompts", (id, ""), json!({"prompt": "p"})).await;
    assert_eq!(call("POST", "/api/sessions/{id}/cancel", (id, ""), nothing()).await["cancelled"], true);
    assert_eq!(call("GET", "/api/sessions/{id}", (id, "?waitMs=30000"), nothing()).await["stopReason"], "cancelled");
    assert_eq!(call("DELETE", "/api/sessions/{id}", (id, "?reason=12"), nothing()).await["closed"], true);
    assert_eq!(call("POST", "/api/tasks", none, json!({"agentId": "w", "prompt": "report"})).await["success"], true);
    assert!(call("GET", "/api/sessions", ("", "?limit=1"), nothing()).await["nextCursor"].is_string());
    assert_eq!(call("GET", "/api/agents", ("", "?capability=none&refresh=true"), nothing()).await["agents"], json!([]));
    call("GET", "/api/agents", none, nothing()).await;
    call("POST", "/api/workers/{id}/restart", ("w", ""), nothing()).await;
    assert_eq!(call("GET", "/api/health", none, nothing()).await["workers"][0]["id"], "w");
    let job = json!({"agentId": "w", "prompt": "write a,b text", "workspace": "isolated"});
    let job = call("POST", "/api/tasks", none, job).await;
    let id = job["sessionId"].as_str().unwrap();
    assert_eq!(call("GET", "/api/sessions/{id}/diff", (id, "?paths=b"), nothing()).await["files"][0]["path"], "b");
    call("POST", "/api/sessions/{id}/apply", (id, ""), json!({"paths": ["a"]})).await;
    call("POST", "/api/sessions/{id}/discard", (id, ""), nothing()).await;
    assert!(project.join("a").exists() && !project.join("b").exists());
    call("GET", "/api/me", none, nothing()).await;
    call("GET", "/api/sessions/{id}/journal", (id, "?after=1"), nothing()).await;
    call("GET", "/api/sessions/{id}/children", (id, ""), nothing()).await;
    call("POST", "/api/markdown", none, json!({"texts": ["1. *a*"]})).await;
    assert_eq!(call("POST", "/api/sessions/{id}/remove", (id, ""), nothing()).await["removed"], true);
    assert_eq!(call("GET", "/api/usage", ("", "?by=caller&since=1d"), nothing()).await["rows"][0]["turns"], 4);
    assert_eq!(visited.len(), 20);

    let restarts = r#"backend_restarts_total{kind="worker",id="w",process="0"}"#;
    until(async || rig.client.metric(restarts).await == Some(1.)).await;
    rig.runtime.shutdown(Duration::ZERO).await;
}

#[tokio::test]
async fn a_mistake_gets_its_own_status_code() {
    let Rig { client, _serving, .. } = Rig::new(json!({"limits": {"maxPromptBytes": 8}})).await;
    let closed = client.session("echo").await;
    client.send(&format!("DELETE {closed}"), "").await.ok().await;
    let deep = format!(r#"{{"metadata":{}"#, "[".repeat(10_000));
    for (request, body, refusal) in [
        ("POST /api/tasks", "{", "400 invalid_arguments"),
        ("POST /api/tasks", "[]", "400 invalid_arguments"),
        ("POST /api/tasks", "", "400 invalid_arguments"),
        ("POST /api/tasks", r#"{"prompt":"\ud800"}"#, "400 invalid_arguments"),
        ("POST /api/sessions", &deep, "400 invalid_arguments"),
        ("GET /api/sessions?limit=many", "", "400 invalid_arguments"),
        ("GET /api/sessions/%ff", "", "400 invalid_arguments"),
        ("GET /api/sessions/none", "", "404 session_not_found"),
        ("GET /api/sessions/none/events", "", "404 session_not_found"),
        ("POST /api/tasks", r#"{"agentId":"none","prompt":"p"}"#, "404 agent_not_found"),
        ("POST /api/workers/none/restart", "", "404 agent_not_found"),
        ("GET /api/none", "", "404 route_not_found"),
        ("PUT /api/tasks", "", "405 method_not_allowed"),
        (&format!("POST {closed}/prompts"), r#"{"prompt":"p"}"#, "409 session_closed"),
        ("POST /api/tasks", r#"{"agentId":"echo","prompt":"123456789"}"#, "413 too_large"),
    ] {
        assert_eq!(client.send(request, body).await.refusal().await, refusal, "{request}");
    }
    let saved = client.send("POST /api/tasks", "\u{feff}{\"agentId\":\"echo\",\"prompt\":\"p\"}\r\n").await;
    assert_eq!(saved.ok().await["text"], "p");
}

#[tokio::test]
async fn overload_is_429_with_retry_after_and_is_counted() {
    let rig = Rig::new(json!({"limits": {"maxConcurrentRequests": 1}})).await;
    let task = json!({"agentId": "held", "prompt": "p", "waitMs": 0});
    assert_eq!(rig.client.post("/api/tasks", task.clone()).await.ok().await["done"], false);
    let refused = rig.client.post("/api/tasks", task).await;
    assert_eq!((refused.status, refused.header("retry-after")), (429, Some("1")));
    assert_eq!(serde_json::from_str::<Value>(&refused.text().await).unwrap()["success"], false);
    assert_eq!(rig.client.metric(r#"refusals_total{reason="overloaded"}"#).await, Some(1.));
    assert_eq!(rig.client.metric("turns_active").await, Some(1.));
}

#[tokio::test]
async fn a_long_answer_is_not_paged_and_is_measured() {
    let rig = Rig::new(json!({})).await;
    let turn = rig.client.post("/api/tasks", json!({"agentId": COUNTER, "prompt": "10"})).await.ok().await;
    assert_eq!(turn["text"].as_str().unwrap().len(), 40_960);
    for (series, value) in [
        (r#"turns_total{agent="count \"er\"",stop_reason="end_turn"}"#, 1.),
        (r#"turn_duration_seconds_count{agent="count \"er\""}"#, 1.),
        (r#"tokens_total{agent="count \"er\"",direction="output"}"#, 5.),
    ] {
        assert_eq!(rig.client.metric(series).await, Some(value), "{series}");
    }

    let fan_out = json!({"targets": [{"agentId": COUNTER}], "prompt": "1"});
    assert_eq!(rig.client.post("/api/tools/tasks_fanout", fan_out).await.ok().await["usage"]["outputTokens"], 5);
    assert_eq!(rig.client.metric(r#"tokens_total{agent="callboard:fanout",direction="output"}"#).await, None);
}

#[tokio::test]
async fn a_callers_traceparent_reaches_its_turn() {
    let rig = Rig::new(json!({})).await;
    let (session, traceparent) = (rig.client.session("echo").await, format!("00-{:032x}-{:016x}-01", 7, 9));
    let traced = rig.client.with("traceparent", &traceparent);
    traced.post(&format!("{session}/prompts"), json!({"prompt": "p"})).await.ok().await;
    let accepted = rig.client.get(&format!("{session}/events")).await.event().await.unwrap();
    assert_eq!(accepted["event"]["traceparent"], traceparent);
}
