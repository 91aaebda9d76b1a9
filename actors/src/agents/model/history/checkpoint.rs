//! Where a conversation is cut when it fills the context.
//!
//! ```text
//! [ summarised ] cut [ results are stubs ] trimmed [ whole, or clipped ] made [ whole … ]
//! ```
//!
//! Each step frees much more than the next request needs, so that many requests go by before the next one.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Conversation, Lens, Mark, Summary, size};
use crate::{Message, ToolResult};

/// A result is never clipped to less, and one that is no longer is not worth a stub.
const SHORT_RESULT_BYTES: usize = 200;

/// How a session's conversation was last made to fit. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The messages before here are not sent.
    pub(super) cut: Mark,
    /// What stands in for them.
    pub summary: Option<Summary>,
    /// The tokens that each half of it is shown in. A long prompt lowers this, and leaves the summary itself alone.
    pub(super) summary_share: u64,
    /// The results before here are stubs.
    pub(super) trimmed: Mark,
    /// The end of the conversation when this was made.
    pub(super) made: Mark,
    /// The most bytes of each result between `trimmed` and `made`.
    pub(super) clip: Option<usize>,
}

impl Checkpoint {
    pub fn settled(&self, settled: usize) -> Self {
        let [cut, trimmed, made] = [&self.cut, &self.trimmed, &self.made].map(|mark| mark.settled(settled));
        Self { cut, trimmed, made, ..self.clone() }
    }

    /// The messages that are cut off here and were not by `earlier`.
    pub fn cut_since<'c, 'a>(&self, earlier: &Self, conversation: &'c Conversation<'a>) -> &'c [&'a Message] {
        let span = conversation.place(&earlier.cut)..conversation.place(&self.cut);
        conversation.messages.get(span).unwrap_or_default()
    }
}

impl Lens {
    /// A smaller view, if the messages besides the prompt nearly fill `free` tokens and anything can be done about it.
    /// Its summary is still the old one.
    pub fn compacted(&self, conversation: &Conversation, free: u64) -> Option<Self> {
        let load = |lens: &Self| lens.tokens(conversation).saturating_sub(conversation.prompt_tokens());
        let before = load(self);
        if before <= free / 10 * 9 {
            return None;
        }
        let tail = conversation.tail(conversation.place(&self.checkpoint.trimmed), free / 4);
        let mut trimmed = self.clone();
        trimmed.checkpoint = Checkpoint {
            trimmed: conversation.mark(tail),
            made: conversation.end(),
            summary_share: Summary::share(free),
            clip: fair_share(&conversation.messages[tail..], size::bytes(free / 5 * 2)),
            ..trimmed.checkpoint
        };
        let mut cut = trimmed.clone();
        cut.checkpoint.cut = conversation.mark(tail);

        // A summary takes room too, so it must replace more than it may itself need.
        let needs_cut = load(&trimmed) > free / 2 && load(&trimmed).saturating_sub(load(&cut)) > free / 8;
        Some(if needs_cut { cut } else { trimmed }).filter(|after| load(after) < before)
    }

    /// Cuts the older half of the turns before the prompt, with no summary of them, and once there are none, what
    /// stands in for them. Returns false if only the prompt is left.
    pub fn abandon_more(&mut self, conversation: &Conversation) -> bool {
        let (from, opening) = (conversation.place(&self.checkpoint.cut), conversation.opening);
        if from >= opening {
            return self.checkpoint.summary.take().is_some();
        }
        let is_prompt = |index: &usize| matches!(conversation.messages[*index], Message::User(_));
        let cut = ((from + opening).div_ceil(2)..opening).find(is_prompt).unwrap_or(opening);
        let mut summary = self.checkpoint.summary.take().unwrap_or_default();
        summary.begin_with(conversation.messages[0]);
        self.checkpoint = Checkpoint {
            cut: conversation.mark(cut),
            summary: Some(summary),
            summary_share: self.checkpoint.summary_share.max(Summary::share(self.tokens(conversation))),
            trimmed: match conversation.place(&self.checkpoint.trimmed) > cut {
                true => self.checkpoint.trimmed.clone(),
                false => conversation.mark(cut),
            },
            made: conversation.end(),
            clip: self.checkpoint.clip,
        };
        true
    }
}

