use serde_json::{Value, json};

use super::{COUNTER, Client, Response, Rig};
use crate::support::until;

pub(super) fn speaking(client: &Client) -> Client {
    client.with("accept", "application/json, text/event-stream")
}

pub(super) fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

pub(super) fn tool_call(tool: &str, arguments: Value) -> String {
    request("tools/call", json!({"name": tool, "arguments": arguments}))
}

/// A handshake-era call, with no handshake before it.
pub(super) async fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    let mut response = speaking(client).send("POST /mcp", &tool_call(tool, arguments)).await;
    response.event().await.unwrap()["result"]["structuredContent"].take()
}

/// A client that has done the handshake.
async fn greeted(client: &Client) -> Client {
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": {"name": "t", "version": "0"}});
    let response = speaking(client).send("POST /mcp", &request("initialize", hello)).await;
    let session = response.header("mcp-session-id").unwrap();
    speaking(client).with("mcp-session-id", session).with("mcp-protocol-version", "2025-11-25")
}

async fn until_turn(rig: &Rig, session: &str, field: &str, value: &str) {
    until(async || rig.client.get(session).await.ok().await[field] == value).await;
}

#[tokio::test]
async fn a_handshake_with_one_server_holds_for_another() {
    let (first, second) = (Rig::new(json!({})).await, Rig::new(json!({})).await);
    let moved = Client { address: second.client.address, ..greeted(&first.client).await };
    let paged = call(&moved, "tasks_delegate", json!({"agentId": COUNTER, "prompt": "10"})).await;
    assert!(paged["nextCursor"].is_string(), "{paged}");
    // No elicitation: its answer could reach any node.
    let asked = call(&moved, "tasks_delegate", json!({"agentId": "asker", "prompt": "p"})).await;
    assert_eq!(asked["stopReason"], "permission");
    for request in ["GET /mcp", "DELETE /mcp"] {
        assert_eq!(moved.send(request, "").await.status, 405);
    }
}

#[tokio::test]
async fn a_handshake_era_call_is_cancelled_by_its_own_clients_notification_and_not_by_hanging_up() {
    let rig = Rig::new(json!({"http": {"tokens": {"bo": {"token": "b"}}}})).await;
    let (client, session) = (greeted(&rig.client).await, rig.client.session("held").await);
    let prompt = tool_call("sessions_prompt", json!({"sessionId": session.rsplit('/').next(), "prompt": "p"}));
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});

    let lost = client.send("POST /mcp", &prompt).await;
    until_turn(&rig, &session, "text", "begun ").await;
    drop(lost);
    for other in [greeted(&rig.client).await, client.token("b")] {
        assert_eq!(other.post("/mcp", cancel.clone()).await.status, 202);
    }
    assert_eq!(rig.client.get(&format!("{session}?waitMs=200")).await.ok().await["stopReason"], "running");
    rig.release.add_permits(1);
    until_turn(&rig, &session, "text", "begun ended").await;

    let mut open = client.send("POST /mcp", &prompt.replace("\"id\":1", "\"id\":2")).await;
    until_turn(&rig, &session, "text", "begun ").await;
    assert_eq!(client.send("POST /mcp", &cancel.to_string().replace(":1", ":2")).await.status, 202);
    until_turn(&rig, &session, "stopReason", "cancelled").await;
    assert_eq!(open.event().await, None);
}

#[tokio::test]
async fn a_stateless_call_is_cancelled_by_hanging_up() {
    let rig = Rig::new(json!({})).await;
    let session = rig.client.session("held").await;
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "t", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let arguments = json!({"sessionId": session.rsplit('/').next(), "prompt": "p"});
    let prompt = request("tools/call", json!({"name": "sessions_prompt", "arguments": arguments, "_meta": meta}));
    let client = speaking(&rig.client).with("mcp-protocol-version", "2026-07-28");
    let client = client.with("mcp-method", "tools/call").with("mcp-name", "sessions_prompt");

    rig.release.add_permits(1);
    let reply = Response::read(client.start("POST /mcp", &prompt).await).await.event().await.unwrap();
    assert_eq!(reply["result"]["structuredContent"]["text"], "begun ended");
    let socket = client.start("POST /mcp", &prompt).await;
    until_turn(&rig, &session, "text", "begun ").await;
    drop(socket);
    until_turn(&rig, &session, "stopReason", "cancelled").await;
}
