//! A turn that this process holds, shared by the agent, the journal writer and the callers that wait for it.
//!
//! Text goes here and not through a mailbox, so a slow reader never stalls the turn: it reads the text so far.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

use serde_json::Value;
use tokio::sync::{Notify, Semaphore};

use super::{
    quota::Lodging,
    seat::{Doings, Seat},
};
use crate::{
    Budget, Error, Event, Outcome, Reason, Result, SessionInfo, StopReason, TurnId,
    kernel::{
        Share,
        memory::COPIES,
        store::{Amount, PIECE_BYTES, Session, TurnRecord},
    },
    lock,
    traces::TurnSpans,
};

/// What any event but text counts against the size limit, at least.
const EVENT_BYTES: usize = 128;
/// Warnings kept in one outcome.
const MAX_WARNINGS: usize = 64;

/// Children of one turn that run at once.
const MAX_CHILDREN: usize = 64;

/// What a turn starts with in this process.
#[derive(Default)]
pub(crate) struct Beginning {
    pub seat: Option<Seat>,
    pub parent: Option<Arc<Live>>,
    /// What earlier attempts wrote.
    pub text: String,
}

pub(crate) struct Live {
    pub session: Arc<SessionInfo>,
    pub id: TurnId,
    pub(super) parent: Option<Arc<Live>>,
    /// It is set at the start, unless the turn has none of its own.
    pub(super) budget: OnceLock<Budget>,
    pub(super) children: Semaphore,
    pub(super) lodging: Lodging,
    state: Mutex<State>,
    /// Something that [`Live::until`] may wait for has changed.
    changed: Notify,
    /// The writer has something to write.
    pub(super) dirty: Notify,
    /// The writer should not wait for more.
    pub(super) urgent: Notify,
    /// A turn asks one question at a time.
    pub(super) asking: tokio::sync::Mutex<()>,
    pub(super) spans: TurnSpans,
}

pub(crate) struct State {
    /// The turn as last seen in the store. It has an outcome only once that is committed.
    pub record: Arc<TurnRecord>,
    pub text: String,
    /// The outcome so far.
    pub draft: Outcome,
    /// What it has spent in this process, without its children.
    pub own: Amount,
    /// The least that it has cost since it last reported a cost.
    pub(super) owed_usd: f64,
    /// Why the latest write failed, until one succeeds.
    pub fault: Option<Error>,
    /// The agent is done, and only the last write remains.
    pub sealed: bool,
    /// The store has not taken the outcome, and callers are given the draft.
    pub unsaved: bool,
    /// Its agent will say when the prompt leaves the process, and has not done so.
    pub(super) unbegun: bool,
    memory: Share,
    /// This process no longer holds the turn: ask the store.
    pub detached: bool,
    version: u64,
    pending: Vec<Event>,
    /// Events handed to the writer.
    taken: u64,
    room: usize,
    memos: HashMap<String, Value>,
    stop: Option<Result<StopReason>>,
    /// The stop is a pause at a gate.
    pub(super) parking: bool,
    /// A child has none: it runs on its parent's.
    pub(super) seat: Option<Seat>,
    pub(super) doings: Doings,
    /// Whether any of its requests was allowed.
    pub(super) was_allowed: bool,
    /// The journal entry of the latest steering prompt that the agent has been given.
    pub(super) steered_to: u64,
}

impl Live {
    pub fn new(
        session: &Session,
        record: &TurnRecord,
        (room, memory): (usize, Share),
        budget: Budget,
        beginning: Beginning,
    ) -> Self {
        let Beginning { seat, parent, text } = beginning;
        let (id, draft) = (record.id.clone(), record.spent.as_deref().cloned().unwrap_or_default());
        let state = State {
            unsaved: false,
            unbegun: record.unbegun,
            memory,
            record: Arc::new(record.clone()),
            text,
            draft,
            own: Amount::default(),
            owed_usd: 0.0,
            fault: None,
            sealed: false,
            detached: false,
            version: session.state.version,
            pending: Vec::new(),
            taken: 0,
            room,
            memos: HashMap::new(),
            stop: None,
            parking: false,
            seat,
            doings: Doings::default(),
            was_allowed: false,
            steered_to: 0,
        };
        let (changed, dirty, urgent, asking, spans, lodging) = Default::default();
        let budget = if budget.is_empty() { OnceLock::new() } else { budget.into() };
        let children = Semaphore::new(MAX_CHILDREN);
        Self {
            session: session.info.clone(),
            id,
            parent,
            budget,
            children,
            lodging,
            spans,
            state: Mutex::new(state),
            changed,
            dirty,
            urgent,
            asking,
        }
    }

