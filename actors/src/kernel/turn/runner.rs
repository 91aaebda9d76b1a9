//! The task that runs one turn: the agent on one side, the journal writer on the other.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::{sleep, timeout, timeout_at};
use tracing::Instrument;

use super::{Turn, seat};
use crate::{
    Error, Event, Outcome, Reason, Result, SessionInfo, StopReason,
    kernel::{
        Agent,
        core::Pace,
        session::Nudge,
        store::{Claim, Command, Pause, Session, TurnRecord},
    },
    supervision::catch_panic,
};

/// How long [`Agent::cancel`] may delay the end of a turn.
const CANCEL_HOOK: Duration = Duration::from_secs(1);
/// The wait before a failed write is tried again.
const WRITE_RETRY: Duration = Duration::from_millis(500);

/// How much of a failure's message is logged.
const LOGGED_BYTES: usize = 2000;

/// How long callers wait for an outcome that the store neither takes nor refuses. Shutdown waits longer.
const STUCK: Duration = Duration::from_secs(2);

/// Runs the turn and commits its outcome. It fails only if the claim was lost.
pub(crate) fn run(agent: Arc<dyn Agent>, turn: Turn, claim: Claim) -> impl Future<Output = Result<Session>> {
    let (live, traceparent) = (&turn.live, turn.input.traceparent.as_deref());
    let above = live.parent.as_ref().map(|parent| &parent.spans);
    let traced = live.spans.begin(&live.session, &live.id, &turn.input, agent.is_internal(), above);
    // The one for the log is inside, since a task that takes only the current span along must still have it.
    let logged = traced.in_scope(
        || tracing::info_span!("turn", session = %live.session.id, turn = %live.id, agent = agent.id(), traceparent),
    );
    let running = async move {
        let _spans = EndSpans(&turn);
        let begun = AtomicBool::new(false);
        let saving = async {
            tokio::select! {
            biased;
            saved = write_journal(&turn, claim.clone(), &begun) => saved,
            never = set_aside_if_stuck(&turn, &claim) => match never {},
            }
        };
        let saved = tokio::join!(biased; work(&*agent, &turn, &begun), saving).1;
        if saved.is_ok() {
            turn.core.saved(turn.id()).await;
        }
        saved
    };
    running.instrument(logged).instrument(traced)
}

/// Callers keep a turn after its task is gone, and would keep its spans open.
struct EndSpans<'a>(&'a Turn);

impl Drop for EndSpans<'_> {
    fn drop(&mut self) {
        self.0.live.spans.abandon();
    }
}

/// Logs a turn whose end this process has committed, if it failed. It may never have run here, so the line stands alone.
pub(crate) fn log_failure(session: &SessionInfo, turn: &TurnRecord) {
    let Some(error) = turn.outcome.as_ref().and_then(|outcome| outcome.failure.as_ref()) else { return };
    tracing::warn!(
        // Alerts and filters name it, so it does not move with the code.
        target: "callboard::failures",
        reason = error.reason(),
        caller = turn.by.as_deref().unwrap_or(session.owner()),
        agent = session.agent_id,
        session = session.id.as_str(),
        turn = turn.id.as_str(),
        // As a string, which is quoted: it may have a provider's or an agent's line breaks.
        error = &error.message()[..error.message().floor_char_boundary(LOGGED_BYTES)],
        "a turn failed"
    );
}

