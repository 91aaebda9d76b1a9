//! What callers ask about sessions. The serialized forms are the arguments of the MCP tools.

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{SessionId, SessionStatus, TurnId, millis};

/// Which turn of a session to show, and how long to wait for it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct StatusQuery {
    /// The turn. With none, the latest.
    pub request_id: Option<TurnId>,
    /// Milliseconds to wait for it to end or to need a decision.
    pub wait_ms: u64,
    /// A `nextCursor`, for the next page of its text.
    pub cursor: Option<String>,
}

impl StatusQuery {
    /// Names the turn.
    #[must_use]
    pub fn with_request(self, turn: TurnId) -> Self {
        Self { request_id: Some(turn), ..self }
    }

    /// Waits up to this long for the turn.
    #[must_use]
    pub fn with_wait(self, wait: Duration) -> Self {
        Self { wait_ms: millis(wait), ..self }
    }

    /// Asks for the page at `cursor`.
    #[must_use]
    pub fn with_cursor(self, cursor: impl Into<String>) -> Self {
        Self { cursor: Some(cursor.into()), ..self }
    }
}

/// Which sessions to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ListQuery {
    /// Only this agent's.
    pub agent_id: Option<String>,
    /// How many: 20 by default, and at most 1,000 in one page.
    pub limit: Option<usize>,
    /// A `nextCursor` from the page before.
    pub cursor: Option<String>,
    /// Only those that stand so.
    pub status: Option<SessionStatus>,
    /// Only those that need a decision, or only those that do not.
    pub waiting: Option<bool>,
    /// Only those that work in this folder, or in one inside it.
    pub cwd: Option<PathBuf>,
    /// Only those with this text in their title, in any case.
    pub query: Option<String>,
    /// False leaves out the sessions that another started.
    pub children: Option<bool>,
    /// Only those whose last turn was a success, or only those whose last turn was none.
    pub success: Option<bool>,
    /// Only those with changes that were neither applied nor discarded.
    pub unapplied: bool,
    /// Only those whose id ends so.
    #[doc(hidden)]
    #[serde(skip)]
    pub id_end: Option<String>,
}

impl ListQuery {
    /// Lists only this agent's sessions.
    #[must_use]
    pub fn with_agent(self, agent_id: impl Into<String>) -> Self {
        Self { agent_id: Some(agent_id.into()), ..self }
    }

    /// Sets the size of the page.
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Asks for the page at `cursor`.
    #[must_use]
    pub fn with_cursor(self, cursor: impl Into<String>) -> Self {
        Self { cursor: Some(cursor.into()), ..self }
    }
}

/// Which sessions to wait for, and for how long.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WaitQuery {
    /// Up to 256 sessions.
    pub session_ids: Vec<SessionId>,
    /// How many of them must be done or need a decision.
    #[serde(default)]
    pub until: Until,
    /// Milliseconds after which the wait ends anyway. In the library the default is no limit.
    pub wait_ms: Option<u64>,
}

/// How many sessions end a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Until {
    /// One of them.
    #[default]
    Any,
    /// Every one.
    All,
}

impl WaitQuery {
    /// Waits for any of `sessions`.
    pub fn any(sessions: impl IntoIterator<Item = SessionId>) -> Self {
        Self { session_ids: sessions.into_iter().collect(), ..Self::default() }
    }

    /// Waits for all of `sessions`.
    pub fn all(sessions: impl IntoIterator<Item = SessionId>) -> Self {
        Self { until: Until::All, ..Self::any(sessions) }
    }

    /// Gives up after this long.
    #[must_use]
    pub fn with_wait(self, wait: Duration) -> Self {
        Self { wait_ms: Some(millis(wait)), ..self }
    }
}
