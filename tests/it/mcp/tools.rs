use serde_json::{Value, json};

use super::{delegation, home, stateless};
use crate::support::{Model, Server, until};

#[tokio::test]
async fn the_tool_list_is_small_flat_and_annotated() {
    let (_model, home) = home(json!({})).await;
    let tools = home.serve().await.request("tools/list", json!({})).await["result"]["tools"].take();
    let compact = tools.to_string();
    assert!(compact.len() <= 17_000 && !compact.contains("$ref"), "{} bytes", compact.len());
    for tool in tools.as_array().unwrap() {
        let schema = tool["inputSchema"].as_object().unwrap();
        assert!(schema["type"] == "object" && !schema.keys().any(|key| key.ends_with("Of")), "{tool}");
        assert!(jsonschema::meta::is_valid(&tool["inputSchema"]));
        let reads =
            ["bridge_health", "agents_discover", "sessions_status", "sessions_list", "sessions_diff", "sessions_wait"]
                .contains(&tool["name"].as_str().unwrap());
        assert_eq!(tool["annotations"]["readOnlyHint"], reads, "{tool}");
    }
}

#[tokio::test]
async fn each_tool_gives_its_documented_shape() {
    let (_model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let agents = server.call("agents_discover", json!({"capability": "echo"})).await;
    assert_eq!(
        (&agents["agents"][0]["id"], &agents["agents"][0]["status"], &agents["agents"][1]),
        (&json!("echo"), &json!("ready"), &Value::Null)
    );

    let session = server.call("sessions_create", json!({"workerId": "echo", "metadata": null})).await;
    assert!(session["agentId"] == "echo" && session["status"] == "active" && session["createdAt"].is_u64());
    let id = &session["sessionId"];
    let turn = server.call("sessions_prompt", json!({"sessionId": id, "prompt": "hi\nthere"})).await;
    let expected = json!({"sessionId": id, "requestId": turn["requestId"], "agentId": "echo", "done": true, "text": "hi\nthere", "stopReason": "end_turn"});
    assert_eq!(turn, expected);

    let status = server.call("sessions_status", json!({"sessionId": id})).await;
    assert!(status["status"] == "idle" && status["lastActivityAt"].is_u64() && status["text"] == "hi\nthere");
    assert_eq!(server.call("sessions_list", json!({"agentId": "echo"})).await["sessions"][0]["title"], "hi");
    let health = server.call("bridge_health", json!({})).await;
    assert_eq!(
        (&health["healthy"], &health["agents"], &health["sessions"]),
        (&json!(true), &json!({"total": 3, "ready": 3}), &json!({"active": 1, "capacity": 100_000}))
    );
    assert_eq!(
        server.call("sessions_cancel", json!({"sessionId": id})).await,
        json!({"cancelled": false, "sessionId": id})
    );
    assert_eq!(server.call("sessions_close", json!({"sessionId": id})).await, json!({"closed": true, "sessionId": id}));
}

#[tokio::test]
async fn a_models_slips_are_taken_as_meant_by_every_sort_of_tool() {
    let (_model, home) = home(json!({"defaultAgentId": "echo"})).await;
    let mut server = Server::ready(home.command(&["serve", "--tools", "core,specialists"])).await;
    let notes = home.path().join("notes.txt");
    std::fs::write(&notes, "rhubarb").unwrap();
    let slips =
        json!({"prompt": "hi", "agentId": "", "cwd": "", "waitMs": 30_000.0, "files": json!([notes]).to_string()});
    let turn = server.call("tasks_delegate", slips).await;
    assert!(turn["agentId"] == "echo" && turn["success"] == true, "{turn}");
    let slips = json!({"sessionId": turn["sessionId"], "requestId": "", "cursor": "", "waitMs": "5000"});
    assert_eq!(server.call("sessions_status", slips).await["requestId"], turn["requestId"]);

    let recipe = json!({"steps": [{"id": "a", "agentId": "echo", "inputs": {"prompt": "payload.word"}}]});
    let slips = json!({"recipe": recipe, "name": "", "run_id": "", "input": r#"{"word": "7"}"#});
    assert_eq!(server.call("workflow_run", slips).await["steps"]["a"]["text"], "7");

    let input = json!({"target": "file", "payload": {"path": "a", "content": ""}}).to_string();
    let staged = server.call("act", json!({"input": input, "config": {"waitMs": "30000", "agentId": ""}})).await;
    assert_eq!(staged["status"], "staged", "{staged}");
}

#[tokio::test]
async fn a_failure_is_a_tool_result_with_its_type_and_ids() {
    let (model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let missing = server.call("sessions_status", json!({"sessionId": "none"})).await;
    assert_eq!(
        (&missing["code"], &missing["data"]),
        (&json!(-32002), &json!({"type": "UPSTREAM", "retryable": false, "reason": "session_not_found"}))
    );
    let unnamed = server.call("sessions_prompt", json!({"prompt": "hi"})).await;
    assert!(
        unnamed["data"]["reason"] == "invalid_arguments" && unnamed["error"].as_str().unwrap().contains("sessionId")
    );
    assert_eq!(server.request("tools/call", json!({"name": "nope"})).await["error"]["code"], -32602);

    let mut late = server.call("tasks_delegate", json!({"prompt": "hang", "timeout": 300})).await;
    assert!(late["code"] == -32001 && late["success"] == false && late["requestId"].is_string(), "{late}");
    until(async || model.open() == 0).await;
    late.as_object_mut().unwrap().remove("success");
    assert_eq!(server.call("sessions_status", json!({"sessionId": late["sessionId"]})).await["failure"], late);
}

#[tokio::test]
async fn mcp_cancellation_stops_only_a_turn_that_the_call_owns() {
    let (model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let id = server.session("model").await;
    let cancel = async |server: &mut Server, tool: &str, arguments: Value| {
        let call = server
            .send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}))
            .await;
        server.expect("notifications/progress").await;
        until(async || model.open() == 1).await;
        server.notify("notifications/cancelled", json!({"requestId": call})).await;
        let status = server.call("sessions_status", json!({"sessionId": id, "waitMs": 300})).await;
        server.others.clear();
        status
    };
    cancel(&mut server, "sessions_prompt", json!({"sessionId": id, "prompt": "hang"})).await;
    until(async || model.open() == 0).await;
    assert_eq!(
        server.call("sessions_status", json!({"sessionId": id, "waitMs": 30_000})).await["stopReason"],
        "cancelled"
    );

    let keyed = json!({"sessionId": id, "prompt": "hang 2", "idempotencyKey": "k"});
    let running = cancel(&mut server, "sessions_prompt", keyed.clone()).await;
    assert_eq!(running["stopReason"], "running");
    assert_eq!(
        cancel(&mut server, "sessions_status", json!({"sessionId": id, "waitMs": 30_000})).await["stopReason"],
        "running"
    );

    let retry = server.start("sessions_prompt", keyed).await;
    assert_eq!(server.call("sessions_cancel", json!({"sessionId": id})).await["cancelled"], true);
    assert_eq!(server.result(retry).await["requestId"], running["requestId"]);
    assert_eq!(model.heard(), ["hang", "hang 2"]);
}

#[tokio::test]
async fn progress_carries_the_ids_and_then_the_text() {
    let (_model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let mut call = delegation("model", "hang");
    call["_meta"] = json!({"progressToken": "p"});
    server.send("tools/call", call).await;
    let mut seen: Vec<Value> = Vec::new();
    while seen.last().is_none_or(|last| last["message"] != "so far") {
        seen.push(server.expect("notifications/progress").await["params"].take());
    }
    assert!(seen[0]["progressToken"] == "p" && seen[0]["message"].as_str().unwrap().starts_with("sessionId "));
    assert!(seen.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
}

#[tokio::test]
async fn pipelined_prompts_run_in_the_order_sent_and_the_default_wait_gives_a_handle() {
    let (model, home) = home(json!({"store": "sqlite", "limits": {"defaultWaitMs": 0}})).await;
    let mut server = home.serve().await;
    let id = server.session("model").await;
    let prompts = ["slow 200", "b", "c", "d", "e", "f"];
    let mut calls = Vec::new();
    for prompt in prompts {
        calls.push(server.start("sessions_prompt", json!({"sessionId": id, "prompt": prompt})).await);
    }
    let first = server.result(calls[0]).await;
    assert!(first["done"] == false && first["next"].as_str().unwrap().contains("sessions_status"));
    server.result(calls[5]).await;
    assert_eq!(server.call("sessions_status", json!({"sessionId": id, "waitMs": 30_000})).await["text"], "f");
    assert_eq!(model.heard(), prompts);
}

#[tokio::test]
async fn a_ten_megabyte_answer_comes_back_whole_in_pages() {
    let (_model, home) = home(json!({"store": "sqlite", "limits": {"defaultWaitMs": null}})).await;
    let mut page = home.serve().await.call("tasks_delegate", json!({"prompt": "big 1000000"})).await;
    let (mut another, mut whole) = (home.serve().await, String::new());
    loop {
        let text = page["text"].as_str().unwrap_or_else(|| panic!("{page}"));
        assert!(text.encode_utf16().count() <= 24_000);
        whole += text;
        let Some(cursor) = page.get("nextCursor") else { break };
        page = another.call("sessions_status", json!({"sessionId": page["sessionId"], "cursor": cursor})).await;
    }
    assert!(whole == Model::PIECE.repeat(1_000_000));

    let forged = format!("{}:2", page["requestId"].as_str().unwrap());
    let refused = another.call("sessions_status", json!({"sessionId": page["sessionId"], "cursor": forged})).await;
    assert_eq!(refused["data"]["reason"], "invalid_arguments");
}

#[tokio::test]
async fn every_protocol_revision_is_served() {
    let (_model, home) = home(json!({})).await;
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut server = Server::spawn(home.command(&["serve"]));
        let hello =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}});
        let info = server.request("initialize", hello).await["result"].take();
        assert!(info["protocolVersion"] == version && info["instructions"].is_string());
        assert_eq!(server.call("tasks_delegate", json!({"prompt": "hi"})).await["text"], "hi");
    }
    let mut server = Server::spawn(home.command(&["serve"]));
    assert!(stateless(&mut server, &json!({}), "server/discover", json!({})).await["instructions"].is_string());
    let result = stateless(&mut server, &json!({}), "tools/call", delegation("model", "hi")).await;
    assert_eq!(result["structuredContent"]["text"], "hi");
}