async fn work(agent: &dyn Agent, turn: &Turn, begun: &AtomicBool) {
    let live = &turn.live;
    let answering = async {
        live.seated().await;
        turn.afford().await?;
        begun.store(true, Ordering::Relaxed);
        match &turn.core.settings.layer {
            Some(layer) => layer.answer(agent, turn).await,
            None => turn.put_to(agent).await,
        }
    };
    // The select is inside the guard because dropping an agent's future runs its code too.
    let raced = catch_panic("the agent", async {
        tokio::select! {
            biased;
            () = live.stopped() => Ok(None),
            result = answering => result.map(Some),
            // After the agent and before the writer, so that the permit is free by the time a caller sees a question.
            never = seat::keep(turn) => match never {},
        }
    });
    let result = raced.await;
    if matches!(result, Ok(None)) && begun.load(Ordering::Relaxed) {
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

pub(super) async fn prompt(agent: &dyn Agent, turn: &Turn) -> Result<StopReason> {
    let reply = agent.prompt(turn.clone()).await?;
    turn.write(&reply.text);
    Ok(reply.stop_reason)
}

/// The only writer of the turn, so a write is never dropped half-way. While the store fails it keeps the events and
/// the outcome and tries again: an answer is not lost to a disk that was full for a minute.
async fn write_journal(turn: &Turn, claim: Claim, begun: &AtomicBool) -> Result<Session> {
    let (live, mut batch, mut written) = (&turn.live, Vec::new(), 0);
    loop {
        let mut pace = Pace::Now;
        if batch.is_empty() && !live.state().sealed {
            live.dirty.notified().await;
            if timeout_at(turn.core.next_beat(), live.urgent.notified()).await.is_err() {
                pace = Pace::OnBeat;
            }
        }
        let outcome = live.take(&mut batch).map(Box::new);
        if batch.is_empty() && outcome.is_none() {
            continue;
        }
        let pace = if outcome.is_some() { Pace::Now } else { pace };
        // The events go first, in a write of their own.
        let command = match outcome.as_deref().and_then(|ending| pause(turn, ending, begun.load(Ordering::Relaxed))) {
            Some(pause) if batch.is_empty() => Command::Suspend(claim.clone(), pause),
            pause => {
                let outcome = outcome.filter(|_| pause.is_none());
                Command::Append { claim: claim.clone(), written, events: batch.clone(), outcome }
            }
        };
        match turn.core.write_at(pace, &turn.session().id, command).await {
            Ok(applied) => {
                let state = &applied.session.state;
                // The actor does not see a runner's writes, and has to stand aside the turns that queue behind this one.
                if state.open.len() > 1 && batch.iter().any(|event| matches!(event, Event::PermissionAsked(_))) {
                    turn.core.notify_soon(turn.session().id.clone(), Nudge::Sync);
                }
                written += std::mem::take(&mut batch).len() as u64;
                live.set_fault(None);
                let open = state.turn(&claim.turn).map(|record| Arc::new(record.clone()));
                if let Some(record) = open.or_else(|| applied.finished.first().cloned()) {
                    live.observe(|| record, state.version);
                }
                if state.turn(&claim.turn).is_none_or(|record| record.epoch.is_none()) {
                    let outcome = applied.finished.first().and_then(|turn| turn.outcome.as_deref());
                    live.spans.end(outcome, || live.state().text.clone());
                    match outcome {
                        Some(outcome) => tracing::info!(stop_reason = %outcome.stop_reason, "the turn ended"),
                        None => tracing::info!("the turn went back into the store"),
                    }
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

/// Sets the outcome aside if it cannot be written. The writer goes on meanwhile.
async fn set_aside_if_stuck(turn: &Turn, claim: &Claim) -> Infallible {
    let live = &turn.live;
    live.until(|state| state.sealed.then_some(())).await;
    let _ = timeout(STUCK, live.until(|state| state.fault.is_some().then_some(()))).await;
    // What became of a turn that this process is losing is for the store to say.
    if !live.is_interrupted() {
        Box::pin(turn.core.set_aside(live, claim.clone())).await;
    }
    std::future::pending().await
}

/// How a turn that came to this `ending` goes back in the queue, if it does.
fn pause(turn: &Turn, ending: &Outcome, begun: bool) -> Option<Pause> {
    if ending.failure.is_none() || !turn.live.is_interrupted() {
        return None;
    }
    let so_far = || Box::new(Outcome { stop_reason: StopReason::default(), failure: None, ..ending.clone() });
    let state = turn.live.state();
    match state.record.resumable {
        true if state.parking => Some(Pause::Parked(so_far())),
        true => Some(Pause::Leaving(so_far())),
        // A child that went on alone would have nobody to report to.
        false => ((!begun || state.unbegun) && turn.input.depth == 0).then_some(Pause::Unbegun),
    }
}

fn is_final(error: &Error) -> bool {
    matches!(Reason::of(error), Some(Reason::ClaimLost | Reason::SessionNotFound))
}
