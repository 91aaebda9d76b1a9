//! The conversation, folded from the journal. A session reads only the entries it has not seen.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::retract;
use crate::{
    Budget, Decision, Entry, Error, Event, Message, Outcome, Part, PermissionId, Result, SessionId, SessionInfo,
    StopReason, ToolResult, TurnId, TurnInput, kernel::store::Store,
};

const READ_BATCH: u64 = 1024;
/// The wait before a database that is away is read again.
const READ_RETRY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Transcript {
    seen: u64,
    /// The size of what it has read, and that as a part of the process's budget.
    pub bytes: usize,
    pub share: Option<crate::Share>,
    /// The turn that the last messages are from.
    latest: Option<TurnId>,
    messages: Arc<Vec<Message>>,
    memos: HashMap<String, Value>,
    /// The memos that were there when a follow-up started from this conversation, and are unchanged since.
    pub passed_on: HashSet<String>,
    /// Whether the sessions that lead up to this one have been read.
    has_inherited: bool,
    /// The answers to the questions of the turn that has not ended.
    pub decisions: HashMap<PermissionId, Decision>,
    /// What is left of the latest budget that a turn had.
    pub budget_left: Budget,
    /// Prompts that were accepted and have not started.
    queued: HashMap<TurnId, Arc<TurnInput>>,
    /// Where the running turn's prompt is in `messages`.
    running: Option<(TurnId, usize)>,
    /// Results for the calls of the last message.
    results: HashMap<String, ToolResult>,
}

impl Transcript {
    pub fn messages(&self) -> Arc<Vec<Message>> {
        self.messages.clone()
    }

    pub fn memo(&self, key: &str) -> Option<Value> {
        self.memos.get(key).cloned()
    }

    /// Reads the conversations that `session` follows up, unless that has been done. Gives one that is no longer there.
    pub async fn inherit(&mut self, store: &dyn Store, session: &Arc<SessionInfo>) -> Result<Option<SessionId>> {
        if self.has_inherited || session.source.is_none() {
            return Ok(None);
        }
        let (mut heirs, mut removed, mut heir) = (Vec::new(), None, session.clone());
        while let Some(source) = heir.source.clone() {
            let Some(earlier) = store.session(&source.session_id).await? else {
                removed = Some(source.session_id.clone());
                break;
            };
            heirs.push((std::mem::replace(&mut heir, earlier.info).id.clone(), source, earlier.state.seq));
        }
        // Into a transcript of its own, since this future may be dropped half-way.
        let mut whole = Self { has_inherited: true, ..Self::default() };
        for (heir, source, end) in heirs.into_iter().rev() {
            let is_bequest = |event: &Event| matches!(event, Event::FollowedUp { session_id } if *session_id == heir);
            whole.read(store, &source.session_id, end, is_bequest).await?;
            whole.seen = 0;
            whole.memos.retain(|_, _| source.keeps_memos);
            whole.passed_on.retain(|_| source.keeps_memos);
        }
        *self = whole;
        Ok(removed)
    }

    /// Reads the journal up to the entry `end`.
    pub async fn catch_up(&mut self, store: &dyn Store, session: &SessionId, end: u64) -> Result<()> {
        // The first entry is a prompt or a bequest, and a journal that ends there has no history yet.
        if end > 1 { self.read(store, session, end, |_| false).await } else { Ok(()) }
    }

    async fn read(
        &mut self,
        store: &dyn Store,
        session: &SessionId,
        end: u64,
        stops_at: impl Fn(&Event) -> bool,
    ) -> Result<()> {
        while self.seen < end {
            let limit = usize::try_from((end - self.seen).min(READ_BATCH)).unwrap_or(1);
            let entries = match store.journal(session, self.seen, limit).await {
                // A turn sits out an outage of a store that machines share. It is stopped when its node's lease ends.
                Err(error) if error.is_retryable() && store.machine().is_some() => {
                    tokio::time::sleep(READ_RETRY).await;
                    continue;
                }
                entries => entries?,
            };
            if entries.is_empty() {
                return Err(Error::internal(format!("the journal of session {session} ends early, at {}", self.seen)));
            }
            for entry in entries {
                if stops_at(&entry.event) {
                    return Ok(());
                }
                self.fold(entry);
            }
        }
        Ok(())
    }

