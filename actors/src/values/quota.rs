//! The bounds on one caller's work.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use super::{Error, Reason};

/// What a [`Caller`](crate::Caller) may run and spend, in all the processes on a store together. Past it, work fails
/// with the reason `quota_exceeded`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Quota {
    /// Turns that may be running or queued at once. The turns that they start count too, and wait for room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent: Option<u32>,
    /// US dollars that may be spent from one midnight to the next, in UTC.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "dollars")]
    #[schemars(range(min = 0))]
    pub max_cost_usd_per_day: Option<f64>,
}

impl Quota {
    /// Bounds the turns that are running or queued at once.
    #[must_use]
    pub fn with_max_concurrent(self, turns: u32) -> Self {
        Self { max_concurrent: Some(turns), ..self }
    }

    /// Bounds the US dollars that are spent in a day.
    #[must_use]
    pub fn with_max_cost_usd_per_day(self, usd: f64) -> Self {
        Self { max_cost_usd_per_day: Some(usd), ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The same in numbers that JSON can hold, so that it is stored as it is meant. What is no number allows nothing.
    pub(crate) fn finite(self) -> Self {
        let finite = |usd: f64| if usd.is_nan() { 0.0 } else { usd.clamp(0.0, f64::MAX) };
        Self { max_cost_usd_per_day: self.max_cost_usd_per_day.map(finite), ..self }
    }
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(usd) if usd < 0.0 => Err(D::Error::custom("maxCostUsdPerDay cannot be negative")),
        usd => Ok(usd),
    }
}

impl Error {
    /// It is the one refusal of a quota that is retryable.
    #[doc(hidden)]
    pub fn too_many_turns(most: u32) -> Self {
        let message = format!(
            "this caller is at its quota of turns running or queued (maxConcurrent is {most}); wait for one to end, or \
             cancel one"
        );
        Reason::QuotaExceeded.error(message).retryable(true)
    }

    pub(crate) fn day_is_spent(spent: f64, most: f64) -> Self {
        Reason::QuotaExceeded.error(format!(
            "this caller has spent ${spent:.4} today, and its quota is ${most} (maxCostUsdPerDay); go on after \
             midnight UTC, or have the quota raised"
        ))
    }
}
