//! Where a provider puts one attempt's answer.
//!
//! Text goes straight to the turn. Everything else is held until the attempt has text or has succeeded, so that
//! a failed attempt leaves nothing in the conversation and can be made again.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use serde_json::Value;

use super::{actor::ProviderMsg, queue::CallId, round::Said};
use crate::{Opaque, Part, StopReason, ToolCall, Turn, Usage, lock, supervision::Address};

/// What a call has given so far. The caller shares it, because a call that is aborted hands nothing back.
#[derive(Default)]
pub(super) struct Heard {
    /// None while a provider is only being checked, and once the caller has hung up.
    pub turn: Option<Turn>,
    /// Whether the answer is for Callboard itself. The turn then only pays for it.
    is_aside: bool,
    /// What the turn has been given.
    pub parts: Vec<Part>,
    /// Calls, and the state that came before or among them.
    pub held: Vec<Part>,
    pub usage: Option<Usage>,
    cost_usd: Option<f64>,
    pub warnings: Vec<String>,
    /// The size of the context, as a refusal named it.
    pub window: Option<u64>,
    is_paused: bool,
    state_was_refused: bool,
    usage_is_summed: bool,
}

impl Heard {
    pub fn take(&mut self, stop: StopReason) -> Said {
        Said {
            parts: std::mem::take(&mut self.parts),
            held: std::mem::take(&mut self.held),
            stop,
            is_paused: self.is_paused,
            state_was_refused: self.state_was_refused,
            input_tokens: self.usage.filter(|_| !self.usage_is_summed).map(|usage| usage.input_tokens),
        }
    }
}

/// The caller's end of a call. Dropping it hangs up.
pub(super) struct Ticket {
    pub id: CallId,
    pub actor: Address<ProviderMsg>,
    pub heard: Arc<Mutex<Heard>>,
}

impl Ticket {
    /// Makes `turn` the one that pays for the answer and, unless it `is_aside`, is given it.
    pub fn speak_for(&self, turn: &Turn, is_aside: bool) {
        let mut heard = lock(&self.heard);
        (heard.turn, heard.is_aside) = (Some(turn.clone()), is_aside);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // Usage is counted here because a cancelled turn is sealed before the call's task is gone. It is counted before
        // the slot is freed, so that the next call under the same budget sees it.
        let Heard { turn, usage, cost_usd, .. } = std::mem::take(&mut *lock(&self.heard));
        if let Some((turn, usage)) = turn.zip(usage) {
            turn.spend(usage, turn.price_of(usage, cost_usd));
        }
        // An actor that has died took the call with it.
        let _ = self.actor.try_send(ProviderMsg::HangUp(self.id));
    }
}

/// Takes a model's answer as it arrives.
pub struct Answer {
    heard: Arc<Mutex<Heard>>,
    origin: Arc<str>,
    /// Whom to tell when the answer begins.
    listener: Option<(Address<ProviderMsg>, CallId)>,
    /// Whether the first text needs a gap, to part it from the text of an earlier round.
    needs_gap: bool,
    pub(super) retry_after: Option<Duration>,
}

impl Answer {
    pub(super) fn new(ticket: &Ticket, origin: Arc<str>, needs_gap: bool) -> Self {
        let listener = Some((ticket.actor.clone(), ticket.id));
        Self { heard: ticket.heard.clone(), origin, listener, needs_gap, retry_after: None }
    }

    /// Lets `give` answer with no turn and no actor, to check a decoder. Returns the parts, usage and warnings.
    #[doc(hidden)]
    pub fn record(give: impl FnOnce(&mut Self)) -> (Vec<Part>, Option<Usage>, Vec<String>) {
        let heard = Arc::new(Mutex::new(Heard { is_aside: true, ..Heard::default() }));
        give(&mut Self {
            heard: heard.clone(),
            origin: "".into(),
            listener: None,
            needs_gap: false,
            retry_after: None,
        });
        let Heard { parts, held, usage, warnings, .. } = std::mem::take(&mut *lock(&heard));
        ([parts, held].concat(), usage, warnings)
    }

