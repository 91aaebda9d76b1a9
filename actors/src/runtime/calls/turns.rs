//! Starting and stopping turns, and deciding their requests.

use std::time::Duration;

use crate::{
    Decision, NewSession, PermissionId, Prompt, Result, SessionId, TurnId,
    kernel::{TurnHandle, TurnView},
    runtime::Runtime,
};

impl Runtime {
    /// Sends a prompt and waits until its turn ends, needs a decision, or outlasts the prompt's `wait_ms`.
    pub async fn prompt(&self, session: &SessionId, prompt: impl Into<Prompt>) -> Result<TurnView> {
        let prompt = prompt.into();
        let wait = prompt.wait_ms.map(Duration::from_millis);
        self.submit(session, prompt).await?.wait(wait).await?.into_result()
    }

    /// As [`Runtime::prompt`], in a new session that closes when the turn ends.
    pub async fn delegate(&self, session: impl Into<NewSession>, prompt: impl Into<Prompt>) -> Result<TurnView> {
        let prompt = prompt.into();
        let wait = prompt.wait_ms.map(Duration::from_millis);
        self.submit_task(session, prompt).await?.wait(wait).await?.into_result()
    }

    /// Sends a prompt and returns as soon as it is stored.
    pub async fn submit(&self, session: &SessionId, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        self.kernel.submit(session, prompt.into()).await
    }

    /// As [`Runtime::submit`], in a new session that closes when the turn ends.
    pub async fn submit_task(&self, session: impl Into<NewSession>, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        self.kernel.submit_new(session.into(), prompt.into(), true).await
    }

    /// A handle to a turn that was accepted earlier, by any process.
    pub async fn turn(&self, session: &SessionId, turn: &TurnId) -> Result<TurnHandle> {
        self.kernel.turn(session, turn).await
    }

    /// Stops the turn named, or else the running turn and all that are queued. Returns false if there was none.
    ///
    /// It waits up to two seconds for the turn to have ended.
    pub async fn cancel(&self, session: &SessionId, turn: Option<&TurnId>) -> Result<bool> {
        self.kernel.cancel(session, turn).await
    }

    /// Answers the question that a turn waits on, and returns a handle to the turn as it goes on.
    pub async fn permit(&self, session: &SessionId, permission: &PermissionId, allow: bool) -> Result<TurnHandle> {
        self.decide(session, permission, allow.into()).await
    }

    /// As [`Runtime::permit`], with a reason or to be remembered.
    pub async fn decide(
        &self,
        session: &SessionId,
        permission: &PermissionId,
        decision: Decision,
    ) -> Result<TurnHandle> {
        self.kernel.check_decider(session, permission).await?;
        self.kernel.decide(session, permission, Decision { by: None, ..decision }).await
    }

    /// What the rules and the sandbox would make of `request` in such a session, and why. Nothing is started.
    pub async fn explain(
        &self,
        session: impl Into<NewSession>,
        request: crate::PermissionRequest,
    ) -> Result<crate::rules::Verdict> {
        self.kernel.explain(session.into(), request).await
    }
}
