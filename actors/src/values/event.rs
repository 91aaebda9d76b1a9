use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    BackendStatus, Decision, JsonObject, Opaque, Outcome, Permission, PermissionId, SessionId, SessionInfo, ToolCall,
    ToolResult, TurnId, TurnInput, Usage, headline,
};

/// One line of a session's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Entry {
    /// Its place in the journal, counted from 1 with no gaps.
    pub seq: u64,
    /// When it was written, in milliseconds since the Unix epoch.
    pub at: u64,
    /// The turn it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<TurnId>,
    /// What happened.
    pub event: Event,
}

impl Entry {
    #[doc(hidden)]
    pub fn new(seq: u64, at: u64, request_id: Option<TurnId>, event: Event) -> Self {
        Self { seq, at, request_id, event }
    }
}

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// A prompt was accepted.
    Accepted(#[serde(with = "super::newer")] Arc<TurnInput>),
    /// The turn began to run.
    Started,
    /// More of the answer.
    #[non_exhaustive]
    Text {
        /// Where it starts in the turn's text, in bytes.
        offset: u64,
        /// The text.
        text: String,
    },
    /// More of the agent's reasoning.
    #[non_exhaustive]
    Thought {
        /// The text.
        text: String,
    },
    /// The agent's plan, whole.
    #[non_exhaustive]
    Plan {
        /// Its steps.
        steps: Vec<PlanStep>,
    },
    /// What the agent is doing now.
    #[non_exhaustive]
    Activity {
        /// A short phrase.
        text: String,
    },
    /// A tool was called.
    ToolCall(ToolCall),
    /// A tool call ended.
    ToolResult(ToolResult),
    /// State for the provider that made it.
    Opaque(Opaque),
    /// More tokens were used.
    #[non_exhaustive]
    Usage {
        /// How many.
        #[serde(flatten)]
        usage: Usage,
        /// What they cost in US dollars, where the price is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cost_usd: Option<f64>,
        /// The model that used them, where it is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        /// Whether a child of the turn used them, in whose journal they are too.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        delegated: bool,
    },
    /// Something was left out, changed or lost.
    #[non_exhaustive]
    Warning {
        /// What and why.
        text: String,
    },
    /// The turn waits for a decision.
    PermissionAsked(Permission),
    /// The decision was made.
    #[non_exhaustive]
    PermissionDecided {
        /// The question.
        permission_id: PermissionId,
        /// The answer.
        allow: bool,
        /// Why, if that was said.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// Who decided: a caller's name, or `local` or `remote` for one that has none. It is `nobody` if there was no
        /// terminal to ask on, and absent if the time ran out.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        /// Whether the approval holds for the rest of the session.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        remember: bool,
        /// Whether its asker took the question back, so that nobody denied it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        withdrawn: bool,
    },
    /// The agent kept a value for later turns.
    #[non_exhaustive]
    Memo {
        /// Its name.
        key: String,
        /// The value.
        value: Value,
    },
    /// The agent was given a prompt that came while the turn ran.
    #[non_exhaustive]
    Steered {
        /// The `requestId` under which that prompt was accepted.
        by: TurnId,
        /// How it reached the agent: `next_request`, `steering_method`, `next_prompt` or `cancel_and_prompt`.
        through: Cow<'static, str>,
    },
    /// Another session starts from the conversation so far.
    #[non_exhaustive]
    FollowedUp {
        /// That session.
        session_id: SessionId,
    },
    /// The turn went back into the store: to wait at a gate, or because its process went away.
    Suspended,
    /// A caller asked the running turn to stop.
    CancelRequested,
    /// The turn ended.
    Finished(Arc<Outcome>),
    /// The session was closed.
    #[non_exhaustive]
    Closed {
        /// The caller's reason.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// Who closed it, unless it closed by itself.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// An event that only a newer Callboard can read, as it was written.
    #[doc(hidden)]
    #[serde(untagged)]
    Newer(JsonObject),
}

/// Something that happened in this process.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "the large variant is the common one, and its fields are public")]
pub enum RuntimeEvent {
    /// An entry was committed to a session's journal.
    #[non_exhaustive]
    Session {
        /// The session.
        session: Arc<SessionInfo>,
        /// The entry.
        entry: Entry,
    },
    /// A provider, worker or MCP server changed state.
    Backend(BackendStatus),
    /// The subscriber fell over 1,024 events behind, and missed this many.
    Missed(u64),
}

/// One step of an agent's plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanStep {
    /// What is to be done.
    pub content: String,
    /// `pending`, `in_progress` or `completed`.
    pub status: String,
}

impl PlanStep {
    /// A step in the given state.
    pub fn new(content: impl Into<String>, status: impl Into<String>) -> Self {
        Self { content: content.into(), status: status.into() }
    }
}

impl Event {
    /// About how much of it a conversation keeps in memory.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Accepted(input) => input.bytes(),
            Self::Text { text, .. } => text.len(),
            Self::ToolCall(_) | Self::ToolResult(_) | Self::Opaque(_) | Self::Memo { .. } => {
                serde_json::to_vec(self).map_or(0, |json| json.len())
            }
            _ => 0,
        }
    }

    pub(crate) fn decided(permission_id: PermissionId, decision: Decision) -> Self {
        let Decision { allow, reason, by, remember, withdrawn, .. } = decision;
        Self::PermissionDecided { permission_id, allow, reason, by, remember: remember && allow, withdrawn }
    }

    /// What this event shows the turn to be doing.
    pub fn activity(&self) -> Option<Cow<'static, str>> {
        Some(match self {
            Self::Started | Self::ToolResult(_) | Self::PermissionDecided { .. } => "working".into(),
            Self::Text { .. } => "answering".into(),
            Self::Thought { .. } => "thinking".into(),
            Self::Plan { .. } => "planning".into(),
            Self::Activity { text } => headline(text, 200).into(),
            Self::ToolCall(call) => format!("running {}", headline(&call.name, 200)).into(),
            Self::PermissionAsked(_) => "waiting for permission".into(),
            Self::Suspended => "waiting to be resumed".into(),
            Self::CancelRequested => "stopping".into(),
            _ => return None,
        })
    }
}
