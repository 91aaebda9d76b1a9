//! Runtimes whose way to the database fails.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use callboard::{
    Agent, Config, Event, ListQuery, Prompt, Reply, Result, Runtime, SessionId, StatusQuery, Turn, TurnView,
    async_trait, store::PostgresStore,
};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::sync::Semaphore;

use super::{
    Database, LONG_LEASE, SHORT_LEASE,
    relay::{Network, Relay},
};
use crate::support::{PATIENCE, soon, until};

/// Says "begun", and ends with "the end" for each permit that the test gives it.
#[derive(Clone)]
struct Staged {
    resumable: bool,
    runs: Arc<AtomicUsize>,
    stops: Arc<AtomicUsize>,
    go: Arc<Semaphore>,
}

#[async_trait]
impl Agent for Staged {
    fn id(&self) -> &str {
        "staged"
    }

    fn is_resumable(&self) -> bool {
        self.resumable
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        turn.write("begun, ");
        turn.commit().await?;
        self.runs.fetch_add(1, SeqCst);
        self.go.acquire().await.unwrap().forget();
        Ok("the end".to_owned().into())
    }

    async fn cancel(&self, _: &Turn) {
        self.stops.fetch_add(1, SeqCst);
    }
}

impl Staged {
    fn new() -> Self {
        Self { resumable: false, runs: Arc::default(), stops: Arc::default(), go: Arc::new(Semaphore::new(0)) }
    }

    async fn node(&self, url: &str, lease: Duration) -> Runtime {
        let store = PostgresStore::open(url, lease).await.unwrap();
        Runtime::builder().agent(self.clone()).store(store).start().await.unwrap()
    }

    async fn has_run(&self, times: usize) {
        until(async || self.runs.load(SeqCst) == times).await;
    }

    /// A new session, once its turn runs on `node`.
    async fn begin(&self, node: &Runtime) -> SessionId {
        let (session, before) = (node.create_session("staged").await.unwrap().session_id, self.runs.load(SeqCst));
        node.submit(&session, "go").await.unwrap();
        self.has_run(before + 1).await;
        session
    }
}

async fn latest(node: &Runtime, session: &SessionId) -> TurnView {
    node.status(session, StatusQuery::default().with_wait(PATIENCE)).await.unwrap().turn.unwrap()
}

