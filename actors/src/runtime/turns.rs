//! Starting, stopping and steering turns.

use std::{sync::Arc, time::Duration};

use tokio::sync::oneshot;

use super::{NewSession, Prompt, Runtime, TurnHandle, TurnView};
use crate::{
    Error, PermissionId, Result, SessionId, SessionInfo, TurnId, TurnInput,
    admission::Permit,
    router::RouterMsg,
    session::{Call, Controlled, Opening, Request, Submitted},
    store::{Applied, Command},
    turn::Live,
};

/// How long a cancel or close waits for the work to have stopped before it answers anyway.
pub(super) const SETTLE: Duration = Duration::from_secs(2);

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
        self.authorize(session).await?;
        let request = self.request(session, None, prompt.into())?;
        self.count_refusal(self.accept(session.clone(), request).await)
    }

    /// As [`Runtime::submit`], in a new session that closes when the turn ends.
    pub async fn submit_task(&self, session: impl Into<NewSession>, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        self.submit_new(session.into(), prompt.into(), true).await
    }

    /// Sends a prompt in a new session, which stays open unless it is for a `single_turn`.
    pub(crate) async fn submit_new(
        &self,
        session: NewSession,
        prompt: Prompt,
        single_turn: bool,
    ) -> Result<TurnHandle> {
        let keyed = |key: &str| SessionId::for_key(self.caller.name.as_deref(), key);
        let id = prompt.idempotency_key.as_deref().map_or_else(SessionId::generate, keyed);
        let request = self.request(&id, Some(self.opening(id.clone(), session, single_turn)?), prompt)?;
        self.count_refusal(self.accept(id, request).await)
    }

    /// Starts a child of `parent`, and says whether it is new or was joined.
    pub(crate) async fn submit_child(
        &self,
        id: SessionId,
        session: NewSession,
        prompt: Prompt,
        parent: Arc<Live>,
        depth: u32,
    ) -> Result<(TurnHandle, bool)> {
        let opening = self.opening(id.clone(), session, true)?;
        let mut request = self.request(&id, Some(opening), prompt)?;
        (request.parent, request.input.depth) = (Some(parent), depth);
        self.send(id, request, None).await
    }

    async fn accept(&self, id: SessionId, request: Box<Request>) -> Result<TurnHandle> {
        match self.check_open().and_then(|()| self.core().admission.turns.take()) {
            Ok(permit) => Ok(self.send(id, request, Some(permit)).await?.0),
            Err(refusal) => Box::pin(self.rejoin(&id, request.turn, request.fingerprint)).await?.ok_or(refusal),
        }
    }

    fn request(&self, id: &SessionId, opening: Option<Opening>, prompt: Prompt) -> Result<Box<Request>> {
        prompt.check(self.limits())?;
        let Prompt {
            prompt,
            runtime_params,
            timeout_ms,
            idempotency_key,
            files,
            attachments,
            output_schema,
            budget,
            ..
        } = prompt;
        let (remote, traceparent) = (self.caller.remote, self.caller.traceparent.clone());
        let input =
            TurnInput { prompt, attachments, runtime_params, output_schema, budget, remote, depth: 0, traceparent };
        let turn = idempotency_key.as_ref().map_or_else(TurnId::generate, |key| TurnId::for_key(id, key));
        let agent_id = opening.as_ref().map(|opening| opening.info.agent_id.as_str());
        let fingerprint = idempotency_key.map(|_| input.fingerprint(agent_id, &files));
        Ok(Box::new(Request {
            opening,
            turn,
            input,
            files,
            access: self.access(),
            timeout_ms,
            fingerprint,
            parent: None,
        }))
    }

    async fn send(&self, id: SessionId, request: Box<Request>, permit: Option<Permit>) -> Result<(TurnHandle, bool)> {
        let turn = request.turn.clone();
        let Submitted { session, fresh, live } =
            self.ask(|reply| RouterMsg::Session(id, Call::Submit { request, reply, permit })).await?;
        Ok((TurnHandle { runtime: self.clone(), session, id: turn, live }, fresh))
    }

    /// A repeat adds no work, so it joins its turn even when new work is refused.
    async fn rejoin(&self, id: &SessionId, turn: TurnId, fingerprint: Option<String>) -> Result<Option<TurnHandle>> {
        let Some(fingerprint) = fingerprint else { return Ok(None) };
        let (session, wanted) = (id.clone(), turn.clone());
        let Some(first) = self.read(|core| async move { core.stored_turn(&session, &wanted).await }).await? else {
            return Ok(None);
        };
        first.check_repeat(Some(&fingerprint))?;
        self.turn(id, &turn).await.map(Some)
    }

    /// A handle to a turn that was accepted earlier, by any process.
    pub async fn turn(&self, session: &SessionId, turn: &TurnId) -> Result<TurnHandle> {
        Ok(self.handle(self.visible(session).await?.info, turn.clone()))
    }

    pub(super) fn handle(&self, session: Arc<SessionInfo>, id: TurnId) -> TurnHandle {
        TurnHandle { runtime: self.clone(), session, id, live: None }
    }

    /// Stops the turn named, or else the running turn and all that are queued. Returns false if there was none.
    ///
    /// It waits up to two seconds for the turn to have ended.
    pub async fn cancel(&self, session: &SessionId, turn: Option<&TurnId>) -> Result<bool> {
        self.authorize(session).await?;
        let Controlled { applied, stopped } = self.command(session, Command::Cancel(turn.cloned()), None).await?;
        let Applied { session, finished, .. } = applied;
        let stopping =
            session.state.open.first().filter(|first| first.cancel && turn.is_none_or(|turn| *turn == first.id));
        if let Some(first) = stopping {
            let _ = self.handle(session.info.clone(), first.id.clone()).watch(Some(SETTLE), 0, |_| false).await;
        }
        Ok(stopped || stopping.is_some() || !finished.is_empty())
    }

    /// Answers the question that a turn waits on, and returns a handle to the turn as it goes on.
    pub async fn permit(&self, session: &SessionId, permission: &PermissionId, allow: bool) -> Result<TurnHandle> {
        self.authorize(session).await?;
        let session = self.command(session, Command::Decide(permission.clone(), allow), None).await?.applied.session;
        let turn = session.state.open.first().ok_or_else(|| Error::internal("a decision was stored for no turn"))?;
        Ok(self.handle(session.info.clone(), turn.id.clone()))
    }

    pub(super) async fn command(
        &self,
        session: &SessionId,
        command: Command,
        idle: Option<oneshot::Sender<()>>,
    ) -> Result<Controlled> {
        let (permit, command) = (self.control()?, Box::new(command));
        self.ask(|reply| RouterMsg::Session(session.clone(), Call::Control { command, reply, idle, permit })).await
    }
}
