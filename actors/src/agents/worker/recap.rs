//! What a worker is sent: the prompt, with our transcript if the worker has lost its own.

use std::{fmt::Write, sync::Arc};

use crate::{Attachment, Message, Part, Result, Turn, TurnInput, headline};

/// About 50,000 tokens, which leaves most of an agent's context free.
const MAX_RECAP_BYTES: usize = 200_000;

/// `lost` is why the worker's own context is gone, if it is.
pub(super) async fn input(worker: &str, turn: &Turn, lost: Option<&str>) -> Result<Arc<TurnInput>> {
    let mut input = turn.input().clone();
    if let Some(schema) = &turn.input().output_schema {
        let instruction = format!("Reply with only one JSON value that matches this JSON Schema:\n{schema}");
        Arc::make_mut(&mut input).attachments.push(Attachment::text(instruction));
    }
    if let Some(cause) = lost {
        let (transcript, whole) = transcript(&turn.history().await?, MAX_RECAP_BYTES);
        let extent = if whole { "" } else { "the latest part of " };
        let is_hand_over = cause == super::opening::HANDED_OVER;
        if !is_hand_over || !whole {
            turn.warn(format!(
                "worker {worker:?} lost its context for this session ({cause}), so it started afresh from {extent}\
                 Callboard's transcript, which holds prompts, answers and the titles of tool calls"
            ));
        }
        let opening = if is_hand_over { "You take over from another agent" } else { "You were restarted" };
        Arc::make_mut(&mut input).prompt = format!(
            "{opening}. Below is {extent}the conversation so far, as context only: do not repeat anything \
             in it.\n<transcript>\n{transcript}</transcript>\n\nThe new message:\n{}",
            turn.prompt()
        );
    }
    Ok(input)
}

/// The end of the conversation as text, and whether that is all of it.
fn transcript(history: &[Message], limit: usize) -> (String, bool) {
    let (mut pieces, mut room) = (Vec::new(), limit);
    for message in history.iter().rev() {
        let mut piece = render(message);
        let fits = piece.len() <= room;
        let piece = piece.split_off(piece.ceil_char_boundary(piece.len().saturating_sub(room)));
        room -= piece.len();
        pieces.push(piece);
        if !fits {
            return (pieces.into_iter().rev().collect(), false);
        }
    }
    (pieces.into_iter().rev().collect(), true)
}

fn render(message: &Message) -> String {
    let mut text = String::new();
    match message {
        Message::User(input) => {
            let _ = writeln!(text, "User: {}", input.prompt);
            for attachment in &input.attachments {
                let shown = if let Attachment::Text { text } = attachment { text } else { "[an attachment]" };
                let _ = writeln!(text, "{shown}");
            }
        }
        Message::Assistant(parts) => {
            for part in parts {
                let _ = match part {
                    Part::Text(said) => writeln!(text, "Assistant: {said}"),
                    Part::Call(call) => writeln!(text, "[tool call: {}]", headline(&call.name, 200)),
                    Part::Opaque(_) => Ok(()),
                };
            }
        }
        Message::ToolResults(results) => {
            for result in results.iter().filter(|result| result.is_error) {
                let _ = writeln!(text, "[{} failed: {}]", headline(&result.name, 200), headline(&result.text, 200));
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_conversation_keeps_its_end_and_says_so() {
        let history =
            [Message::User(Arc::new(TurnInput::new("éé"))), Message::Assistant(vec![Part::Text("ok".into())])];
        assert_eq!(transcript(&history, 25), ("User: éé\nAssistant: ok\n".into(), true));
        assert_eq!(transcript(&history, 18), ("é\nAssistant: ok\n".into(), false));
    }
}
