//! Fitting a conversation into a model's context. Only the request is shortened; the journal stays whole.

use serde_json::Value;

use super::ModelRequest;
use crate::{Attachment, Message, Part};

const BYTES_PER_TOKEN: u64 = 4;
/// What an image or a document counts as. Its size in bytes says little about its size in tokens.
const MEDIA_BYTES: usize = 4000;
/// What the role and the separators of a message count as.
const MESSAGE_BYTES: usize = 16;

pub(super) fn tokens(message: &Message) -> u64 {
    let media = |attachments: &[Attachment]| -> usize {
        attachments.iter().map(|each| if let Attachment::Text { text } = each { text.len() } else { MEDIA_BYTES }).sum()
    };
    let part = |part: &Part| match part {
        Part::Text(text) => text.len(),
        Part::Call(call) => call.name.len() + json_bytes(&call.arguments),
        Part::Opaque(_) => 0,
    };
    let bytes = match message {
        Message::User(input) => input.prompt.len() + media(&input.attachments),
        Message::Assistant(parts) => parts.iter().map(part).sum(),
        Message::ToolResults(results) => {
            results.iter().map(|result| result.text.len() + media(&result.attachments)).sum()
        }
    };
    (bytes + MESSAGE_BYTES) as u64 / BYTES_PER_TOKEN
}

/// The size of all in `request` that is not a message.
pub(super) fn fixed_tokens(request: &ModelRequest) -> u64 {
    let tools =
        request.tools.iter().map(|tool| tool.name.len() + tool.description.len() + json_bytes(&tool.input_schema));
    let bytes = request.system.map_or(0, str::len) + request.output_schema.map_or(0, json_bytes) + tools.sum::<usize>();
    bytes as u64 / BYTES_PER_TOKEN
}

fn json_bytes(value: &Value) -> usize {
    2 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(json_bytes).sum(),
        Value::Object(members) => members.iter().map(|(key, value)| key.len() + 4 + json_bytes(value)).sum(),
        _ => 2,
    }
}

/// The newest messages that fit in `room` tokens, or as few as make sense.
///
/// Earlier turns go first, each one whole, then the older rounds of the last turn. Its prompt and its latest round
/// always stay. So a call and its result are kept or dropped together.
pub(super) fn shorten<'m>(messages: &[&'m Message], room: u64) -> Vec<&'m Message> {
    let is_prompt = |message: &&Message| matches!(message, Message::User(_));
    let prompt = messages.iter().rposition(is_prompt).unwrap_or(0);
    let mut size: u64 = messages.iter().map(|message| tokens(message)).sum();
    let mut start = 0;
    while start < prompt && (size > room || !is_prompt(&messages[start])) {
        size -= tokens(messages[start]);
        start += 1;
    }
    let (head, mut rounds) = messages[start..].split_at((prompt + 1).min(messages.len()) - start);
    while size > room && rounds.len() > 2 {
        size -= tokens(rounds[0]) + tokens(rounds[1]);
        rounds = &rounds[2..];
    }
    [head, rounds].concat()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{ToolCall, ToolResult, TurnInput};

    /// Each turn is the size of its prompt and of each round's result. All but the last have an answer.
    fn conversation(turns: &[(usize, Vec<usize>)]) -> Vec<Message> {
        let mut messages = Vec::new();
        for (prompt, rounds) in turns {
            messages.push(Message::User(Arc::new(TurnInput::new("p".repeat(*prompt)))));
            for result in rounds {
                let call = ToolCall::new(messages.len().to_string(), "tool", Value::Null);
                messages.push(Message::Assistant(vec![Part::Call(call.clone())]));
                messages.push(Message::ToolResults(vec![ToolResult::new(&call, "r".repeat(*result))]));
            }
            messages.push(Message::Assistant(vec![Part::Text("answer".into())]));
        }
        messages.pop();
        messages
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_kept_fits_and_is_a_valid_conversation(
            turns in vec((0..400usize, vec(0..400usize, 0..4)), 1..6),
            room in 0..1500u64,
        ) {
            let messages = conversation(&turns);
            let all: Vec<&Message> = messages.iter().collect();
            let size = |messages: &[&Message]| messages.iter().map(|message| tokens(message)).sum::<u64>();
            let kept = shorten(&all, room);

            prop_assert!(size(&kept) <= room || kept.len() <= 3);
            prop_assert!(size(&all) > room || kept.len() == all.len());
            prop_assert!(matches!(kept[0], Message::User(_)));
            let prompt = all.iter().rfind(|message| matches!(message, Message::User(_))).unwrap();
            prop_assert!(kept.iter().any(|message| std::ptr::eq(*message, *prompt)));
            prop_assert_eq!(kept.last(), all.last());
            for pair in kept.windows(2) {
                let call = match pair[0] {
                    Message::Assistant(parts) => parts.iter().find_map(|p| if let Part::Call(c) = p { Some(&c.id) } else { None }),
                    _ => None,
                };
                let result = if let Message::ToolResults(results) = pair[1] { Some(&results[0].id) } else { None };
                prop_assert_eq!(call, result);
            }
        }
    }
}
