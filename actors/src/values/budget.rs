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
    /// US dollars, by the configured prices.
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
}

impl Price {
    /// A price for a million tokens in and a million out.
    pub fn new(input_per_million: f64, output_per_million: f64) -> Self {
        Self { input_per_million, output_per_million }
    }

    pub(crate) fn check(&self, model: &str) -> Result<()> {
        if [self.input_per_million, self.output_per_million].iter().all(|price| (0.0..1e12).contains(price)) {
            return Ok(());
        }
        Err(Error::config(format!(
            "prices.{model}: a price is US dollars for a million tokens, and cannot be negative"
        )))
    }

    pub(crate) fn of(&self, usage: Usage) -> f64 {
        (usage.input_tokens as f64 * self.input_per_million + usage.output_tokens as f64 * self.output_per_million)
            / 1e6
    }
}
