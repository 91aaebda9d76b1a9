//! Permission requests as elicitations.

use serde_json::{Value, json};

use super::{delegation, home, stateless};
use crate::support::{Home, Server};

async fn asked(home: &Home, wait_ms: u64) -> (Server, u64, Value) {
    let mut server = Server::spawn(home.command(&["serve"]));
    server.initialize(json!({"elicitation": {}})).await;
    // The worker is started first, so that the wait is all the question's.
    server.call("tasks_delegate", json!({"agentId": "w", "prompt": "hi"})).await;
    let call = server.start("tasks_delegate", json!({"agentId": "w", "prompt": "ask edit", "waitMs": wait_ms})).await;
    let request = server.expect("elicitation/create").await;
    assert!(request["params"]["message"].as_str().unwrap().contains("do edit"));
    (server, call, request["id"].clone())
}

#[tokio::test]
async fn the_users_answer_decides_and_a_dismissal_goes_to_the_caller() {
    let (_model, home) = home(json!({})).await;
    for (answer, field, expected) in [
        (json!({"action": "accept", "content": {"allow": true}}), "text", "<allow_once>"),
        (json!({"action": "accept", "content": {"allow": false}}), "text", "<reject_once>"),
        (json!({"action": "decline"}), "text", "<reject_once>"),
        (json!({"action": "cancel"}), "stopReason", "permission"),
    ] {
        let (mut server, call, id) = asked(&home, 30_000).await;
        server.write(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": answer}))).await;
        assert_eq!(server.result(call).await[field], expected, "{answer}");
    }
}

#[tokio::test]
async fn a_client_that_never_answers_hangs_nothing() {
    let (_model, home) = home(json!({})).await;
    let (mut server, call, id) = asked(&home, 3000).await;
    let pending = server.result(call).await;
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], id);
    let permit = json!({"sessionId": pending["sessionId"], "permissionId": pending["permission"]["permissionId"], "allow": true});
    assert_eq!(server.call("sessions_permit", permit).await["text"], "<allow_once>");

    let (_model, impatient) = super::home(json!({"limits": {"permissionTimeoutMs": 1000}})).await;
    let (mut server, call, _) = asked(&impatient, 30_000).await;
    assert_eq!(server.result(call).await["text"], "<reject_once>");
}

#[tokio::test]
async fn a_stateless_client_answers_by_repeating_its_call_and_the_work_runs_once() {
    let (_model, home) = home(json!({})).await;
    let (mut server, capabilities) = (Server::spawn(home.command(&["serve"])), json!({"elicitation": {"form": {}}}));
    let mut call = delegation("w", "ask edit");
    let needed = stateless(&mut server, &capabilities, "tools/call", call.clone()).await;
    assert_eq!(needed["resultType"], "input_required");
    let key = needed["inputRequests"].as_object().unwrap().keys().next().unwrap();
    call["requestState"] = needed["requestState"].clone();
    call["inputResponses"] = json!({key: {"action": "accept", "content": {"allow": true}}});
    assert_eq!(
        stateless(&mut server, &capabilities, "tools/call", call).await["structuredContent"]["text"],
        "<allow_once>"
    );
    let listed = stateless(&mut server, &capabilities, "tools/call", json!({"name": "sessions_list"})).await;
    assert_eq!(listed["structuredContent"]["sessions"].as_array().unwrap().len(), 1);
}
