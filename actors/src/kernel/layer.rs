//! What stands between the kernel and every agent, as a tower layer stands before a service.

use std::path::PathBuf;

use async_trait::async_trait;

use super::{Agent, Turn};
use crate::{PermissionPolicy, Result, SessionInfo, StopReason, Workspace};

#[async_trait]
pub(crate) trait Layer: Send + Sync + 'static {
    /// Comes before [`Agent::create_session`]. An error refuses the session.
    async fn create_session(&self, agent: &dyn Agent, session: &SessionInfo) -> Result<()>;

    /// Has `agent` answer through [`Turn::put_to`], any number of times.
    async fn answer(&self, agent: &dyn Agent, turn: &Turn) -> Result<StopReason>;

    /// Comes after [`Agent::close_session`].
    async fn close_session(&self, session: &SessionInfo) -> Result<()>;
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
