//! The MCP tasks extension.

use serde_json::{Value, json};

use super::{delegation, home, stateless};
use crate::support::{Server, until};

async fn request(server: &mut Server, method: &str, params: Value) -> Value {
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}, "elicitation": {}});
    stateless(server, &capabilities, method, params).await
}

async fn create(server: &mut Server, agent: &str, prompt: &str) -> Value {
    let task = request(server, "tools/call", delegation(agent, prompt)).await;
    assert!(task["resultType"] == "task" && task["status"] == "working", "{task}");
    json!({"taskId": task["taskId"]})
}

async fn reaches(server: &mut Server, task: &Value, status: &str) -> Value {
    until(async || request(server, "tasks/get", task.clone()).await["status"] == status).await;
    request(server, "tasks/get", task.clone()).await
}

#[tokio::test]
async fn a_task_is_read_and_cancelled_from_another_process_and_outlasts_its_own() {
    let (model, home) = home(json!({"store": "sqlite"})).await;
    let [mut first, mut second] = [0, 1].map(|_| Server::spawn(home.command(&["serve"])));
    let (quick, stuck) = (create(&mut first, "model", "hi").await, create(&mut first, "model", "hang").await);
    assert_eq!(reaches(&mut second, &quick, "completed").await["result"]["structuredContent"]["text"], "hi");

    until(async || model.open() == 1).await;
    assert_eq!(request(&mut second, "tasks/cancel", stuck.clone()).await["resultType"], "complete");
    reaches(&mut first, &stuck, "cancelled").await;
    until(async || model.open() == 0).await;

    let lost = create(&mut first, "model", "hang").await;
    until(async || model.open() == 1).await;
    first.child.kill().await.unwrap();
    let result = reaches(&mut second, &lost, "completed").await["result"].take();
    assert!(result["isError"] == true && result["structuredContent"]["data"]["reason"] == "interrupted");
    for unknown in ["none", "a:b"] {
        assert_eq!(request(&mut second, "tasks/get", json!({"taskId": unknown})).await["code"], -32602);
    }
}

#[tokio::test]
async fn a_task_that_needs_permission_takes_its_answer_by_update() {
    let (_model, home) = home(json!({})).await;
    let mut server = Server::spawn(home.command(&["serve"]));
    let task = create(&mut server, "w", "ask edit").await;
    let needed = reaches(&mut server, &task, "input_required").await;
    let key = needed["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let update =
        json!({"taskId": task["taskId"], "inputResponses": {key: {"action": "accept", "content": {"allow": true}}}});
    request(&mut server, "tasks/update", update).await;
    assert_eq!(reaches(&mut server, &task, "completed").await["result"]["structuredContent"]["text"], "<allow_once>");
}

#[tokio::test]
async fn a_task_whose_form_is_declined_at_once_ends_with_the_request_and_a_persons_decline_denies() {
    let (_model, home) = home(json!({})).await;
    let mut server = Server::spawn(home.command(&["serve"]));
    for (reading_ms, field, expected) in [(0, "stopReason", "permission"), (1000, "text", "<reject_once>")] {
        let task = create(&mut server, "w", "ask edit").await;
        let needed = reaches(&mut server, &task, "input_required").await;
        let key = needed["inputRequests"].as_object().unwrap().keys().next().unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(reading_ms)).await;
        let update = json!({"taskId": task["taskId"], "inputResponses": {key: {"action": "decline"}}});
        request(&mut server, "tasks/update", update).await;
        assert_eq!(reaches(&mut server, &task, "completed").await["result"]["structuredContent"][field], expected);
    }
}

#[tokio::test]
async fn a_client_of_an_earlier_revision_gets_a_plain_result_whatever_it_declares() {
    let (_model, home) = home(json!({})).await;
    let mut server = Server::spawn(home.command(&["serve"]));
    server.initialize(json!({"extensions": {"io.modelcontextprotocol/tasks": {}}})).await;
    assert_eq!(server.call("tasks_delegate", json!({"agentId": "echo", "prompt": "hi"})).await["text"], "hi");
}
