//! What a model is shown of a conversation. The journal stays whole.
//!
//! A request is a pure function of the conversation, the session's [`Checkpoint`], and its [`Lessons`] about the
//! model. Both change rarely and are kept in the journal, so a request starts with the bytes of the one before it,
//! in any process. That is what a provider's cache needs, and what Claude's thinking is signed against.

mod checkpoint;
mod media;
pub(super) mod size;
mod summary;

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub(super) use self::{checkpoint::Checkpoint, media::speaks_of_media, summary::Summary};
use crate::{Message, Opaque, Part, Result, Turn, TurnInput};

/// The key under which a session keeps its checkpoint. It is stored.
pub(super) const CHECKPOINT_MEMO: &str = "model.checkpoint";

/// A session's messages, up to the latest round of the turn being answered.
pub(super) struct Conversation<'a> {
    pub messages: Vec<&'a Message>,
    /// Where the prompt being answered is.
    pub opening: usize,
}

/// A place between two messages.
///
/// Inside a turn it goes by a call's id, since a turn that is asked again, as after a failed check, is shown its
/// earlier rounds otherwise than the journal has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// The index of the prompt that it is before, or in whose turn it is.
    prompt: usize,
    /// The first call of the round that it comes after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<String>,
}

/// What a session has found out about one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Lessons {
    /// The size of its context, as a refusal showed it.
    pub window: Option<u64>,
    /// By how many tokens its own count of a request was above our estimate.
    pub surplus: u64,
    /// The attachments that it no longer takes.
    pub withheld: BTreeSet<String>,
    /// It refused the reasoning state from before here.
    pub stale: Mark,
}

/// All that decides what one model is shown.
#[derive(Clone, Debug, Default)]
pub(super) struct Lens {
    pub checkpoint: Checkpoint,
    pub lessons: Lessons,
    /// Whether the model's state is signed against all that came before it, and so does not outlive a checkpoint.
    pub binds_state: bool,
}

/// What the session remembers under `key`. What cannot be read is found out again.
pub(super) async fn recall<T: DeserializeOwned + Default>(turn: &Turn, key: &str) -> Result<T> {
    Ok(turn.recall(key).await?.and_then(|memo| serde_json::from_value(memo).ok()).unwrap_or_default())
}

impl Mark {
    /// The same place, in terms of a journal that had `settled` messages before this turn.
    pub fn settled(&self, settled: usize) -> Self {
        Self { prompt: self.prompt.min(settled), after: self.after.clone() }
    }
}

impl<'a> Conversation<'a> {
    /// The index of the prompt at or before `mark`.
    fn prompt_of(&self, mark: &Mark) -> usize {
        let up_to = &self.messages[..=mark.prompt.min(self.opening)];
        up_to.iter().rposition(|message| matches!(message, Message::User(_))).unwrap_or(0)
    }

    /// The index of the message after `mark`.
    fn place(&self, mark: &Mark) -> usize {
        let prompt = self.prompt_of(mark);
        let round = |id: &String| self.messages[prompt..].iter().position(|message| round_id(message) == Some(id));
        mark.after.as_ref().and_then(round).map_or(prompt, |at| prompt + at + 1)
    }

    /// The last place at or before `index` that can be marked. Before the opening, `index` must be a prompt's.
    fn mark(&self, index: usize) -> Mark {
        let rounds = self.messages.get(self.opening..index).unwrap_or_default();
        Mark { prompt: index.min(self.opening), after: rounds.iter().rev().find_map(|each| round_id(each)).cloned() }
    }

    pub fn end(&self) -> Mark {
        self.mark(self.messages.len())
    }

    pub fn prompt_tokens(&self) -> u64 {
        size::tokens(self.messages[self.opening])
    }
}

fn round_id(message: &Message) -> Option<&String> {
    if let Message::ToolResults(results) = message { results.first().map(|result| &result.id) } else { None }
}

impl Lens {
    /// The messages to send. Those that are unchanged are not copied.
    pub fn view<'a>(&self, conversation: &Conversation<'a>) -> Vec<Cow<'a, Message>> {
        let Self { checkpoint, lessons, binds_state } = self;
        let [trimmed, made, stale] =
            [&checkpoint.trimmed, &checkpoint.made, &lessons.stale].map(|mark| conversation.place(mark));
        let stale = if *binds_state { stale.max(made) } else { stale };
        let shown = self.kept(conversation).map(|index| {
            let mut message = Cow::Borrowed(conversation.messages[index]);
            if index < stale {
                drop_state(&mut message);
            }
            if index < trimmed {
                checkpoint::stub_results(&mut message);
            } else if let Some(most) = checkpoint.clip.filter(|_| index < made) {
                checkpoint::clip_results(&mut message, most);
            }
            if index != conversation.opening && !lessons.withheld.is_empty() {
                media::withhold(&mut message, index, &lessons.withheld);
            }
            message
        });
        let note = checkpoint.summary.iter().flat_map(|summary| {
            let ready = Message::Assistant(vec![Part::Text("Understood.".into())]);
            [Message::User(Arc::new(TurnInput::new(summary.note(checkpoint.summary_share)))), ready].map(Cow::Owned)
        });
        note.chain(shown).collect()
    }

    /// Leaves out the state that is shown so far, if any of it is from `origin`. Returns whether that changes the view.
    pub fn forget_state(&mut self, conversation: &Conversation, origin: &str) -> bool {
        let is_own = |part: &Part| state_of(part).is_some_and(|state| state.origin == origin);
        let has_own = |message: &Message| matches!(message, Message::Assistant(parts) if parts.iter().any(is_own));
        let end = conversation.end();
        let changes = self.lessons.stale != end && self.view(conversation).iter().any(|message| has_own(message));
        if changes {
            self.lessons.stale = end;
        }
        changes
    }

    pub fn tokens(&self, conversation: &Conversation) -> u64 {
        self.view(conversation).iter().map(|message| size::tokens(message)).sum()
    }

    /// The indexes of the messages after the cut. A turn that the cut runs through keeps its prompt.
    fn kept(&self, conversation: &Conversation) -> impl Iterator<Item = usize> + use<> {
        let cut = &self.checkpoint.cut;
        let (prompt, start) = (conversation.prompt_of(cut), conversation.place(cut));
        (prompt < start).then_some(prompt).into_iter().chain(start..conversation.messages.len())
    }
}

fn state_of(part: &Part) -> Option<&Opaque> {
    match part {
        Part::Call(call) => call.opaque.as_ref(),
        Part::Opaque(state) => Some(state),
        Part::Text(_) => None,
    }
}

fn drop_state(message: &mut Cow<Message>) {
    if matches!(&**message, Message::Assistant(parts) if parts.iter().any(|part| state_of(part).is_some()))
        && let Message::Assistant(parts) = message.to_mut()
    {
        parts.retain(|part| !matches!(part, Part::Opaque(_)));
        for part in parts {
            if let Part::Call(call) = part {
                call.opaque = None;
            }
        }
    }
}
