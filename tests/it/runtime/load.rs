use std::time::Duration;

use callboard::{Caller, JsonObject, ListQuery, SessionStatus, providers::tool_fn, store::SqliteStore};
use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::json;

use super::{Scripted, hang, session, status};
use crate::support::{Stalling, until};

#[tokio::test]
async fn health_status_cancel_and_close_answer_while_the_router_is_full() {
    let runtime =
        Scripted::default().builder().limits(|limits| limits.max_concurrent_requests = 2).start().await.unwrap();
    let ids = [session(&runtime).await, session(&runtime).await];
    for id in &ids {
        hang(&runtime, id).await;
    }
    let refusal = runtime.delegate("echo", "hi").await.unwrap_err();
    assert!(refusal.reason() == "overloaded" && refusal.is_retryable());

    let health = runtime.health().await.unwrap();
    assert!(health.healthy && health.requests.active == 2);
    assert_eq!(status(&runtime, &ids[0]).await.session.status, SessionStatus::Busy);
    runtime.close(&ids[1], None).await.unwrap();
    hang(&runtime, &session(&runtime).await).await;
    assert!(runtime.cancel(&ids[0], None).await.unwrap());
    assert_eq!(runtime.delegate("echo", "hi").await.unwrap().text, "hi");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_caller_that_waits_for_each_answer_is_never_refused() {
    let runtime =
        Scripted::default().builder().limits(|limits| limits.max_concurrent_requests = 1).start().await.unwrap();
    let id = session(&runtime).await;
    for _ in 0..1100 {
        runtime.delegate("echo", "hi").await.unwrap();
        runtime.prompt(&id, "hi").await.unwrap();
    }
    let mut all = ListQuery::default();
    all.limit = Some(1000);
    let first = runtime.list(all.clone()).await.unwrap();
    all.cursor = first.next_cursor;
    let rest = runtime.list(all).await.unwrap();
    assert_eq!((first.sessions.len(), rest.sessions.len(), rest.next_cursor), (1000, 1, None));
}

#[tokio::test]
async fn a_full_session_queue_refuses_and_frees_its_permit() {
    let runtime = Scripted::default().builder().limits(|limits| limits.max_queued_prompts = 1).start().await.unwrap();
    let id = session(&runtime).await;
    hang(&runtime, &id).await;
    runtime.submit(&id, "waits").await.unwrap();
    assert_eq!(runtime.submit(&id, "refused").await.unwrap_err().reason(), "overloaded");
    assert_eq!(runtime.health().await.unwrap().requests.active, 2);
}

#[tokio::test]
async fn an_endless_answer_is_stopped_at_its_limit() {
    let runtime =
        Scripted::default().builder().limits(|limits| limits.max_answer_bytes = 100_000).start().await.unwrap();
    let id = session(&runtime).await;
    assert_eq!(runtime.prompt(&id, "flood").await.unwrap_err().reason(), "too_large");
    assert_eq!(status(&runtime, &id).await.turn.unwrap().text.len(), 100_000);
}

#[tokio::test]
async fn the_memory_store_refuses_sessions_past_its_capacity() {
    let runtime = Scripted::default().builder().limits(|limits| limits.max_sessions = 1).start().await.unwrap();
    let id = session(&runtime).await;
    assert_eq!(runtime.create_session("actor").await.unwrap_err().reason(), "overloaded");
    runtime.close(&id, None).await.unwrap();
    runtime.create_session("actor").await.unwrap();
}

#[tokio::test]
async fn idle_and_surplus_sessions_leave_memory_and_come_back_whole() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Scripted::default().builder().store(SqliteStore::open(folder.path().join("db")).await.unwrap());
    let runtime =
        builder.limits(|limits| (limits.max_sessions, limits.session_idle_ms) = (3, 300)).start().await.unwrap();
    let (busy, first) = (session(&runtime).await, session(&runtime).await);
    let running = hang(&runtime, &busy).await;
    runtime.prompt(&first, "one").await.unwrap();
    for _ in 0..5 {
        session(&runtime).await;
        assert!(runtime.health().await.unwrap().sessions.active <= 3);
    }
    until(async || runtime.health().await.unwrap().sessions.active == 1).await;
    assert_eq!(runtime.prompt(&first, "recall").await.unwrap().text, "one|ONE");
    assert!(running.cancel().await.unwrap());
}

#[tokio::test]
async fn calls_to_tools_pass_the_router_on_an_allowance_of_their_own() {
    let gate = std::sync::Arc::new(tokio::sync::Semaphore::new(0));
    let opened = gate.clone();
    let slow = tool_fn("slow", "Waits.", move |_: JsonObject| {
        let gate = gate.clone();
        async move { Ok(gate.acquire().await.map(|_| "done").unwrap()) }
    });
    let builder = Scripted::default().builder().tool(slow).limits(|limits| limits.max_concurrent_requests = 1);
    let runtime = builder.start().await.unwrap();
    hang(&runtime, &session(&runtime).await).await;

    let mut calls: FuturesUnordered<_> =
        (0..=65_536).map(|_| runtime.call_server_tool("native", "slow", json!({}))).collect();
    assert_eq!(calls.next().await.unwrap().unwrap_err().reason(), "overloaded");
    assert!(runtime.health().await.unwrap().healthy);
    opened.add_permits(1);
    assert!(calls.all(async |result| result.unwrap().text() == "done").await);

    runtime.shutdown(Duration::ZERO).await;
    assert_eq!(runtime.call_tool("slow", json!({})).await.unwrap_err().reason(), "shutting_down");
}

#[tokio::test]
async fn a_named_callers_cancel_stops_the_work_while_the_store_is_stuck() {
    let (folder, agent) = (tempfile::tempdir().unwrap(), Scripted::default());
    let (store, stuck) = Stalling::new(SqliteStore::open(folder.path().join("db")).await.unwrap());
    let runtime = agent.builder().store(store).start().await.unwrap();
    let [ann, bo] = ["ann", "bo"].map(|name| runtime.as_caller(Caller::named(name)));
    let id = session(&ann).await;
    hang(&ann, &id).await;
    assert_eq!(bo.cancel(&id, None).await.unwrap_err().reason(), "session_not_found");
    bo.close(&id, None).await.unwrap();
    assert_eq!((status(&ann, &id).await.session.status, agent.notes().len()), (SessionStatus::Busy, 2));

    let held = stuck.hold().await;
    let unstick = async {
        until(async || agent.notes().contains(&"dropped".into())).await;
        drop(held);
    };
    assert!(tokio::join!(ann.cancel(&id, None), unstick).0.unwrap());
}
