//! What a turn that ended badly leaves in the conversation.
//!
//! A provider that refused something would refuse it again with every later prompt. So the conversation goes back to
//! what the provider had accepted. Earlier messages are only ever blanked, since checkpoints count them.

use std::sync::Arc;

use serde_json::json;

use crate::{Message, Outcome, Part, Reason, StopReason, TurnInput};

/// The key under which a session has the id of its latest retracted turn. It is stored.
pub(super) const MEMO: &str = "turn.retracted";
const LEFT_OUT: &str = "[left out, because the provider refused a request that had it]";

impl super::Turn {
    /// Leaves this turn out of the history of later ones, however it ends.
    pub(crate) fn retract(&self) {
        self.remember(MEMO, json!(self.id()));
    }

    /// How many messages at the end of [`Self::history`] are this turn's earlier tries.
    pub(crate) fn unjournalled_messages(&self) -> usize {
        self.wrapping.as_ref().map_or(0, |wrapping| wrapping.earlier.len())
            + self.attempt.as_ref().map_or(0, |attempt| attempt.earlier.len())
    }
}

/// Ends the turn whose prompt is at `start`.
pub(super) fn settle(messages: &mut Arc<Vec<Message>>, start: usize, outcome: &Outcome, is_retracted: bool) {
    let was_filtered = is_retracted || outcome.stop_reason == StopReason::ContentFilter;
    let was_refused = outcome.failure.as_ref().is_some_and(|failure| failure.is(Reason::RequestRefused));
    let last_results = messages[start..].iter().rposition(|message| matches!(message, Message::ToolResults(_)));
    match last_results {
        Some(at) if was_refused && !was_filtered => forget_round(Arc::make_mut(messages), start + at),
        _ if was_refused || was_filtered => {
            let messages = Arc::make_mut(messages);
            messages.truncate(start);
            blank_unanswered(messages);
        }
        // Its caller was told that it failed, and will send it again if it still matters.
        _ if outcome.stop_reason == StopReason::Error && messages.len() == start + 1 => {
            Arc::make_mut(messages).pop();
        }
        _ => {}
    }
}

/// Puts a note for the round whose results are at `at`. Its calls have run, which the model should know.
fn forget_round(messages: &mut Vec<Message>, at: usize) {
    let Message::ToolResults(results) = &messages[at] else { return };
    let tools = results.iter().map(|result| result.name.as_str()).collect::<Vec<_>>().join(", ");
    messages.truncate(at.saturating_sub(1));
    messages.push(Message::Assistant(vec![Part::Text(format!("I called {tools}, and got: {LEFT_OUT}"))]));
}

/// What came just before, in turns that were cancelled, was never accepted either, and may be the cause.
fn blank_unanswered(messages: &mut [Message]) {
    for message in messages.iter_mut().rev() {
        match message {
            Message::User(input) => *input = Arc::new(TurnInput::new(LEFT_OUT)),
            Message::ToolResults(results) => results.iter_mut().for_each(|each| *each = each.replaced_by(LEFT_OUT)),
            Message::Assistant(_) => return,
        }
    }
}
