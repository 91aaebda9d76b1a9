//! A store that a test can bring to a standstill.

use std::{ops::Range, sync::Arc};

use callboard::{Entry, Result, SessionId, TurnId, async_trait};
use callboard_actors::{
    NodeId,
    store::{Applied, Changes, Command, Filter, Session, Store, Tally, TurnRecord, Unattended},
};
use tokio::sync::{RwLock, RwLockWriteGuard};

/// Calls to it wait while the [`Brake`] that came with it is held.
pub struct Stalling<S>(S, Brake, Stalls);

#[derive(PartialEq)]
enum Stalls {
    Everything,
    JournalsFromTheirStart,
}

#[derive(Clone, Default)]
pub struct Brake(Arc<RwLock<()>>);

impl Brake {
    pub async fn hold(&self) -> RwLockWriteGuard<'_, ()> {
        self.0.write().await
    }

    /// How many calls it holds up. The store and the test have a handle each.
    pub fn waiting(&self) -> usize {
        Arc::strong_count(&self.0) - 2
    }

    async fn pass(self) {
        drop(self.0.read().await);
    }
}

impl<S> Stalling<S> {
    pub fn new(store: S) -> (Self, Brake) {
        let brake = Brake::default();
        (Self(store, brake.clone(), Stalls::Everything), brake)
    }

    pub fn reading_from_the_start(store: S) -> (Self, Brake) {
        let brake = Brake::default();
        (Self(store, brake.clone(), Stalls::JournalsFromTheirStart), brake)
    }

    async fn store(&self) -> &S {
        if self.2 == Stalls::Everything {
            self.1.clone().pass().await;
        }
        &self.0
    }
}

#[async_trait]
impl<S: Store> Store for Stalling<S> {
    fn node(&self) -> &NodeId {
        self.0.node()
    }

    async fn write(&self, session: &SessionId, command: Command) -> Result<Applied> {
        self.store().await.write(session, command).await
    }

    async fn session(&self, id: &SessionId) -> Result<Option<Session>> {
        self.store().await.session(id).await
    }

    async fn finished_turn(&self, session: &SessionId, turn: &TurnId) -> Result<Option<TurnRecord>> {
        self.store().await.finished_turn(session, turn).await
    }

    async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        if after == 0 {
            self.1.clone().pass().await;
        }
        self.store().await.journal(session, after, limit).await
    }

    async fn text(&self, session: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Result<(u64, String)> {
        self.store().await.text(session, turn, bytes).await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Session>> {
        self.store().await.list(filter).await
    }

    async fn oldest(&self, after: &(u64, SessionId), before: u64, limit: usize) -> Result<Vec<Session>> {
        self.store().await.oldest(after, before, limit).await
    }

    async fn children(&self, parent: &SessionId) -> Result<Vec<Session>> {
        self.store().await.children(parent).await
    }

    async fn bytes(&self) -> Result<u64> {
        self.store().await.bytes().await
    }

    async fn usage(&self, caller: Option<&str>, since: u64) -> Result<Vec<Tally>> {
        self.store().await.usage(caller, since).await
    }

    async fn cost(&self, caller: &str, since: u64) -> Result<f64> {
        self.store().await.cost(caller, since).await
    }

    async fn load(&self, caller: &str) -> Result<u32> {
        self.store().await.load(caller).await
    }

    async fn remove(&self, session: &SessionId) -> Result<Option<u64>> {
        self.store().await.remove(session).await
    }

    async fn unattended(&self) -> Result<Vec<Unattended>> {
        self.store().await.unattended().await
    }

    async fn owing(&self, limit: usize) -> Result<Vec<Session>> {
        self.store().await.owing(limit).await
    }

    async fn lives(&self, node: &NodeId) -> Result<bool> {
        self.store().await.lives(node).await
    }

    async fn changes(&self) -> Changes {
        self.0.changes().await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
