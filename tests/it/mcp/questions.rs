//! Permission requests as elicitations.

use std::time::Duration;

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
        // The time that a person takes is part of the input.
        tokio::time::sleep(Duration::from_secs(1)).await;
        server.write(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": answer}))).await;
        assert_eq!(server.result(call).await[field], expected, "{answer}");
    }
}

#[tokio::test]
async fn a_form_that_is_declined_at_once_comes_back_as_the_result() {
    let (_model, home) = home(json!({})).await;
    let (mut server, call, id) = asked(&home, 30_000).await;
    server.write(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": {"action": "decline"}}))).await;
    let open = server.result(call).await;
    assert!(open["warnings"].to_string().contains("no person has seen it"), "{open}");
    let permit =
        json!({"sessionId": open["sessionId"], "permissionId": open["permission"]["permissionId"], "allow": true});
    assert_eq!(server.call("sessions_permit", permit).await["text"], "<allow_once>");

    let (mut server, capabilities) = (Server::spawn(home.command(&["serve"])), json!({"elicitation": {}}));
    let mut call = delegation("w", "ask edit");
    let needed = stateless(&mut server, &capabilities, "tools/call", call.clone()).await;
    let key = needed["inputRequests"].as_object().unwrap().keys().next().unwrap();
    call["requestState"] = needed["requestState"].clone();
    call["inputResponses"] = json!({key: {"action": "decline"}});
    let open = stateless(&mut server, &capabilities, "tools/call", call).await["structuredContent"].take();
    assert!(open["stopReason"] == "permission" && open["warnings"].to_string().contains("no person"), "{open}");
}

#[tokio::test]
async fn the_form_of_a_gate_that_is_longer_than_a_page_is_whole() {
    let (_model, home) = home(json!({})).await;
    let mut server = Server::spawn(home.command(&["serve", "--tools", "specialists"]));
    server.initialize(json!({"elicitation": {}})).await;
    let text = format!("{}the end", "word ".repeat(8000));
    let step = json!({"id": "a", "agentId": "echo", "inputs": {"prompt": text}, "gate": true});
    server.start("workflow_run", json!({"recipe": {"steps": [step]}})).await;
    assert!(server.expect("elicitation/create").await["params"]["message"].as_str().unwrap().contains(&text));
}

#[tokio::test]
async fn in_a_fan_out_the_form_names_the_agent_that_asks() {
    let (_model, home) = home(json!({})).await;
    let mut server = Server::spawn(home.command(&["serve"]));
    server.initialize(json!({"elicitation": {}})).await;
    server
        .start("tasks_fanout", json!({"prompt": "ask edit", "targets": [{"agentId": "echo"}, {"agentId": "w"}]}))
        .await;
    let form = server.expect("elicitation/create").await;
    assert!(form["params"]["message"].as_str().unwrap().starts_with("w asks for permission (edit)"), "{form}");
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
    for (key, other) in [("name", json!("bridge_health")), ("arguments", json!({"prompt": "another"}))] {
        let mut moved = call.clone();
        moved[key] = other;
        let refused = stateless(&mut server, &capabilities, "tools/call", moved).await;
        assert!(refused["structuredContent"]["error"].as_str().unwrap().contains("for this call"), "{refused}");
    }
    assert_eq!(
        stateless(&mut server, &capabilities, "tools/call", call).await["structuredContent"]["text"],
        "<allow_once>"
    );
    let listed = stateless(&mut server, &capabilities, "tools/call", json!({"name": "sessions_list"})).await;
    assert_eq!(listed["structuredContent"]["sessions"].as_array().unwrap().len(), 1);
}
