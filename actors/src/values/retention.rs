//! Which sessions to remove, and what came of it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result, SessionId, headline};

const DAY_SECONDS: u64 = 86_400;

/// How long sessions are kept. Those that are running, waiting or have unapplied changes always are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// Removes the sessions in which nothing has happened for this many days.
    pub max_age_days: Option<f64>,
    /// Removes the oldest sessions while the store holds more than this.
    #[schemars(range(min = 1))]
    pub max_bytes: Option<u64>,
}

impl Retention {
    /// Removes the sessions in which nothing has happened for this long.
    #[must_use]
    pub fn with_max_age(self, age: Duration) -> Self {
        Self { max_age_days: Some(age.as_secs_f64() / DAY_SECONDS as f64), ..self }
    }

    /// Removes the oldest sessions while the store holds more than this.
    #[must_use]
    pub fn with_max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Zero often stands for "no limit", and here it would remove everything.
    pub(crate) fn check(&self) -> Result<()> {
        let key = match self {
            Self { max_age_days: Some(days), .. } if days.is_nan() || *days <= 0.0 => "maxAgeDays",
            Self { max_bytes: Some(0), .. } => "maxBytes",
            _ => return Ok(()),
        };
        Err(Error::config(format!("retention.{key} must be above 0; leave it out for no limit")))
    }

    pub(crate) fn max_age(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.max_age_days? * DAY_SECONDS as f64).ok()
    }
}

/// The sessions that [`Runtime::prune`](crate::Runtime::prune) removes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Prune {
    /// Those in which nothing has happened for this long.
    pub older_than: Duration,
    /// Whether only to say which they are.
    pub dry_run: bool,
}

impl Prune {
    /// Those in which nothing has happened for `age`.
    pub fn older_than(age: Duration) -> Self {
        Self { older_than: age, dry_run: false }
    }

    /// Only says which they are.
    #[must_use]
    pub fn with_dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What was pruned, or would be.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pruned {
    /// The sessions, and those that they started.
    pub removed: Vec<SessionId>,
    /// How many that are old enough were kept, since they are still needed.
    pub kept: u64,
    /// Whether nothing was really removed.
    pub dry_run: bool,
    /// Why some space was not given back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A whole number with `s`, `m`, `h` or `d`.
#[doc(hidden)]
pub fn parse_age(text: &str) -> Result<Duration> {
    let seconds = |(unit, seconds): (char, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
    let age = [('s', 1), ('m', 60), ('h', 3600), ('d', DAY_SECONDS)].into_iter().find_map(seconds);
    age.map(Duration::from_secs).ok_or_else(|| {
        Error::invalid(format!(
            "{:?} is not an age; give a whole number with s, m, h or d, as in 30d",
            headline(text, 40)
        ))
    })
}
