use std::sync::{Arc, Mutex};

use tokio::sync::broadcast;

use crate::{BackendKind, BackendState, BackendStatus, RuntimeEvent, lock};

/// Where an actor publishes its health. It outlives restarts, and reading it needs no message.
#[derive(Clone)]
pub struct Monitor {
    status: Arc<Mutex<BackendStatus>>,
    events: broadcast::Sender<RuntimeEvent>,
}

impl Monitor {
    pub(super) fn new(kind: BackendKind, id: &str, events: broadcast::Sender<RuntimeEvent>) -> Self {
        let (id, state) = (id.to_owned(), fresh(kind));
        let status =
            BackendStatus { kind, id, instance: None, state, restarts: 0, queued: 0, pid: None, last_error: None };
        Self { status: Arc::new(Mutex::new(status)), events }
    }

    /// The health as last published.
    pub fn status(&self) -> BackendStatus {
        lock(&self.status).clone()
    }

    pub(super) fn restarted(&self) {
        self.update(|status| (status.restarts, status.state) = (status.restarts + 1, fresh(status.kind)));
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

/// The runtime's own actors work as soon as they run. A backend has yet to reach its peer.
fn fresh(kind: BackendKind) -> BackendState {
    if kind == BackendKind::Core { BackendState::Ready } else { BackendState::Idle }
}
