//! A running turn: what an agent sees of it, and how it reaches the journal.

mod ask;
mod children;
mod judge;
mod live;
mod quota;
mod retract;
mod runner;
mod seat;
mod sequel;
mod spend;
mod steering;
mod structured;
mod transcript;
mod wrapped;

use std::sync::{Arc, Mutex};

use serde_json::Value;

pub use ask::PermissionRequest;
pub(super) use live::{Beginning, Live, State as LiveState};
pub(super) use runner::{log_failure, run};
pub(super) use seat::Seat;
pub use sequel::Sequel;
pub(crate) use steering::{Steering, Through};
pub(super) use transcript::Transcript;

use super::{Labels, core::Core};
use crate::{
    Attachment, Event, Limits, Message, Opaque, PlanStep, Result, RuntimeParams, SessionInfo, ToolCall, ToolResult,
    TurnId, TurnInput, lock,
};

/// One prompt, as the agent that answers it sees it.
///
/// Nothing that adds to a turn blocks: it is journalled in the background, within a tenth of a second. Whatever was
/// added stays with the turn even if it is then cancelled or fails. After the turn has ended, additions are ignored.
#[derive(Clone)]
pub struct Turn {
    core: Arc<Core>,
    live: Arc<Live>,
    input: Arc<TurnInput>,
    transcript: Arc<tokio::sync::Mutex<Transcript>>,
    /// The last journal entry before this turn started.
    history_end: u64,
    attempt: Option<Arc<Attempt>>,
    wrapping: Option<Arc<wrapped::Wrapping>>,
}

/// One try at an answer that must match a schema. Its text is held back until it has been checked.
struct Attempt {
    /// The earlier tries and the complaints about them.
    earlier: Vec<Message>,
    held: Mutex<Vec<Event>>,
    live: Arc<Live>,
}

impl Turn {
    pub(super) fn new(
        core: Arc<Core>,
        live: Arc<Live>,
        input: Arc<TurnInput>,
        transcript: Arc<tokio::sync::Mutex<Transcript>>,
        history_end: u64,
    ) -> Self {
        Self { core, live, input, transcript, history_end, attempt: None, wrapping: None }
    }

    /// The prompt that began the session, and whether that is this turn's.
    pub(crate) async fn first_input(&self) -> Result<(Arc<TurnInput>, bool)> {
        if self.is_first() {
            return Ok((self.input.clone(), true));
        }
        let first = self.core.input(&self.session().id, 1).await?;
        Ok((
            first.ok_or_else(|| crate::Error::internal("the session's first prompt is missing from the journal"))?,
            false,
        ))
    }

    /// Whether its prompt began the session.
    pub(crate) fn is_first(&self) -> bool {
        self.live.state().record.accepted_seq == 1
    }

    pub(crate) fn labels(&self) -> Labels {
        Labels { core: self.core.clone(), session: self.session().id.clone() }
    }

