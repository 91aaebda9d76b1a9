//! Messages as the conventions' JSON, within a size.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::{Message, Part, TurnInput};

/// How much of one text is kept.
const TEXT_BYTES: usize = 8 << 10;
/// How much of a conversation is kept, counted from its end.
const CONVERSATION_BYTES: usize = 32 << 10;

pub(super) fn cut(text: &str) -> Cow<'_, str> {
    match text.split_at(text.floor_char_boundary(TEXT_BYTES)) {
        (whole, "") => whole.into(),
        (kept, _) => format!("{kept}…").into(),
    }
}

pub(super) fn text(text: &str) -> Value {
    json!({"type": "text", "content": cut(text)})
}

/// Images and files are only named.
fn prompt(input: &TurnInput) -> Vec<Value> {
    let attached = input.attachments.iter().map(|attachment| text(&attachment.placeholder()));
    std::iter::once(text(&input.prompt)).chain(attached).collect()
}

/// A provider's own state is left out.
pub(super) fn part(part: &Part) -> Option<Value> {
    match part {
        Part::Text(said) => Some(text(said)),
        Part::Call(call) => {
            let json = call.arguments.to_string();
            let arguments = if json.len() > TEXT_BYTES { cut(&json).into() } else { call.arguments.clone() };
            Some(json!({"type": "tool_call", "id": cut(&call.id), "name": cut(&call.name), "arguments": arguments}))
        }
        Part::Opaque(_) => None,
    }
}

/// The value of `gen_ai.input.messages`.
pub(super) fn input(messages: &[&Message]) -> String {
    let (mut room, mut kept) = (CONVERSATION_BYTES, Vec::new());
    for message in messages.iter().rev() {
        let (role, parts) = match message {
            Message::User(input) => ("user", prompt(input)),
            Message::Assistant(parts) => ("assistant", parts.iter().filter_map(part).collect()),
            Message::ToolResults(results) => {
                let answers = results.iter().map(
                    |result| json!({"type": "tool_call_response", "id": cut(&result.id), "response": cut(&result.text)}),
                );
                ("tool", answers.collect())
            }
        };
        kept.push(json!({"role": role, "parts": fitting(parts, &mut room)}));
        if room == 0 {
            break;
        }
    }
    kept.reverse();
    Value::from(kept).to_string()
}

/// The value of `gen_ai.output.messages`.
pub(super) fn output(parts: impl IntoIterator<Item = Value>, finish_reason: &str) -> String {
    let mut room = CONVERSATION_BYTES;
    json!([{"role": "assistant", "parts": fitting(parts, &mut room), "finish_reason": finish_reason}]).to_string()
}

/// `parts` up to and with the one that uses up the `room`.
fn fitting(parts: impl IntoIterator<Item = Value>, room: &mut usize) -> Vec<Value> {
    let fits = |part: &Value| std::mem::replace(room, room.saturating_sub(part.to_string().len())) > 0;
    parts.into_iter().take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_conversation_keeps_its_end_and_stays_json() {
        let prompt = |number: usize| Message::User(TurnInput::new(format!("{number} {}", "語".repeat(9000))).into());
        let messages: Vec<_> = (0..100).map(prompt).collect();
        let json = input(&messages.iter().collect::<Vec<_>>());
        assert!(json.len() < CONVERSATION_BYTES + 2 * TEXT_BYTES);
        let kept: Vec<Value> = serde_json::from_str(&json).unwrap();
        let last = kept.last().unwrap()["parts"][0]["content"].as_str().unwrap();
        assert!(last.starts_with("99 語") && last.ends_with('…'));
    }
}
