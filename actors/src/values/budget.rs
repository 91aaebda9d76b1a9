use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result, Usage};

/// What a turn and all that it starts may spend. It is checked whenever an agent reports usage, so calls that are
/// under way can pass it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Input and output tokens together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    /// US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
}

impl Budget {
    pub(crate) fn check(&self) -> Result<()> {
        if self.max_tokens == Some(0) {
            return Err(Error::invalid("budget.maxTokens is 0; it must be at least 1"));
        }
        if self.max_cost_usd.is_some_and(|cost| cost.is_nan() || cost <= 0.0) {
            return Err(Error::invalid("budget.maxCostUsd must be above 0"));
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn tokens_left(&self, used: Usage) -> Option<u64> {
        Some(self.max_tokens?.saturating_sub(used.input_tokens).saturating_sub(used.output_tokens))
    }

    /// What is left of it.
    pub(crate) fn less(self, used: Usage, cost_usd: f64) -> Self {
        Self { max_tokens: self.tokens_left(used), max_cost_usd: self.max_cost_usd.map(|most| most - cost_usd) }
    }

    /// The tighter of each bound.
    pub(crate) fn within(self, other: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.into_iter().chain(other.max_tokens).min(),
            max_cost_usd: self.max_cost_usd.into_iter().chain(other.max_cost_usd).reduce(f64::min),
        }
    }

    pub(crate) fn is_spent(&self, used: Usage, cost_usd: f64) -> bool {
        self.tokens_left(used) == Some(0) || self.max_cost_usd.is_some_and(|most| cost_usd >= most)
    }
}

/// What a model costs, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For a million input tokens.
    pub input_per_million: f64,
    /// For a million output tokens.
    pub output_per_million: f64,
    /// For a million input tokens that are read from a cache. Otherwise they cost as much as any input.
    #[serde(default)]
    pub cache_read_per_million: Option<f64>,
    /// For a million input tokens that are written to a cache. Otherwise they cost as much as any input.
    #[serde(default)]
    pub cache_write_per_million: Option<f64>,
}

impl Price {
    /// A price for a million tokens in and a million out.
    pub fn new(input_per_million: f64, output_per_million: f64) -> Self {
        Self { input_per_million, output_per_million, cache_read_per_million: None, cache_write_per_million: None }
    }

    /// Sets the price of a million tokens that are `read` from a cache, and of a million that are `written` to one.
    #[must_use]
    pub fn with_cache(self, read: f64, written: f64) -> Self {
        Self { cache_read_per_million: Some(read), cache_write_per_million: Some(written), ..self }
    }

    /// The rates of fresh input, cache reads, cache writes and output.
    fn rates(&self) -> [f64; 4] {
        let (input, read, written) =
            (self.input_per_million, self.cache_read_per_million, self.cache_write_per_million);
        [input, read.unwrap_or(input), written.unwrap_or(input), self.output_per_million]
    }

    pub(crate) fn check(&self, model: &str) -> Result<()> {
        if self.rates().iter().all(|price| (0.0..1e12).contains(price)) {
            return Ok(());
        }
        Err(Error::config(format!(
            "prices.{model}: a price is US dollars for a million tokens, and cannot be negative"
        )))
    }

    pub(crate) fn of(&self, usage: Usage) -> f64 {
        let (read, written) = (usage.cached_input_tokens, usage.cache_write_tokens);
        let counts =
            [usage.input_tokens.saturating_sub(read).saturating_sub(written), read, written, usage.output_tokens];
        counts.into_iter().zip(self.rates()).map(|(count, rate)| count as f64 * rate).sum::<f64>() / 1e6
    }
}
