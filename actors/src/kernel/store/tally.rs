//! The usage record. It is written with the journal entries that it sums up, and is no part of any session.

use serde::{Deserialize, Serialize};

use crate::Usage;

const SECOND_MS: u64 = 1000;
/// What old tallies are folded into.
pub const HOUR_MS: u64 = 3_600_000;
/// A day of UTC, which Unix time gives no leap seconds.
pub const DAY_MS: u64 = 24 * HOUR_MS;

/// Whose spending, on what and when.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    /// The owner of the session, or nothing for a caller without a name.
    pub caller: String,
    /// The start of the second, hour or day.
    pub at: u64,
    /// The session's agent.
    pub agent_id: String,
    /// The model, or nothing.
    pub model: String,
}

/// What turns spent themselves, without their children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Amount {
    /// Turns that ran and have ended.
    pub turns: u64,
    /// Tokens read.
    pub input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
    /// US dollars.
    pub cost_usd: f64,
}

/// One line of the record.
pub type Tally = (Account, Amount);

/// The start of the second that holds the time `at`.
pub(crate) fn second_of(at: u64) -> u64 {
    at - at % SECOND_MS
}

impl Amount {
    pub(crate) fn of(usage: Usage, cost_usd: Option<f64>) -> Self {
        // The numbers come from outside. These bounds are far above any real report, and keep sums within a database's.
        let [input_tokens, output_tokens] = [usage.input_tokens, usage.output_tokens].map(|count| count.min(1 << 40));
        let cost_usd = cost_usd.filter(|usd| *usd > 0.0).map_or(0.0, |usd| usd.min(1e12));
        Self { turns: 0, input_tokens, output_tokens, cost_usd }
    }

    /// What it has beyond `part`.
    pub(crate) fn less(self, part: Self) -> Self {
        Self {
            turns: self.turns.saturating_sub(part.turns),
            input_tokens: self.input_tokens.saturating_sub(part.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(part.output_tokens),
            cost_usd: (self.cost_usd - part.cost_usd).max(0.0),
        }
    }
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, more: Self) {
        self.turns += more.turns;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost_usd += more.cost_usd;
    }
}
