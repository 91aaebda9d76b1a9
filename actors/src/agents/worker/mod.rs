//! An agent that runs in another process.
//!
//! Each of a worker's processes is a [`Link`](crate::link::Link), and the protocol that it speaks is a [`Wire`].
//! This module decides the rest: which process has a session, how a session comes back after a restart, what is
//! allowed, when a process is stuck, and what goes on the receipt.

mod action;
mod agent;
mod crews;
mod dialogue;
mod exchange;
mod feed;
mod instance;
mod meter;
mod opening;
mod questions;
mod recap;
mod receipt;
mod shortened;
mod speech;
mod stay;
mod steering;
mod wire;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub(crate) use self::agent::WorkerAgent;
pub use self::{
    feed::Feed,
    wire::{Applied, Asking, Cost, Dialer, Edit, ToolUpdate, Update, Wire},
};
use super::{
    link::{Fault, LinkOptions},
    receipt::Disk,
};
use crate::{Error, Footing, Reason, Result, Rules, Sandbox};

/// Everything about a worker that does not depend on its protocol.
pub struct WorkerSpec {
    /// The name callers use.
    pub id: String,
    /// What it is for.
    pub description: Option<String>,
    /// Words to filter by.
    pub capabilities: Vec<String>,
    /// Where a session works when it names no folder, as it was configured.
    pub cwd: Option<PathBuf>,
    /// What its sessions get unless they choose.
    pub workspace: crate::Workspace,
    /// Whether its turns are background turns unless they say otherwise.
    pub background: bool,
    /// Why it would not work in a folder that it is given.
    pub strays: Option<&'static str>,
    /// How many processes it may have for sessions with the same bounds.
    pub instances: usize,
    /// What happens when it asks for permission.
    pub rules: Arc<Rules>,
    /// What holds it and its checks.
    pub sandbox: Sandbox,
    /// The folders that it keeps its state in, which a sandbox lets it write.
    pub state: Vec<PathBuf>,
    /// How long a turn may give no sign of life.
    pub silence_timeout: Option<Duration>,
    /// When a process starts, stops and is given up. Opening a session also gets the handshake's time.
    pub link: LinkOptions,
    /// Starts a process.
    pub dialer: Arc<dyn Dialer>,
    /// Finds the files that a turn changed.
    pub disk: Option<Arc<dyn Disk>>,
}

impl WorkerSpec {
    pub(crate) fn footing(&self) -> Footing {
        Footing {
            folder: self.cwd.clone(),
            workspace: self.workspace,
            strays: self.strays,
            runs_commands: self.strays.is_none(),
            rules: Some(self.rules.clone()),
            sandbox: self.sandbox.clone(),
            state: Some(self.state.clone()),
        }
    }
}

/// What [`Builder::worker`](crate::Builder::worker) takes. It is implemented by `callboard::workers::Worker`, and not meant for other types.
pub trait IntoWorker: Send + 'static {
    #[doc(hidden)]
    fn into_spec(self) -> Result<WorkerSpec>;
}

/// The error for a turn whose worker went away.
pub fn crashed(message: impl Into<String>) -> Error {
    Reason::WorkerCrashed.error(message)
}
