//! The provider actor. It owns one provider's calls, each in a task, and their queue, back-off and circuit breaker.
//!
//! A caller sends `Call`, and `HangUp` when it has its result or no longer wants it. That cancels the call and frees
//! its slot. A call's task sends `Answering` and `Ended`, and `Wake` ends a wait. Text and results go straight to the
//! caller. If the actor dies, its calls are dropped and fail as retryable, and the next incarnation starts with a
//! clean record.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::Instant,
};

use super::{
    gate::{Gate, Passage, Sign, Throttles, backoff},
    queue::{CallId, Queue, Step},
};
use crate::{
    BackendState, Error, ErrorKind, Reason, Result,
    supervision::{Monitor, Task, local_message, send_after, spawn_reporting},
};

pub(super) enum ProviderMsg {
    Call(CallId, Call),
    Answering(CallId),
    Ended(CallId, Ending),
    HangUp(CallId),
    Wake,
}
local_message!(ProviderMsg);

/// What a call showed of the provider's health, and its error.
pub(super) type Ending = (Option<Sign>, Option<Error>);

pub(super) struct Call {
    pub lane: Lane,
    pub work: BoxFuture<'static, Result<Ending>>,
    /// Takes the reason if the call is not made, and is dropped once its ending shows in health.
    pub refuse: oneshot::Sender<Error>,
    pub permit: OwnedSemaphorePermit,
}

/// What a call must get past.
pub(super) enum Lane {
    /// A request to a `model` waits for a slot in the share of its `owner`: its caller, then its top-level turn. It has
    /// made `retry` attempts already, and sits out no pause longer than `patience`.
    Slot { owner: [Arc<str>; 2], model: Arc<str>, retry: u32, patience: Duration },
    /// What a turn asks before its request starts at once, unless the circuit is open.
    Lookup,
    /// A look at how the service is doing always starts at once.
    Check,
}