impl Conversation<'_> {
    /// Where the newest messages start that fit in `room` tokens, at `from` or later. They are whole turns, or whole
    /// rounds of the turn being answered, and never less than its latest round.
    fn tail(&self, from: usize, room: u64) -> usize {
        let is_results = |message: &&Message| matches!(message, Message::ToolResults(_));
        let latest_results = self.messages.iter().rposition(is_results).unwrap_or(0);
        let can_start = |index: usize| match index <= self.opening {
            true => matches!(self.messages[index], Message::User(_)),
            false => index < latest_results && is_results(&self.messages[index - 1]),
        };
        let (mut start, mut tokens) = (None, 0);
        for index in (from..self.messages.len()).rev() {
            tokens += if index == self.opening { 0 } else { size::tokens(self.messages[index]) };
            if tokens > room && start.is_some() {
                break;
            }
            start = can_start(index).then_some(index).or(start);
        }
        start.unwrap_or(from)
    }
}

/// The size to which the longest results in `messages` must be clipped for all to fit in `room` bytes, if they must.
fn fair_share(messages: &[&Message], mut room: usize) -> Option<usize> {
    let rounds = messages.iter().filter_map(|each| if let Message::ToolResults(all) = each { Some(all) } else { None });
    let mut sizes: Vec<usize> = rounds.flatten().map(size::result_bytes).collect();
    sizes.sort_unstable();
    for (done, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - done);
        if *size > share {
            return Some(share.max(SHORT_RESULT_BYTES));
        }
        room -= size;
    }
    None
}

pub(super) fn stub_results(message: &mut Cow<Message>) {
    let Message::ToolResults(results) = &**message else { return };
    // Built afresh, since a copy to be changed would be one of every old result, in every request.
    let stub = |result: &ToolResult| match size::result_bytes(result) {
        ..=SHORT_RESULT_BYTES => result.clone(),
        bytes => result.replaced_by(format!("[an old result of {bytes} bytes was left out, to fit the context]")),
    };
    *message = Cow::Owned(Message::ToolResults(results.iter().map(stub).collect()));
}

pub(super) fn clip_results(message: &mut Cow<Message>, most: usize) {
    let Message::ToolResults(results) = &**message else { return };
    let clip = |result: &ToolResult| {
        let mut clipped = result.replaced_by(size::abridge(&result.text, most).into_owned());
        if size::attached_bytes(&result.attachments) <= most {
            clipped.attachments.clone_from(&result.attachments);
        } else {
            clipped.text.push_str("\n[its attachments were left out, to fit the context]");
        }
        clipped
    };
    *message = Cow::Owned(Message::ToolResults(results.iter().map(clip).collect()));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::Value;

    use super::{super::round_id, *};
    use crate::{Part, ToolCall, TurnInput};

    /// Checks the request that `lens` makes of `messages` after making room, as a turn does before each one.
    fn request(lens: &mut Lens, messages: &[Message], opening: usize, free: u64) -> Result<(), TestCaseError> {
        let conversation = Conversation { messages: messages.iter().collect(), opening };
        if let Some(compacted) = lens.compacted(&conversation, free) {
            *lens = compacted;
            prop_assert!(lens.compacted(&conversation, free).is_none(), "the prefix does not hold still");
        }
        let view = lens.view(&conversation);
        prop_assert!(lens.tokens(&conversation) - conversation.prompt_tokens() <= free);
        prop_assert!(matches!(*view[0], Message::User(_)));
        prop_assert!(view.iter().any(|message| std::ptr::eq(&**message, &messages[opening])));
        prop_assert_eq!(round_id(&view[view.len() - 1]), round_id(&messages[messages.len() - 1]));
        for pair in view.windows(2) {
            let call = match &*pair[0] {
                Message::Assistant(parts) => {
                    parts.iter().find_map(|p| if let Part::Call(c) = p { Some(&c.id) } else { None })
                }
                _ => None,
            };
            prop_assert_eq!(call, round_id(&pair[1]));
        }
        Ok(())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Each turn is the size of its prompt and of each round's result.
        #[test]
        fn every_request_fits_and_is_a_valid_conversation(
            turns in vec((0..3000usize, vec(0..6000usize, 0..6)), 1..8),
            free in 300..3000u64,
        ) {
            let (mut lens, mut messages) = (Lens::default(), Vec::new());
            for (prompt, rounds) in turns {
                let opening = messages.len();
                messages.push(Message::User(Arc::new(TurnInput::new("p".repeat(prompt)))));
                request(&mut lens, &messages, opening, free)?;
                for result in rounds {
                    let call = ToolCall::new(messages.len().to_string(), "tool", Value::Null);
                    messages.push(Message::Assistant(vec![Part::Call(call.clone())]));
                    messages.push(Message::ToolResults(vec![ToolResult::new(&call, "é".repeat(result))]));
                    request(&mut lens, &messages, opening, free)?;
                }
                messages.push(Message::Assistant(vec![Part::Text("answer".into())]));
            }
        }
    }
}
