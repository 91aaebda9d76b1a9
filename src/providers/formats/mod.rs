//! The five wire formats. Each writes a request body and reads a stream, and does nothing else.

pub(super) mod anthropic;
pub(super) mod chat;
pub(super) mod gemini;
pub(super) mod ollama;
pub(super) mod responses;

use std::borrow::Cow;

use callboard_actors::{StopReason, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::{fault::Fault, intake::Intake, tariff::Bill};

/// Reads one response.
pub(super) trait Decoder: Send {
    /// Takes the next JSON document.
    fn document(&mut self, json: &[u8], intake: &mut Intake) -> Result<(), Fault>;

    /// Takes `[DONE]`, which gateways add to formats that have no such event too.
    fn close(&mut self) {}

    /// Whether the format's last event has come.
    fn is_done(&self) -> bool;

    /// Hands over what was held back. `None` means that the response stopped short.
    fn finish(&mut self, intake: &mut Intake) -> Option<StopReason>;

    /// The field to send the same request again with, if the service has more of this answer.
    fn sequel(&mut self) -> Option<(&'static str, String)> {
        None
    }
}

/// A string that is borrowed from the document unless it has escapes. Inside an `Option`, a bare `Cow` never borrows.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text, or none as the empty string.
fn text<'a>(text: &'a Option<Text<'_>>) -> &'a str {
    text.as_ref().map_or("", |text| &text.0)
}

/// Fails if `error` is one. Gateways put an empty one in every event.
fn check(error: Option<&Value>) -> Result<(), Fault> {
    let is_empty = |error: &Value| match error {
        Value::Object(members) => members.values().all(|value| value.is_null() || value == "" || value == 0),
        other => other.is_null() || other == "" || other == false,
    };
    error.filter(|error| !is_empty(error)).map_or(Ok(()), |error| Err(Fault::in_stream(error)))
}

/// The count at the first of `places` that has one. Some servers write a count as a fraction.
fn count(usage: &Value, places: &[&str]) -> u64 {
    let number = |value: &Value| value.as_u64().or(value.as_f64().map(|number| number as u64));
    // `Value::pointer` would allocate for each step, and this runs for every answer.
    let at = |place: &str| place.split('/').skip(1).try_fold(usage, |value, key| value.get(key));
    places.iter().find_map(|place| number(at(place)?)).unwrap_or(0)
}

/// Reads the `usage` of either of OpenAI's formats, with the fields that DeepSeek, Moonshot, OpenRouter and
/// Perplexity add.
fn openai_bill(usage: &Value) -> Bill {
    const READ: [&str; 4] = [
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
    ];
    const WRITTEN: [&str; 3] = [
        "/prompt_tokens_details/cache_write_tokens",
        "/input_tokens_details/cache_write_tokens",
        "/cache_creation_input_tokens",
    ];
    let input = count(usage, &["/prompt_tokens", "/input_tokens"]);
    let output = count(usage, &["/completion_tokens", "/output_tokens"]);
    // With the user's own key for the vendor, a router charges only its fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    let charged = usage["cost"].as_f64().or(usage["cost"]["total_cost"].as_f64());
    Bill {
        usage: Usage::new(input, output).with_cache(count(usage, &READ), count(usage, &WRITTEN)),
        charged: charged.map(|cost| cost + upstream.unwrap_or_default()),
        ..Bill::default()
    }
}

/// A service's own word for why it stopped. One that means something else in a turn, such as `running`, is marked.
fn stop_reason(word: &str) -> StopReason {
    use StopReason::{ContentFilter, EndTurn, MaxTokens, Other, Refusal};
    match StopReason::from(word) {
        reason @ (EndTurn | MaxTokens | ContentFilter | Refusal | Other(_)) => reason,
        _ => Other(format!("provider_{word}")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_count_is_taken_from_the_first_place_that_has_one() {
        let usage = serde_json::json!({"none": null, "plain": 3, "details": {"cached": 7.0}});
        assert_eq!(super::count(&usage, &["/none", "/plain/cached", "/details/cached", "/plain"]), 7);
        assert_eq!(super::count(&usage, &["/missing", "/details"]), 0);
    }
}
