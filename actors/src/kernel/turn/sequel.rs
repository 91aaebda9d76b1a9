//! Work that an agent does after its turn has ended.

use super::Turn;
use crate::{Caller, Error, Result, SessionId, kernel::WeakKernel};

/// The way to give a session a turn that nobody asked for. It outlives the turn that it came from.
#[doc(hidden)]
#[derive(Clone)]
pub struct Sequel {
    kernel: Option<(WeakKernel, Caller)>,
    session: SessionId,
    background: bool,
}

impl Sequel {
    /// Queues the turn, for which [`Turn::is_sequel`] holds. It fails if the session is closed.
    pub async fn start(&self) -> Result<()> {
        let (kernel, caller) = self.kernel.as_ref().ok_or_else(Error::shutting_down)?;
        kernel.upgrade()?.as_caller(caller.clone()).submit_sequel(&self.session, self.background).await
    }
}

impl Turn {
    #[doc(hidden)]
    pub fn sequel(&self) -> Sequel {
        let kernel = self.kernel().ok().map(|kernel| (kernel.downgrade(), kernel.caller().clone()));
        // Only the process that the agent works under can journal it, so it must not go to a runner.
        let background = self.input.background && self.core.settings.runner.is_none();
        Sequel { kernel, session: self.session().id.clone(), background }
    }

    /// Whether a [`Sequel`] began this turn. Its prompt is then only a note for readers, and not for the agent.
    #[doc(hidden)]
    pub fn is_sequel(&self) -> bool {
        self.input.sequel
    }
}
