//! What stands between the kernel and every agent, as a tower layer stands before a service.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;

use super::{Agent, Turn, core::Core, store::Command};
use crate::{PermissionPolicy, Result, SessionId, SessionInfo, StopReason, Workspace};

#[async_trait]
pub(crate) trait Layer: Send + Sync + 'static {
    /// Comes before [`Agent::create_session`]. An error refuses the session.
    async fn create_session(&self, agent: &dyn Agent, session: &SessionInfo) -> Result<()>;

    /// Has `agent` answer through [`Turn::put_to`], any number of times.
    async fn answer(&self, agent: &dyn Agent, turn: &Turn) -> Result<StopReason>;

    /// Comes after [`Agent::close_session`], unless the session's copy has passed to a follow-up.
    async fn close_session(&self, session: &SessionInfo, labels: Labels) -> Result<()>;
}

/// The words on a session by which it can be listed. They mean nothing to the kernel.
pub(crate) struct Labels {
    pub(super) core: Arc<Core>,
    pub(super) session: SessionId,
}

impl Labels {
    /// Puts `label` on, or takes it off.
    pub async fn set(&self, label: &'static str, on: bool) -> Result<()> {
        self.core.write(&self.session, Command::Label(label, on)).await.map(drop)
    }
}

/// How an agent stands to the files of this machine.
#[derive(Clone, Debug, Default)]
pub struct Footing {
    pub(crate) folder: Option<PathBuf>,
    /// What its sessions get unless they choose.
    pub(crate) workspace: Workspace,
    /// Why it would not work in a folder that it is given.
    pub(crate) strays: Option<&'static str>,
    /// The policy under which it runs commands, if it can.
    pub(crate) commands: Option<PermissionPolicy>,
}
