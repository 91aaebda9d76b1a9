//! Creating, reading and ending sessions.

use std::{sync::Arc, time::Duration};

use super::{
    Kernel, SessionSummary, SessionView,
    page::{Cursor, bad_cursor},
    turns::SETTLE,
};
use crate::{
    NewSession, Reason, Result, SessionId, SessionInfo, StatusQuery, TurnId, headline,
    kernel::{
        router::RouterMsg,
        session::{Call, Opening},
        store::{Command, Session, SessionState},
    },
    now_ms,
};

const REASON_CHARS: usize = 500;

impl Kernel {
    pub async fn create_session(&self, session: NewSession) -> Result<SessionSummary> {
        self.check_open()?;
        let (id, session) = (SessionId::generate(), self.inherit(session, None).await?);
        let opening = Arc::new(self.opening(id.clone(), session, false, false, None)?);
        let permit = self.admit(&self.core().admission.creates)?;
        let call = |reply| Call::Create { opening: opening.clone(), reply, permit: permit.clone() };
        self.core().ask(|reply| RouterMsg::Session(id.clone(), call(reply))).await.map(Into::into)
    }

    /// The agent for this caller's work that names none, if it is not the default one.
    pub(super) fn default_for(&self, new: &NewSession, params: &crate::RuntimeParams) -> Option<String> {
        let default = self.core().default_for(new, params);
        self.core().in_reach(&self.caller, default.as_deref()).or(default)
    }

    /// Only a session that is opened `for_job` may have an internal agent.
    pub(super) fn opening(
        &self,
        id: SessionId,
        new: NewSession,
        single_turn: bool,
        for_job: bool,
        parent: Option<&SessionInfo>,
    ) -> Result<Opening> {
        new.check(self.limits())?;
        let agent_id = new.agent_id.clone().or_else(|| self.default_for(&new, &Default::default()));
        let machine = new.source.as_ref().and_then(|source| source.machine.as_deref());
        let place = self.core().place(agent_id.as_deref(), machine)?;
        let place = if for_job { place } else { place.for_prompts()? };
        let (agent_id, principal) = (place.agent_id().to_owned(), self.caller.name.clone());
        let workspace = new.workspace.unwrap_or_else(|| place.workspace());
        let bounds = parent
            .map(|parent| parent.bounds.clone())
            .unwrap_or_default()
            .with(&new.inherited)
            .and(&new.narrowing())?;
        let (NewSession { metadata, cwd, source, .. }, origin) =
            (new, self.core().origin(&place, &self.caller, parent));
        let info = Arc::new(SessionInfo {
            id,
            agent_id,
            metadata,
            cwd,
            workspace,
            principal,
            single_turn,
            created_at: now_ms(),
            origin,
            source,
            bounds,
        });
        info.params()?;
        self.caller.reach().admit_session(&info, place.is_internal())?;
        Ok(Opening { info, place, access: self.core().access(&self.caller) })
    }

    pub async fn status(&self, id: &SessionId, query: StatusQuery) -> Result<SessionView> {
        let cursor: Option<Cursor> = query.cursor.as_deref().map(str::parse).transpose()?;
        let (named, from, question) = match (query.request_id, cursor) {
            (Some(turn), Some(cursor)) if turn != cursor.turn => return Err(bad_cursor()),
            (_, Some(cursor)) => (Some(cursor.turn), cursor.offset, cursor.question),
            (turn, None) => (turn, 0, None),
        };
        let mut session = match self.visible(id).await {
            Err(error) if error.is(Reason::StoreFailed) => self.with_unsaved(id, named.as_ref()).ok_or(error)?,
            found => found?,
        };
        let Some(turn) = named.or_else(|| session.state.latest.clone()) else {
            return Ok(SessionView { session: session.into(), turn: None });
        };
        if let Some(question) = question {
            let page = self.handle(session.info.clone(), turn).page_of_question(&question, from).await?;
            return Ok(SessionView { session: session.into(), turn: Some(page) });
        }
        let was_open = session.state.turn(&turn).is_some();
        let wait = Some(Duration::from_millis(if was_open { query.wait_ms } else { 0 }));
        let turn =
            self.handle(session.info.clone(), turn).watch(wait, from, |record| record.permission.is_some()).await?;
        if was_open && let Ok(Some(newer)) = self.core().store.session(id).await {
            // If the turn ended after it was shown as running, the older state is the one that agrees with it.
            if turn.done || newer.state.turn(&turn.request_id).is_some() {
                session = newer;
            }
        }
        Ok(SessionView { session: session.into(), turn: Some(turn) })
    }

    /// As much of a session as this process knows without the store, if it has an answer of it that is not saved.
    fn with_unsaved(&self, id: &SessionId, turn: Option<&TurnId>) -> Option<Session> {
        let live = self.core().unsaved.find(id, turn).filter(|live| self.caller.sees(&live.session))?;
        let state =
            SessionState { latest: Some(live.id.clone()), last_activity_at: now_ms(), ..SessionState::default() };
        Some(Session { info: live.session.clone(), state: state.into() })
    }

    pub async fn close(&self, session: &SessionId, reason: Option<&str>) -> Result<()> {
        match self.command(session, Command::Close(reason.map(|reason| headline(reason, REASON_CHARS)))).await {
            Ok(closed) => drop(tokio::time::timeout(SETTLE, closed.idle).await),
            Err(error) if error.is(Reason::SessionNotFound) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Closes a session, and waits until all that tidies up after it has ended.
    pub async fn close_fully(&self, session: &SessionId) -> Result<()> {
        // Each hook has a deadline.
        let _ = self.command(session, Command::Close(None)).await?.idle.await;
        Ok(())
    }
}
