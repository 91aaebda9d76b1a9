//! The five wire formats. Each writes a request body and reads a stream, and does nothing else.

pub(super) mod anthropic;
pub(super) mod chat;
pub(super) mod gemini;
pub(super) mod ollama;
pub(super) mod responses;

use std::borrow::Cow;

use callboard_actors::{StopReason, model::Answer};
use serde::Deserialize;

use super::fault::Fault;

/// Reads one response.
pub(super) trait Decoder: Send {
    /// Takes the next JSON document.
    fn document(&mut self, json: &[u8], answer: &mut Answer) -> Result<(), Fault>;

    /// Whether the format's last event has come.
    fn is_done(&self) -> bool;

    /// Hands over what was held back. `None` means that the response stopped short.
    fn finish(&mut self, answer: &mut Answer) -> Option<StopReason>;
}

/// A string that is borrowed from the document unless it has escapes. Inside an `Option`, a bare `Cow` never borrows.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text, or none as the empty string.
fn text<'a>(text: &'a Option<Text<'_>>) -> &'a str {
    text.as_ref().map_or("", |text| &text.0)
}

/// A service's own word for why it stopped. One that means something else in a turn, such as `running`, is marked.
fn stop_reason(word: &str) -> StopReason {
    use StopReason::{ContentFilter, EndTurn, MaxTokens, Other, Refusal};
    match StopReason::from(word) {
        reason @ (EndTurn | MaxTokens | ContentFilter | Refusal | Other(_)) => reason,
        _ => Other(format!("provider_{word}")),
    }
}
