//! The task that keeps a node in the cluster. On one connection of its own it renews the lease, learns of the other
//! nodes, and runs the [`Feed`]. When that connection fails it makes another, for as long as the store is open.
//! If the task dies, the runtime's supervisor starts another, which goes on with the same lease.
//!
//! A lapsed lease is never renewed. The node first gives up all its turns, and then joins as if it were new.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use callboard_actors::{lock, millis, store::NodeAgent};
use deadpool_postgres::ClientWrapper;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{
    Shared,
    database::{DEADLINE, within},
    fault::{Fault, Outcome},
    feed::Feed,
    query::Query,
    schema,
};
use crate::store::{encode, int};

/// The longest time between renewals, and so the most that the list of peers lags.
const RENEWAL: Duration = Duration::from_secs(1);
/// The range of the wait, in milliseconds, before connecting again.
const RECONNECT_MS: std::ops::Range<u64> = 100..400;

const RENEW: &str = "
    WITH renewed AS (
        INSERT INTO callboard.nodes (id, expires_at, machine, agents, format)
        SELECT $1, clock_timestamp() + $2::bigint * interval '1 millisecond', $3, $4, $6
        WHERE $5 OR EXISTS (SELECT FROM callboard.living WHERE id = $1)
        ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, agents = excluded.agents
        RETURNING id)
    SELECT EXISTS (SELECT FROM renewed), (extract(epoch FROM clock_timestamp()) * 1000)::bigint, oldest,
           ARRAY(SELECT json_build_array(id, machine, agents)::text FROM callboard.living
                 WHERE id <> $1 AND agents IS NOT NULL),
           EXISTS (SELECT FROM callboard.nodes WHERE id <> $1 AND expires_at < now()),
           oldest < $6 AND NOT EXISTS (SELECT FROM callboard.nodes WHERE format < $6 AND expires_at > now())
    FROM callboard.format";

/// A frozen node's connections can still pin old rows and the queue of notifications.
const DISCONNECT_DEAD: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN callboard.nodes ON application_name = 'callboard ' || id
    WHERE expires_at < now() AND backend_start < expires_at AND usename = current_user";

const FORGET_DEAD: &str = "
    DELETE FROM callboard.nodes
    WHERE id IN (SELECT id FROM callboard.nodes WHERE expires_at < now() FOR UPDATE SKIP LOCKED)";

/// Tells `opened` how the first attempt went.
pub(super) async fn run(shared: Arc<Shared>, mut opened: Option<oneshot::Sender<Outcome<()>>>) {
    let connections = async {
        loop {
            let Err(fault) = shared.attend(&mut opened).await;
            shared.db.reset();
            let first = lock(&shared.fault).replace(fault.clone()).is_none();
            match opened.take() {
                Some(opened) => drop(opened.send(Err(fault))),
                None if first && !matches!(fault, Fault::Lapsed) => tracing::error!("{}", shared.explain(fault)),
                None => {}
            }
            sleep(Duration::from_millis(fastrand::u64(RECONNECT_MS))).await;
        }
    };
    let lapses = async {
        loop {
            shared.lease.ran_out().await;
            shared.lapse();
        }
    };
    tokio::join!(connections, lapses);
}

impl Shared {
    fn lapse(&self) {
        if self.lease.end() {
            tracing::warn!("this node could not renew its lease (limits.leaseMs), and stops its turns");
            self.feed.report(|pending| pending.lease_lost = true);
        }
    }

    /// A node must not spend the rest of its lease writing to a schema that it does not understand.
    fn lapse_if_refused(&self, fault: &Fault) {
        if matches!(fault, Fault::Refused(_)) {
            self.lapse();
        }
    }

    /// The life of one connection.
    async fn attend(&self, opened: &mut Option<oneshot::Sender<Outcome<()>>>) -> Outcome<Infallible> {
        let db = self.db.connect().await?;
        let snapshot = within(DEADLINE, async {
            schema::prepare(&db).await.inspect_err(|fault| self.lapse_if_refused(fault))?;
            Feed::listen(&db).await
        });
        let snapshot = snapshot.await?;
        lock(&self.peers).excuse_for(self.lease.length);
        let joining = !self.lease.is_valid();
        if joining && opened.is_none() {
            self.lapse();
            self.surrender().await?;
        }
        self.renew(&db, joining).await?;
        *lock(&self.fault) = None;
        if let Some(opened) = opened.take() {
            let _ = opened.send(Ok(()));
        } else {
            tracing::info!("the database is available again");
            self.feed.report(|pending| (pending.unknown, pending.offered) = (true, true));
        }
        tokio::select! {
            failed = self.keep_renewing(&db) => failed,
            failed = self.feed.follow(&db, &self.node, snapshot) => failed,
            failed = self.feed.announce(&db, &self.node) => failed,
        }
    }

    async fn keep_renewing(&self, db: &ClientWrapper) -> Outcome<Infallible> {
        loop {
            sleep(RENEWAL.min(self.lease.length / 5)).await;
            self.renew(db, false).await?;
        }
    }

    /// It gives up on a silent connection soon enough to try another before the lease is over.
    async fn renew(&self, db: &ClientWrapper, joining: bool) -> Outcome<()> {
        let (asked, patience) = (Instant::now(), DEADLINE.min(self.lease.length / 3));
        let agents = lock(&self.agents).clone();
        let trusted = || if joining || self.lease.is_valid() { Ok(()) } else { Err(Fault::Lapsed) };
        trusted()?;
        let (node, length) = (self.node.as_str(), int(millis(self.lease.length)));
        let row = within(patience, db.row(RENEW, &[&node, &length, &self.machine, &agents, &joining, &schema::FORMAT]))
            .await?;
        schema::check_format(row.try_get(2)?).inspect_err(|fault| self.lapse_if_refused(fault))?;
        if !row.try_get::<_, bool>(0)? {
            self.lapse();
            return Err(Fault::Lapsed);
        }
        trusted()?;
        self.lease.granted(asked, row.try_get::<_, i64>(1)?.unsigned_abs());
        lock(&self.peers).update(row.try_get(3)?);
        let oldest = if row.try_get(5)? { within(patience, schema::retire_older(db)).await? } else { row.try_get(2)? };
        self.oldest_format.store(oldest, Ordering::Relaxed);
        if row.try_get(4)? {
            // Some hosted servers withhold the right to end connections, and nothing depends on it.
            let _ = within(patience, db.rows(DISCONNECT_DEAD, &[])).await;
            within(patience, db.rows(FORGET_DEAD, &[])).await?;
        }
        Ok(())
    }

    /// Every renewal repeats it, so it outlasts a lapse.
    pub(super) async fn advertise(&self, agents: &[NodeAgent]) -> Outcome<()> {
        let agents = encode(&agents)?;
        *lock(&self.agents) = Some(agents.clone());
        let sql = "UPDATE callboard.nodes SET agents = $2 WHERE id = $1";
        self.db.rows(sql, &[&self.node.as_str(), &agents]).await.map(drop)
    }

    /// Takes the node out, so that the others need not wait for its lease.
    pub(super) async fn leave(&self) -> Outcome<()> {
        self.lease.end();
        let sql = "WITH gone AS (DELETE FROM callboard.nodes WHERE id = $1) SELECT pg_notify('callboard', $1)";
        self.db.rows(sql, &[&self.node.as_str()]).await.map(drop)
    }
}
