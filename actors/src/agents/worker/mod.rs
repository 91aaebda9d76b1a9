//! An agent that runs in another process.
//!
//! Each of a worker's processes is a [`Link`](crate::link::Link), and the protocol that it speaks is a [`Wire`].
//! This module decides the rest: which process has a session, how a session comes back after a restart, what is
//! allowed, when a process is stuck, and what goes on the receipt.

mod agent;
mod exchange;
mod instance;
mod opening;
mod recap;
mod receipt;
mod wire;

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use dashmap::DashMap;

use self::agent::WorkerAgent;
pub use self::{
    receipt::{Change, Disk, FileChange, Snapshot},
    wire::{Applied, Asking, Cost, Dialer, Fault, ToolUpdate, Update, Wire},
};
use crate::{Builder, Error, PermissionPolicy, Reason, Registry, Result, Runtime, Stage, headline, link::LinkOptions};

/// Everything about a worker that does not depend on its protocol.
pub struct WorkerSpec {
    /// The name callers use.
    pub id: String,
    /// What it is for.
    pub description: Option<String>,
    /// Words to filter by.
    pub capabilities: Vec<String>,
    /// Where a session works when it names no folder.
    pub cwd: PathBuf,
    /// How many processes it may have.
    pub instances: usize,
    /// What happens when it asks for permission.
    pub permissions: PermissionPolicy,
    /// How long a turn may give no sign of life.
    pub silence_timeout: Option<Duration>,
    /// When a process starts, stops and is given up. Opening a session also gets the handshake's time.
    pub link: LinkOptions,
    /// Starts a process.
    pub dialer: Arc<dyn Dialer>,
    /// Finds the files that a turn changed.
    pub disk: Option<Arc<dyn Disk>>,
}

/// What [`Builder::worker`] takes. It is implemented by `callboard::workers::Worker`, and not meant for other types.
pub trait IntoWorker: Send + 'static {
    #[doc(hidden)]
    fn into_spec(self) -> Result<WorkerSpec>;
}

/// The error for a turn whose worker went away.
pub fn crashed(message: impl Into<String>) -> Error {
    Reason::WorkerCrashed.error(message)
}

#[derive(Default)]
struct Workers(DashMap<String, Weak<WorkerAgent>>);

fn register(registry: &Registry, spec: WorkerSpec) -> Result<()> {
    let worker = Arc::new(WorkerAgent::new(registry, spec));
    registry.add_agent(worker.clone(), || worker.supervise(registry))?;
    let workers = registry.shared::<Workers>();
    workers.0.retain(|_, worker| worker.strong_count() > 0);
    workers.0.insert(worker.spec.id.clone(), Arc::downgrade(&worker));
    Ok(())
}

impl Builder {
    /// Adds an agent that runs in another process. An in-process agent with the same id wins over it.
    pub fn worker(self, worker: impl IntoWorker) -> Self {
        self.install(Stage::Workers, |registry| {
            let spec = worker.into_spec()?;
            if registry.find(&spec.id).is_some() && !registry.shared::<Workers>().0.contains_key(&spec.id) {
                tracing::warn!("the worker {:?} is not used, since an in-process agent has the same id", spec.id);
                return Ok(());
            }
            register(registry, spec)
        })
    }
}

impl Runtime {
    /// Adds a worker while running. [`Runtime::remove_agent`] removes it.
    pub fn add_worker(&self, worker: impl IntoWorker) -> Result<()> {
        register(self.registry(), worker.into_spec()?)
    }

    /// Replaces a worker's processes, also when it is unavailable. Turns that run on them fail with
    /// `worker_crashed`, and sessions are restored at their next prompt.
    pub async fn restart_worker(&self, id: &str) -> Result<()> {
        self.find_worker(id)?.restart().await
    }

    /// Starts a worker and opens an empty session on it, which shows whether it is installed. Some agents also
    /// report a missing login here, and others only at a prompt.
    pub async fn check_worker(&self, id: &str) -> Result<()> {
        self.find_worker(id)?.check().await
    }

    fn find_worker(&self, id: &str) -> Result<Arc<WorkerAgent>> {
        let worker = self.registry().shared::<Workers>().0.get(id).and_then(|worker| worker.upgrade());
        worker.ok_or_else(|| {
            let message = format!("there is no worker {:?}; health lists the workers", headline(id, 80));
            Reason::AgentNotFound.error(message)
        })
    }
}
