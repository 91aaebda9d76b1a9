//! What is stored of a session. Other versions of Callboard share these records, so each keeps the fields that it does
//! not know, and names the features without which a process must leave it alone.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Amount;
use crate::{
    AgentInfo, Decision, FEATURES, JsonObject, NodeId, Outcome, Permission, PermissionId, SessionId, SessionInfo,
    SessionStatus, StopReason, Subscription, TurnId,
};

/// Above the second that an agent's cancel hook may take.
const HOLDERS_GRACE_MS: u64 = 2000;

/// A stored session. Clones share it: a command makes a new state, and leaves the old to those who hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    /// The part written once.
    pub info: Arc<SessionInfo>,
    /// The part rewritten by every command. Its size does not depend on the history.
    pub state: Arc<SessionState>,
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
    /// How that turn ended. Releases before this field left it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<LastTurn>,
    /// What its finished turns cost together, in US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Words that a layer has put on it, and can list it by.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The follow-up that its copy has passed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heir: Option<SessionId>,
    /// The latest follow-ups, which read its journal as a part of their own conversations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub followers: Vec<SessionId>,
    /// The outbox: notices that were not delivered yet, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owed: Vec<Owed>,
    /// The inbox: unfinished turns in order. Only the first can be running.
    pub open: Vec<TurnRecord>,
    /// The features that all its turns need.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    #[serde(flatten)]
    pub(crate) newer: JsonObject,
}

/// How the turn that ended last did so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastTurn {
    /// Why it ended.
    pub stop_reason: StopReason,
    /// Whether it did its job.
    pub success: bool,
}

impl From<&Outcome> for LastTurn {
    fn from(outcome: &Outcome) -> Self {
        Self { stop_reason: outcome.stop_reason.clone(), success: outcome.is_success() }
    }
}

/// A notice that one receiver is still to get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owed {
    /// The journal entry that it tells of.
    pub seq: u64,
    /// The receiver, as a [`Subscription`] names it.
    pub to: Arc<str>,
    /// What the receiver gets.
    pub event: Arc<serde_json::Value>,
    /// How often a node has set out to send it.
    pub attempts: u32,
    /// When the next attempt may begin.
    pub due_at: u64,
    /// The node that is sending it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<NodeId>,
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
    /// Whether its holder will say when the prompt leaves the process, and has not. It is then safe to queue it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unbegun: bool,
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
    /// What the usage record has of it under its latest claim, while an answer may still be saved late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tallied: Option<Box<Amount>>,
    /// Whether it runs in its parent's place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lodges: bool,
    /// Who sent it, if that was not the session's owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The receivers that hear of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify: Option<Arc<[Subscription]>>,
    /// The running turn that it is meant for, until that takes it in or ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steers: Option<TurnId>,
    /// The turns that are meant for it, each with the journal entry of its prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steering: Vec<(TurnId, u64)>,
    /// Whether a caller asked it to stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancel: bool,
    /// Who that was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<String>,
    /// What it is doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Cow<'static, str>>,
    /// The question it waits on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permission: Option<Box<Permission>>,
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

impl TurnRecord {
    /// When any process may end it for its timeout. A holder gets some time to do so itself, with a receipt.
    pub fn expires_at(&self) -> Option<u64> {
        let grace = if self.holder.is_some() && !self.parked { HOLDERS_GRACE_MS } else { 0 };
        Some(self.accepted_at.saturating_add(self.timeout_ms?).saturating_add(grace))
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

    /// How many of its turns count against its owner's `maxConcurrent`.
    pub fn load(&self) -> u32 {
        self.open.iter().map(|turn| u32::from(!turn.parked && !turn.lodges && turn.steers.is_none())).sum()
    }

    /// Whether a turn waits for a decision.
    pub fn is_waiting(&self) -> bool {
        self.open.first().is_some_and(|head| head.permission.is_some())
    }

    /// Whether its last turn did its job, if it has had one and has none now.
    pub fn success(&self) -> Option<bool> {
        let last = self.last.as_ref().map_or(!self.failed, |last| last.success);
        (self.latest.is_some() && self.open.is_empty()).then_some(last)
    }

    /// When the timeout of its parked turn fires.
    pub fn overdue_at(&self) -> Option<u64> {
        self.open.first().filter(|turn| turn.parked)?.expires_at()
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
