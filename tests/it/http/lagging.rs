//! Event streams that have fallen behind, on a store that is slow to give them their past.

use callboard_actors::store::MemoryStore;
use serde_json::json;

use super::Rig;
use crate::support::{Stalling, until};

#[tokio::test]
async fn streams_that_wait_for_the_store_do_not_stall_those_that_keep_up() {
    let (store, stuck) = Stalling::reading_from_the_start(MemoryStore::new(10));
    let rig = Rig::built(json!({}), |builder| builder.store(store)).await;
    let prompt =
        async |session: &str| rig.client.post(&format!("{session}/prompts"), json!({"prompt": "a"})).await.ok().await;
    let mut current = Vec::new();
    for _ in 0..2 {
        let session = rig.client.session("echo").await;
        prompt(&session).await;
        // The session's feed starts here, so it lacks the first entries.
        let mut stream = rig.client.with("last-event-id", 2).get(&format!("{session}/events")).await;
        stream.through("finished").await;
        current.push((session, stream));
    }

    let held = stuck.hold().await;
    let mut lagging = Vec::new();
    for (session, _) in &current {
        lagging.push(rig.client.get(&format!("{session}/events")).await);
    }
    until(async || stuck.waiting() == lagging.len()).await;
    for (session, stream) in &mut current {
        let turn = prompt(session).await;
        assert_eq!(stream.through("finished").await[0]["requestId"], turn["requestId"]);
    }

    drop(held);
    for stream in &mut lagging {
        assert_eq!(stream.event().await.unwrap()["seq"], 1);
    }
}
