//! What is stored of a session. Other versions of Callboard share these records, so each keeps the fields that it does
//! not know, and names the features without which a process must leave it alone.

use std::{borrow::Cow, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AgentInfo, Decision, FEATURES, JsonObject, NodeId, Outcome, Permission, PermissionId, SessionInfo, TurnId,
};

/// A stored session.
#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    /// The part written once.
    pub info: Arc<SessionInfo>,
    /// The part rewritten by every command. Its size does not depend on the history.
    pub state: SessionState,
}

/// What changes in a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SessionState {
    /// The number of the last journal entry.
    pub seq: u64,
    /// Counts changes, so that the newer of two copies is known.
    pub version: u64,
    /// The start of the first prompt.
    pub title: String,
    /// When the last entry was written.
    pub last_activity_at: u64,
    /// Whether it takes no more prompts.
    pub closed: bool,
    /// The one machine that can run its turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// The turn accepted last.
    pub latest: Option<TurnId>,
    /// Whether the turn that ended last failed.
    pub failed: bool,
    /// The inbox: unfinished turns in order. Only the first can be running.
    pub open: Vec<TurnRecord>,
    /// The features that all its turns need.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    #[serde(flatten)]
    pub(crate) newer: JsonObject,
}

/// A stored turn, without its prompt and text, which are in the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnRecord {
    /// Its id.
    pub id: TurnId,
    /// The journal entry that holds its prompt.
    pub accepted_seq: u64,
    /// When it was accepted.
    pub accepted_at: u64,
    /// The length of its journalled text, in bytes.
    #[serde(default)]
    pub text_len: u64,
    /// How long after acceptance it is stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// Set when it came with an idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The features that a process needs to run it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    /// The profile that a process needs to take it up. With none, any will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Arc<str>>,
    /// What else that process needs, in its agent's own terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Arc<serde_json::Value>>,
    /// The node that runs it or will.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<NodeId>,
    /// The claim it runs under. A queued turn has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<u64>,
    /// How many of its runner's events are stored, so that a write repeated after a lost reply adds nothing twice.
    #[serde(default)]
    pub written: u64,
    /// Whether it is queued again when its node goes away.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resumable: bool,
    /// Whether it waits at a gate with no runner. The decision queues it again, for its holder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parked: bool,
    /// How often it was queued again.
    #[serde(default, skip_serializing_if = "crate::values::is_zero")]
    pub resumed: u32,
    /// How many nodes died under it since it last got further.
    #[serde(default, skip_serializing_if = "crate::values::is_zero")]
    pub strikes: u32,
    /// The usage and cost in its journal so far and, while it is suspended, the rest of its outcome so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent: Option<Box<Outcome>>,
    /// Whether a caller asked it to stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancel: bool,
    /// What it is doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Cow<'static, str>>,
    /// The question it waits on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permission: Option<Permission>,
    /// The latest answer it got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<(PermissionId, bool)>,
    /// The same answer, with its reason and who gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided: Option<Box<Decision>>,
    /// How it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Arc<Outcome>>,
    #[serde(flatten)]
    pub(crate) newer: JsonObject,
}

/// Another node on a store that spans machines.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeInfo {
    /// Its id.
    pub id: NodeId,
    /// Its machine.
    pub machine: String,
    /// The agents that it runs.
    pub agents: Vec<NodeAgent>,
}

/// An agent as its node advertises it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeAgent {
    /// What `agents_discover` shows.
    pub info: AgentInfo,
    /// Whether its turns are resumed.
    #[serde(default)]
    pub resumable: bool,
    /// Whether it is left out of `agents_discover`.
    #[serde(default)]
    pub internal: bool,
    /// What its sessions get unless they choose.
    #[serde(default)]
    pub workspace: crate::Workspace,
}

/// Where a session stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SessionStatus {
    /// Never prompted.
    Active,
    /// A turn is running or queued.
    Busy,
    /// Between turns.
    Idle,
    /// Its last turn failed. It still takes prompts.
    Failed,
    /// Readable, and takes no prompts.
    Closed,
}

impl std::fmt::Display for SessionStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl SessionState {
    /// Where the session stands.
    pub fn status(&self) -> SessionStatus {
        match self {
            Self { closed: true, .. } => SessionStatus::Closed,
            Self { latest: None, .. } => SessionStatus::Active,
            Self { open, .. } if !open.is_empty() => SessionStatus::Busy,
            Self { failed: true, .. } => SessionStatus::Failed,
            _ => SessionStatus::Idle,
        }
    }

    /// An unfinished turn.
    pub fn turn(&self, id: &TurnId) -> Option<&TurnRecord> {
        self.open.iter().find(|turn| turn.id == *id)
    }

    /// When the timeout of its parked turn fires.
    pub fn overdue_at(&self) -> Option<u64> {
        let parked = self.open.first().filter(|turn| turn.parked)?;
        Some(parked.accepted_at.saturating_add(parked.timeout_ms?))
    }
}

impl Session {
    /// Something that all the session's turns need, and this version lacks.
    pub fn lacks(&self) -> Option<&str> {
        // They were checked when the session was created, so only a newer version's can be wrong.
        unknown_feature(&self.state.requires).or_else(|| self.info.params().is_err().then_some("runtimeParams"))
    }
}

/// The first of the `required` features that this version lacks.
pub(crate) fn unknown_feature(required: &[String]) -> Option<&str> {
    required.iter().map(String::as_str).find(|feature| !FEATURES.contains(feature))
}
