//! Event streams that have fallen behind, on a store that is slow to give them their past.

use std::{ops::Range, sync::Arc};

use callboard::{Entry, Result, SessionId, TurnId, async_trait};
use callboard_actors::{
    NodeId,
    store::{Abandoned, Applied, Changes, Command, Filter, MemoryStore, Session, Store, TurnRecord},
};
use serde_json::json;
use tokio::sync::watch;

use super::Rig;
use crate::support::until;

#[tokio::test]
async fn streams_that_wait_for_the_store_do_not_stall_those_that_keep_up() {
    let stalled = Arc::new(watch::Sender::new(false));
    let store = Stalling { inner: MemoryStore::new(10), stalled: stalled.clone() };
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

    stalled.send_replace(true);
    let mut lagging = Vec::new();
    for (session, _) in &current {
        lagging.push(rig.client.get(&format!("{session}/events")).await);
    }
    until(async || stalled.receiver_count() == lagging.len()).await;
    for (session, stream) in &mut current {
        let turn = prompt(session).await;
        assert_eq!(stream.through("finished").await[0]["requestId"], turn["requestId"]);
    }

    stalled.send_replace(false);
    for stream in &mut lagging {
        assert_eq!(stream.event().await.unwrap()["seq"], 1);
    }
}

/// Holds up each read of a journal from its start, for as long as `stalled` is true.
struct Stalling {
    inner: MemoryStore,
    stalled: Arc<watch::Sender<bool>>,
}

#[async_trait]
impl Store for Stalling {
    async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        self.stalled.subscribe().wait_for(|stalled| !stalled || after > 0).await.unwrap();
        self.inner.journal(session, after, limit).await
    }

    fn node(&self) -> &NodeId {
        self.inner.node()
    }

    async fn write(&self, session: &SessionId, command: Command) -> Result<Applied> {
        self.inner.write(session, command).await
    }

    async fn session(&self, id: &SessionId) -> Result<Option<Session>> {
        self.inner.session(id).await
    }

    async fn finished_turn(&self, session: &SessionId, turn: &TurnId) -> Result<Option<TurnRecord>> {
        self.inner.finished_turn(session, turn).await
    }

    async fn text(&self, session: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Result<(u64, String)> {
        self.inner.text(session, turn, bytes).await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Session>> {
        self.inner.list(filter).await
    }

    async fn remove(&self, session: &SessionId) -> Result<bool> {
        self.inner.remove(session).await
    }

    async fn abandoned(&self) -> Result<Vec<Abandoned>> {
        self.inner.abandoned().await
    }

    async fn changes(&self) -> Changes {
        self.inner.changes().await
    }

    async fn close(&self) {
        self.inner.close().await
    }
}
