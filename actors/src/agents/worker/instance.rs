//! One of a worker's processes, and the sessions that are open in it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use tokio::time::{Instant, timeout};

use super::{Cost, Dialer, Feed, Wire, receipt::Receipt};
use crate::{
    BackendState, Error, Result, SessionId, TurnId,
    link::{Attempt, Connection, Connector, Link},
    lock,
    rules::Policy,
};

/// Idle sessions kept open in a process that can unload and restore them. One can cost it hundreds of megabytes.
const KEPT_IF_RESTORABLE: usize = 16;
/// Sessions kept open in any other process. The oldest then goes on from our transcript.
const KEPT_OTHERWISE: usize = 10_000;
const RELEASE_DEADLINE: Duration = Duration::from_secs(5);

type Sessions = Mutex<HashMap<SessionId, Open>>;
/// What sessions had cost when a process opened them, by the worker's ids.
type Costs = Mutex<HashMap<String, Option<Cost>>>;

pub(super) struct Instance {
    pub link: Link<Process>,
    dialer: Arc<dyn Dialer>,
    policy: Arc<Policy>,
    /// Those of the latest process.
    sessions: Mutex<Weak<Sessions>>,
    past: Arc<Past>,
}

/// What an instance has learned from all its processes.
#[derive(Default)]
pub(super) struct Past {
    answered: AtomicBool,
    trailed: AtomicBool,
    /// The sessions that were open in a process that crashed.
    unsaved: Costs,
}

impl Past {
    pub fn answered(&self) {
        self.answered.store(true, Ordering::Relaxed);
    }

    pub fn has_answered(&self) -> bool {
        self.answered.load(Ordering::Relaxed)
    }

    /// Notes that text came after the answer to its prompt.
    pub fn trailed(&self) {
        self.trailed.store(true, Ordering::Relaxed);
    }

    pub fn has_trailed(&self) -> bool {
        self.trailed.load(Ordering::Relaxed)
    }
}

/// One life of an instance. What it knows of sessions dies with it.
pub(super) struct Process {
    pub wire: Box<dyn Wire>,
    pub past: Arc<Past>,
    sessions: Arc<Sessions>,
    opened: Costs,
}

/// A session that is open in a process and has no turn running.
pub(super) struct Open {
    pub remote: String,
    pub feed: Feed,
    /// The last turn that this process saw.
    pub turn: Option<TurnId>,
    /// That turn's receipt, while the turn may come back to repair its answer.
    pub receipt: Option<Box<Receipt>>,
    used: Instant,
}

impl Open {
    pub fn new(remote: String, turn: Option<TurnId>) -> Self {
        Self { remote, feed: Feed::default(), turn, receipt: None, used: Instant::now() }
    }
}

impl Instance {
    pub fn new(link: Link<Process>, dialer: Arc<dyn Dialer>, policy: Arc<Policy>) -> Self {
        Self { link, dialer, policy, sessions: Mutex::default(), past: Arc::default() }
    }

    pub fn is_unavailable(&self) -> bool {
        self.link.status().state == BackendState::Unavailable
    }

    pub fn idle_sessions(&self) -> usize {
        lock(&self.sessions).upgrade().map_or(0, |sessions| lock(&sessions).len())
    }
}

#[async_trait]
impl Connector for Instance {
    type Connection = Process;

    async fn connect(&self, attempt: &Attempt) -> Result<Process> {
        let wire = self.dialer.dial(attempt, &self.policy).await?;
        let process = Process { wire, past: self.past.clone(), sessions: Arc::default(), opened: Costs::default() };
        *lock(&self.sessions) = Arc::downgrade(&process.sessions);
        Ok(process)
    }
}

#[async_trait]
impl Connection for Process {
    async fn lost(&self) -> Error {
        let cause = self.wire.lost().await;
        let mut unsaved = lock(&self.past.unsaved);
        if unsaved.len() > KEPT_OTHERWISE {
            unsaved.clear();
        }
        unsaved.extend(lock(&self.opened).drain());
        cause
    }

    async fn close(&self) {
        self.wire.close().await;
    }
}

impl Process {
    /// Notes a session that has just been opened, and gives the cost from which the worker now counts.
    ///
    /// Claude saves its count only when it lets go of a session in good order. After a crash it goes on from the
    /// count with which the dead process began, and not from the last one that it reported.
    pub fn count_from(&self, remote: &str, reported: Option<Cost>) -> Option<Cost> {
        let unsaved = lock(&self.past.unsaved).remove(remote).filter(|_| !self.wire.keeps_cost());
        let cost = unsaved.unwrap_or(reported);
        lock(&self.opened).insert(remote.to_owned(), cost.clone());
        cost
    }

    /// Takes a session out for a turn, so that it cannot be unloaded meanwhile.
    pub fn take(&self, session: &SessionId) -> Option<Open> {
        lock(&self.sessions).remove(session)
    }

    /// As [`Process::take`], for the session that a follow-up knows by the worker's id.
    pub fn take_over(&self, remote: &str) -> Option<Open> {
        lock(&self.sessions).extract_if(|_, open| open.remote == remote).next().map(|(_, open)| open)
    }

    /// Puts a session back, and returns the one to release if there are now too many.
    #[must_use]
    pub fn keep(&self, session: SessionId, open: Open) -> Option<Open> {
        let mut sessions = lock(&self.sessions);
        sessions.insert(session, Open { used: Instant::now(), ..open });
        if sessions.len() <= if self.wire.can_unload() { KEPT_IF_RESTORABLE } else { KEPT_OTHERWISE } {
            return None;
        }
        // Releasing a session ends its background work, so those that have some go last.
        let rank = |open: &Open| (open.feed.has_background(), open.used);
        let oldest = sessions.iter().min_by_key(|(_, open)| rank(open))?.0.clone();
        sessions.remove(&oldest)
    }

    pub async fn release(&self, remote: &str) {
        lock(&self.opened).remove(remote);
        let _ = timeout(RELEASE_DEADLINE, self.wire.release(remote)).await;
    }
}
