//! Waiting for sessions, whichever process runs them.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use super::{Kernel, SessionSummary};
use crate::{
    Error, Reason, Result, SessionId, StopReason, Until, WaitQuery,
    kernel::{session::Nudge, store::Session},
};

const MAX_SESSIONS: usize = 256;
/// How long a runner's starter waits for a turn to have begun. One that has not is the runner's all the same.
const TAKING_UP: Duration = Duration::from_secs(5);
/// The wait before a runner reads a store again that has failed.
const READ_RETRY: Duration = Duration::from_millis(500);

/// How the sessions stood when a wait ended.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WaitedSessions {
    /// In the order in which they were named.
    pub sessions: Vec<WaitedSession>,
    /// The calls to make next.
    pub next: String,
}

/// One of the sessions that were waited for.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WaitedSession {
    /// Whether it has no turn running or queued.
    pub done: bool,
    /// The rest.
    #[serde(flatten)]
    pub session: SessionSummary,
}

impl Kernel {
    pub async fn wait(&self, WaitQuery { session_ids, until, wait_ms }: WaitQuery) -> Result<WaitedSessions> {
        if !(1..=MAX_SESSIONS).contains(&session_ids.len()) {
            return Err(Error::invalid(format!("sessionIds must name from 1 to {MAX_SESSIONS} sessions")));
        }
        let (core, _permit) = (self.core(), self.admit(&self.core().admission.watches)?);
        for id in &session_ids {
            self.visible(id).await?;
        }
        let needs_nothing_more = |session: &Session| session.state.open.is_empty() || session.state.is_waiting();
        let mut waits: FuturesUnordered<_> = session_ids.iter().map(|id| core.until(id, needs_nothing_more)).collect();
        let waiting = async {
            while waits.next().await.transpose()?.is_some() && until == Until::All {}
            Ok::<_, Error>(())
        };
        timeout(wait_ms.map_or(Duration::MAX, Duration::from_millis), waiting).await.unwrap_or(Ok(()))?;
        drop(waits);

        let mut sessions = Vec::new();
        for id in &session_ids {
            let session = core.summary(core.visible(id, &self.caller).await?).await?;
            let done = !matches!(session.stop_reason, Some(StopReason::Running | StopReason::Permission));
            sessions.push(WaitedSession { done, session });
        }
        Ok(WaitedSessions { next: advice(&sessions), sessions })
    }

    /// Takes up the turn that another process has stored for this one in `id`, if its time has come.
    pub async fn take_handed(&self, id: &SessionId) -> Result<()> {
        self.core().notify(id, Nudge::Sync).await?;
        let has_begun =
            |session: &Session| session.state.open.first().is_none_or(|head| head.epoch.is_some() || head.parked);
        timeout(TAKING_UP, self.core().until(id, has_begun)).await.unwrap_or(Ok(()))
    }

    /// Waits until this process holds no turn in `id`, not even one that is parked.
    pub async fn outlast(&self, id: &SessionId) {
        let is_free =
            |session: &Session| session.state.open.iter().all(|turn| turn.holder.as_ref() != Some(self.node()));
        while self.core().until(id, is_free).await.is_err_and(|error| error.is(Reason::StoreFailed)) {
            tokio::time::sleep(READ_RETRY).await;
        }
    }
}

fn advice(sessions: &[WaitedSession]) -> String {
    let any = |test: fn(&WaitedSession) -> bool| sessions.iter().any(test);
    let calls = [
        (any(|one| one.session.waiting), "Call sessions_status for each that is waiting, to read its request."),
        (any(|one| one.done), "Call sessions_status for each that is done, to read its answer."),
        (any(|one| !one.done), "Call sessions_wait again with those that are not done."),
    ];
    calls.into_iter().filter(|(is_due, _)| *is_due).map(|(_, call)| call).collect::<Vec<_>>().join(" ")
}
