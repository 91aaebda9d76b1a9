use axum::http::StatusCode;
use serde_json::json;

use super::{Node, listen};
use crate::support::{Home, Model, soon};

const ADA: &str = "authorization: Bearer adas-token";

#[tokio::test]
async fn each_turn_that_fails_on_a_revoked_key_leaves_a_line_with_its_reason_and_caller() {
    let revoked = (StatusCode::UNAUTHORIZED, r#"{"error": {"message": "the key sk-revoked-0123456789\nis no more"}}"#);
    let (url, _provider) = listen(axum::Router::new().fallback(async move || revoked)).await;
    let provider = json!({"type": "openai", "baseUrl": url, "apiKey": "sk-revoked-0123456789", "models": ["m"]});
    let http = json!({"tokens": {"ada": {"token": "adas-token"}, "bo": {"token": "bos-token", "admin": true}}});
    let home = Home::new(json!({"providers": {"p": provider}, "agents": {"model": {}}, "http": http}));
    let node = Node::start(&mut home.command(&["serve", "--http", "0"])).await;
    let mut failed = Vec::new();
    for _ in 0..12 {
        let failure = node.task(ADA, json!({"agentId": "model", "prompt": "rhubarb"})).await;
        failed.push(json!(["WARN", failure["data"]["reason"], "ada", "model", failure["requestId"]]));
    }
    assert_eq!(failed[0][1], "rejected_key");
    // The line names who sent the prompt, and not whose session it is.
    let session = node.post("/api/sessions", ADA, json!({"agentId": "model"})).await;
    let prompts = format!("/api/sessions/{}/prompts", session["sessionId"].as_str().unwrap());
    let failure = node.post(&prompts, "authorization: Bearer bos-token", json!({"prompt": "p"})).await;
    failed.push(json!(["WARN", failure["data"]["reason"], "bo", "model", failure["requestId"]]));
    assert_eq!(node.task(ADA, json!({"agentId": "echo", "prompt": "fine"})).await["text"], "fine");

    let log = node.stop().await;
    let lines = log.iter().filter(|line| line["message"] == "a turn failed");
    let told = lines.map(|line| json!([line["level"], line["reason"], line["caller"], line["agent"], line["turn"]]));
    assert_eq!(told.collect::<Vec<_>>(), failed);
    let log = json!(log).to_string();
    assert!(!log.contains("rhubarb") && !log.contains("sk-revoked") && !log.contains("adas-token"), "{log}");
}

#[tokio::test]
async fn a_turn_that_fails_before_it_runs_is_logged_too() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({})));
    let mut command = home.command(&["serve"]);
    command.env("CALLBOARD_LOG", "").stderr(std::fs::File::create(home.path().join("log")).unwrap());
    let mut server = crate::support::Server::ready(command).await;
    let session = server.session("model").await;
    server.call("sessions_prompt", json!({"sessionId": session, "prompt": "hang", "waitMs": 0})).await;
    let queued = server.call("sessions_prompt", json!({"sessionId": session, "prompt": "p", "timeout": 50})).await;
    server.call("sessions_cancel", json!({"sessionId": session})).await;
    server.finish().await;
    let log = std::fs::read_to_string(home.path().join("log")).unwrap();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("a turn failed")).collect();
    let is_told = |line: &str| line.contains("reason=\"timeout\"") && line.contains(&queued["requestId"].to_string());
    assert!(matches!(lines[..], [line] if is_told(line)), "{log}");
}

#[tokio::test]
async fn a_server_that_cannot_start_says_so_in_json() {
    let home = Home::new(json!({"limits": "none"}));
    let output = soon(home.command(&["serve"]).env("CALLBOARD_LOG_FORMAT", "json").output()).await.unwrap();
    let line: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
    assert!(line["level"] == "ERROR" && line["message"].as_str().unwrap().contains("limits"), "{line}");
}