async fn health_becomes(node: &Runtime, healthy: bool) {
    until(async || node.health().await.unwrap().healthy == healthy).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_node_that_is_cut_off_stops_its_turn_and_comes_back_without_it() {
    let (database, agent) = (Database::new().await, Staged::new());
    let relay = Relay::to(&database).await;
    let (cut, other) = (agent.node(&relay.url, SHORT_LEASE).await, agent.node(&database.url(), LONG_LEASE).await);
    let session = agent.begin(&cut).await;
    let queued = cut.submit(&session, "next").await.unwrap();

    relay.set(Network::Silent);
    agent.has_run(2).await;
    assert_eq!(agent.stops.load(SeqCst), 1, "the first turn had stopped before the next began elsewhere");
    agent.go.add_permits(1);
    assert_eq!(latest(&other, &session).await.text, "begun, the end");
    let journal = other.journal(&session, 0, 100).await.unwrap();
    let ends =
        journal.iter().filter_map(|entry| if let Event::Finished(end) = &entry.event { Some(end) } else { None });
    assert!(ends.map(|end| end.stop_reason.to_string()).eq(["interrupted", "end_turn"]));

    relay.set(Network::Sound);
    health_becomes(&cut, true).await;
    assert_eq!(soon(queued.finished()).await.unwrap().text, "begun, the end");
    assert_eq!(cut.delegate("echo", "back").await.unwrap().text, "back");
    assert_eq!(other.journal(&session, 0, 100).await.unwrap(), journal);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn an_outage_within_the_lease_costs_a_running_turn_nothing() {
    let (database, agent) = (Database::new().await, Staged::new());
    let relay = Relay::to(&database).await;
    let node = agent.node(&relay.url, LONG_LEASE).await;
    let session = agent.begin(&node).await;

    relay.set(Network::Down);
    health_becomes(&node, false).await;
    agent.go.add_permits(1);
    let failures = [node.delegate("echo", "x").await.unwrap_err(), node.list(ListQuery::default()).await.unwrap_err()];
    assert!(failures.iter().all(|error| error.is_retryable() && error.reason() == "store_failed"), "{failures:?}");

    relay.set(Network::Sound);
    health_becomes(&node, true).await;
    until(async || node.health().await.unwrap().requests.active == 0).await;
    assert_eq!(latest(&node, &session).await.into_result().unwrap().text, "begun, the end");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_node_starts_without_its_database_and_waits_for_it() {
    let relay = Relay::to(&Database::new().await).await;
    relay.set(Network::Down);
    let config: Config = json!({"store": relay.url}).to_string().parse().unwrap();
    let node = config.builder().await.unwrap().start().await.unwrap();
    assert!(node.health().await.unwrap().problem.unwrap().contains("is not available"));
    assert!(node.delegate("echo", "x").await.unwrap_err().is_retryable());

    relay.set(Network::Sound);
    health_becomes(&node, true).await;
    assert_eq!(node.delegate("echo", "x").await.unwrap().text, "x");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_commit_whose_reply_is_lost_does_no_harm() {
    let (database, agent) = (Database::new().await, Staged::new());
    let relay = Relay::to(&database).await;
    let node = agent.node(&relay.url, LONG_LEASE).await;
    for marker in ["begun, ", "the end"] {
        relay.set(Network::LoseReplyTo(marker));
        let session = agent.begin(&node).await;
        let follower = node.follow(&session, 0).await.unwrap().take(5).try_collect::<Vec<_>>();
        agent.go.add_permits(1);
        soon(follower).await.unwrap();
        until(async || node.health().await.unwrap().requests.active == 0).await;
        assert!(*relay.network.borrow() == Network::Sound, "no reply was lost");
        assert_eq!(latest(&node, &session).await.into_result().unwrap().text, "begun, the end");
        assert_eq!(node.journal(&session, 0, 100).await.unwrap().len(), 5);
    }

    relay.set(Network::LoseReplyTo("only once"));
    let prompt = || Prompt::new("only once").with_idempotency_key("key");
    assert!(node.delegate("staged", prompt()).await.unwrap_err().is_retryable());
    assert_eq!(soon(node.delegate("staged", prompt())).await.unwrap_err().reason(), "interrupted");
    assert_eq!(agent.runs.load(SeqCst), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_node_that_freezes_inside_a_write_loses_its_lock_with_its_lease() {
    let (database, agent) = (Database::new().await, Staged::new());
    let relay = Relay::to(&database).await;
    let (frozen, other) = (agent.node(&relay.url, SHORT_LEASE).await, agent.node(&database.url(), LONG_LEASE).await);
    let session = agent.begin(&frozen).await;
    relay.set(Network::FreezeIn("the end"));
    agent.go.add_permits(1);
    let free = "SELECT count(*) FROM (SELECT FROM callboard.sessions FOR UPDATE SKIP LOCKED) AS free";
    until(async || *relay.network.borrow() == Network::Silent && database.number(free).await == 0).await;

    assert_eq!(other.delegate("echo", "unhindered").await.unwrap().text, "unhindered");
    let turn = latest(&other, &session).await;
    assert_eq!((turn.text.as_str(), turn.failure.as_ref().unwrap().reason()), ("begun, ", "interrupted"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_resumable_turn_moves_on_until_it_has_outlived_three_nodes() {
    let (database, agent) = (Database::new().await, Staged { resumable: true, ..Staged::new() });
    // A runtime that is dropped ends like a killed process: it saves nothing and leaves its lease.
    let mut node = agent.node(&database.url(), SHORT_LEASE).await;
    let session = agent.begin(&node).await;
    for runs in [2, 3] {
        drop(std::mem::replace(&mut node, agent.node(&database.url(), SHORT_LEASE).await));
        agent.has_run(runs).await;
    }
    drop(node);
    let node = agent.node(&database.url(), LONG_LEASE).await;
    let failure = latest(&node, &session).await.into_result().unwrap_err();
    assert!(failure.message().contains("every process that took it up ended"), "{failure}");
    assert_eq!(agent.runs.load(SeqCst), 3);
}
