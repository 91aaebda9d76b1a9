//! What a tool knows of its call.

use std::time::Duration;

use super::ledger::Entry;
use crate::{PermissionRequest, Reason, Result, Turn};

/// Where a call comes from. The default is a call from outside any turn.
#[derive(Clone, Default)]
pub struct ToolContext {
    pub(super) turn: Option<Turn>,
    /// The call's line on the receipt.
    pub(super) entry: Entry,
    pub(super) time_limit: Duration,
    pub(super) max_chars: usize,
}

impl ToolContext {
    /// The turn whose model made the call: for its session, or to report progress.
    pub fn turn(&self) -> Option<&Turn> {
        self.turn.as_ref()
    }

    /// Fails unless the session's policy, or whoever it asks, allows `request`.
    #[doc(hidden)]
    pub async fn permit(&self, request: PermissionRequest) -> Result<()> {
        let decision = match &self.turn {
            Some(turn) => self.entry.judge(turn, request).await?,
            None => false.into(),
        };
        let reason = decision.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let denied = || Reason::NotAllowed.error(format!("the tool was not run: permission was denied{reason}"));
        decision.allow.then_some(()).ok_or_else(denied)
    }

    /// The agent's `toolTimeoutMs`.
    #[doc(hidden)]
    pub fn time_limit(&self) -> Duration {
        self.time_limit
    }

    /// Gives `work` that long.
    #[doc(hidden)]
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.time_limit, work).await.unwrap_or_else(|_| {
            let limit = self.time_limit.as_millis();
            let message = format!("the tool timed out after {limit} ms and was stopped; it may have taken effect");
            Err(Reason::ToolTimeout.error(message))
        })
    }

    /// The agent's `maxToolResultChars`.
    #[doc(hidden)]
    pub fn max_chars(&self) -> usize {
        self.max_chars
    }
}
