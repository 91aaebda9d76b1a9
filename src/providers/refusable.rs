//! The parts of a request that a model may refuse, and how to tell from its words which one it was.
//!
//! No list of models could stay current, so the refusal itself is the only source.

use super::fault::Refusal;
use crate::Reason;

/// Something a request can do without, or do another way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Feature {
    Temperature,
    TopP,
    TopK,
    Stop,
    Detail,
    /// The effort `max`, which only some models have.
    MaxEffort,
    Effort,
    /// Asking for the thinking that an effort brings to be done and shown.
    Thinking,
    /// Native structured output.
    Schema,
    Tools,
    /// Signatures and reasoning from earlier messages.
    State,
    /// Asking for usage in the stream.
    StreamOptions,
    /// Asking for reasoning that can be sent back.
    EncryptedReasoning,
    /// The likelier of the two names for the token limit.
    TokenField,
    /// Our own token limit, for a service that demands one.
    RoomyLimit,
    /// A token limit that only the budget set.
    BudgetLimit,
    /// Reasoning in a request that has tools.
    ReasoningWithTools,
    /// Call ids other than nine letters and digits.
    FreeIds,
    /// A prompt straight after tool results.
    PromptAfterResults,
    /// Images in the results of tools.
    ResultImages,
}

/// The words that point to each feature. Where a refusal names two, the earlier row goes first.
const SIGNS: [(Feature, &[&str]); 20] = [
    (Feature::TopK, &["top_k", "topk"]),
    (Feature::TopP, &["top_p", "topp"]),
    (Feature::Temperature, &["temperature"]),
    (Feature::StreamOptions, &["stream_options", "include_usage"]),
    (Feature::TokenField, &["max_tokens", "max_completion_tokens"]),
    (Feature::RoomyLimit, &["max_tokens"]),
    (Feature::BudgetLimit, &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"]),
    (Feature::Thinking, &["adaptive", "summary", "summaries"]),
    (Feature::MaxEffort, EFFORT_SIGNS),
    (Feature::Effort, EFFORT_SIGNS),
    (Feature::ReasoningWithTools, &["reasoning_effort"]),
    (Feature::EncryptedReasoning, &["include", "encrypted content is not supported"]),
    (Feature::FreeIds, &["tool call id"]),
    (Feature::PromptAfterResults, &["after role 'tool'"]),
    (
        Feature::Schema,
        &[
            "response_format",
            "json_schema",
            "text.format",
            "output_config",
            "output format",
            "response_json_schema",
            "responsejsonschema",
            "response mime type",
            "json mode",
            "structured outputs",
            "schema in format",
        ],
    ),
    (
        Feature::Tools,
        &["not support tools", "tools is not supported", "function calling is not enabled", "enable-auto-tool-choice"],
    ),
    (Feature::Detail, &["detail", "media_resolution", "mediaresolution", "media resolution"]),
    (Feature::ResultImages, &["image", "images", "image_url", "input_image"]),
    (Feature::Stop, &["stop", "stop_sequences", "stopsequences"]),
    (Feature::State, &["thinking", "signature", "reasoning", "reasoning_content", "encrypted content", "phase"]),
];

const EFFORT_SIGNS: &[&str] =
    &["effort", "reasoning_effort", "thinking level", "thinking_level", "thinkinglevel", "think", "support thinking"];

/// Words that refuse a feature as such, not one value of it.
const UNSUPPORTED: [&str; 8] =
    ["support", "deprecated", "not permitted", "unknown", "unrecognized", "not enabled", "not allowed", "extra input"];

/// A set of features.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Features(u32);

impl Features {
    pub(super) fn has(self, feature: Feature) -> bool {
        self.0 & (1 << feature as u32) != 0
    }

    pub(super) fn add(&mut self, feature: Feature) {
        self.0 |= 1 << feature as u32;
    }

    /// The one of these that `refusal` complains of, and whether it would be refused in any request to the model.
    pub(super) fn blamed(self, refusal: &Refusal) -> Option<(Feature, bool)> {
        match refusal.class().0 {
            Reason::RequestRefused => {}
            // Some servers count the limit as part of the request.
            Reason::ContextOverflow if self.has(Feature::BudgetLimit) => return Some((Feature::BudgetLimit, false)),
            _ => return None,
        }
        let message = refusal.message.to_lowercase();
        let unsupported = UNSUPPORTED.iter().any(|word| message.contains(word));
        let find = |text: &str| {
            // A token limit that is merely too high is the caller's to change.
            let candidates = SIGNS.iter().filter(|(feature, _)| unsupported || *feature != Feature::TokenField);
            candidates.filter(|(feature, _)| self.has(*feature)).find(|(_, signs)| signs.iter().any(|s| names(text, s)))
        };
        let (feature, _) = refusal.param.as_deref().and_then(find).or_else(|| find(&message))?;
        let lasting = match feature {
            Feature::FreeIds | Feature::PromptAfterResults | Feature::RoomyLimit | Feature::Tools => true,
            // These depend on the history, the schema, the level or the budget that this request happened to have.
            Feature::Effort
            | Feature::State
            | Feature::Schema
            | Feature::Detail
            | Feature::ResultImages
            | Feature::BudgetLimit => false,
            _ => unsupported && !message.contains("both") && !message.contains("thinking"),
        };
        Some((*feature, lasting))
    }
}

/// Whether `text` has `name` as a whole word.
fn names(text: &str, name: &str) -> bool {
    let word = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(name).any(|(at, _)| !text[..at].ends_with(word) && !text[at + name.len()..].starts_with(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Feature::*, *};

    #[test]
    fn a_refusal_is_traced_to_a_feature_that_was_sent() {
        let mut sent = Features::default();
        [Temperature, TopP, Stop, TokenField, StreamOptions].into_iter().for_each(|feature| sent.add(feature));
        let report = json!({"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted",
            "input": {"temperature": 1}}]});
        let cases = [
            (json!("Unsupported value: 'temperature' does not support 0.2"), Some((Temperature, true))),
            (json!("temperature: range is 0..1"), Some((Temperature, false))),
            (json!("`temperature` and `top_p` cannot both be specified"), Some((TopP, false))),
            (json!("'max_tokens' is not supported. Use 'max_completion_tokens'"), Some((TokenField, true))),
            (json!("max_tokens must be at most 4096"), None),
            (json!("top_k is not supported"), None),
            (json!("the model stopped"), None),
            (report, Some((StreamOptions, true))),
        ];
        for (message, expected) in cases {
            let refusal = Refusal::from_body(400, json!({"message": message}).to_string().as_bytes());
            assert_eq!(sent.blamed(&refusal), expected, "{message}");
        }
    }
}