    pub(super) fn heard(&self) -> MutexGuard<'_, Heard> {
        lock(&self.heard)
    }

    /// Streams more of the answer.
    pub fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.is_alive();
        if std::mem::take(&mut self.needs_gap) {
            self.write("\n\n");
        }
        let Heard { turn, is_aside, parts, held, .. } = &mut *self.heard();
        if *is_aside {
            return Part::Text(text.to_owned()).add_to(parts);
        }
        let Some(turn) = turn else { return };
        let calls_start = held.iter().position(|part| matches!(part, Part::Call(_))).unwrap_or(held.len());
        for part in held.drain(..calls_start) {
            if let Part::Opaque(state) = &part {
                turn.opaque(state.clone());
            }
            parts.push(part);
        }
        turn.write(text);
        match parts.last_mut() {
            Some(Part::Text(all)) => all.push_str(text),
            _ => parts.push(Part::Text(text.to_owned())),
        }
    }

    /// Streams more of the model's reasoning, which is shown as progress and is not part of the answer.
    pub fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.is_alive();
            if let Heard { turn: Some(turn), is_aside: false, .. } = &*self.heard() {
                turn.think(text);
            }
        }
    }

    /// Adds a whole tool call, with any `state` that must come back on it. An empty id is filled in.
    pub fn call(&mut self, mut call: ToolCall, state: Option<Value>) {
        call.opaque = state.map(|state| Opaque::new(&*self.origin, state));
        self.heard().held.push(Part::Call(call));
    }

    /// Stores a signature or reasoning block at this place in the answer. Later requests have it as a
    /// [`Part::Opaque`], which [`ModelRequest::own_state`](super::ModelRequest::own_state) opens for this provider alone.
    pub fn keep(&mut self, state: Value) {
        self.heard().held.push(Part::Opaque(Opaque::new(&*self.origin, state)));
    }

    /// Sets the tokens that this request has used so far. They count even if it then fails or is cancelled.
    pub fn usage(&mut self, usage: Usage) {
        self.heard().usage = Some(usage);
    }

    /// Sets what this request has cost so far, in US dollars. A price in the config wins over it.
    pub fn cost(&mut self, usd: f64) {
        self.heard().cost_usd = Some(usd).filter(|usd| usd.is_finite() && *usd >= 0.0);
    }

    /// Says that the service broke off, and goes on when it gets a request that ends with this answer.
    #[doc(hidden)]
    pub fn pause(&mut self) {
        self.heard().is_paused = true;
    }

    /// Says that the state in this request's messages was refused, so that later ones leave it out too.
    #[doc(hidden)]
    pub fn state_was_refused(&mut self) {
        self.heard().state_was_refused = true;
    }

    /// Says that the usage is of several passes of the model, and so does not tell how large the request is.
    #[doc(hidden)]
    pub fn usage_is_summed(&mut self) {
        self.heard().usage_is_summed = true;
    }

    /// Before returning an overflow: how many tokens the service says that it takes.
    #[doc(hidden)]
    pub fn context_is(&mut self, tokens: u64) {
        self.heard().window = Some(tokens);
    }

    /// Tells the caller that something was left out or changed.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.heard().warnings.push(warning.into());
    }

    /// Before returning a retryable error: how long the service asks all callers of this model to wait.
    pub fn retry_after(&mut self, wait: Duration) {
        self.retry_after = Some(wait);
    }

    /// Forgets the calls and state so far, to make the request again. Returns false, and forgets nothing, once text
    /// has been written: that cannot be taken back.
    pub fn start_over(&mut self) -> bool {
        let unsaid = self.heard().parts.is_empty();
        if unsaid {
            self.heard().held.clear();
        }
        unsaid
    }

    fn is_alive(&mut self) {
        if let Some((actor, call)) = self.listener.take() {
            let _ = actor.try_send(ProviderMsg::Answering(call));
        }
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").field("usage", &self.heard().usage).finish_non_exhaustive()
    }
}
