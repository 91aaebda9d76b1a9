//! Where a provider puts one attempt's answer.
//!
//! Text goes straight to the turn. Everything else is held until the attempt has text or has succeeded, so that
//! a failed attempt leaves nothing in the conversation and can be made again.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::actor::Slot;
use crate::{Opaque, Part, ToolCall, Turn, Usage};

/// Takes a model's answer as it arrives.
pub struct Answer {
    /// None while a provider is only being checked.
    turn: Option<Turn>,
    origin: Arc<str>,
    pub(super) slot: Option<Slot>,
    /// Whether the first text needs a gap, to part it from the text of an earlier round.
    needs_gap: bool,
    /// What the turn has been given.
    pub(super) parts: Vec<Part>,
    /// Calls, and the state that came before or among them.
    pub(super) held: Vec<Part>,
    pub(super) usage: Option<Usage>,
    pub(super) warnings: Vec<String>,
    pub(super) retry_after: Option<Duration>,
}

impl Answer {
    pub(super) fn new(turn: Option<Turn>, origin: Arc<str>, slot: Option<Slot>, needs_gap: bool) -> Self {
        let (parts, held, usage, warnings, retry_after) = Default::default();
        Self { turn, origin, slot, needs_gap, parts, held, usage, warnings, retry_after }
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
        let Some(turn) = &self.turn else { return };
        if !self.held.is_empty() {
            let calls_start =
                self.held.iter().position(|part| matches!(part, Part::Call(_))).unwrap_or(self.held.len());
            for part in self.held.drain(..calls_start) {
                if let Part::Opaque(state) = &part {
                    turn.opaque(state.clone());
                }
                self.parts.push(part);
            }
        }
        turn.write(text);
        match self.parts.last_mut() {
            Some(Part::Text(all)) => all.push_str(text),
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    /// Streams more of the model's reasoning, which is shown as progress and is not part of the answer.
    pub fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.is_alive();
            self.turn.iter().for_each(|turn| turn.think(text));
        }
    }

    /// Adds a whole tool call, with any `state` that must come back on it. An empty id is filled in.
    pub fn call(&mut self, mut call: ToolCall, state: Option<Value>) {
        call.opaque = state.map(|state| Opaque::new(&*self.origin, state));
        self.held.push(Part::Call(call));
    }

    /// Stores a signature or reasoning block at this place in the answer. Later requests have it as a
    /// [`Part::Opaque`], which [`ModelRequest::own_state`](super::ModelRequest::own_state) opens for this provider alone.
    pub fn keep(&mut self, state: Value) {
        self.held.push(Part::Opaque(Opaque::new(&*self.origin, state)));
    }

    /// Sets the tokens that this request has used so far. They count even if it then fails or is cancelled.
    pub fn usage(&mut self, usage: Usage) {
        self.usage = Some(usage);
    }

    /// Tells the caller that something was left out or changed.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// Before returning a retryable error: how long the service asks all its callers to wait.
    pub fn retry_after(&mut self, wait: Duration) {
        self.retry_after = Some(wait);
    }

    /// Forgets the calls and state so far, to make the request again. Returns false, and forgets nothing, once text
    /// has been written: that cannot be taken back.
    pub fn start_over(&mut self) -> bool {
        let unsaid = self.parts.is_empty();
        if unsaid {
            self.held.clear();
        }
        unsaid
    }

    fn is_alive(&mut self) {
        if let Some(slot) = &mut self.slot {
            slot.is_answering();
        }
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if let (Some(turn), Some(usage)) = (&self.turn, self.usage) {
            turn.add_usage(usage);
        }
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").field("usage", &self.usage).finish_non_exhaustive()
    }
}