struct Running {
    lane: Lane,
    wave: u64,
    /// As `wave`, of its model's throttle.
    model_wave: u64,
    on_trial: bool,
    refuse: Option<oneshot::Sender<Error>>,
    _task: Task,
    _permit: OwnedSemaphorePermit,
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
    throttles: Throttles,
    queue: Queue,
    waiting: HashMap<CallId, Call>,
    /// When each new call joins the queue, which for a retry is after its back-off. It may have hung up by then.
    due: BTreeSet<(Instant, CallId)>,
    running: HashMap<CallId, Running>,
    timer: Option<(Instant, Task)>,
    has_answered: bool,
}

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for ProviderActor {
    type Msg = ProviderMsg;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<ProviderMsg>, (): ()) -> Result<State, ActorProcessingErr> {
        self.monitor.update(|status| status.queued = 0);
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
            ProviderMsg::Call(id, call) => self.accept(&myself, id, call, now, state),
            ProviderMsg::Answering(id) => state.answering(id),
            ProviderMsg::Ended(id, ending) => self.ended(id, ending, now, state),
            ProviderMsg::HangUp(id) => drop(state.remove(id)),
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

impl Lane {
    fn model(&self) -> Option<&Arc<str>> {
        if let Self::Slot { model, .. } = self { Some(model) } else { None }
    }

    fn tell(&self, queue: &mut Queue, step: Step, id: CallId) {
        if let Self::Slot { owner, .. } = self {
            queue.apply(step, id, owner);
        }
    }
}

impl State {
    fn start(&mut self, myself: &ActorRef<ProviderMsg>, id: CallId, call: Call, on_trial: bool) {
        let Call { lane, work, refuse, permit } = call;
        lane.tell(&mut self.queue, Step::Start, id);
        let report =
            move |ending: Result<_>| ProviderMsg::Ended(id, ending.unwrap_or_else(|error| (None, Some(error))));
        let (_task, wave) = (spawn_reporting(myself, work, report), self.gate.wave);
        let (model_wave, refuse) = (lane.model().map_or(0, |model| self.throttles.wave(model)), Some(refuse));
        self.running.insert(id, Running { lane, wave, model_wave, on_trial, refuse, _task, _permit: permit });
    }

    fn paused_until(&self, lane: &Lane, now: Instant) -> Option<Instant> {
        self.throttles.paused_until(lane.model()?, now)
    }

    /// What stands before a call in `lane`: the provider's gate, and its model's throttle.
    fn passage(&self, lane: &Lane, now: Instant) -> Passage {
        match (self.gate.passage(now), self.paused_until(lane, now)) {
            (passage @ Passage::Broken(_), _) | (passage, None) => passage,
            (Passage::Paused(all), Some(model)) => Passage::Paused(all.max(model)),
            (_, Some(model)) => Passage::Paused(model),
        }
    }

    /// Lets the calls that wait for a trial go as soon as it works, not when its long answer ends.
    fn answering(&mut self, id: CallId) {
        if let Some(call) = self.running.get(&id).filter(|call| call.on_trial) {
            self.gate.end_trial(call.wave, true);
        }
    }

    /// Forgets a call, which aborts its task. Returns it if it had not started.
    fn remove(&mut self, id: CallId) -> Option<Call> {
        if let Some(call) = self.running.remove(&id) {
            call.lane.tell(&mut self.queue, Step::End, id);
            // A trial that showed nothing, such as one with a mistake in its options, makes way for the next.
            if call.on_trial {
                self.gate.end_trial(call.wave, false);
            }
        }
        self.waiting.remove(&id).inspect(|call| call.lane.tell(&mut self.queue, Step::Leave, id))
    }
}

impl ProviderActor {
    fn accept(&self, myself: &ActorRef<ProviderMsg>, id: CallId, call: Call, now: Instant, state: &mut State) {
        let passage = state.passage(&call.lane, now);
        if let Some(refusal) = self.refusal(&call.lane, passage, now) {
            return drop(call.refuse.send(refusal));
        }
        let Lane::Slot { retry, .. } = call.lane else { return state.start(myself, id, call, false) };
        // A pause that the service asked for takes the place of our own guess.
        let backs_off = retry > 0 && !matches!(passage, Passage::Paused(_));
        state.due.insert((if backs_off { now + backoff(retry, fastrand::f64()) } else { now }, id));
        state.waiting.insert(id, call);
    }

    fn ended(&self, id: CallId, (sign, error): Ending, now: Instant, state: &mut State) {
        let Some(call) = state.running.get_mut(&id) else { return };
        // Held to the end, so that a caller who hears of a failure finds it in health.
        let _caller = call.refuse.take();
        let before = state.gate.passage(now);
        // Checks pass an open circuit, so frequent ones that failed could keep it open against requests that would work.
        if let Some(sign) = sign.filter(|_| !matches!(call.lane, Lane::Check) || before == Passage::Free) {
            if let Some(model) = call.lane.model() {
                state.throttles.observe(model, sign, call.model_wave, now, fastrand::f64());
            }
            let is_models_own = matches!(sign, Sign::Throttled(_)) && call.lane.model().is_some();
            state.gate.observe(if is_models_own { Sign::Up } else { sign }, call.wave, now, fastrand::f64());
        }
        // A refusal of one request says nothing of the provider, and may quote a prompt that is not for all to see.
        let lasting = |error: &Error| {
            matches!(sign, Some(Sign::Down(_) | Sign::Throttled(_)))
                || matches!(error.kind(), ErrorKind::Auth | ErrorKind::Config)
                || error.is(Reason::QuotaExhausted)
        };
        match error.filter(lasting) {
            Some(error) => {
                state.has_answered &= !error.is(Reason::Panic);
                self.monitor.update(|status| status.last_error = Some(error.to_string()));
            }
            None => state.has_answered |= sign == Some(Sign::Up),
        }
        // Each call was judged when it came, so the queue is gone through only when the gate has moved.
        if state.gate.passage(now) != before || matches!(sign, Some(Sign::Throttled(_))) {
            let judge = |(id, call): (&CallId, &Call)| {
                Some((*id, self.refusal(&call.lane, state.passage(&call.lane, now), now)?))
            };
            for (id, refusal) in state.waiting.iter().filter_map(judge).collect::<Vec<_>>() {
                state.remove(id).map(|call| call.refuse.send(refusal));
            }
        }
        self.publish(now, state);
    }

    /// Starts every call that may start now, and says when to look again.
    fn admit(&self, myself: &ActorRef<ProviderMsg>, now: Instant, state: &mut State) -> Option<Instant> {
        while let Some(&(_, id)) = state.due.first().filter(|(due, _)| *due <= now) {
            state.due.pop_first();
            state.waiting.get(&id).inspect(|call| call.lane.tell(&mut state.queue, Step::Join, id));
        }
        loop {
            let on_trial = match state.gate.passage(now) {
                Passage::Free => false,
                Passage::Trial => true,
                Passage::OnTrial(until) | Passage::Broken(until) | Passage::Paused(until) => return Some(until),
            };
            let next = state.queue.next().filter(|_| state.queue.running < self.max_concurrent);
            let Some((id, call)) = next.and_then(|id| state.waiting.remove_entry(&id)) else {
                return state.due.first().map(|(due, _)| *due);
            };
            // A call whose model is paused steps out of the line, or it would hold up the other models.
            if let Some(until) = state.paused_until(&call.lane, now) {
                call.lane.tell(&mut state.queue, Step::Leave, id);
                state.due.insert((until, id));
                state.waiting.insert(id, call);
                continue;
            }
            if on_trial {
                state.gate.start_trial(now);
            }
            state.start(myself, id, call, on_trial);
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

    /// Why a call in `lane` fails rather than waits, if it does.
    fn refusal(&self, lane: &Lane, passage: Passage, now: Instant) -> Option<Error> {
        let (id, seconds) = (&self.id, |until: Instant| (until - now).as_secs_f64().ceil());
        match (passage, lane) {
            (Passage::Broken(until), Lane::Slot { .. } | Lane::Lookup) => {
                let (left, cause) = (seconds(until), self.monitor.status().last_error.unwrap_or_default());
                let message = format!("provider {id:?} keeps failing, and is not called for another {left} s: {cause}");
                Some(Reason::CircuitOpen.error(message))
            }
            (Passage::Paused(until), Lane::Slot { patience, .. }) if until - now > *patience => {
                let message = format!("provider {id:?} asks for a pause; try again in {} s", seconds(until));
                Some(Reason::RateLimited.error(message).retryable(true))
            }
            _ => None,
        }
    }
}
