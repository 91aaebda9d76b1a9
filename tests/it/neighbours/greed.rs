//! Peers that send too much, to a server whose memory is capped.

use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;

use super::{assert_has, health, pid};
use crate::support::{Home, Model, Server};

/// The field `name` of the process's status, in bytes.
fn status(server: &Server, name: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id().unwrap())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_matches([':', ' ', '\t', 'k', 'B']).parse::<u64>().unwrap() << 10
}

/// A server that can map little more than its allocator has reserved, and its peak memory so far.
async fn capped(home: &Home) -> (Server, u64) {
    let server = home.serve().await;
    let cap = Some(status(&server, "VmData") + (128 << 20));
    prlimit(Some(pid(&server)), Resource::Data, Rlimit { current: cap, maximum: cap }).unwrap();
    let peak = status(&server, "VmHWM");
    (server, peak)
}

#[track_caller]
fn assert_grew_less(server: &Server, before: u64, mebibytes: u64) {
    let grown = (status(server, "VmHWM") - before) >> 20;
    assert!(grown < mebibytes, "it grew by {grown} MiB");
}

#[tokio::test]
async fn a_deep_mistake_under_a_recursive_schema_is_a_small_error() {
    let home = Home::new(json!({}));
    let (mut server, before) = capped(&home).await;
    let branch = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
    let deep = (0..20).fold(json!(1), |inner, _| json!({"a": inner}));
    let task = json!({"agentId": "echo", "prompt": deep.to_string(), "outputSchema": {"anyOf": vec![branch; 4]}});
    assert_eq!(server.call("tasks_delegate", task).await["data"]["reason"], "invalid_output");
    assert_grew_less(&server, before, 40);
}

#[tokio::test]
async fn a_heap_of_tiny_objects_is_refused_before_it_is_built() {
    let home = Home::new(json!({}));
    let (mut server, before) = capped(&home).await;
    let metadata = format!(r#"{{"heap":[{}0]}}"#, r#"{"a":1},"#.repeat(500_000));
    let call =
        format!(r#""method":"tools/call","params":{{"name":"sessions_create","arguments":{{"metadata":{metadata}}}}}"#);
    server.write(format!("{{\"jsonrpc\":\"2.0\",{call},\"id\":77}}\n")).await;
    assert_eq!(server.reply(77).await["error"]["data"]["reason"], "too_large");
    assert_grew_less(&server, before, 40);
}

#[tokio::test]
async fn answers_share_one_budget_and_small_work_goes_on() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"limits": {"maxMemoryBytes": 8 << 20}})));
    let (mut server, before) = capped(&home).await;
    let mut calls = Vec::new();
    for _ in 0..6 {
        calls.push(server.start("tasks_delegate", json!({"prompt": "big 1000000"})).await);
    }
    assert_eq!(server.call("tasks_delegate", json!({"prompt": "small"})).await["text"], "small");
    for call in calls {
        assert_eq!(server.result(call).await["data"]["reason"], "overloaded");
    }
    assert_has(&health(&mut server).await["warnings"], &["maxMemoryBytes"]);
    assert_eq!(server.call("tasks_delegate", json!({"prompt": "big 100000"})).await["success"], true);
    assert_grew_less(&server, before, 80);
}

#[tokio::test]
async fn idle_sessions_leave_the_budget_to_those_that_work() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"limits": {"maxMemoryBytes": 4 << 20}})));
    let mut server = home.serve().await;
    for _ in 0..12 {
        let id = server.session("model").await;
        for prompt in [format!("big 0 {}", "x".repeat(400_000)), "again".to_owned()] {
            let turn = server.call("sessions_prompt", json!({"sessionId": id, "prompt": prompt})).await;
            assert_eq!(turn["stopReason"], "end_turn", "{}", turn["error"]);
        }
    }
}