    /// Whether it is being stopped because this process is ending, which may be killed at any moment.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.live.is_interrupted()
    }

    pub(crate) fn set_output(&self, output: Value) {
        self.live.amend(|outcome| outcome.output = Some(output));
    }

    /// The turn's id.
    pub fn id(&self) -> &TurnId {
        &self.live.id
    }

    /// The session it belongs to, with the caller's metadata and working folder.
    pub fn session(&self) -> &SessionInfo {
        self.wrapping.as_ref().and_then(|wrapping| wrapping.session.as_ref()).unwrap_or(&self.live.session)
    }

    /// The prompt.
    pub fn prompt(&self) -> &str {
        &self.input.prompt
    }

    /// What came with the prompt.
    pub fn attachments(&self) -> &[Attachment] {
        &self.input.attachments
    }

    /// Everything the turn was asked.
    pub fn input(&self) -> &Arc<TurnInput> {
        &self.input
    }

    /// The session's settings with the prompt's laid over them.
    pub fn params(&self) -> RuntimeParams {
        // They were checked when the session was created.
        self.session().params().unwrap_or_default().merge(&self.input.runtime_params)
    }

    /// 1, or more for a turn of a resumable agent that has been taken up again.
    pub fn attempt(&self) -> u32 {
        self.live.state().record.resumed + 1
    }

    /// The runtime's limits.
    pub fn limits(&self) -> &Limits {
        &self.core.settings.limits
    }

    /// The conversation before this prompt. Every tool call in it has a result.
    pub async fn history(&self) -> Result<Arc<Vec<Message>>> {
        let mut messages = self.transcript().await?.messages();
        let wrapped = self.wrapping.iter().map(|wrapping| &wrapping.earlier);
        for earlier in
            wrapped.chain(self.attempt.iter().map(|attempt| &attempt.earlier)).filter(|some| !some.is_empty())
        {
            Arc::make_mut(&mut messages).extend_from_slice(earlier);
        }
        Ok(messages)
    }

    /// The value last given to [`Turn::remember`] under `key` in this session, by any process.
    pub async fn recall(&self, key: &str) -> Result<Option<Value>> {
        match self.live.memo(key) {
            Some(value) => Ok(Some(value)),
            None => Ok(self.transcript().await?.memo(key)),
        }
    }

    /// Whether a follow-up has started from this conversation since `key` was last remembered. What the value stands
    /// for outside the journal is then the follow-up's.
    pub(crate) async fn has_passed_on(&self, key: &str) -> Result<bool> {
        Ok(self.live.memo(key).is_none() && self.transcript().await?.passed_on.contains(key))
    }

    async fn transcript(&self) -> Result<tokio::sync::MutexGuard<'_, Transcript>> {
        let mut transcript = self.transcript.lock().await;
        if let Some(removed) = transcript.inherit(&*self.core.store, &self.live.session).await? {
            self.warn(format!("session {removed} was removed, so its part of the conversation is missing"));
        }
        transcript.catch_up(&*self.core.store, &self.session().id, self.history_end).await?;
        let bytes = transcript.bytes;
        transcript.share.get_or_insert_with(|| self.core.memory.share()).set(bytes);
        Ok(transcript)
    }

    /// Streams more of the answer.
    pub fn write(&self, text: &str) {
        match &self.attempt {
            Some(attempt) => attempt.hold_text(text),
            None => self.live.write(text),
        }
    }

    /// Streams more of the agent's reasoning, which is not part of the answer.
    pub fn think(&self, text: &str) {
        self.live.think(text);
    }

    /// Says in a phrase what the turn is doing.
    pub fn set_activity(&self, text: impl Into<String>) {
        self.live.record(Event::Activity { text: text.into() });
    }

    /// Replaces the agent's plan.
    pub fn set_plan(&self, steps: Vec<PlanStep>) {
        self.live.record(Event::Plan { steps });
    }

    /// Records a tool call. Await [`Turn::commit`] before running a tool that has side effects.
    pub fn tool_call(&self, call: ToolCall) {
        self.live.spans.call(&call, &call.name);
        self.record_call(call);
    }

    /// As [`Turn::tool_call`], where the name is a title. One may quote a command or a file, so a span has the kind.
    pub(crate) fn titled_call(&self, call: ToolCall) {
        self.live.spans.call(&call, call.kind.as_deref().unwrap_or("other"));
        self.record_call(call);
    }

    /// The span of a recorded call that has no result yet.
    pub(crate) fn span_of(&self, call_id: &str) -> tracing::Span {
        self.live.spans.of_call(call_id)
    }

    /// The hooks, for the tool calls that this turn makes.
    pub(crate) fn hooks(&self) -> Result<super::Hooks> {
        Ok(super::Hooks { turn: Some(self.clone()), ..self.kernel()?.hooks() })
    }

    fn record_call(&self, call: ToolCall) {
        // What was said before a tool call is not the final answer, so it needs no check.
        if let Some(attempt) = &self.attempt {
            attempt.release();
        }
        self.live.record(Event::ToolCall(call));
    }

    /// Records the end of a tool call.
    pub fn tool_result(&self, result: ToolResult) {
        self.live.spans.result(&result);
        self.live.record(Event::ToolResult(result));
    }

    /// Records state that must go back to a provider, at this place in the answer.
    pub fn opaque(&self, state: Opaque) {
        match &self.attempt {
            Some(attempt) => lock(&attempt.held).push(Event::Opaque(state)),
            None => self.live.record(Event::Opaque(state)),
        }
    }

    /// Tells the caller that something was left out, changed or lost. A repeat is dropped.
    pub fn warn(&self, text: impl Into<String>) {
        self.live.warn(text.into());
    }

    /// Says who answered.
    pub fn answered_by(&self, provider: Option<&str>, model: Option<&str>) {
        self.live.amend(|outcome| {
            (outcome.provider, outcome.model) = (provider.map(str::to_owned), model.map(str::to_owned));
        });
    }

    /// Sets the account of what the agent did.
    pub fn set_receipt(&self, receipt: Value) {
        let receipt = match self.wrapping.as_ref().and_then(|wrapping| wrapping.receipt.as_ref()) {
            Some(amend) => amend(receipt),
            None => receipt,
        };
        if self.is_cut_off() {
            self.remember(super::store::RECEIPT, receipt.clone());
            self.live.flush();
        }
        self.live.amend(|outcome| outcome.receipt = Some(receipt));
    }

    /// Sets a top-level field of the result. Of those that every turn has, it may only be `next`.
    #[doc(hidden)]
    pub fn set_field(&self, key: &str, value: Value) {
        self.live.amend(|outcome| drop(outcome.extra.insert(key.to_owned(), value)));
    }

    pub(crate) fn unset_field(&self, key: &str) {
        self.live.amend(|outcome| drop(outcome.extra.shift_remove(key)));
    }

    /// Keeps a small value in the session's journal, for [`Turn::recall`]. It must hold no secret.
    pub fn remember(&self, key: impl Into<String>, value: Value) {
        self.live.record(Event::Memo { key: key.into(), value });
    }

    /// Says what another process must have to take this turn up. [`Agent::lacks`](super::Agent::lacks) reads it.
    pub(crate) fn set_needs(&self, needs: Value) {
        if self.live.state().record.needs.as_deref() != Some(&needs) {
            self.remember(super::store::NEEDS, needs);
        }
    }

    /// Records that the prompt is about to leave the process, and waits until that is in the store. From then on the
    /// turn is never run again.
    pub(crate) async fn begin(&self) -> Result<()> {
        if !self.live.state().unbegun {
            return Ok(());
        }
        self.remember(super::store::BEGUN, Value::Null);
        // The prompt waits out a store that fails, as it would have in the queue.
        while self.commit().await.is_err_and(|error| error.is(crate::Reason::StoreFailed)) {}
        self.live.begin()
    }

    /// Waits until all that was added so far is in the store.
    pub async fn commit(&self) -> Result<()> {
        self.live.commit().await
    }
}

impl Attempt {
    fn hold_text(&self, more: &str) {
        if !self.live.charge(more.len()) {
            return;
        }
        let mut held = lock(&self.held);
        match held.last_mut() {
            Some(Event::Text { text, .. }) => text.push_str(more),
            _ => held.push(Event::Text { offset: 0, text: more.to_owned() }),
        }
    }

    fn text(&self) -> String {
        let held = lock(&self.held);
        held.iter()
            .filter_map(|event| if let Event::Text { text, .. } = event { Some(text.as_str()) } else { None })
            .collect()
    }

    fn release(&self) {
        let held = std::mem::take(&mut *lock(&self.held));
        for event in held {
            match event {
                Event::Text { text, .. } => self.live.write_charged(&text),
                other => self.live.record(other),
            }
        }
    }
}
