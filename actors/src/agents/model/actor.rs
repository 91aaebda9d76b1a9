//! The provider actor. It owns one provider's concurrency limit, back-off and circuit breaker.
//!
//! It takes `Acquire` from a turn that wants to call, and answers with a [`Slot`] when the call may start. The slot
//! sends `Release` when it is dropped, so a cancelled turn frees its place too. `Wake` ends a wait. If the actor
//! dies, calls under way finish, waiting ones fail as retryable, and the next incarnation starts with a clean record.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::Instant,
};

use super::gate::{Gate, Passage, Sign, backoff};
use crate::{
    Error, ErrorKind, Reason, Result,
    supervision::{BackendState, Monitor, Task, local_message, send_after},
};

pub(super) enum ProviderMsg {
    Acquire(Waiter),
    /// A call on trial has begun to answer.
    Answering,
    Release {
        wave: u64,
        ending: Option<(Sign, Option<Error>)>,
    },
    Wake,
}
local_message!(ProviderMsg);

pub(super) struct Waiter {
    pub reply: oneshot::Sender<Result<Slot>>,
    /// How many attempts this call has already made.
    pub retry: u32,
    /// The longest pause that the caller will sit out.
    pub patience: Duration,
    pub permit: OwnedSemaphorePermit,
}

/// The right to make one call.
pub(super) struct Slot {
    actor: ActorRef<ProviderMsg>,
    wave: u64,
    on_trial: bool,
    ending: Option<(Sign, Option<Error>)>,
    _permit: OwnedSemaphorePermit,
}

impl Slot {
    /// Lets the calls that wait for a trial go as soon as it works, not when its long answer ends.
    pub fn is_answering(&mut self) {
        if std::mem::take(&mut self.on_trial) {
            let _ = self.actor.send_message(ProviderMsg::Answering);
        }
    }

    /// Gives the slot back, with how the call ended.
    pub fn end(mut self, error: Option<&Error>, retry_after: Option<Duration>) {
        let sign = match error.filter(|error| error.is_retryable()) {
            Some(error) if error.is(Reason::RateLimited) => Sign::Throttled(retry_after),
            Some(_) => Sign::Down(retry_after),
            None => Sign::Up,
        };
        // A refusal of one request says nothing of the provider, and may quote a prompt that is not for all to see.
        let lasting =
            |error: &&Error| sign != Sign::Up || error.kind() == ErrorKind::Auth || error.is(Reason::QuotaExhausted);
        self.ending = Some((sign, error.filter(lasting).cloned()));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _ = self.actor.send_message(ProviderMsg::Release { wave: self.wave, ending: self.ending.take() });
    }
}

#[derive(Clone)]
pub(super) struct ProviderActor {
    pub id: Arc<str>,
    pub max_concurrent: usize,
    pub monitor: Monitor,
}

#[derive(Default)]
pub(super) struct State {
    gate: Gate,
    running: usize,
    /// Each with the end of its own back-off.
    waiting: VecDeque<(Waiter, Instant)>,
    timer: Option<(Instant, Task)>,
    has_answered: bool,
}

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for ProviderActor {
    type Msg = ProviderMsg;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<ProviderMsg>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<ProviderMsg>,
        message: ProviderMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = Instant::now();
        match message {
            ProviderMsg::Acquire(waiter) => state.enqueue(waiter, now),
            ProviderMsg::Answering => state.gate.observe(Sign::Up, state.gate.wave, now, 0.0),
            ProviderMsg::Release { wave, ending } => self.release(wave, ending, now, state),
            ProviderMsg::Wake => state.timer = None,
        }
        let wake = self.admit(&myself, now, state);
        if let Some(wake) = wake.filter(|wake| state.timer.as_ref().is_none_or(|(set, _)| wake < set)) {
            state.timer = Some((wake, send_after(&myself, wake - now, ProviderMsg::Wake)));
        }
        self.publish(now, state);
        Ok(())
    }
}

