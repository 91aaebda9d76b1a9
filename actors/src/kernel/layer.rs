//! What stands between the kernel and every agent, as a tower layer stands before a service.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;

use super::{Agent, Turn, core::Core, store::Command};
use crate::{
    PermissionPolicy, Result, Rules, Sandbox, SessionId, SessionInfo, StopReason, Workspace,
    rules::{Confinement, Copied, Policy, Private},
};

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
    /// Whether it can run commands.
    pub(crate) runs_commands: bool,
    /// Its own rules, with their default. Without any, each of its requests is put to the caller.
    pub(crate) rules: Option<Arc<Rules>>,
    pub(crate) sandbox: Sandbox,
    /// For an agent in another process, the folders that it keeps its state in.
    pub(crate) state: Option<Vec<PathBuf>>,
}

impl Footing {
    /// All that binds the agent in `session`, which works in `copy` if it has one.
    pub(crate) fn policy(&self, session: &SessionInfo, copy: Option<Copied>, private: &Private) -> Result<Policy> {
        let (mut narrowed, mut sandbox) = (Vec::new(), self.sandbox.clone());
        for narrowing in session.bounds.read()? {
            narrowed.extend(narrowing.permissions);
            sandbox = narrowing.sandbox.iter().fold(sandbox, Sandbox::narrowed);
        }
        let (folder, state) = (session.folder(self.folder.as_deref()), self.state.clone());
        let confinement = (sandbox.is_on() || sandbox.clean_env).then(|| Confinement {
            sandbox,
            folder: folder.clone(),
            copy,
            private: private.clone(),
            state,
        });
        let own = self.rules.clone().unwrap_or_else(|| Arc::new(PermissionPolicy::Ask.into()));
        Ok(Policy { own, narrowed, folder, confinement })
    }
}
