//! The SQLite store: one file that any number of processes on a machine share.
//!
//! One thread writes and one reads, so a read never waits for a sync. Every caller awaits its own job and holds an
//! admission permit, which is what bounds the two queues. If a thread dies, its callers fail until the runtime's
//! supervisor has started another.

mod fault;
mod nodes;
mod patience;
mod pulse;
mod rows;
mod schema;
mod space;
mod thread;
mod usage;
mod writer;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use callboard_actors::{
    NodeId, lock, now_ms,
    store::{Applied, Changes, Command, Filter, Holder, Reclaim, Session, Shelf, Store, Tally, TurnRecord, Unattended},
};
use rusqlite::Connection;
use tokio::sync::{Notify, oneshot};

use super::shelf::FileShelf;
use crate::{Entry, Error, Limits, Result, SessionId, TurnId, platform::disk};
use fault::{Fault, Outcome};
use nodes::{Alive, Nodes};
use pulse::Pulse;
use thread::Thread;
use writer::Job;

/// Changed sessions remembered by name. Past it, the report is that anything may have changed.
const MAX_CHANGED: usize = 10_000;

/// About how many milliseconds a read waits for a lock, which only recovery and the last checkpoint take.
const READ_TRIES: i32 = 2000;
const WRITER: &str = "SQLite writer";
const READER: &str = "SQLite reader";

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
    writer: Thread<Job>,
    reader: Thread<Read>,
    shelf: FileShelf,
}

struct Shared {
    path: PathBuf,
    node: NodeId,
    nodes: Nodes,
    /// There from the first time that the file was opened. It is not the writer's, or the others would take this
    /// process for dead with that thread.
    alive: Mutex<Option<Alive>>,
    /// Which file was opened.
    identity: OnceLock<Option<u64>>,
    pulse: Mutex<Pulse>,
    /// How many other processes were frozen at the last look.
    frozen: AtomicUsize,
    network: OnceLock<Option<&'static str>>,
    /// The file's, as last seen.
    format: AtomicUsize,
    fault: Mutex<Option<Fault>>,
    /// The disk was too full for a removal, and no space has been given back since.
    is_cramped: AtomicBool,
    /// `None` when too many have changed to name them.
    changed: Mutex<Option<HashSet<SessionId>>>,
    news: Notify,
}

impl SqliteStore {
    /// Opens the file, creating it and its folder if need be. A damaged file, or one from a newer Callboard, is
    /// refused and left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let store = Self::start(path.as_ref())?;
        store.writer.ask(Job::Open).await?;
        Ok(store)
    }

    /// As [`SqliteStore::open`], but a full disk or a read-only folder gives a store that fails each call with that
    /// cause until it has passed. A client shows a failed call to its user, and rarely a server's stderr.
    pub(crate) async fn open_or_wait(path: PathBuf) -> Result<Self> {
        let store = Self::start(&path)?;
        match store.writer.ask(Job::Open).await {
            Err(error) if !error.is_retryable() => Err(error),
            _ => Ok(store),
        }
    }

    fn start(path: &Path) -> Result<Self> {
        // Processes that reach one file by different links must find each other's locks.
        let path = dunce::canonicalize(path).or_else(|_| std::path::absolute(path));
        let path = path.map_err(|error| Error::config(format!("the store's path cannot be used: {error}")))?;
        let (nodes, changed) = (Nodes::beside(&path), Mutex::new(Some(HashSet::new())));
        let shelf = FileShelf { folder: beside(&path, "-unsaved"), reserve: Some(nodes.reserve()) };
        let (node, pulse) =
            (NodeId::generate(), Mutex::new(Pulse::new(Duration::from_millis(Limits::default().lease_ms))));
        let (alive, identity, frozen, network, format, fault, is_cramped, news) = Default::default();
        let shared = Arc::new(Shared {
            path,
            node,
            nodes,
            alive,
            identity,
            pulse,
            frozen,
            network,
            format,
            fault,
            is_cramped,
            changed,
            news,
        });
        let (writer, reader) = (Thread::start(WRITER, &shared, writer::run)?, Thread::start(READER, &shared, read)?);
        Ok(Self { shared, writer, reader, shelf })
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        if !self.shared.is_open() {
            self.writer.ask(Job::Open).await?;
        }
        let shared = self.shared.clone();
        let read = |reply: oneshot::Sender<Result<T>>| -> Read {
            Box::new(move |db| {
                let result = match db.and_then(query) {
                    Err(fault) if fault.is_refusal() => shared.note(Err(fault)),
                    result => result.map_err(|fault| fault.explain(&shared.path)),
                };
                let _ = reply.send(result);
            })
        };
        self.reader.ask(read).await
    }
}