impl State {
    fn enqueue(&mut self, waiter: Waiter, now: Instant) {
        // Cancelled callers are otherwise noticed only when their place comes up.
        if self.waiting.len() == self.waiting.capacity() {
            self.waiting.retain(|(waiter, _)| !waiter.reply.is_closed());
        }
        // A pause that the service asked for takes the place of our own guess.
        let backs_off = waiter.retry > 0 && !matches!(self.gate.passage(now), Passage::Paused(_));
        let ready = if backs_off { now + backoff(waiter.retry, fastrand::f64()) } else { now };
        self.waiting.push_back((waiter, ready));
    }
}

impl ProviderActor {
    fn release(&self, wave: u64, ending: Option<(Sign, Option<Error>)>, now: Instant, state: &mut State) {
        state.running -= 1;
        let Some((sign, error)) = ending else { return };
        state.gate.observe(sign, wave, now, fastrand::f64());
        state.has_answered |= sign == Sign::Up && error.is_none();
        if let Some(error) = error {
            self.monitor.update(|status| status.last_error = Some(error.to_string()));
        }
    }

    /// Answers every waiter that can be answered now, and says when to look again.
    fn admit(&self, myself: &ActorRef<ProviderMsg>, now: Instant, state: &mut State) -> Option<Instant> {
        loop {
            let on_trial = match state.gate.passage(now) {
                Passage::Free => false,
                Passage::Trial => true,
                Passage::OnTrial(until) => return Some(until),
                Passage::Broken(until) => {
                    state
                        .waiting
                        .drain(..)
                        .for_each(|(waiter, _)| drop(waiter.reply.send(Err(self.broken(until - now)))));
                    return Some(until);
                }
                Passage::Paused(until) => {
                    let waiting = std::mem::take(&mut state.waiting).into_iter();
                    let (patient, impatient) = waiting.partition(|(waiter, _)| until - now <= waiter.patience);
                    state.waiting = patient;
                    impatient
                        .into_iter()
                        .for_each(|(waiter, _)| drop(waiter.reply.send(Err(self.paused(until - now)))));
                    return Some(until);
                }
            };
            if state.running >= self.max_concurrent {
                return None;
            }
            let next = state.waiting.iter().position(|(_, ready)| *ready <= now);
            let Some((waiter, _)) = next.and_then(|next| state.waiting.remove(next)) else {
                return state.waiting.iter().map(|(_, ready)| *ready).min();
            };
            if waiter.reply.is_closed() {
                continue;
            }
            if on_trial {
                state.gate.start_trial(now);
            }
            state.running += 1;
            let slot =
                Slot { actor: myself.clone(), wave: state.gate.wave, on_trial, ending: None, _permit: waiter.permit };
            let _ = waiter.reply.send(Ok(slot));
        }
    }

    fn publish(&self, now: Instant, state: &State) {
        self.monitor.update(|status| {
            status.queued = state.waiting.len();
            status.state = match state.gate.passage(now) {
                Passage::Broken(_) => BackendState::Unavailable,
                Passage::Trial | Passage::OnTrial(_) => BackendState::Idle,
                _ if state.has_answered => BackendState::Ready,
                _ => BackendState::Idle,
            };
        });
    }

    fn broken(&self, left: Duration) -> Error {
        let (id, cause) = (&self.id, self.monitor.status().last_error.unwrap_or_default());
        let message =
            format!("provider {id:?} keeps failing, and is not called for another {} s: {cause}", seconds(left));
        Reason::CircuitOpen.error(message)
    }

    fn paused(&self, left: Duration) -> Error {
        let message = format!("provider {:?} asks for a pause; try again in {} s", self.id, seconds(left));
        Reason::RateLimited.error(message).retryable(true)
    }
}

fn seconds(wait: Duration) -> f64 {
    wait.as_secs_f64().ceil()
}
