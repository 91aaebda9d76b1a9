//! Passing a turn's request for permission to whoever can answer it, and the answer back.

use std::time::Duration;

use super::TurnHandle;
use crate::{Decision, Permission, PermissionId, Reason, Result};

/// What came of relaying a question.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relayed {
    /// The turn has the answer.
    Answered,
    /// The one who was asked gave none, and it is still open.
    LeftOpen,
    /// Somebody else decided it, the turn stopped, or the time ran out.
    Withdrawn,
}

impl TurnHandle {
    /// Gives `question` the answer that `asking` comes to within `limit`.
    ///
    /// `asking` is dropped as soon as the question closes. It is never polled for one that had closed already, as
    /// most have in the journal of a turn that is joined late.
    #[doc(hidden)]
    pub async fn relay(
        &self,
        question: &PermissionId,
        limit: Option<Duration>,
        asking: impl Future<Output = Result<Option<bool>>>,
    ) -> Result<Relayed> {
        self.relay_decision(question, limit, async { Ok(asking.await?.map(Decision::from)) }).await
    }

    /// As [`TurnHandle::relay`], for an answer that may have a reason.
    #[doc(hidden)]
    pub async fn relay_decision(
        &self,
        question: &PermissionId,
        limit: Option<Duration>,
        asking: impl Future<Output = Result<Option<Decision>>>,
    ) -> Result<Relayed> {
        let is_closed = |open: Option<&Permission>| open.is_none_or(|open| open.permission_id != *question);
        if is_closed(self.wait(Some(Duration::ZERO)).await?.permission.as_ref()) {
            return Ok(Relayed::Withdrawn);
        }
        let answer = tokio::select! {
            // An answer that needs nobody, such as a policy's, then costs no permit to wait with.
            biased;
            answer = asking => answer?,
            closed = self.watch(limit, 0, |turn| is_closed(turn.permission.as_deref())) => return closed.map(|_| Relayed::Withdrawn),
        };
        let Some(decision) = answer else { return Ok(Relayed::LeftOpen) };
        match self.kernel.decide(self.session_id(), question, decision).await {
            Err(error) if error.is(Reason::PermissionNotFound) => Ok(Relayed::Withdrawn),
            permitted => permitted.map(|_| Relayed::Answered),
        }
    }
}
