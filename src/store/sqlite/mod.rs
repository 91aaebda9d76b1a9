//! The SQLite store: one file that any number of processes on a machine share.
//!
//! One thread writes and one reads, so a read never waits for a sync. Every caller awaits its own job and holds an
//! admission permit, which is what bounds the two queues.

mod fault;
mod nodes;
mod rows;
mod schema;
mod writer;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, mpsc},
    thread::JoinHandle,
};

use async_trait::async_trait;
use callboard_actors::{
    NodeId, lock,
    store::{Abandoned, Applied, Changes, Command, Filter, Session, Store, TurnRecord, failure},
};
use rusqlite::Connection;
use tokio::sync::{Notify, oneshot};

use crate::{Entry, Error, Result, SessionId, TurnId};
use fault::{Fault, Outcome};
use nodes::Nodes;
use writer::Job;

/// Changed sessions remembered by name. Past it, the report is that anything may have changed.
const MAX_CHANGED: usize = 10_000;

type Read = Box<dyn FnOnce(Outcome<&Connection>) + Send>;

/// Keeps sessions in a SQLite file, for [`Builder::store`](crate::Builder::store).
///
/// ```no_run
/// # async fn start() -> callboard::Result<callboard::Runtime> {
/// let store = callboard::store::SqliteStore::open("sessions.db").await?;
/// callboard::Runtime::builder().store(store).start().await
/// # }
/// ```
pub struct SqliteStore {
    shared: Arc<Shared>,
    threads: Mutex<Option<Threads>>,
}

struct Threads {
    writes: mpsc::Sender<Job>,
    reads: mpsc::Sender<Read>,
    handles: [JoinHandle<()>; 2],
}

struct Shared {
    path: PathBuf,
    node: NodeId,
    nodes: Nodes,
    open: OnceLock<()>,
    fault: Mutex<Option<Fault>>,
    /// `None` when too many have changed to name them.
    changed: Mutex<Option<HashSet<SessionId>>>,
    news: Notify,
}

impl SqliteStore {
    /// Opens the file, creating it and its folder if need be. A damaged file, or one from a newer Callboard, is
    /// refused and left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let store = Self::start(path.as_ref())?;
        store.ask(Job::Open).await?;
        Ok(store)
    }

    /// As [`SqliteStore::open`], but a full disk or a read-only folder gives a store that fails each call with that
    /// cause until it has passed. A client shows a failed call to its user, and rarely a server's stderr.
    pub(crate) async fn open_or_wait(path: PathBuf) -> Result<Self> {
        let store = Self::start(&path)?;
        match store.ask(Job::Open).await {
            Err(error) if !error.is_retryable() => Err(error),
            _ => Ok(store),
        }
    }

    fn start(path: &Path) -> Result<Self> {
        // Processes that reach one file by different links must find each other's locks.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path));
        let path = path.map_err(|error| Error::config(format!("the store's path cannot be used: {error}")))?;
        let (nodes, changed) = (Nodes::beside(&path), Mutex::new(Some(HashSet::new())));
        let (open, fault, news) = Default::default();
        let shared = Arc::new(Shared { path, node: NodeId::generate(), nodes, open, fault, changed, news });
        let ((writes, jobs), (reads, queries)) = (mpsc::channel(), mpsc::channel());
        let spawn = |name: &str, work: Box<dyn FnOnce(Arc<Shared>) + Send>| {
            let shared = shared.clone();
            let thread = std::thread::Builder::new().name(name.to_owned()).spawn(|| work(shared));
            thread.map_err(|error| Error::internal(format!("the store's thread cannot start: {error}")))
        };
        let handles = [
            spawn("callboard-write", Box::new(move |shared| writer::run(&shared, &jobs)))?,
            spawn("callboard-read", Box::new(move |shared| read(&shared, queries)))?,
        ];
        Ok(Self { shared, threads: Mutex::new(Some(Threads { writes, reads, handles })) })
    }

    async fn send<T>(&self, send: impl FnOnce(&Threads, oneshot::Sender<Result<T>>) -> bool) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        if !lock(&self.threads).as_ref().is_some_and(|threads| send(threads, reply)) {
            return Err(Error::shutting_down());
        }
        answer.await.unwrap_or_else(|_| Err(failure("the store's thread has stopped; restart Callboard")))
    }

    async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        self.send(|threads, reply| threads.writes.send(job(reply)).is_ok()).await
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        if self.shared.open.get().is_none() {
            self.ask(Job::Open).await?;
        }
        let shared = self.shared.clone();
        self.send(|threads, reply| {
            let read: Read = Box::new(move |db| {
                let result = match db.and_then(query) {
                    Err(fault) if fault.is_refusal() => shared.note(Err(fault)),
                    result => result.map_err(|fault| fault.explain(&shared.path)),
                };
                let _ = reply.send(result);
            });
            threads.reads.send(read).is_ok()
        })
        .await
    }
}

