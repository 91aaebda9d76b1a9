//! Starting, stopping and steering turns.

use std::{sync::Arc, time::Duration};

use super::{Kernel, TurnHandle};
use crate::{
    Decision, Error, Measurement, NewSession, PermissionId, Prompt, Reason, Result, SessionId, SessionInfo, TurnId,
    TurnInput,
    kernel::{
        admission::Permit,
        memory::COPIES,
        router::RouterMsg,
        session::{Call, Controlled, Nudge, Request, Submitted},
        store::{Applied, Command},
        turn::Live,
    },
};

/// How long a cancel or close waits for the work to have stopped before it answers anyway.
pub(super) const SETTLE: Duration = Duration::from_secs(2);
const MAX_REASON_BYTES: usize = 16 << 10;
/// What a transcript shows in the place of a sequel's prompt.
const SEQUEL: &str = "(The agent went on after its turn had ended.)";

impl Kernel {
    /// Sends a prompt and returns as soon as it is stored.
    pub async fn submit(&self, session: &SessionId, prompt: Prompt) -> Result<TurnHandle> {
        if self.caller.only().is_some() {
            self.visible(session).await?;
        } else {
            self.check_payer(session).await?;
        }
        self.accept(session, self.request(session, None, prompt, None)?).await
    }

    /// Sends a prompt in a new session, which stays open unless it is for a `single_turn`.
    pub async fn submit_new(&self, session: NewSession, prompt: Prompt, single_turn: bool) -> Result<TurnHandle> {
        let keyed = |key: &str| SessionId::for_key(self.caller.name.as_deref(), key);
        let id = prompt.idempotency_key.as_deref().map_or_else(SessionId::generate, keyed);
        let session = self.inherit(session, None).await?;
        self.accept(&id, self.request(&id, Some((session, single_turn)), prompt, None)?).await
    }

    /// The work is already under way, so it is never refused for lack of room.
    pub(in crate::kernel) async fn submit_sequel(&self, id: &SessionId, background: bool) -> Result<()> {
        self.check_open()?;
        let prompt = Prompt { sequel: true, background: Some(background), ..Prompt::new(SEQUEL) };
        let request = self.request(id, None, prompt, None)?;
        let permit = self.core().admission.readmit(self.caller.name.as_deref()).await;
        self.send(id, request, Some(permit)).await.map(drop)
    }

    /// Starts a child of `parent`, which was asked `above`, and says whether it is new or was joined.
    pub(in crate::kernel) async fn submit_child(
        &self,
        id: SessionId,
        session: NewSession,
        prompt: Prompt,
        parent: Arc<Live>,
        above: &TurnInput,
    ) -> Result<(TurnHandle, bool)> {
        let session = self.inherit(session, Some(&parent.session)).await?;
        self.send(&id, self.request(&id, Some((session, true)), prompt, Some((parent, above)))?, None).await
    }

    async fn accept(&self, id: &SessionId, request: Arc<Request>) -> Result<TurnHandle> {
        // A running turn can be corrected under full load. With none, the prompt needs room like any other.
        let admission = &self.core().admission;
        let is_steering =
            request.steer && self.visible(id).await?.state.open.first().is_some_and(|head| head.epoch.is_some());
        let allowance = if is_steering { &admission.control } else { &admission.turns };
        // Once the turn is held, it has a share of its own.
        let mut memory = self.memory();
        let within_quota =
            if self.caller.quota.is_empty() { Ok(()) } else { Box::pin(self.check_quota(!is_steering)).await };
        let accepted = match self
            .check_open()
            .and(within_quota)
            .and_then(|()| memory.grow(request.input.bytes() * COPIES))
            .and_then(|()| self.admit(allowance))
        {
            Ok(permit) => self.send(id, request, Some(permit)).await.map(|(turn, _)| turn),
            // A repeat adds no work, so it joins its turn even when new work is refused.
            Err(refusal) => Box::pin(self.repeated(id, &request)).await?.ok_or(refusal),
        };
        accepted.inspect_err(|error| {
            if matches!(Reason::of(error), Some(Reason::Overloaded | Reason::QuotaExceeded | Reason::ShuttingDown)) {
                self.core().observers.tell(Measurement::Refused(error.reason()));
            }
        })
    }

