//! The store alone: the shared contract, and what is particular to PostgreSQL.

use std::{collections::HashSet, sync::Arc};

use callboard::{Builder, ErrorKind, Runtime, SessionId, SessionInfo, TurnInput, async_trait, store::PostgresStore};
use callboard_actors::store::{Changes, Command, Store, Submission, Taker};
use futures::future::join_all;
use serde_json::json;

use super::{Database, LONG_LEASE, open};
use crate::{
    store::contract::{self, Backend},
    support::{soon, until},
};

#[async_trait]
impl Backend for Database {
    async fn node(&self) -> Box<dyn Store> {
        Box::new(open(&self.url()).await)
    }

    async fn start(&self, builder: Builder) -> Runtime {
        builder.store(open(&self.url()).await).start().await.unwrap()
    }
}

contract::cases!(
    Database::new().await,
    #[ignore = "needs PostgreSQL: tests/it/cluster/run"]
);

/// Creates the session `id` if need be, with a turn that the writer takes.
fn submit(id: &SessionId, turn: &str) -> Command {
    let info: SessionInfo = serde_json::from_value(json!({"id": id, "agentId": "a", "createdAt": 0})).unwrap();
    Command::Submit(Submission {
        create: Some(Arc::new(info)),
        id: turn.into(),
        input: Arc::new(TurnInput::new("hello")),
        timeout_ms: None,
        fingerprint: None,
        may_repeat: false,
        profile: None,
        max_queued: 8,
        resumable: false,
        taker: Some(Taker::default()),
        notify: None,
        steers: None,
        lodges: false,
    })
}

/// Every session that `store` reports until it has reported `last`.
async fn heard_until(store: &PostgresStore, last: &SessionId) -> HashSet<SessionId> {
    let mut heard = HashSet::new();
    while !heard.contains(last) {
        if let Changes::Sessions(ids) = soon(store.changes()).await {
            heard.extend(ids);
        }
    }
    heard
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn nodes_that_start_together_migrate_once() {
    for _ in 0..3 {
        let database = Database::new().await;
        let url = database.url();
        let _nodes = join_all((0..8).map(|_| open(&url))).await;
        assert_eq!(database.number("SELECT count(*) FROM callboard.format WHERE version = 2 AND oldest = 2").await, 1);
        assert_eq!(database.number("SELECT count(*) FROM callboard.living").await, 8);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_newer_format_is_used_until_it_shuts_this_release_out() {
    let database = Database::new().await;
    let running = open(&database.url()).await;
    let upgrade = "UPDATE callboard.format SET version = 9; ALTER TABLE callboard.journal ADD COLUMN more text";
    database.client().await.batch_execute(upgrade).await.unwrap();
    open(&database.url()).await.write(&"s".into(), submit(&"s".into(), "t")).await.unwrap();

    database.client().await.batch_execute("UPDATE callboard.format SET oldest = 9").await.unwrap();
    let refused = PostgresStore::open(&database.url(), LONG_LEASE).await.err().unwrap();
    assert!(refused.kind() == ErrorKind::Config && refused.message().contains("newer Callboard"), "{refused}");
    until(async || running.fault().is_some_and(|fault| fault.message().contains("upgrade this node"))).await;
    assert!(running.write(&"s".into(), Command::Cancel(None)).await.is_err());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_write_is_heard_of_even_if_it_commits_late_and_sends_no_notification() {
    let database = Database::new().await;
    let (a, b) = (open(&database.url()).await, open(&database.url()).await);
    let (slow, quick): (SessionId, SessionId) = ("slow".into(), "quick".into());
    b.write(&slow, submit(&slow, "t")).await.unwrap();
    heard_until(&a, &slow).await;

    let other = database.client().await;
    other.batch_execute("BEGIN; UPDATE callboard.sessions SET written_in = pg_current_xact_id()").await.unwrap();
    b.write(&quick, submit(&quick, "t")).await.unwrap();
    assert_eq!(heard_until(&a, &quick).await.len(), 1);
    other.batch_execute("COMMIT").await.unwrap();
    assert_eq!(heard_until(&a, &slow).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_nodes_own_writes_are_not_news_and_hide_none() {
    let database = Database::new().await;
    let (a, b) = (open(&database.url()).await, open(&database.url()).await);
    for round in 0..20 {
        let [own, shared] = ["own", "shared"].map(|name| SessionId::from(format!("{name} {round}")));
        a.write(&own, submit(&own, "1")).await.unwrap();
        b.write(&shared, submit(&shared, "1")).await.unwrap();
        a.write(&shared, submit(&shared, "2")).await.unwrap();
        a.write(&shared, submit(&shared, "3")).await.unwrap();
        assert!(!heard_until(&a, &shared).await.contains(&own));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn the_database_itself_refuses_a_node_whose_lease_it_has_ended() {
    let database = Database::new().await;
    let (a, id) = (open(&database.url()).await, SessionId::from("s"));
    let epoch = a.write(&id, submit(&id, "t")).await.unwrap().session.state.open[0].epoch.unwrap();
    // As after a machine's sleep, which its own clock does not count.
    database.client().await.batch_execute("UPDATE callboard.nodes SET expires_at = now()").await.unwrap();
    let claim = callboard_actors::store::Claim { turn: "t".into(), epoch };
    let finish = || Command::Append { claim: claim.clone(), written: 0, events: vec![], outcome: Some(Box::default()) };
    assert!(a.write(&id, finish()).await.is_err());

    assert_eq!(soon(a.changes()).await, Changes::LeaseLost);
    until(async || a.fault().is_none()).await;
    assert_eq!(a.write(&id, finish()).await.unwrap_err().reason(), "claim_lost");
    let outcome = a.finished_turn(&id, &claim.turn).await.unwrap().unwrap().outcome.unwrap();
    assert_eq!(outcome.failure.as_ref().unwrap().reason(), "interrupted");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_living_nodes_turns_cannot_be_released() {
    let database = Database::new().await;
    let (a, b, id) = (open(&database.url()).await, open(&database.url()).await, SessionId::from("s"));
    let before = a.write(&id, submit(&id, "t")).await.unwrap().session;
    assert!(!b.write(&id, Command::Release(a.node().clone())).await.unwrap().changed);
    assert_eq!(b.session(&id).await.unwrap(), Some(before));
}