/// `path` with `suffix` added to its name.
fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// This thread keeps the pulse too, since the writer may wait for a lock or a disk for longer than a lease.
fn read(shared: &Shared, queries: mpsc::Receiver<Read>) {
    let mut db = None;
    loop {
        let query = queries.recv_timeout(pulse::PERIOD);
        shared.beat();
        match query {
            Ok(query) => match db.take().map_or_else(|| schema::connect::<READ_TRIES>(&shared.path), Ok) {
                Ok(connection) => query(Ok(db.insert(connection))),
                Err(fault) => query(Err(fault)),
            },
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl Shared {
    fn is_open(&self) -> bool {
        lock(&self.alive).is_some()
    }

    fn beat(&self) {
        let now = SystemTime::now();
        if !lock(&self.pulse).tick(now) {
            return;
        }
        lock(&self.alive).iter().for_each(|alive| alive.beat(now));
        self.frozen.store(self.nodes.frozen(|beat| lock(&self.pulse).has_lapsed(beat)), Ordering::Relaxed);
        if self.is_gone() {
            let _ = self.note::<()>(Err(Fault::Gone));
        }
    }

    fn is_alive(&self, node: &NodeId) -> bool {
        self.nodes.is_alive(node, |beat| lock(&self.pulse).has_lapsed(beat))
    }

    /// Without its lock file, this process would be taken for dead by all the others.
    fn is_gone(&self) -> bool {
        let is_replaced = |opened: &Option<u64>| disk::identity(&self.path).is_ok_and(|now| now != *opened);
        self.identity.get().is_some_and(is_replaced)
            || lock(&self.alive).as_ref().is_some_and(|alive| !alive.is_there())
    }

    fn format(&self) -> usize {
        self.format.load(Ordering::Relaxed)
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
            if first && (error.is_retryable() || self.is_open()) {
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
    fn files(&self) -> Vec<PathBuf> {
        let beside =
            |suffix: &str| [self.shared.path.as_os_str(), suffix.as_ref()].join("".as_ref() as &std::ffi::OsStr);
        ["", "-wal", "-shm", "-nodes"].map(beside).map(PathBuf::from).into()
    }

    fn node(&self) -> &NodeId {
        &self.shared.node
    }

    async fn write(&self, session: &SessionId, command: Command) -> Result<Applied> {
        self.writer.ask(|reply| Job::Write(session.clone(), command, reply)).await
    }

    async fn write_together(&self, writes: Vec<(SessionId, Command)>) -> Vec<Option<Applied>> {
        self.writer.ask(|reply| Job::WriteTogether(writes, reply)).await.unwrap_or_default()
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
        let (filter, shared) = (filter.clone(), self.shared.clone());
        self.read(move |db| rows::list(db, &filter, shared.format() > 1)).await
    }

    async fn oldest(&self, after: &(u64, SessionId), before: u64, limit: usize) -> Result<Vec<Session>> {
        let after = after.clone();
        self.read(move |db| rows::oldest(db, &after, before, limit)).await
    }

    async fn children(&self, parent: &SessionId) -> Result<Vec<Session>> {
        let parent = parent.clone();
        self.read(move |db| rows::children(db, &parent)).await
    }

    async fn remove(&self, session: &SessionId) -> Result<Option<u64>> {
        self.writer.ask(|reply| Job::Remove(session.clone(), reply)).await
    }

    async fn bytes(&self) -> Result<u64> {
        self.read(space::used_bytes).await
    }

    async fn reclaim(&self, how: Reclaim) -> Result<Option<String>> {
        let reclaimed = self.give_back(how).await;
        // It may have been given up for the removal, and whatever fills the disk would take it all.
        let reserve = self.shared.nodes.reserve();
        let _ = tokio::task::spawn_blocking(move || reserve.fill()).await;
        reclaimed
    }

    async fn usage(&self, caller: Option<&str>, since: u64) -> Result<Vec<Tally>> {
        let caller = caller.map(str::to_owned);
        self.read(move |db| usage::by_day(db, caller.as_deref(), since)).await
    }

    async fn cost(&self, caller: &str, since: u64) -> Result<f64> {
        let caller = caller.to_owned();
        self.read(move |db| usage::cost(db, &caller, since)).await
    }

    async fn fold_usage(&self, before: u64) -> Result<()> {
        while self.chore(move |shared, db| usage::fold(shared, db, before)).await? {}
        Ok(())
    }

    async fn load(&self, caller: &str) -> Result<u32> {
        let caller = caller.to_owned();
        self.read(move |db| usage::load(db, &caller)).await
    }

    async fn unattended(&self) -> Result<Vec<Unattended>> {
        let shared = self.shared.clone();
        self.read(move |db| {
            let (mut turns, mut alive) = (rows::held(db)?, HashMap::new());
            turns.retain(|turn| match &turn.holder {
                Holder::Node(node) if *node != shared.node => {
                    !*alive.entry(node.clone()).or_insert_with(|| shared.is_alive(node))
                }
                _ => true,
            });
            if shared.format() > 1 {
                turns.extend(rows::overdue(db, now_ms())?);
            }
            Ok(turns)
        })
        .await
    }

    async fn owing(&self, limit: usize) -> Result<Vec<Session>> {
        let shared = self.shared.clone();
        self.read(move |db| if shared.format() > 1 { rows::owing(db, limit) } else { Ok(Vec::new()) }).await
    }

    async fn lives(&self, node: &NodeId) -> Result<bool> {
        let (node, shared) = (node.clone(), self.shared.clone());
        self.read(move |_| Ok(shared.is_alive(&node))).await
    }

    async fn changes(&self) -> Changes {
        self.shared.news.notified().await;
        let changed = lock(&self.shared.changed).replace(HashSet::new());
        changed.map_or(Changes::Unknown, |sessions| Changes::Sessions(sessions.into_iter().collect()))
    }

    fn fault(&self) -> Option<Error> {
        lock(&self.shared.fault).clone().map(|fault| fault.explain(&self.shared.path))
    }

    fn warnings(&self) -> Vec<String> {
        let frozen = Some(self.shared.frozen.load(Ordering::Relaxed)).filter(|count| *count > 0).map(|count| {
            format!("Callboard processes on this store that are suspended, and have lost their turns: {count}")
        });
        let network = self.shared.network.get().copied().flatten().map(|name| {
format!("the store is on a network file system ({name}), where SQLite can lose data; set CALLBOARD_STATE_DIR to a local folder")
});
        frozen.into_iter().chain(network).collect()
    }

    fn set_lease(&self, lease: Duration) {
        *lock(&self.shared.pulse) = Pulse::new(lease);
    }

    fn shelf(&self) -> Option<&dyn Shelf> {
        Some(&self.shelf)
    }

    async fn make_room(&self) -> bool {
        if self.shared.is_held() {
            return false;
        }
        let (reserve, was_cramped) =
            (self.shared.nodes.reserve(), self.shared.is_cramped.swap(true, Ordering::Relaxed));
        tokio::task::spawn_blocking(move || reserve.give(u64::MAX)).await.unwrap_or(false) || !was_cramped
    }

    fn is_format_1(&self) -> bool {
        self.shared.format() <= 1
    }

    fn parts(&self) -> &'static [&'static str] {
        &[WRITER, READER]
    }

    async fn keep(&self, part: &str) -> Error {
        if part == WRITER { self.writer.keep(&self.shared).await } else { self.reader.keep(&self.shared).await }
    }

    async fn close(&self) {
        // The reader goes first, so that the writer's connection is the last and folds the log into the file.
        self.reader.stop().await;
        self.writer.stop().await;
        *lock(&self.shared.alive) = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BackendState, Runtime};

    #[tokio::test]
    async fn a_thread_that_dies_shows_in_health_and_is_started_again() {
        for part in [WRITER, READER] {
            let folder = tempfile::tempdir().unwrap();
            let store = SqliteStore::open(folder.path().join("db")).await.unwrap();
            let (shared, ends) = (store.shared.clone(), [store.writer.end_later(), store.reader.end_later()]);
            let runtime = Runtime::builder().store(store).start().await.unwrap();
            let first = runtime.delegate("echo", "before").await.unwrap();

            ends[usize::from(part == READER)]();
            let mut events = runtime.events();
            let mut next_state = async || loop {
                if let Some(crate::RuntimeEvent::Backend(backend)) = futures::StreamExt::next(&mut events).await {
                    break (backend.id, backend.state);
                }
            };
            assert_eq!(next_state().await, (part.to_owned(), BackendState::Restarting));
            assert!(runtime.health().await.unwrap().problem.unwrap().contains(part));
            assert_eq!(next_state().await, (part.to_owned(), BackendState::Ready));

            let health = runtime.health().await.unwrap();
            assert!(health.healthy && health.core[0].restarts == 1 && shared.is_alive(&shared.node));
            assert_eq!(runtime.delegate("echo", "after").await.unwrap().text, "after");
            assert_eq!(
                runtime.status(&first.session_id, Default::default()).await.unwrap().turn.unwrap().text,
                "before"
            );
        }
    }
}