    pub(super) fn budget(&self) -> Budget {
        self.budget.get().copied().unwrap_or_default()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Waits until `ready` gives a value.
    pub async fn until<T>(&self, mut ready: impl FnMut(&State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(value) = ready(&self.state()) {
                return value;
            }
            changed.await;
        }
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_waiters();
        result
    }

    /// Takes in the record from `version` of the session, unless a newer one is known.
    pub fn observe(&self, record: impl FnOnce() -> Arc<TurnRecord>, version: u64) {
        self.change(|state| {
            if version > state.version {
                (state.record, state.version) = (record(), version);
            }
            // Freed before the caller hears of the end, so that its next call finds room.
            if state.record.outcome.is_some() {
                state.seat = None;
            }
        });
    }

    pub fn set_fault(&self, fault: Option<Error>) {
        self.change(|state| state.fault = fault);
    }

    pub fn detach(&self) {
        self.change(|state| {
            (state.detached, state.sealed, state.seat) = (true, true, None);
            state.memory.set(0);
        });
    }

    pub fn set_unsaved(&self, unsaved: bool) {
        self.change(|state| state.unsaved = unsaved);
    }

    /// Asks the runner to drop the agent's work and end with `ending`. The first request wins. Returns whether
    /// the agent was still at work.
    pub fn stop(&self, ending: Result<StopReason>) -> bool {
        self.change(|state| {
            if !state.sealed {
                state.stop.get_or_insert(ending);
            }
            !state.sealed
        })
    }

    /// As [`Live::stop`], for a cancel. The outcome may be written before the command, so it has to name the caller.
    pub fn cancel(&self, by: Option<&str>) -> bool {
        if !self.is_stopped() {
            self.amend(|outcome| outcome.cancelled_by = by.map(str::to_owned));
        }
        self.stop(Ok(StopReason::Cancelled))
    }

    /// Stops it so that it goes back into the store, unless it is being stopped for good.
    pub(super) fn pause(&self, parking: bool) {
        self.change(|state| {
            if state.stop.is_none() {
                (state.stop, state.parking) = (Some(Err(Error::interrupted("Callboard shut down"))), parking);
            }
        });
    }

    /// Under one lock with the look at `stop`, so that a turn is either sent or put back, and never both.
    pub(super) fn begin(&self) -> Result<()> {
        let mut state = self.state();
        if state.sealed || state.stop.is_some() || state.record.unbegun {
            return Err(Error::agent("the turn has ended"));
        }
        state.unbegun = false;
        Ok(())
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.state().stop.is_some()
    }

    /// Whether it was stopped because this process is losing its turns.
    pub(super) fn is_interrupted(&self) -> bool {
        matches!(&self.state().stop, Some(Err(error)) if error.is(Reason::Interrupted))
    }

    pub(super) async fn stopped(&self) {
        self.until(|state| state.stop.is_some().then_some(())).await;
    }

    /// Fixes the outcome. A stop that was asked for wins over what the agent returned.
    pub(super) fn seal(&self, result: Result<StopReason>) {
        self.change(|state| {
            state.draft = std::mem::take(&mut state.draft).ending(state.stop.clone().unwrap_or(result));
            state.sealed = true;
        });
        self.flush();
    }

    /// Counts `bytes` against the turn's size limit and the process's, and stops a turn that passes one.
    pub(super) fn charge(&self, bytes: usize) -> bool {
        let mut state = self.state();
        let charged = match state.room.checked_sub(bytes) {
            Some(left) => state.memory.grow(bytes * COPIES).map(|()| left),
            None => Err(Error::too_large("the answer grew past limits.maxAnswerBytes and was stopped; ask for less")),
        };
        // Nothing fits after a refusal, or the answer would have a hole.
        state.room = *charged.as_ref().unwrap_or(&0);
        drop(state);
        charged.map_err(|error| self.stop(Err(error))).is_ok()
    }

    fn add(&self, add: impl FnOnce(&mut State)) {
        let mut state = self.state();
        if state.sealed {
            return;
        }
        let was_clean = state.pending.is_empty();
        add(&mut state);
        if was_clean {
            self.dirty.notify_one();
        }
    }

    pub(super) fn write(&self, text: &str) {
        if self.charge(text.len()) {
            self.write_charged(text);
        }
    }

    pub(super) fn write_charged(&self, mut rest: &str) {
        self.add(|state| {
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
                match state.pending.last_mut() {
                    Some(Event::Text { text, .. }) if text.len() + piece.len() <= PIECE_BYTES => text.push_str(piece),
                    _ => state.pending.push(Event::Text { offset: state.text.len() as u64, text: piece.to_owned() }),
                }
                state.text.push_str(piece);
            }
        });
    }

