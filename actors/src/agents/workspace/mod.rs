//! Isolated workspaces and checks, which wrap the turn of any agent.

mod check;
mod copies;
mod layer;
mod review;

use std::sync::Arc;

pub use check::{CheckInput, Checks, Ran};
pub use copies::{ChangedFile, Copies};
pub use review::{Apply, Diff, DiffQuery};

use crate::{Error, Result};

/// The label of a session whose copy holds work that is nowhere else, or may.
pub(crate) const UNAPPLIED: &str = "unapplied";

/// What keeps a runtime's copies and runs its checks. It may have neither.
#[derive(Default)]
pub struct Workshop {
    /// Keeps the copies.
    pub copies: Option<Arc<dyn Copies>>,
    /// Runs the checks.
    pub checks: Option<Arc<dyn Checks>>,
}

/// What [`Builder::workspaces`](crate::Builder::workspaces) takes. It is implemented by
/// `callboard::workspaces::Workspaces`, and not meant for other types.
pub trait IntoWorkshop {
    #[doc(hidden)]
    fn into_workshop(self) -> Result<Workshop>;
}

impl Workshop {
    pub(crate) fn copies(&self) -> Result<&Arc<dyn Copies>> {
        self.copies.as_ref().ok_or_else(|| unequipped("has nowhere to keep isolated workspaces"))
    }

    pub(crate) fn checks(&self) -> Result<&dyn Checks> {
        self.checks.as_deref().ok_or_else(|| unequipped("runs no checks"))
    }
}

fn unequipped(lack: &str) -> Error {
    Error::config(format!("this runtime {lack}; set CALLBOARD_STATE_DIR, or in Rust call Builder::workspaces"))
}

/// What to tell a model whose `session` has changes in its copy.
pub(crate) fn advice(session: &crate::SessionId) -> String {
    format!(
        "The changes are in a private copy. Call sessions_diff with sessionId \"{session}\" to read them, then \
         sessions_apply to put them in the user's tree, or sessions_discard."
    )
}