fn read(shared: &Shared, queries: mpsc::Receiver<Read>) {
    let mut db = None;
    for query in queries {
        match db.take().map_or_else(|| schema::connect(&shared.path), Ok) {
            Ok(connection) => query(Ok(db.insert(connection))),
            Err(fault) => query(Err(fault)),
        }
    }
}

impl Shared {
    fn set_open(&self) {
        self.open.get_or_init(|| *lock(&self.fault) = None);
    }

    fn is_faulty(&self) -> bool {
        lock(&self.fault).is_some()
    }

    fn refusal(&self) -> Option<Fault> {
        lock(&self.fault).clone().filter(Fault::is_refusal)
    }

    /// Records how a write went, for health. A refusal stays for good.
    fn note<T>(&self, outcome: Outcome<T>) -> Result<T> {
        let mut fault = lock(&self.fault);
        let (first, settled) = (fault.is_none(), fault.as_ref().is_some_and(Fault::is_refusal));
        if !settled {
            *fault = outcome.as_ref().err().cloned();
        }
        outcome.map_err(|fault| {
            let error = fault.explain(&self.path);
            if first && (error.is_retryable() || self.open.get().is_some()) {
                tracing::warn!("{error}");
            }
            error
        })
    }

    fn changed(&self, sessions: Option<Vec<SessionId>>) {
        let mut changed = lock(&self.changed);
        match (changed.as_mut(), sessions) {
            (Some(known), Some(more)) if known.len() < MAX_CHANGED => known.extend(more),
            _ => *changed = None,
        }
        self.news.notify_one();
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn node(&self) -> &NodeId {
        &self.shared.node
    }

    async fn write(&self, session: &SessionId, command: Command) -> Result<Applied> {
        self.ask(|reply| Job::Write(session.clone(), command, reply)).await
    }

    async fn session(&self, id: &SessionId) -> Result<Option<Session>> {
        let id = id.clone();
        self.read(move |db| Ok(rows::session(db, &id)?.map(|(_, session)| session))).await
    }

    async fn finished_turn(&self, session: &SessionId, turn: &TurnId) -> Result<Option<TurnRecord>> {
        let (session, turn) = (session.clone(), turn.clone());
        self.read(move |db| rows::finished_turn(db, &session, &turn)).await
    }

    async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        let session = session.clone();
        self.read(move |db| rows::journal(db, &session, after, limit)).await
    }

    async fn text(&self, session: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Result<(u64, String)> {
        let (session, turn) = (session.clone(), turn.clone());
        self.read(move |db| rows::text(db, &session, &turn, bytes)).await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Session>> {
        let filter = filter.clone();
        self.read(move |db| rows::list(db, &filter)).await
    }

    async fn remove(&self, session: &SessionId) -> Result<bool> {
        self.ask(|reply| Job::Remove(session.clone(), reply)).await
    }

    async fn abandoned(&self) -> Result<Vec<Abandoned>> {
        let shared = self.shared.clone();
        self.read(move |db| {
            let (mut turns, mut alive) = (rows::held_by_others(db, &shared.node)?, HashMap::new());
            let mut is_alive =
                |node: &NodeId| *alive.entry(node.clone()).or_insert_with(|| shared.nodes.is_alive(node));
            turns.retain(|turn| !turn.holder.as_ref().is_some_and(&mut is_alive));
            Ok(turns)
        })
        .await
    }

    async fn changes(&self) -> Changes {
        self.shared.news.notified().await;
        let changed = lock(&self.shared.changed).replace(HashSet::new());
        changed.map_or(Changes::Unknown, |sessions| Changes::Sessions(sessions.into_iter().collect()))
    }

    fn fault(&self) -> Option<Error> {
        lock(&self.shared.fault).clone().map(|fault| fault.explain(&self.shared.path))
    }

    async fn close(&self) {
        let Some(Threads { writes, reads, handles: [writer, reader] }) = lock(&self.threads).take() else { return };
        // The reader goes first, so that the writer's connection is the last and folds the log into the file.
        let joining = move || {
            drop(reads);
            let _ = reader.join();
            drop(writes);
            let _ = writer.join();
        };
        let _ = tokio::task::spawn_blocking(joining).await;
    }
}
