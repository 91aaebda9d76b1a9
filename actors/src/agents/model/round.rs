//! What one request of a turn asks, and what it gives.

use std::sync::Arc;

use super::{Tool, ToolDefinition, history::Conversation};
use crate::{Error, Message, Part, Result, StopReason, Turn, TurnInput};

/// What a round asks. A clone copies no message.
#[derive(Clone)]
pub(super) struct Round {
    pub turn: Turn,
    /// The prompt being answered.
    pub input: Arc<TurnInput>,
    history: Arc<Vec<Message>>,
    /// The prompt, and this turn's rounds so far.
    own: Arc<Vec<Message>>,
    pub tools: Arc<[Arc<dyn Tool>]>,
    pub may_call_tools: bool,
    /// Whether it is Callboard's own question, whose answer is no part of the turn's.
    pub is_aside: bool,
}

/// What a round gave.
pub(super) struct Said {
    /// What is already in the turn.
    pub parts: Vec<Part>,
    /// The calls and the state around them, which are not.
    pub held: Vec<Part>,
    pub stop: StopReason,
    /// Whether the service broke off, and goes on if it is asked again.
    pub is_paused: bool,
    pub state_was_refused: bool,
    /// The size of the request, by the model's own count.
    pub input_tokens: Option<u64>,
}

pub(super) struct Failed {
    pub error: Error,
    /// Whether text was streamed, which a second attempt would repeat.
    pub has_text: bool,
    /// The size of the context, if the refusal named it.
    pub window: Option<u64>,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self { error, has_text: false, window: None }
    }
}

impl Round {
    pub async fn first(turn: &Turn, tools: Arc<[Arc<dyn Tool>]>) -> Result<Self> {
        let (input, history) = (turn.input().clone(), turn.history().await?);
        let own = Arc::new(vec![Message::User(input.clone())]);
        Ok(Self { turn: turn.clone(), input, history, own, tools, may_call_tools: true, is_aside: false })
    }

    /// A question with no history and no tools, at this turn's expense.
    pub fn aside(&self, prompt: String) -> Self {
        let input = Arc::new(TurnInput::new(prompt));
        let own = Arc::new(vec![Message::User(input.clone())]);
        Self { input, own, history: Arc::default(), tools: Arc::new([]), is_aside: true, ..self.clone() }
    }

    /// Adds `message` as the journal's reader will, or the next turn's request would not start as this one's do.
    pub fn push(&mut self, message: Message) {
        // The call has let go of its share by now, so nothing is copied.
        let own = Arc::make_mut(&mut self.own);
        match (own.last_mut(), message) {
            (_, Message::Assistant(more)) if more.is_empty() => {}
            (Some(Message::Assistant(parts)), Message::Assistant(more)) => {
                more.into_iter().for_each(|part| part.add_to(parts));
            }
            (_, message) => own.push(message),
        }
    }

    pub fn messages(&self) -> Vec<&Message> {
        self.history.iter().chain(&*self.own).collect()
    }

    pub fn conversation(&self) -> Conversation<'_> {
        Conversation { messages: self.messages(), opening: self.history.len() }
    }

    /// How many messages of the history are the journal's.
    pub fn settled(&self) -> usize {
        self.history.len().saturating_sub(self.turn.unjournalled_messages())
    }

    pub fn definitions(&self) -> Vec<&ToolDefinition> {
        self.tools.iter().map(|tool| &tool.spec().shown().0).collect()
    }

    pub fn has_text(&self) -> bool {
        self.own.iter().any(has_text)
    }

    /// Whether new text must be parted from that of an earlier round. An answer that was paused just goes on.
    pub fn needs_gap(&self) -> bool {
        self.has_text() && !self.own.last().is_some_and(has_text)
    }
}

fn has_text(message: &Message) -> bool {
    matches!(message, Message::Assistant(parts) if parts.iter().any(|part| matches!(part, Part::Text(_))))
}
