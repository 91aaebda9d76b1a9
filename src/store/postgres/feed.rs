//! How a node learns of the others' writes.
//!
//! It asks which sessions were written by transactions that its previous look could not see. That misses nothing,
//! in whatever order they commit. A `NOTIFY` only makes it look sooner, and is sent after the write, because a
//! transaction that notifies commits under a lock on the whole server. Through a pooler in transaction mode none arrives.
//!
//! Most writes are nothing to the others, and are not announced. A write is announced if it concerns another node's turn
//! or one that waits for a node, and every write is while some node keeps saying that it follows a session.

use std::{
    collections::HashSet,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use callboard_actors::{NodeId, lock, store::Changes};
use deadpool_postgres::ClientWrapper;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{fault::Outcome, query::Query, rows::name};
use crate::SessionId;

/// How often a node looks when nothing wakes it.
const POLL: Duration = Duration::from_millis(500);
/// The least time between two looks, and between two notifications, so that load does not multiply them.
const COALESCE: Duration = Duration::from_millis(10);
/// What a node adds to its id to say that it follows a session.
const FOLLOWS: &str = " follows";
/// The least time between two of those, and how long the others act on one.
const FOLLOWS_AGAIN: Duration = Duration::from_millis(400);
const FOLLOWED_FOR: Duration = Duration::from_secs(2);
/// Changed sessions remembered by name. Past it, the report is that anything may have changed.
const MAX_CHANGED: usize = 10_000;

const LOOK: &str = "
    WITH changed AS (
        SELECT id, holders FROM callboard.sessions
        WHERE (written_in >= pg_snapshot_xmax($1::text::pg_snapshot)
                   AND written_in < pg_snapshot_xmax(pg_current_snapshot())
               OR written_in = ANY (ARRAY(SELECT pg_snapshot_xip($1::text::pg_snapshot))))
          AND (writer <> $2 OR NOT pg_visible_in_snapshot(other_in, $1::text::pg_snapshot))
        LIMIT $3)
    SELECT pg_current_snapshot()::text, ARRAY(SELECT id FROM changed),
           EXISTS (SELECT FROM changed WHERE '' = ANY (holders))";

#[derive(Default)]
pub(super) struct Feed {
    pub heard: Arc<Heard>,
    follows: Notify,
    pending: Mutex<Pending>,
    ready: Notify,
}

/// What comes of the others' notifications.
#[derive(Default)]
pub(super) struct Heard {
    /// One of them has written.
    woken: Notify,
    /// Until when all of this node's writes are wanted.
    followed_until: Mutex<Option<Instant>>,
    /// This node's writes are to be announced.
    due: Notify,
}

impl Heard {
    pub fn take_in(&self, payload: &str, me: &NodeId) {
        match payload.strip_suffix(FOLLOWS) {
            Some(node) if node != me.as_str() => {
                let now = Instant::now();
                // What it waits for may have been written while this was on its way.
                if lock(&self.followed_until).replace(now + FOLLOWED_FOR).is_none_or(|until| until <= now) {
                    self.due.notify_one();
                }
            }
            None if payload != me.as_str() => self.woken.notify_one(),
            _ => {}
        }
    }
}

/// What the runtime has not been told yet.
#[derive(Default)]
pub(super) struct Pending {
    pub lease_lost: bool,
    pub offered: bool,
    pub unknown: bool,
    sessions: HashSet<SessionId>,
}

impl Pending {
    fn take(&mut self) -> Option<Changes> {
        use std::mem::take;
        if take(&mut self.lease_lost) {
            Some(Changes::LeaseLost)
        } else if take(&mut self.offered) {
            Some(Changes::Offered)
        } else if take(&mut self.unknown) {
            self.sessions.clear();
            Some(Changes::Unknown)
        } else {
            (!self.sessions.is_empty()).then(|| Changes::Sessions(take(&mut self.sessions).into_iter().collect()))
        }
    }
}

impl Feed {
    pub fn report(&self, change: impl FnOnce(&mut Pending)) {
        change(&mut lock(&self.pending));
        self.ready.notify_one();
    }

    /// A write of this node's got no reply. If it was made, those who follow the session here have not heard of it.
    pub fn may_have_written(&self, id: &SessionId) {
        self.report(|pending| pending.sessions.extend([id.clone()]));
        self.wrote(true);
    }

    /// This node has written, perhaps something that another must act on.
    pub fn wrote(&self, is_pressing: bool) {
        if is_pressing || lock(&self.heard.followed_until).is_some_and(|until| Instant::now() < until) {
            self.heard.due.notify_one();
        }
    }

    pub fn want_news(&self) {
        self.follows.notify_one();
    }

    pub async fn next(&self) -> Changes {
        loop {
            if let Some(changes) = lock(&self.pending).take() {
                return changes;
            }
            self.ready.notified().await;
        }
    }

    /// Starts listening, and gives the snapshot to follow from.
    pub async fn listen(db: &ClientWrapper) -> Outcome<String> {
        db.batch_execute("LISTEN callboard").await?;
        Ok(db.row("SELECT pg_current_snapshot()::text", &[]).await?.try_get(0)?)
    }

    pub async fn follow(&self, db: &ClientWrapper, me: &NodeId, mut snapshot: String) -> Outcome<Infallible> {
        loop {
            let _ = timeout(POLL, self.heard.woken.notified()).await;
            let pause = sleep(COALESCE);
            let row = db.row(LOOK, &[&snapshot, &me.as_str(), &(MAX_CHANGED as i64)]).await?;
            let (ids, offered): (Vec<&[u8]>, bool) = (row.try_get(1)?, row.try_get(2)?);
            self.report(|pending| {
                pending.offered |= offered;
                if pending.sessions.len() + ids.len() < MAX_CHANGED {
                    pending.sessions.extend(ids.into_iter().map(name::<SessionId>));
                } else {
                    pending.unknown = true;
                }
            });
            snapshot = row.try_get(0)?;
            pause.await;
        }
    }

    pub async fn announce(&self, db: &ClientWrapper, me: &NodeId) -> Outcome<Infallible> {
        tokio::select! {
            failed = tell(db, &self.heard.due, me.to_string(), COALESCE) => failed,
            failed = tell(db, &self.follows, format!("{me}{FOLLOWS}"), FOLLOWS_AGAIN) => failed,
        }
    }
}

/// Sends `payload` whenever there is `cause`, but not twice within `gap`.
async fn tell(db: &ClientWrapper, cause: &Notify, payload: String, gap: Duration) -> Outcome<Infallible> {
    loop {
        cause.notified().await;
        let pause = sleep(gap);
        match db.rows("SELECT pg_notify('callboard', $1)", &[&payload]).await {
            Err(fault) if db.is_closed() => return Err(fault),
            // A full queue, say. The others still poll.
            Err(fault) => tracing::debug!(?fault, "the other nodes were not woken"),
            Ok(_) => pause.await,
        }
    }
}
