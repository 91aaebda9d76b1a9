//! Getting a session ready in a worker's process: as it is, restored by the worker, or afresh.

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    Cost, Fault, WorkerSpec, crashed,
    instance::{Open, Process},
};
use crate::{Error, ErrorKind, Message, Reason, Result, Turn, TurnId, link::Lease};

const MEMO_KEY: &str = "worker";
/// Stands for the cause of a lost context when the worker never had one.
pub(super) const HANDED_OVER: &str = "another agent handed the session over";

/// What a session's journal keeps about its worker. It is stored, so it may only grow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Memo {
    /// The worker's id for the session.
    pub remote: String,
    pub instance: usize,
    /// The last turn sent to the worker, by any Callboard process. A process that has not seen it is out of date.
    pub turn: Option<TurnId>,
    /// Why the worker's own context was lost, until it has answered a prompt that carried our transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<String>,
    /// What the worker last gave as the cost of the whole session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

impl Memo {
    /// There is none if the worker's session has become that of a follow-up, which would show in its context.
    pub async fn recall(turn: &Turn) -> Result<Option<Self>> {
        let has_passed_on = turn.has_passed_on(MEMO_KEY).await?;
        let memo = turn.recall(MEMO_KEY).await?.filter(|_| !has_passed_on);
        Ok(memo.and_then(|memo| serde_json::from_value(memo).ok()))
    }

    pub fn remember(&self, turn: &Turn) {
        turn.remember(MEMO_KEY, serde_json::to_value(self).unwrap_or_default());
    }
}

/// Where a turn's context came from, when it was not simply there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Context {
    Restored,
    Transcript,
}

pub(super) struct Opening<'a> {
    pub spec: &'a WorkerSpec,
    pub turn: &'a Turn,
    pub lease: &'a Lease<Process>,
    /// Set once restoring has proved harmful, so that one bad record does not block the session for ever.
    pub unrestorable: &'a mut Option<String>,
}

impl Opening<'_> {
    pub async fn open(self, memo: Option<&Memo>) -> Result<(Open, Memo, Option<Context>), Fault> {
        let Self { spec, turn, lease, unrestorable } = self;
        let (session, params) = (turn.session(), turn.params());
        let inherited = || lease.take_over(&memo.filter(|_| session.source.is_some())?.remote);
        match (lease.take(&session.id).or_else(inherited), memo) {
            (Some(open), Some(memo)) if open.remote == memo.remote && open.turn == memo.turn => {
                return Ok((open, memo.clone(), None));
            }
            // Asked to restore a session that it has open, an agent may just go on with what it has in memory.
            (Some(stale), _) => lease.release(&stale.remote).await,
            (None, _) => {}
        }

        let mut lost = unrestorable.clone();
        if let Some(memo) = memo.filter(|_| lost.is_none()) {
            turn.set_activity("restoring the session");
            match within(spec, lease, "restore a session", lease.wire.restore(&memo.remote, session, &params)).await {
                Ok(()) => {
                    let open = Open::new(memo.remote.clone(), memo.turn.clone());
                    let cost = lease.count_from(&memo.remote, memo.cost.clone());
                    return Ok((open, Memo { cost, ..memo.clone() }, Some(Context::Restored)));
                }
                Err(Fault::Failed(error)) if error.kind() == ErrorKind::Timeout => {
                    *unrestorable = Some("it hung while restoring the session".to_owned());
                    return Err(Fault::Gone);
                }
                Err(Fault::Failed(error)) if !is_about_the_account(&error) => lost = Some(error.to_string()),
                Err(fault) => return Err(fault),
            }
        }

        let history = turn.history().await.map_err(Fault::Failed)?;
        // A follow-up needs its source's prompts even if they got no word in answer.
        let is_worth_telling = |message: &Message| session.source.is_some() || matches!(message, Message::Assistant(_));
        if memo.is_none() && history.iter().any(is_worth_telling) {
            let cause = match turn.has_passed_on(MEMO_KEY).await.map_err(Fault::Failed)? {
                true => "a follow-up has taken it over",
                false if session.is_hand_over() => HANDED_OVER,
                false if session.source.is_some() => "it stayed with the session that this one follows",
                false => "another agent of that name began the session",
            };
            lost = Some(cause.to_owned());
        }
        let remote = within(spec, lease, "open a session", lease.wire.open(session, &params)).await?;
        let (lost, cost) = (lost.filter(|_| !history.is_empty()), lease.count_from(&remote, None));
        let memo = Memo { remote: remote.clone(), lost, cost, ..Memo::default() };
        Ok((Open::new(remote, None), memo, None))
    }
}

/// A missing login or a spent quota says nothing about the session, which must not be given up for it.
fn is_about_the_account(error: &Error) -> bool {
    error.kind() == ErrorKind::Auth || error.is(Reason::QuotaExhausted)
}

/// Runs a call that should be quick. A process that lets it wait is of no use to anybody, and is restarted.
pub(super) async fn within<T>(
    spec: &WorkerSpec,
    lease: &Lease<Process>,
    stage: &str,
    call: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let (id, limit) = (&spec.id, spec.link.handshake_timeout);
    tokio::select! {
        biased;
        result = timeout(limit, call) => result.unwrap_or_else(|_| {
            let slow = format!("worker {id:?} did not {stage} within {limit:?}");
            let message = format!("{slow}; check that it is logged in, or raise workers.{id}.startTimeoutMs");
            let error = Reason::StartTimeout.error(lease.wire.with_stderr(&message));
            lease.restart(crashed(format!("{slow}, and was restarted")));
            Err(Fault::Failed(error))
        }),
        _ = lease.ended() => Err(Fault::Gone),
    }
}

/// A fault as the caller hears of it. Only the link knows why a connection ended.
pub(super) async fn cause_of(fault: Fault, lease: &Lease<Process>) -> Error {
    match fault {
        Fault::Failed(error) => error,
        Fault::Unsent | Fault::Gone => lease.ended().await,
    }
}
