//! The parts of a request that a model may refuse, and how to tell from its words which one it was.
//!
//! No list of models could stay current, so the refusal itself is the only source.

use self::Lasts::{Always, Never, Unless};
use super::refusal::Refusal;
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
    /// The effort as a level of thinking. The other way is a budget.
    ThinkingLevel,
    /// The effort as a number of tokens to think for.
    ThinkingBudget,
    /// Native structured output.
    Schema,
    Tools,
    /// Forbidding calls to the tools that a request has.
    ToolChoice,
    /// Signatures and reasoning from earlier messages.
    State,
    /// A call that has no reasoning beside it.
    BareCalls,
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
    /// A message of images straight after tool results.
    ImagesAfterResults,
    /// Asking for caching once, for the whole request. The other way is a mark on its last block.
    AutoCache,
    /// Asking for caching at all.
    Cache,
    /// Naming the cache that a request belongs to.
    CacheKey,
    /// Chat Completions, where the same service may have the model on Responses.
    ChatRoute,
    /// Responses, for a provider that is set to Chat Completions.
    ResponsesRoute,
}

/// Whether a feature that was refused once is left out of the model's later requests.
#[derive(Clone, Copy)]
enum Lasts {
    Always,
    /// It depends on the history, the schema or the budget that this request happened to have.
    Never,
    /// If it is refused as such, with none of these words, which show that only this use of it is.
    Unless(&'static [&'static str]),
}

/// A parameter may be refused only beside another.
const PLAIN: Lasts = Unless(&["both", "thinking"]);

/// The words that point to each feature. Where a refusal names two, the earlier row goes first.
const SIGNS: [(Feature, Lasts, &[&str]); 26] = [
    (Feature::AutoCache, Always, &["cache_control"]),
    (Feature::Cache, Always, &["cache_control", "prompt caching"]),
    (Feature::CacheKey, Always, &["prompt_cache_key"]),
    (Feature::TopK, PLAIN, &["top_k", "topk"]),
    (Feature::TopP, PLAIN, &["top_p", "topp"]),
    (Feature::Temperature, PLAIN, &["temperature"]),
    (Feature::StreamOptions, PLAIN, &["stream_options", "include_usage"]),
    (Feature::TokenField, PLAIN, &["max_tokens", "max_completion_tokens"]),
    (Feature::RoomyLimit, Always, &["max_tokens"]),
    (Feature::BudgetLimit, Never, &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"]),
    (Feature::Thinking, Unless(&[]), &["adaptive", "summary", "summaries"]),
    (Feature::ThinkingLevel, Unless(&[]), &["thinking level", "thinking_level", "thinkinglevel"]),
    (Feature::MaxEffort, Unless(&[]), EFFORT_SIGNS),
    (Feature::Effort, Unless(&["value", "level", "tools"]), EFFORT_SIGNS),
    (Feature::ReasoningWithTools, PLAIN, &["reasoning_effort"]),
    (Feature::EncryptedReasoning, PLAIN, &["include", "encrypted content is not supported"]),
    (Feature::FreeIds, Always, &["tool call id"]),
    (Feature::ImagesAfterResults, Always, &["after role 'tool'", "alternate"]),
    (Feature::Schema, Never, SCHEMA_SIGNS),
    (
        Feature::Tools,
        Always,
        &["not support tools", "tools is not supported", "function calling is not enabled", "enable-auto-tool-choice"],
    ),
    (Feature::ToolChoice, PLAIN, &["tool_choice", "toolconfig", "tool_config"]),
    (Feature::Detail, Never, &["detail", "media_resolution", "mediaresolution", "media resolution"]),
    (Feature::Stop, PLAIN, &["stop", "stop_sequences", "stopsequences"]),
    (
        Feature::BareCalls,
        Always,
        &["must be passed back", "missing `reasoning_content`", "reasoning_content is missing"],
    ),
    (
        Feature::State,
        Unless(&["signature", "block", "blocks", "encrypted", "item"]),
        &["thinking", "signature", "reasoning", "reasoning_content", "encrypted content", "phase"],
    ),
    (Feature::ThinkingBudget, Unless(&[]), &["budget_tokens", "thinking"]),
];

const EFFORT_SIGNS: &[&str] = &[
    "effort",
    "reasoning_effort",
    "thinking budget",
    "thinking_budget",
    "thinkingbudget",
    "think",
    "support thinking",
];

const SCHEMA_SIGNS: &[&str] = &[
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
    // The schema is legal, and more than the service can turn into a grammar.
    "grammar",
    "optional parameters",
    "union types",
    "too complex",
    "too many states",
];

/// The words that send a request from one of OpenAI's formats to the other. They go before all other signs, which
/// they often come with.
const ROUTE_SIGNS: [(Feature, Lasts, &[&str]); 2] = [
    (Feature::ChatRoute, Always, &["v1/responses", "responses api", "does not support 'none'"]),
    // What `providerSpecific` has was meant for Chat Completions.
    (Feature::ResponsesRoute, Never, &["unknown parameter"]),
];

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
        let message = refusal.message.to_lowercase();
        let unsupported = UNSUPPORTED.iter().any(|word| message.contains(word));
        let find = |rows: &[(Feature, Lasts, &[&str])], text: &str| {
            // A token limit that is merely too high is the caller's to change.
            let mut rows = rows.iter().filter(|row| self.has(row.0) && (unsupported || row.0 != Feature::TokenField));
            rows.find(|(.., signs)| signs.iter().any(|sign| names(text, sign))).map(|row| (row.0, row.1))
        };
        let (feature, lasts) = match refusal.reason() {
            Reason::RequestRefused => (find(&ROUTE_SIGNS, &message))
                .or_else(|| find(&SIGNS, refusal.param.as_deref()?))
                .or_else(|| find(&SIGNS, &message))?,
            // A proxy may pass on the advice to use a route that it does not have.
            Reason::NotFound if self.has(Feature::ResponsesRoute) => (Feature::ResponsesRoute, Always),
            Reason::NotFound => find(&ROUTE_SIGNS, &message)?,
            // Some servers count the limit as part of the request.
            Reason::ContextOverflow if self.has(Feature::BudgetLimit) => (Feature::BudgetLimit, Never),
            Reason::ContextOverflow if self.has(Feature::RoomyLimit) && names(&message, "max_tokens") => {
                (Feature::RoomyLimit, Never)
            }
            _ => return None,
        };
        let is_lasting = match lasts {
            Always => true,
            Never => false,
            Unless(words) => unsupported && !words.iter().any(|word| names(&message, word)),
        };
        Some((feature, is_lasting))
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