    fn request(
        &self,
        id: &SessionId,
        new: Option<(NewSession, bool)>,
        mut prompt: Prompt,
        parent: Option<(Arc<Live>, &TurnInput)>,
    ) -> Result<Arc<Request>> {
        let (parent, above) = parent.unzip();
        let open = |(mut new, single_turn): (NewSession, bool)| {
            new.agent_id = new.agent_id.take().or_else(|| self.default_for(&new, &prompt.runtime_params));
            self.opening(
                id.clone(),
                new,
                single_turn,
                prompt.job.is_some(),
                parent.as_ref().map(|parent| &*parent.session),
            )
        };
        let opening = new.map(open).transpose()?;
        prompt.check(self.limits(), above.map_or(&[], |above| &above.attachments))?;
        self.caller.reach().admit_params(&prompt.runtime_params)?;
        let (key, files, timeout_ms) =
            (prompt.idempotency_key.take(), std::mem::take(&mut prompt.files), prompt.timeout_ms);
        let (background, steer) =
            (above.map(|above| above.background).or(prompt.background), prompt.steer && opening.is_none());
        let lodges = prompt.lodges;
        let mut input = prompt.into_input(&self.caller, above.map_or(0, |above| above.depth + 1));
        above.inspect(|above| input.by.clone_from(&above.by));
        let input = Arc::new(input);
        let turn = key.as_ref().map_or_else(TurnId::generate, |key| TurnId::for_key(id, key));
        let agent_id = opening.as_ref().map(|opening| opening.info.agent_id.as_str());
        let fingerprint = key.map(|_| input.fingerprint(agent_id, &files));
        // A sequel only stands for work that is already under way.
        let hooks = (!self.core().settings.hooks.is_empty() && !input.sequel).then(|| Box::new(self.hooks()));
        let (access, tried) = (self.core().access(&self.caller), Default::default());
        Ok(Arc::new(Request {
            opening,
            turn,
            input,
            files,
            access,
            timeout_ms,
            fingerprint,
            background,
            steer,
            hooks,
            lodges,
            parent,
            tried,
        }))
    }

    async fn send(&self, id: &SessionId, request: Arc<Request>, permit: Option<Permit>) -> Result<(TurnHandle, bool)> {
        let call = |reply| Call::Submit { request: request.clone(), reply, permit: permit.clone() };
        let Submitted { session, turn, outlives_call, fresh, live } =
            self.core().ask(|reply| RouterMsg::Session(id.clone(), call(reply))).await?;
        drop(permit);
        if !fresh {
            Box::pin(self.repeated(id, &request)).await?;
        }
        Ok((TurnHandle { live, outlives_call, ..self.handle(session, turn) }, fresh))
    }

    pub async fn turn(&self, session: &SessionId, turn: &TurnId) -> Result<TurnHandle> {
        Ok(self.handle(self.visible(session).await?.info, turn.clone()))
    }

    pub(in crate::kernel) fn handle(&self, session: Arc<SessionInfo>, id: TurnId) -> TurnHandle {
        TurnHandle { kernel: self.clone(), session, id, live: None, outlives_call: false }
    }

    /// Takes up the turn that waits in `session`, now or when it can go on, whatever its profile and even if this
    /// process adopts nothing else.
    pub async fn take_up(&self, session: &SessionId) -> Result<()> {
        let stored = self.visible(session).await?;
        let waiting = stored.state.open.first().filter(|head| head.parked || head.holder.is_none());
        if let Some(lack) = waiting.and_then(|head| self.core().lacks(&stored.info, head)) {
            let message =
                format!("session {session} cannot go on here without {lack}; use the config that it began with");
            return Err(Error::config(message).at(session, None));
        }
        self.core().wanted.insert(session.clone());
        self.core().notify(session, Nudge::Sync).await
    }

    pub async fn cancel(&self, session: &SessionId, turn: Option<&TurnId>) -> Result<bool> {
        let Controlled { applied, stopped, .. } = self.command(session, Command::Cancel(turn.cloned())).await?;
        let Applied { session, finished, .. } = applied;
        let stopping =
            session.state.open.first().filter(|first| first.cancel && turn.is_none_or(|turn| *turn == first.id));
        if let Some(first) = stopping {
            let _ = self.handle(session.info.clone(), first.id.clone()).watch(Some(SETTLE), 0, |_| false).await;
        }
        Ok(stopped || stopping.is_some() || !finished.is_empty())
    }

    pub async fn decide(
        &self,
        session: &SessionId,
        permission: &PermissionId,
        mut decision: Decision,
    ) -> Result<TurnHandle> {
        if decision.reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
            return Err(Error::too_large(format!("reason is over {MAX_REASON_BYTES} bytes; say less")));
        }
        // A child's decision keeps the name of whoever answered its parent.
        decision.by.get_or_insert_with(|| self.caller.label().to_owned());
        let session = self.command(session, Command::Decide(permission.clone(), decision)).await?.applied.session;
        let turn = session.state.open.first().ok_or_else(|| Error::internal("a decision was stored for no turn"))?;
        // It has woken a turn that another process parked, and that process may be dead.
        if turn.epoch.is_none() && turn.holder.as_ref() != Some(self.node()) {
            if self.core().settings.runner.is_some()
                && let Err(error) = Box::pin(self.core().revive(&session)).await
            {
                tracing::error!(session = %session.info.id, %error, "the decision is stored, and its turn waits for a server");
            }
            self.core().offers.fresh.notify_one();
        }
        Ok(self.handle(session.info.clone(), turn.id.clone()))
    }

    pub(super) async fn command(&self, session: &SessionId, command: Command) -> Result<Controlled> {
        self.core().command(session, command, self.caller.clone()).await
    }
}
