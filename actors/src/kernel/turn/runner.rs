//! The task that runs one turn: the agent on one side, the journal writer on the other.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{Turn, structured};
use crate::{
    Agent, Error, Reason, Result, StopReason,
    store::{Claim, Command, Session},
    supervision::catch_panic,
};

/// How long events gather before they are written. It is also the most streamed text that a crash can lose.
const GATHER: Duration = Duration::from_millis(100);
/// How long [`Agent::cancel`] may delay the end of a turn.
const CANCEL_HOOK: Duration = Duration::from_secs(1);
/// The wait before a failed write is tried again.
const WRITE_RETRY: Duration = Duration::from_millis(500);

/// Runs the turn and commits its outcome. It fails only if the claim was lost.
pub(crate) fn run(agent: Arc<dyn Agent>, turn: Turn, claim: Claim) -> impl Future<Output = Result<Session>> {
    let span = tracing::info_span!("turn", session = %turn.session().id, turn = %turn.id(), agent = agent.id(), traceparent = turn.input.traceparent.as_deref());
    async move { tokio::join!(biased; work(&*agent, &turn), write_journal(&turn, claim)).1 }.instrument(span)
}

async fn work(agent: &dyn Agent, turn: &Turn) {
    let live = &turn.live;
    if live.is_stopped() {
        return live.seal(Ok(StopReason::Cancelled));
    }
    // The select is inside the guard because dropping an agent's future runs its code too.
    let raced = catch_panic("the agent", async {
        tokio::select! {
            biased;
            () = live.stopped() => Ok(None),
            result = answer(agent, turn) => result.map(Some),
        }
    });
    let result = raced.await;
    if matches!(result, Ok(None)) {
        let hook = catch_panic("the agent's cancel hook", async {
            agent.cancel(turn).await;
            Ok(())
        });
        if let Ok(Err(error)) = timeout(CANCEL_HOOK, hook).await {
            turn.warn(error.message());
        }
    }
    live.seal(result.map(|reason| reason.unwrap_or(StopReason::Cancelled)));
}

async fn answer(agent: &dyn Agent, turn: &Turn) -> Result<StopReason> {
    match &turn.input.output_schema {
        Some(schema) => Box::pin(structured::answer(agent, turn, schema)).await,
        None => prompt(agent, turn).await,
    }
}

pub(super) async fn prompt(agent: &dyn Agent, turn: &Turn) -> Result<StopReason> {
    let reply = agent.prompt(turn.clone()).await?;
    turn.write(&reply.text);
    Ok(reply.stop_reason)
}

/// The only writer of the turn, so a write is never dropped half-way. While the store fails it keeps the events and
/// the outcome and tries again: an answer is not lost to a disk that was full for a minute.
async fn write_journal(turn: &Turn, claim: Claim) -> Result<Session> {
    let (live, mut batch, mut written) = (&turn.live, Vec::new(), 0);
    loop {
        if batch.is_empty() && !live.state().sealed {
            live.dirty.notified().await;
            let _ = timeout(GATHER, live.urgent.notified()).await;
        }
        let outcome = live.take(&mut batch).map(Box::new);
        if batch.is_empty() && outcome.is_none() {
            continue;
        }
        let resumable = live.state().record.resumable;
        let suspending =
            outcome.as_ref().is_some_and(|outcome| outcome.failure.is_some()) && resumable && live.is_interrupted();
        let command = match suspending {
            true if batch.is_empty() => Command::Suspend(claim.clone()),
            _ => Command::Append {
                claim: claim.clone(),
                written,
                events: batch.clone(),
                outcome: outcome.filter(|_| !suspending),
            },
        };
        match turn.core.write(&turn.session().id, command).await {
            Ok(applied) => {
                written += std::mem::take(&mut batch).len() as u64;
                live.set_fault(None);
                let state = &applied.session.state;
                if let Some(record) = state.turn(&claim.turn).or(applied.finished.first()) {
                    live.observe(record, state.version);
                }
                if state.turn(&claim.turn).is_none_or(|record| record.epoch.is_none()) {
                    tracing::info!(stop_reason = %live.state().draft.stop_reason, "the turn ended");
                    return Ok(applied.session);
                }
            }
            Err(error) if is_final(&error) => {
                live.stop(Err(Error::interrupted("another process took this one for dead")));
                return Err(error);
            }
            Err(error) => {
                if live.state().fault.is_none() {
                    tracing::warn!(%error, "the journal cannot be written; trying again");
                }
                live.set_fault(Some(error));
                sleep(WRITE_RETRY).await;
            }
        }
    }
}

fn is_final(error: &Error) -> bool {
    matches!(Reason::of(error), Some(Reason::ClaimLost | Reason::SessionNotFound))
}
