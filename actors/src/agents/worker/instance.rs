//! One of a worker's processes, and the sessions that are open in it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use async_trait::async_trait;
use tokio::time::{Instant, timeout};

use super::{Dialer, Wire, receipt::Receipt};
use crate::{
    BackendState, Error, Result, SessionId, TurnId,
    link::{Attempt, Connection, Connector, Link},
    lock,
};

/// Idle sessions kept open in a process that can unload and restore them. One can cost it hundreds of megabytes.
const KEPT_IF_RESTORABLE: usize = 16;
/// Sessions kept open in any other process. The oldest then goes on from our transcript.
const KEPT_OTHERWISE: usize = 10_000;
const RELEASE_DEADLINE: Duration = Duration::from_secs(5);

type Sessions = Mutex<HashMap<SessionId, Open>>;

pub(super) struct Instance {
    pub link: Link<Process>,
    dialer: Arc<dyn Dialer>,
    /// Those of the latest process.
    sessions: Mutex<Weak<Sessions>>,
}

/// One life of an instance. What it knows of sessions dies with it.
pub(super) struct Process {
    pub wire: Box<dyn Wire>,
    sessions: Arc<Sessions>,
}

/// A session that is open in a process and has no turn running.
pub(super) struct Open {
    pub remote: String,
    /// The last turn that this process saw.
    pub turn: Option<TurnId>,
    /// That turn's receipt, while the turn may come back to repair its answer.
    pub receipt: Option<Box<Receipt>>,
    used: Instant,
}

impl Open {
    pub fn new(remote: String, turn: Option<TurnId>) -> Self {
        Self { remote, turn, receipt: None, used: Instant::now() }
    }
}

impl Instance {
    pub fn new(link: Link<Process>, dialer: Arc<dyn Dialer>) -> Self {
        Self { link, dialer, sessions: Mutex::default() }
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
        let process = Process { wire: self.dialer.dial(attempt).await?, sessions: Arc::default() };
        *lock(&self.sessions) = Arc::downgrade(&process.sessions);
        Ok(process)
    }
}

#[async_trait]
impl Connection for Process {
    async fn lost(&self) -> Error {
        self.wire.lost().await
    }

    async fn close(&self) {
        self.wire.close().await;
    }
}

impl Process {
    /// Takes a session out for a turn, so that it cannot be unloaded meanwhile.
    pub fn take(&self, session: &SessionId) -> Option<Open> {
        lock(&self.sessions).remove(session)
    }

    /// Puts a session back, and returns the one to release if there are now too many.
    #[must_use]
    pub fn keep(&self, session: SessionId, open: Open) -> Option<Open> {
        let mut sessions = lock(&self.sessions);
        sessions.insert(session, Open { used: Instant::now(), ..open });
        if sessions.len() <= if self.wire.can_unload() { KEPT_IF_RESTORABLE } else { KEPT_OTHERWISE } {
            return None;
        }
        let oldest = sessions.iter().min_by_key(|(_, open)| open.used)?.0.clone();
        sessions.remove(&oldest)
    }

    pub async fn release(&self, remote: &str) {
        let _ = timeout(RELEASE_DEADLINE, self.wire.release(remote)).await;
    }
}
