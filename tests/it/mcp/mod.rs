//! The binary as an MCP server on stdio.

mod examples;
mod exit;
mod lines;
mod questions;
mod tasks;
mod tools;

use serde_json::{Value, json};

use crate::support::{Home, Model, Server, example, with};

/// A home with the agent `model` and the worker `w`, on the memory store unless `more` says otherwise.
async fn home(more: Value) -> (Model, Home) {
    let model = Model::start().await;
    let config =
        with(model.config(json!({"store": "memory", "workers": {"w": {"command": example("scripted-worker")}}})), more);
    (model, Home::new(config))
}

/// A request as 2026-07-28 has it, with no handshake before it.
async fn stateless(server: &mut Server, capabilities: &Value, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    let mut reply = server.request(method, params).await;
    let half = if reply.get("error").is_some() { "error" } else { "result" };
    reply[half].take()
}

fn delegation(agent: &str, prompt: &str) -> Value {
    json!({"name": "tasks_delegate", "arguments": {"agentId": agent, "prompt": prompt}})
}
