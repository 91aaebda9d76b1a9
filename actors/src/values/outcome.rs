use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, JsonObject, Reason};

/// Why a turn ended, or what it is waiting for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The agent finished its answer.
    #[default]
    EndTurn,
    /// The token limit cut the answer.
    MaxTokens,
    /// The agent used all its rounds.
    MaxTurns,
    /// A provider's filter stopped the answer.
    ContentFilter,
    /// The agent declined.
    Refusal,
    /// The turn's budget ran out.
    Budget,
    /// The caller cancelled it.
    Cancelled,
    /// The process that ran it went away.
    Interrupted,
    /// It failed.
    Error,
    /// Not done: it is queued or running.
    Running,
    /// Not done: it waits for a decision.
    Permission,
    /// A reason that Callboard passes through.
    #[serde(untagged)]
    Other(String),
}

impl From<&str> for StopReason {
    fn from(word: &str) -> Self {
        Self::deserialize(Value::from(word)).unwrap_or_else(|_| Self::Other(word.to_owned()))
    }
}

impl std::fmt::Display for StopReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Tokens used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
    /// Input tokens that were read from a cache.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub cached_input_tokens: u64,
    /// Input tokens that were written to a cache.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub cache_write_tokens: u64,
}

impl Usage {
    /// So many tokens in and out.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Says how many of the input tokens were `read` from a cache, and how many were `written` to one.
    #[must_use]
    pub fn with_cache(self, read: u64, written: u64) -> Self {
        let cached_input_tokens = read.min(self.input_tokens);
        Self { cached_input_tokens, cache_write_tokens: written.min(self.input_tokens - cached_input_tokens), ..self }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
    }
}

/// Everything about a turn's result except its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Outcome {
    /// Why the turn ended.
    pub stop_reason: StopReason,
    /// Tokens used, where the agent reports them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What the tokens cost in US dollars, where the price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The provider that answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The model that answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The answer as JSON, checked against the prompt's `outputSchema`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// What was left out, changed or lost on the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How many of the agent's requests for permission were denied.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub denied: u32,
    /// How many of those were denied because nobody answered.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub unanswered: u32,
    /// Whether it made requests and got none, so that it may have done nothing. Such a task is no success.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub denied_all: bool,
    /// Who cancelled it: a caller's name, or `local` or `remote` for one that has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<String>,
    /// What a worker did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Value>,
    /// Why the turn failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Error>,
    /// Fields that only some agents add.
    #[serde(flatten)]
    pub extra: JsonObject,
}

impl Outcome {
    /// Whether a turn that did not fail still left its job undone: it got no permission, or its check did not pass.
    #[doc(hidden)]
    pub fn fell_short(&self) -> bool {
        self.denied_all || self.receipt.as_ref().is_some_and(|receipt| receipt["check"]["passed"] == false)
    }

    /// Whether a turn that ended so did its job.
    pub(crate) fn is_success(&self) -> bool {
        self.failure.is_none() && self.stop_reason != StopReason::Cancelled && !self.fell_short()
    }

    #[cfg(test)]
    pub(crate) fn stopped(stop_reason: StopReason) -> Self {
        Self { stop_reason, ..Self::default() }
    }

    pub(crate) fn spend(&mut self, usage: Usage, cost_usd: Option<f64>) {
        *self.usage.get_or_insert_default() += usage;
        if let Some(cost) = cost_usd {
            *self.cost_usd.get_or_insert_default() += cost;
        }
    }

    /// This outcome, ended by `result`.
    pub(crate) fn ending(mut self, result: Result<StopReason, Error>) -> Self {
        self.stop_reason = match &result {
            Ok(reason) => reason.clone(),
            Err(error) if error.is(Reason::Interrupted) => StopReason::Interrupted,
            Err(_) => StopReason::Error,
        };
        self.failure = result.err();
        self
    }
}