    pub(super) fn think(&self, more: &str) {
        if more.is_empty() || !self.charge(more.len()) {
            return;
        }
        self.add(|state| match state.pending.last_mut() {
            Some(Event::Thought { text }) if text.len() < PIECE_BYTES => text.push_str(more),
            _ => state.pending.push(Event::Thought { text: more.to_owned() }),
        });
    }

    pub(super) fn record(&self, event: Event) {
        let fits = self.charge(serde_json::to_vec(&event).map_or(0, |json| json.len()).max(EVENT_BYTES));
        // A turn that is stopped for its size has been paid for all the same.
        if !fits && !matches!(event, Event::Usage { .. }) {
            return;
        }
        self.add(|state| {
            if let Event::Memo { key, value } = &event {
                state.memos.insert(key.clone(), value.clone());
            }
            state.pending.push(event);
        });
    }

    pub(super) fn amend(&self, amend: impl FnOnce(&mut Outcome)) {
        let mut state = self.state();
        if !state.sealed {
            amend(&mut state.draft);
        }
    }

    pub(super) fn warn(&self, text: String) {
        let mut fresh = false;
        self.amend(|Outcome { warnings, .. }| {
            fresh = !warnings.contains(&text);
            match warnings.len() {
                0..MAX_WARNINGS if fresh => warnings.push(text.clone()),
                MAX_WARNINGS if fresh => warnings.push("further warnings are in the session's journal".to_owned()),
                _ => {}
            }
        });
        if fresh {
            self.record(Event::Warning { text });
        }
    }

    pub(super) fn memo(&self, key: &str) -> Option<Value> {
        self.state().memos.get(key).cloned()
    }

    pub(super) fn flush(&self) {
        self.dirty.notify_one();
        self.urgent.notify_one();
    }

    /// Moves unwritten events to `batch`, and returns the outcome if they are the last.
    pub(super) fn take(&self, batch: &mut Vec<Event>) -> Option<Outcome> {
        let mut state = self.state();
        state.taken += state.pending.len() as u64;
        batch.append(&mut state.pending);
        state.sealed.then(|| state.draft.clone())
    }

    pub(super) async fn commit(&self) -> Result<()> {
        let target = self.change(|state| {
            // Only a write that fails from now on says anything about these events.
            state.fault.take_if(|_| !state.sealed);
            state.taken + state.pending.len() as u64
        });
        self.flush();
        self.until(|state| match state {
            State { sealed: true, .. } | State { stop: Some(_), .. } => Some(Err(Error::agent("the turn has ended"))),
            _ if state.record.written >= target => Some(Ok(())),
            _ => state.fault.clone().map(Err),
        })
        .await
    }
}
