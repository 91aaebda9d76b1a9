use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::broadcast;

use crate::{RuntimeEvent, lock};

/// What sort of thing a supervisor watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum BackendKind {
    /// A model provider.
    Provider,
    /// A worker process.
    Worker,
    /// A hosted MCP server.
    McpServer,
    /// One of the runtime's own actors.
    Core,
}

/// Where a supervised thing stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BackendState {
    /// Not started, or stopped for lack of work. It starts when needed.
    Idle,
    /// Starting or connecting.
    Starting,
    /// Working.
    Ready,
    /// It failed, and calls wait for its restart.
    Restarting,
    /// It keeps failing. Calls fail at once until it is tried again.
    Unavailable,
}

impl std::fmt::Display for BackendState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The health of one provider, worker process or MCP server.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BackendStatus {
    /// What it is.
    pub kind: BackendKind,
    /// Its name in the configuration.
    pub id: String,
    /// Which of a worker's several processes it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<usize>,
    /// Where it stands.
    pub state: BackendState,
    /// How often it has been restarted.
    pub restarts: u64,
    /// Calls that wait for it.
    pub queued: usize,
    /// Its process id, while it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// Its latest failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

/// Where an actor publishes its health. It outlives restarts, and reading it needs no message.
#[derive(Clone)]
pub struct Monitor {
    status: Arc<Mutex<BackendStatus>>,
    events: broadcast::Sender<RuntimeEvent>,
}

impl Monitor {
    pub(crate) fn new(kind: BackendKind, id: &str, events: broadcast::Sender<RuntimeEvent>) -> Self {
        let (id, state) = (id.to_owned(), BackendState::Idle);
        let status =
            BackendStatus { kind, id, instance: None, state, restarts: 0, queued: 0, pid: None, last_error: None };
        Self { status: Arc::new(Mutex::new(status)), events }
    }

    /// The health as last published.
    pub fn status(&self) -> BackendStatus {
        lock(&self.status).clone()
    }

    /// Changes the health. A new state is announced on the runtime's event stream.
    pub fn update(&self, change: impl FnOnce(&mut BackendStatus)) {
        let mut status = lock(&self.status);
        let before = status.state;
        change(&mut status);
        if status.state != before {
            let _ = self.events.send(RuntimeEvent::Backend(status.clone()));
        }
    }
}
