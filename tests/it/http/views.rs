//! The routes that the dashboard needs besides the tools.

use serde_json::{Value, json};

use super::{COUNTER, Rig};
use crate::support::{example, until};

/// The worker keeps its files in `folder`.
fn team(folder: &tempfile::TempDir) -> Value {
    let tokens = json!({"ada": {"token": "a"}, "bo": {"token": "b"}, "ops": {"token": "o", "admin": true}});
    let worker = json!({"command": example("scripted-worker"), "cwd": folder.path(), "instances": 2, "start": "eager"});
    json!({"http": {"tokens": tokens}, "workers": {"w": worker}})
}

#[tokio::test]
async fn a_caller_learns_its_name_and_sees_only_its_own_journals_and_children() {
    let folder = tempfile::tempdir().unwrap();
    let Rig { client, _serving, .. } = Rig::new(team(&folder)).await;
    for (token, name, admin) in [("a", "ada", false), ("o", "ops", true), ("root", "remote", true)] {
        assert_eq!(
            client.token(token).get("/api/me").await.ok().await,
            json!({"name": name, "admin": admin, "checks": []})
        );
    }
    let (ada, targets) = (client.token("a"), json!([{"agentId": "echo"}, {"agentId": "echo"}]));
    let done = ada.post("/api/tools/tasks_fanout", json!({"prompt": "p", "targets": targets})).await.ok().await;
    let path = format!("/api/sessions/{}", done["sessionId"].as_str().unwrap());
    let ids = |list: &Value| {
        let mut ids = Vec::from_iter(list.as_array().unwrap().iter().map(|one| one["sessionId"].to_string()));
        ids.sort();
        ids
    };
    let stray = json!({"agentId": "echo", "metadata": {"parentSessionId": done["sessionId"]}});
    client.token("b").post("/api/sessions", stray).await.ok().await;
    assert_eq!(ids(&ada.get(&format!("{path}/children")).await.ok().await["sessions"]), ids(&done["results"]));
    for part in ["journal", "children"] {
        assert_eq!(client.token("b").get(&format!("{path}/{part}")).await.refusal().await, "404 session_not_found");
        assert_eq!(ada.get(&format!("{path}/{part}?after=-1")).await.refusal().await, "400 invalid_arguments");
        ada.get(&format!("{path}/{part}?after={}", u64::MAX)).await.ok().await;
    }
    assert_eq!(client.token("none").post("/api/markdown", json!({"texts": []})).await.refusal().await, "401 bad_token");
    let long = json!({"texts": ["x".repeat(600 << 10)]});
    assert_eq!(ada.post("/api/markdown", long).await.refusal().await, "413 too_large");
}

#[tokio::test]
async fn the_pages_of_a_journal_join_without_a_gap() {
    let Rig { client, _serving, .. } = Rig::new(json!({})).await;
    let session = client.session(COUNTER).await;
    client.post(&format!("{session}/prompts"), json!({"prompt": "300"})).await.ok().await;
    let (mut entries, mut pages) = (Vec::new(), 0);
    loop {
        let page = client.get(&format!("{session}/journal?after={}", entries.len())).await.ok().await;
        entries.extend_from_slice(page["entries"].as_array().unwrap());
        pages += 1;
        if page["more"] == false {
            break;
        }
    }
    assert!(entries.iter().zip(1..).all(|(entry, seq)| entry["seq"] == seq));
    assert_eq!((pages, &entries.last().unwrap()["event"]["type"]), (3, &json!("finished")));
}

#[tokio::test]
async fn one_instance_of_a_pool_is_restarted_alone() {
    let folder = tempfile::tempdir().unwrap();
    let Rig { client, runtime, _serving, .. } = Rig::new(team(&folder)).await;
    let pids = async || Vec::from_iter(runtime.health().await.unwrap().workers.iter().map(|worker| worker.pid));
    until(async || pids().await.iter().all(Option::is_some)).await;
    let before = pids().await;
    client.post("/api/workers/w/restart?instance=1", json!({})).await.ok().await;
    until(async || pids().await[1].is_some_and(|pid| Some(pid) != before[1])).await;
    for wrong in ["2", "all"] {
        let refused = client.post(&format!("/api/workers/w/restart?instance={wrong}"), json!({})).await;
        assert_eq!(refused.refusal().await, "400 invalid_arguments");
    }
    assert_eq!(pids().await[0], before[0]);
    runtime.shutdown(std::time::Duration::ZERO).await;
}

#[tokio::test]
async fn a_request_that_a_cancel_cuts_off_is_withdrawn_and_not_denied() {
    let folder = tempfile::tempdir().unwrap();
    let Rig { client, runtime, _serving, .. } = Rig::new(team(&folder)).await;
    let session = client.session("w").await;
    let asked = client.post(&format!("{session}/prompts"), json!({"prompt": "ask edit"})).await.ok().await;
    client.post(&format!("{session}/cancel"), json!({})).await.ok().await;
    let ended = client.get(&format!("{session}?waitMs=30000")).await.ok().await;
    let request = json!({"title": asked["permission"]["title"], "kind": "edit"});
    assert_eq!(ended["receipt"]["permissions"], json!({"granted": [], "denied": [], "withdrawn": [request]}));
    let journal = client.get(&format!("{session}/journal")).await.ok().await;
    let events = journal["entries"].as_array().unwrap().iter().map(|entry| &entry["event"]);
    assert_eq!(events.filter(|event| event["allow"] == false && event["withdrawn"] != true).count(), 0);
    runtime.shutdown(std::time::Duration::ZERO).await;
}
