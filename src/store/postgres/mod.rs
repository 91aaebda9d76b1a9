//! The PostgreSQL store: one database that nodes on any number of machines share.
//!
//! Nodes never talk to each other. Each keeps a lease in the database ([`keeper`]), makes every write as one guarded
//! statement ([`writer`]), and finds the others' writes by asking ([`feed`]).

mod database;
mod fault;
mod feed;
#[cfg(any(test, fuzzing))]
mod fuzz;
#[cfg(feature = "cli")]
mod import;
mod keeper;
mod lease;
mod listing;
mod peers;
mod query;
mod removal;
mod rows;
mod schema;
mod tls;
mod together;
mod url;
mod usage;
mod writer;

use std::{
    ops::{Range, RangeInclusive},
    sync::{
        Arc, Mutex,
        atomic::{AtomicI32, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use callboard_actors::{
    NodeId, lock,
    store::{
        Applied, Changes, Command, Filter, NodeAgent, NodeInfo, Session, Shelf, Store, Tally, TurnRecord, Unattended,
    },
};
use tokio::sync::oneshot;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{join_text, shelf::FileShelf, state_dir};
use crate::{Entry, Error, Reason, Result, SessionId, TurnId};
use database::{Database, within};
use fault::{Fault, Outcome};
use feed::Feed;
use lease::Lease;

const LEASES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);
/// How long closing may take. A node that could not leave is taken for dead when its lease ends.
const LEAVING: Duration = Duration::from_secs(2);

/// Keeps sessions in PostgreSQL 13 or later, for [`Builder::store`](crate::Builder::store). Runtimes that share the
/// database act as one service.
///
/// ```no_run
/// # async fn start() -> callboard::Result<callboard::Runtime> {
/// let lease = std::time::Duration::from_secs(15);
/// let store = callboard::store::PostgresStore::open("postgres://callboard@localhost/callboard", lease).await?;
/// callboard::Runtime::builder().store(store).start().await
/// # }
/// ```
pub struct PostgresStore {
    shared: Arc<Shared>,
    keeper: Mutex<Keeper>,
    /// A user with no home folder has none.
    shelf: Option<FileShelf>,
}

struct Keeper {
    task: AbortOnDropHandle<()>,
    ended: CancellationToken,
}

impl Keeper {
    fn start(shared: &Arc<Shared>, opened: Option<oneshot::Sender<Outcome<()>>>) -> Self {
        let ended = CancellationToken::new();
        let (at_end, keeping) = (ended.clone().drop_guard(), keeper::run(shared.clone(), opened));
        let task = tokio::spawn(async move {
            let _at_end = at_end;
            keeping.await;
        });
        Self { task: AbortOnDropHandle::new(task), ended }
    }
}

struct Shared {
    node: NodeId,
    db: Database,
    lease: Lease,
    feed: Feed,
    held: writer::Held,
    machine: String,
    /// What this node advertises, as JSON.
    agents: Mutex<Option<String>>,
    peers: Mutex<peers::Peers>,
    /// The oldest format whose nodes may use the database, as last seen.
    oldest_format: AtomicI32,
    /// Why the keeper has no connection.
    fault: Mutex<Option<Fault>>,
}

impl PostgresStore {
    /// Connects, creates or migrates the schema `callboard`, and joins the other nodes. If this one is silent for
    /// `lease`, which may be from a second to an hour, they take it for dead.
    ///
    /// Its machine is named by `CALLBOARD_MACHINE`, or else by the host name.
    pub async fn open(url: &str, lease: Duration) -> Result<Self> {
        let (store, opened) = Self::start(url, lease).await?;
        opened.map(|()| store)
    }

    /// As [`PostgresStore::open`], but a database that is away gives a store that fails each call until it is back.
    pub(crate) async fn open_or_wait(url: &str, lease: Duration) -> Result<Self> {
        let (store, opened) = Self::start(url, lease).await?;
        match opened {
            Err(error) if !error.is_retryable() => return Err(error),
            Err(error) => tracing::error!("{error}"),
            Ok(()) => {}
        }
        Ok(store)
    }

    async fn start(url: &str, lease: Duration) -> Result<(Self, Result<()>)> {
        if !LEASES.contains(&lease) {
            return Err(Error::config("with PostgreSQL, limits.leaseMs must be from 1000 to 3600000"));
        }
        let (node, feed) = (NodeId::generate(), Feed::default());
        let db = Database::new(url, &node, feed.heard.clone())?;
        let (lease, machine) = (Lease::new(lease), peers::machine()?);
        let (held, agents, peers, oldest_format, fault) = Default::default();
        let shared = Arc::new(Shared { node, db, lease, feed, held, machine, agents, peers, oldest_format, fault });
        let (tell, opened) = oneshot::channel();
        let keeper = Mutex::new(Keeper::start(&shared, Some(tell)));
        let opened = opened.await.map_err(|_| Error::internal("the store's task has stopped"))?;
        let opened = opened.map_err(|fault| fault.explain_at_start(&shared.db.place));
        // An answer must be offered only to its own database: any other would say that there is no such session.
        let name = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, shared.db.place.as_bytes());
        let shelf =
            state_dir().ok().map(|state| FileShelf { folder: state.join(format!("unsaved-{name}")), reserve: None });
        Ok((Self { shared, keeper, shelf }, opened))
    }
}

impl Shared {
    fn is_format_1(&self) -> bool {
        self.oldest_format.load(Ordering::Relaxed) <= 1
    }

    /// A missing lease is put down to whatever keeps the node from getting one.
    fn explain(&self, fault: Fault) -> Error {
        let cause = lock(&self.fault).clone().filter(|_| matches!(fault, Fault::Lapsed));
        cause.unwrap_or(fault).explain(&self.db.place)
    }

    async fn run<T>(&self, work: impl Future<Output = Outcome<T>>) -> Result<T> {
        // After a long absence, calls fail at once instead of each waiting for a connection of its own.
        let known = lock(&self.fault).clone();
        if let Some(fault) = known.filter(|_| !self.lease.is_valid()) {
            return Err(self.explain(fault));
        }
        work.await.map_err(|fault| self.explain(fault))
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn node(&self) -> &NodeId {
        &self.shared.node
    }

    async fn write(&self, session: &SessionId, command: Command) -> Result<Applied> {
        if let Command::Append { claim, .. } | Command::Suspend(claim, _) = &command
            && !self.shared.lease.is_valid()
        {
            let message = format!("this node lost its lease in the database, and turn {} with it", claim.turn);
            return Err(Reason::ClaimLost.error(message));
        }
        self.shared.run(self.shared.write(session, command)).await
    }

    async fn write_together(&self, writes: Vec<(SessionId, Command)>) -> Vec<Option<Applied>> {
        self.shared.write_together(writes).await
    }

    async fn session(&self, id: &SessionId) -> Result<Option<Session>> {
        Ok(self.shared.run(rows::load(&self.shared.db, id, None)).await?.0.map(|stored| stored.session))
    }

    async fn finished_turn(&self, session: &SessionId, turn: &TurnId) -> Result<Option<TurnRecord>> {
        self.shared.run(rows::finished_turn(&self.shared.db, session, turn)).await
    }

    async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        self.shared.run(rows::journal(&self.shared.db, session, after, limit)).await
    }

    async fn text(&self, session: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Result<(u64, String)> {
        self.shared.run(rows::text(&self.shared.db, session, turn, bytes)).await.map(join_text)
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Session>> {
        self.shared.run(self.shared.list(filter)).await
    }

    async fn oldest(&self, after: &(u64, SessionId), before: u64, limit: usize) -> Result<Vec<Session>> {
        self.shared.run(removal::oldest(&self.shared.db, after, before, limit)).await
    }

    async fn children(&self, parent: &SessionId) -> Result<Vec<Session>> {
        self.shared.run(removal::children(&self.shared.db, parent)).await
    }

    async fn remove(&self, session: &SessionId) -> Result<Option<u64>> {
        self.shared.run(removal::remove(&self.shared.db, session)).await
    }

    async fn bytes(&self) -> Result<u64> {
        self.shared.run(removal::bytes(&self.shared.db)).await
    }

    async fn usage(&self, caller: Option<&str>, since: u64) -> Result<Vec<Tally>> {
        self.shared.run(usage::by_day(&self.shared.db, caller, since)).await
    }

    async fn cost(&self, caller: &str, since: u64) -> Result<f64> {
        self.shared.run(usage::cost(&self.shared.db, caller, since)).await
    }

    async fn fold_usage(&self, before: u64) -> Result<()> {
        self.shared.run(usage::fold(&self.shared.db, before)).await
    }

    async fn load(&self, caller: &str) -> Result<u32> {
        self.shared.run(usage::load(&self.shared.db, caller)).await
    }

    async fn unattended(&self) -> Result<Vec<Unattended>> {
        self.shared.run(self.shared.unattended()).await
    }

    async fn owing(&self, limit: usize) -> Result<Vec<Session>> {
        self.shared.run(self.shared.owing(limit)).await
    }

    async fn lives(&self, node: &NodeId) -> Result<bool> {
        self.shared.run(rows::lives(&self.shared.db, node)).await
    }

    async fn changes(&self) -> Changes {
        self.shared.feed.next().await
    }

    fn want_news(&self) {
        self.shared.feed.want_news();
    }

    fn machine(&self) -> Option<&str> {
        Some(&self.shared.machine)
    }

    async fn advertise(&self, agents: Vec<NodeAgent>) -> Result<()> {
        self.shared.run(self.shared.advertise(&agents)).await
    }

    fn peers(&self) -> Arc<[NodeInfo]> {
        lock(&self.shared.peers).list()
    }

    fn fault(&self) -> Option<Error> {
        let fault = lock(&self.shared.fault).clone();
        fault
            .or_else(|| (!self.shared.lease.is_valid()).then_some(Fault::Lapsed))
            .map(|fault| self.shared.explain(fault))
    }

    fn is_format_1(&self) -> bool {
        self.shared.is_format_1()
    }

    fn shelf(&self) -> Option<&dyn Shelf> {
        self.shelf.as_ref().map(|shelf| shelf as &dyn Shelf)
    }

    fn parts(&self) -> &'static [&'static str] {
        &["PostgreSQL keeper"]
    }

    async fn keep(&self, _: &str) -> Error {
        let ended = {
            let mut keeper = lock(&self.keeper);
            if keeper.ended.is_cancelled() {
                *keeper = Keeper::start(&self.shared, None);
            }
            keeper.ended.clone()
        };
        ended.cancelled().await;
        Error::internal("its task ended")
    }

    async fn close(&self) {
        lock(&self.keeper).task.abort();
        if let Err(fault) = within(LEAVING, self.shared.leave()).await {
            tracing::debug!(?fault, "the node's lease is left to run out");
        }
        self.shared.db.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL: tests/it/cluster/run"]
    async fn a_keeper_that_dies_shows_in_health_and_its_heir_renews_the_lease() {
        let (url, lease) = (std::env::var("CALLBOARD_TEST_POSTGRES").unwrap() + "/postgres", Duration::from_secs(3));
        let store = PostgresStore::open(&url, lease).await.unwrap();
        let keeper = lock(&store.keeper).task.abort_handle();
        let runtime = crate::Runtime::builder().store(store).start().await.unwrap();
        let mut events = runtime.events();
        keeper.abort();
        futures::StreamExt::next(&mut events).await;
        assert!(runtime.health().await.unwrap().problem.unwrap().contains("PostgreSQL keeper"));

        tokio::time::sleep(lease).await;
        let health = runtime.health().await.unwrap();
        assert!(health.healthy && health.core[0].restarts == 1, "{health:?}");
    }
}
