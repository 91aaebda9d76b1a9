use std::time::Duration;

use serde_json::{Value, json};

use super::{COUNTER, Rig};
use crate::support::until;

/// Checks that `events` are a journal from its start, and gives their text.
fn text_of(events: &[Value]) -> String {
    assert!(events.iter().zip(1..).all(|(entry, seq)| entry["seq"] == seq), "a gap or a repeat");
    events.iter().filter_map(|entry| entry["event"]["text"].as_str()).collect()
}

#[tokio::test]
async fn a_stream_that_keeps_breaking_has_no_gap_or_repeat() {
    let rig = Rig::new(json!({})).await;
    let session = rig.client.session(COUNTER).await;
    let (path, mut events, mut random) =
        (format!("{session}/events"), Vec::<Value>::new(), fastrand::Rng::with_seed(7));
    // It keeps the session's feed ahead of the stream that breaks.
    let mut steady = rig.client.get(&path).await;
    rig.client.post(&format!("{session}/prompts"), json!({"prompt": "300", "waitMs": 0})).await.ok().await;
    let finished = |events: &[Value]| events.last().is_some_and(|entry| entry["event"]["type"] == "finished");
    while !finished(&events) {
        let mut stream = rig.client.with("last-event-id", events.len()).get(&format!("{path}?after=0")).await;
        for _ in 0..random.usize(1..20) {
            if !finished(&events) {
                events.push(stream.event().await.unwrap());
            }
        }
    }
    assert_eq!(text_of(&events), rig.client.get(&session).await.ok().await["text"]);
    assert_eq!(steady.through("finished").await, events);
}

#[tokio::test]
async fn a_stream_ends_with_its_session_and_then_says_not_to_come_back() {
    let rig = Rig::new(json!({})).await;
    let session = rig.client.session("echo").await;
    let path = format!("{session}/events");
    let mut stream = rig.client.get(&path).await;
    assert_eq!(stream.header("content-type"), Some("text/event-stream"));
    let forged = "a\n\nid: 99\r\ndata: {}\n\n";
    rig.client.post(&format!("{session}/prompts"), json!({"prompt": forged})).await.ok().await;
    rig.client.send(&format!("DELETE {session}"), "").await.ok().await;
    let events = stream.through("closed").await;
    assert_eq!((text_of(&events).as_str(), stream.event().await), (forged, None));

    assert_eq!(rig.client.with("last-event-id", events.len()).get(&path).await.status, 204);
    for unknown in [&(events.len() + 1).to_string(), &u64::MAX.to_string(), "-1", "x"] {
        assert_eq!(rig.client.with("last-event-id", unknown).get(&path).await.refusal().await, "400 invalid_arguments");
    }
}

#[tokio::test]
async fn streams_that_are_not_read_hold_up_nothing_and_can_catch_up() {
    let rig = Rig::new(json!({"http": {"maxEventStreams": 50}})).await;
    let session = rig.client.session(COUNTER).await;
    let path = format!("{session}/events");
    let mut streams = futures::future::join_all((0..50).map(|_| rig.client.get(&path))).await;
    assert_eq!(rig.client.get(&path).await.refusal().await, "429 overloaded");

    // More than the sockets' buffers and the feed hold together.
    let turn = rig.client.post(&format!("{session}/prompts"), json!({"prompt": "2000"})).await.ok().await;
    assert_eq!(text_of(&streams[0].through("finished").await), turn["text"]);
    drop(streams);
    until(async || rig.client.metric("event_streams").await == Some(0.)).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_disconnected() {
    let rig = Rig::new(json!({"http": {"clientTimeoutMs": 1000}})).await;
    let session = rig.client.session(COUNTER).await;
    let _unread = rig.client.get(&format!("{session}/events")).await;
    rig.client.post(&format!("{session}/prompts"), json!({"prompt": "4000", "waitMs": 0})).await.ok().await;
    until(async || rig.client.metric("event_streams").await == Some(0.)).await;
}

#[tokio::test]
async fn at_shutdown_a_stream_gets_the_last_entries_and_ends() {
    let rig = Rig::new(json!({})).await;
    let session = rig.client.session("held").await;
    let mut stream = rig.client.get(&format!("{session}/events")).await;
    rig.client.post(&format!("{session}/prompts"), json!({"prompt": "p", "waitMs": 0})).await.ok().await;
    stream.through("text").await;
    rig.runtime.shutdown(Duration::ZERO).await;
    assert_eq!(stream.through("finished").await.pop().unwrap()["event"]["stopReason"], "interrupted");
    while let Some(last) = stream.event().await {
        assert!(last["error"].is_string(), "{last}");
    }
}
