//! Asking what was spent, and the answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result, headline, millis, now_ms, parse_age};

/// Which part of the usage record to sum up, and how.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct UsageQuery {
    /// What each row stands for.
    pub by: UsageBy,
    /// Only what was spent from this time on, in milliseconds since the Unix epoch.
    pub since: u64,
}

/// What the rows of a [`UsageReport`] stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UsageBy {
    /// An agent.
    #[default]
    Agent,
    /// A model, or `none`.
    Model,
    /// The caller that owns the sessions, or `local` for one without a name.
    Caller,
    /// A day in UTC, such as `2026-03-14`.
    Day,
}

/// What was spent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct UsageReport {
    /// Days are in order. Other rows are by cost, the highest first.
    pub rows: Vec<UsageRow>,
}

/// What one agent, model, caller or day spent. A turn's children count under their own agents, and not under it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UsageRow {
    /// Its name.
    pub key: String,
    /// Turns that ran and have ended.
    pub turns: u64,
    /// Tokens read, cached ones included.
    pub input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
    /// US dollars, for the tokens whose price is known.
    pub cost_usd: f64,
}

impl UsageQuery {
    /// All that was ever spent, with a row for each of `by`.
    pub fn by(by: UsageBy) -> Self {
        Self { by, since: 0 }
    }

    /// Counts only from this time on, in milliseconds since the Unix epoch.
    #[must_use]
    pub fn with_since(self, since: u64) -> Self {
        Self { since, ..self }
    }

    /// A query as a person writes it.
    #[doc(hidden)]
    pub fn parse(by: Option<&str>, since: Option<&str>) -> Result<Self> {
        let by = by.map(|word| super::parse_at("by", &serde_json::Value::from(word))).transpose()?;
        Ok(Self { by: by.unwrap_or_default(), since: since.map_or(Ok(0), |text| parse_since(text, now_ms()))? })
    }
}

/// A smaller number is more likely an age without its unit than a time before 2001.
const EARLIEST_TIME: u64 = 1_000_000_000_000;

fn parse_since(text: &str, now: u64) -> Result<u64> {
    let age = || parse_age(text).ok().map(|age| now.saturating_sub(millis(age)));
    let time = || text.parse().ok().filter(|time| *time == 0 || *time >= EARLIEST_TIME);
    let date = || {
        let midnight: jiff::Timestamp = format!("{text}T00:00:00Z").parse().ok().filter(|_| text.contains('-'))?;
        Some(u64::try_from(midnight.as_millisecond()).unwrap_or(0))
    };
    age().or_else(time).or_else(date).ok_or_else(|| {
        Error::invalid(format!(
            "since: {:?} is not an age such as 7d, a date such as 2026-03-01, or a time in milliseconds",
            headline(text, 40)
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_is_an_age_a_date_or_a_time() {
        let now = 2 * EARLIEST_TIME;
        for (text, time) in [
            ("90s", Some(now - 90_000)),
            ("7d", Some(now - 604_800_000)),
            ("99999999d", Some(0)),
            ("1970-01-02", Some(86_400_000)),
            ("1700000000000", Some(1_700_000_000_000)),
            ("7", None),
            ("-1d", None),
            ("1w", None),
            ("語", None),
            ("", None),
        ] {
            assert_eq!(parse_since(text, now).ok(), time, "{text}");
        }
    }
}
