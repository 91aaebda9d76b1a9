//! Any node takes any call.

use serde_json::{Value, json};

use super::{Api, Cluster};
use crate::{
    cluster::LONG_LEASE,
    support::{Model, soon, until},
};

/// One MCP request, and its result with the session id that came back.
async fn mcp(node: &Api, headers: &[(&str, &str)], method: &str, params: Value) -> (Value, Option<String>) {
    let request =
        node.client.post(format!("{}/mcp", node.base)).header("accept", "application/json, text/event-stream");
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let response = soon(request.json(&message).send()).await.unwrap();
    let session = response.headers().get("mcp-session-id").map(|id| id.to_str().unwrap().to_owned());
    let body = soon(response.text()).await.unwrap();
    let messages = body.lines().filter_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data:")).ok());
    let result = messages.filter_map(|message| message.get("result").cloned()).next();
    (result.unwrap_or_else(|| panic!("{body}")), session)
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn prompts_through_different_nodes_run_in_order_and_any_node_waits_follows_and_cancels() {
    let cluster = Cluster::new(LONG_LEASE).await;
    let (a, b, c) = tokio::join!(cluster.node(), cluster.node(), cluster.node());
    let session = a.session("model").await;
    let events = c.client.get(format!("{}/api/{session}/events", c.base)).send().await.unwrap();
    let first = b.begin(&session, "hang").await;
    c.begin(&session, "two").await;
    a.begin(&session, "three").await;
    let last = b.begin(&session, "recall").await;
    until(async || c.get(&first.replace("30000", "0")).await["text"] == "so far").await;

    let cancel = json!({"requestId": first.rsplit_once('=').unwrap().1});
    assert_eq!(c.post(&format!("{session}/cancel"), cancel).await["cancelled"], true);
    assert_eq!(a.get(&first).await["stopReason"], "cancelled");
    assert_eq!(a.get(&last).await["text"], "hang|so far|two|two|three|three|recall");
    until(async || cluster.model.open() == 0).await;

    assert_eq!(a.call(reqwest::Method::DELETE, &session, None).await.unwrap()["closed"], true);
    let events = soon(events.text()).await.unwrap();
    let ids: Vec<usize> = events.lines().filter_map(|line| line.strip_prefix("id: ")?.parse().ok()).collect();
    assert!(ids.iter().copied().eq(1..=ids.len()) && events.matches(r#""type":"finished""#).count() == 4, "{events}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_session_runs_where_its_agent_is_and_is_permitted_anywhere() {
    let cluster = Cluster::new(LONG_LEASE).await;
    let (a, b, _host) = tokio::join!(cluster.node(), cluster.node(), cluster.node_with_worker("north"));
    tokio::join!(a.sees(3), b.sees(3));
    let has_worker = |node: &&Value| node["agents"].as_array().unwrap().contains(&json!("w"));
    let health = a.get("health").await;
    assert!(health["nodes"].as_array().unwrap().iter().filter(has_worker).map(|node| &node["machine"]).eq(["north"]));
    assert!(a.get("agents").await["agents"].as_array().unwrap().iter().any(|agent| agent["id"] == "w"));

    let session = a.session("w").await;
    let asked = a.say(&session, "ask edit").await;
    let answer = json!({"permissionId": asked["permission"]["permissionId"], "allow": true});
    assert_eq!(b.post(&format!("{session}/permit"), answer).await["text"], "<allow_once>", "{asked}");
    assert_eq!(b.say(&session, "recall").await["text"], "ask edit");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_handshake_era_client_pages_through_an_answer_with_every_request_on_another_node() {
    let cluster = Cluster::new(LONG_LEASE).await;
    let (a, b) = tokio::join!(cluster.node(), cluster.node());
    let client =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "0"}});
    let id = mcp(&a, &[], "initialize", client).await.1.unwrap();
    let headers = [("mcp-session-id", id.as_str()), ("mcp-protocol-version", "2025-11-25")];

    let (mut call, mut pages) = (json!({"name": "tasks_delegate", "arguments": {"prompt": "big 5000"}}), Vec::new());
    for node in [&b, &a].into_iter().cycle() {
        let page = mcp(node, &headers, "tools/call", call).await.0["structuredContent"].take();
        pages.push(page["text"].as_str().unwrap().to_owned());
        let Some(cursor) = page.get("nextCursor") else { break };
        call = json!({"name": "sessions_status", "arguments": {"sessionId": page["sessionId"], "cursor": cursor}});
    }
    assert!(pages.len() > 2 && pages.concat() == Model::PIECE.repeat(5000));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn an_mcp_task_is_read_and_cancelled_on_other_nodes() {
    let cluster = Cluster::new(LONG_LEASE).await;
    let (a, b) = tokio::join!(cluster.node(), cluster.node());
    let request = async |node: &Api, method: &str, mut params: Value| {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "t", "version": "0"},
            "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
        });
        let name = params["name"].as_str().or(params["taskId"].as_str()).unwrap().to_owned();
        let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", method), ("mcp-name", &name)];
        mcp(node, &headers, method, params).await.0
    };
    let task = request(&a, "tools/call", json!({"name": "tasks_delegate", "arguments": {"prompt": "hang"}})).await;
    let task = json!({"taskId": task["taskId"]});
    assert_eq!(request(&b, "tasks/get", task.clone()).await["status"], "working");
    request(&b, "tasks/cancel", task.clone()).await;
    until(async || request(&a, "tasks/get", task.clone()).await["status"] == "cancelled").await;
}