    fn fold(&mut self, Entry { seq, request_id, event, .. }: Entry) {
        self.seen = seq;
        self.bytes += event.bytes();
        if let Event::FollowedUp { .. } = event {
            self.passed_on = self.memos.keys().cloned().collect();
        }
        let Some(turn) = request_id else { return };
        match event {
            Event::Accepted(input) => drop(self.queued.insert(turn, input)),
            Event::Started => {
                if let Some(input) = self.queued.remove(&turn) {
                    self.latest = Some(turn.clone());
                    if !input.budget.is_empty() {
                        self.budget_left = input.budget;
                    }
                    self.running = Some((turn, self.messages.len()));
                    Arc::make_mut(&mut self.messages).push(Message::User(input));
                }
            }
            // An answer that was saved late has no place once the conversation has gone on.
            Event::Text { text, .. } if self.latest.as_ref() == Some(&turn) => self.say(Part::Text(text)),
            Event::Opaque(state) => self.say(Part::Opaque(state)),
            Event::ToolCall(call) => self.say(Part::Call(call)),
            Event::ToolResult(result) => drop(self.results.insert(result.id.clone(), result)),
            Event::Memo { key, value } => {
                self.passed_on.remove(&key);
                self.memos.insert(key, value);
            }
            Event::Steered { by, .. } => {
                if let Some(input) = self.queued.remove(&by) {
                    self.answer_calls();
                    Arc::make_mut(&mut self.messages).push(Message::User(input));
                }
            }
            Event::PermissionDecided { permission_id, allow, reason, by, .. } => {
                self.decisions.insert(permission_id, Decision { reason, by, ..allow.into() });
            }
            // A turn that has said nothing starts afresh, and must not find its own prompt in the history.
            Event::Suspended if self.running.as_ref().is_some_and(|(_, start)| self.messages.len() == start + 1) => {
                self.running = None;
                if let Some(Message::User(input)) = Arc::make_mut(&mut self.messages).pop() {
                    self.queued.insert(turn, input);
                }
            }
            Event::Finished(outcome) => self.finish(&turn, &outcome),
            _ => {}
        }
    }

    fn say(&mut self, part: Part) {
        if !self.results.is_empty() {
            self.answer_calls();
        }
        let messages = Arc::make_mut(&mut self.messages);
        match (messages.last_mut(), part) {
            (Some(Message::Assistant(parts)), part) => part.add_to(parts),
            (_, part) => messages.push(Message::Assistant(vec![part])),
        }
    }

    /// Gives every call of the last message a result, since providers refuse a history with one missing.
    fn answer_calls(&mut self) {
        let mut known = std::mem::take(&mut self.results);
        let Some(Message::Assistant(parts)) = self.messages.last() else { return };
        let calls = parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None });
        let missing = "interrupted: this call has no recorded end, so it may or may not have taken effect";
        let results: Vec<_> =
            calls.map(|call| known.remove(&call.id).unwrap_or_else(|| ToolResult::error(call, missing))).collect();
        if !results.is_empty() {
            Arc::make_mut(&mut self.messages).push(Message::ToolResults(results));
        }
    }

    fn finish(&mut self, turn: &TurnId, outcome: &Outcome) {
        self.queued.remove(turn);
        let Some((_, start)) = self.running.take_if(|(running, _)| running == turn) else { return };
        self.decisions.clear();
        let (usage, cost_usd) = (outcome.usage.unwrap_or_default(), outcome.cost_usd.unwrap_or_default());
        // Whoever goes on after it has stopped a turn means to go past it.
        let has_stopped_it = outcome.stop_reason == StopReason::Budget && self.budget_left.is_spent(usage, cost_usd);
        self.budget_left = if has_stopped_it { Budget::default() } else { self.budget_left.less(usage, cost_usd) };
        self.answer_calls();
        let is_retracted = self.memos.get(retract::MEMO).is_some_and(|retracted| retracted == turn.as_str());
        retract::settle(&mut self.messages, start, outcome, is_retracted);
        self.latest.take_if(|_| self.messages.len() <= start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ToolCall;

    fn fold(events: Vec<(&str, Event)>) -> Vec<Message> {
        let mut transcript = Transcript::default();
        for (seq, (turn, event)) in (1..).zip(events) {
            transcript.fold(Entry::new(seq, 0, Some(turn.into()), event));
        }
        transcript.messages.to_vec()
    }

    fn input(prompt: &str) -> Arc<TurnInput> {
        Arc::new(TurnInput::new(prompt))
    }

    fn text(text: &str) -> Event {
        Event::Text { offset: 0, text: text.into() }
    }

    fn finished(reason: StopReason) -> Event {
        Event::Finished(Arc::new(Outcome::stopped(reason)))
    }

    #[test]
    fn prompts_enter_when_they_start_and_not_if_refused_or_withdrawn() {
        let messages = fold(vec![
            ("a", Event::Accepted(input("first"))),
            ("a", Event::Started),
            ("a", Event::Suspended),
            ("a", Event::Started),
            ("a", text("o")),
            ("b", Event::Accepted(input("withdrawn"))),
            ("c", Event::Accepted(input("refused"))),
            ("b", finished(StopReason::Cancelled)),
            ("a", text("k")),
            ("a", finished(StopReason::EndTurn)),
            ("c", Event::Started),
            ("c", finished(StopReason::Error)),
        ]);
        assert_eq!(messages, [Message::User(input("first")), Message::Assistant(vec![Part::Text("ok".into())])]);
    }

    #[test]
    fn an_interrupted_call_gets_a_result_and_results_follow_the_order_of_calls() {
        let [one, two] = ["1", "2"].map(|id| ToolCall::new(id, "tool", Value::Null));
        let messages = fold(vec![
            ("a", Event::Accepted(input("go"))),
            ("a", Event::Started),
            ("a", Event::ToolCall(one)),
            ("a", Event::ToolCall(two.clone())),
            ("a", Event::ToolResult(ToolResult::new(&two, "done"))),
            ("a", finished(StopReason::Interrupted)),
        ]);
        let Message::ToolResults(results) = &messages[2] else { panic!("{messages:?}") };
        assert!(results[0].id == "1" && results[0].is_error && results[0].text.starts_with("interrupted"));
        assert_eq!(results[1], ToolResult::new(&two, "done"));
    }
}
