//! What callers get back. The serialized forms are the results of the MCP tools.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::page::{Cursor, Page};
use crate::{
    Outcome, Permission, Result, SessionId, SessionInfo, StopReason, TurnId,
    kernel::store::{Session, SessionStatus, TurnRecord},
};

/// A turn as it stands. It derefs to its [`Outcome`], for `stop_reason`, `usage` and the rest.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TurnView {
    /// Its session.
    pub session_id: SessionId,
    /// Its id.
    pub request_id: TurnId,
    /// The agent that answers.
    pub agent_id: String,
    /// Whether it has ended.
    pub done: bool,
    /// For a delegated task that is done: whether it neither failed, was cancelled, had all its requests denied, nor
    /// failed its check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success: Option<bool>,
    /// Whether it has ended and the store has not taken that yet. Callboard saves it when the store works again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsaved: bool,
    /// The answer so far, or one page of it.
    pub text: String,
    /// The rest of the result.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What an unfinished turn is doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    /// The sort of process that a queued turn needs, if this one may not run it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
    /// The question it waits on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission: Option<Permission>,
    /// Where the next page starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// The call to make next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// When it was accepted, in milliseconds since the Unix epoch.
    #[serde(skip)]
    pub accepted_at: u64,
}

impl std::ops::Deref for TurnView {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.outcome
    }
}

impl TurnView {
    #[doc(hidden)]
    pub const UNSAVED: &str =
        "this answer is not saved yet, since the store has failed; it will be when the store works again";

    /// `draft` is the outcome so far. Only the process that runs the turn knows all of it.
    pub(super) fn new(
        session: &SessionInfo,
        record: &TurnRecord,
        draft: Option<&Outcome>,
        page: Page,
        wait_ms: u64,
    ) -> Self {
        let (id, turn, done) = (&session.id, &record.id, record.outcome.is_some());
        let mut outcome = record.outcome.as_deref().cloned().unwrap_or_else(|| Outcome {
            stop_reason: if record.permission.is_some() { StopReason::Permission } else { StopReason::Running },
            output: None,
            failure: None,
            ..draft.cloned().unwrap_or_default()
        });
        let next_cursor = page.next.map(|offset| Cursor { turn: turn.clone(), offset, question: None }.to_string());
        let advice = outcome.extra.shift_remove("next");
        let next = match (record.permission.as_deref(), &next_cursor) {
            (Some(Permission { reserved: true, .. }), _) => Some(format!(
                "Only a person may decide. Ask your user to answer in the dashboard, or to run `callboard sessions permit {id}` with --allow or --deny. Then call sessions_status with sessionId \"{id}\"."
            )),
            (Some(Permission { permission_id, .. }), _) => Some(format!(
                "Decide, or ask your user, then call sessions_permit with sessionId \"{id}\", permissionId \"{permission_id}\" and allow true or false."
            )),
            _ if !done => Some(format!(
                "Call sessions_status with sessionId \"{id}\", requestId \"{turn}\" and waitMs {wait_ms} to wait for the answer."
            )),
            (_, Some(cursor)) => {
                Some(format!("Call sessions_status with sessionId \"{id}\" and cursor \"{cursor}\" for the next page."))
            }
            _ => advice.as_ref().and_then(Value::as_str).map(str::to_owned),
        };
        let succeeded = outcome.is_success();
        Self {
            session_id: id.clone(),
            request_id: turn.clone(),
            agent_id: session.agent_id.clone(),
            done,
            success: (done && session.single_turn).then_some(succeeded),
            unsaved: false,
            text: page.text,
            outcome,
            activity: record.activity.as_deref().map(str::to_owned),
            waits_for: None,
            permission: record.permission.as_deref().cloned(),
            next_cursor,
            next,
            accepted_at: record.accepted_at,
        }
    }

    /// The turn with an `outcome` that is not in the store.
    pub(super) fn unsaved(session: &SessionInfo, record: &TurnRecord, mut outcome: Outcome, page: Page) -> Self {
        outcome.failure = outcome.failure.map(|error| error.at(&session.id, Some(&record.id)));
        outcome.warnings.push(Self::UNSAVED.to_owned());
        let ended = TurnRecord { outcome: Some(outcome.into()), permission: None, activity: None, ..record.clone() };
        Self { unsaved: true, ..Self::new(session, &ended, None, page, 0) }
    }

    /// The turn, or its error if it failed.
    pub fn into_result(mut self) -> Result<Self> {
        self.outcome.failure.take().map_or(Ok(self), Err)
    }
}

/// A session, without its turns.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id.
    pub session_id: SessionId,
    /// Its agent.
    pub agent_id: String,
    /// Where it stands.
    pub status: SessionStatus,
    /// The start of its first prompt.
    pub title: String,
    /// In milliseconds since the Unix epoch.
    pub created_at: u64,
    /// In milliseconds since the Unix epoch.
    pub last_activity_at: u64,
    /// Whether it needs a decision.
    pub waiting: bool,
    /// How its last turn ended, or `running` or `permission` while it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// Whether its last turn neither failed, was cancelled, had all its requests denied, nor failed its check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success: Option<bool>,
    /// What all its turns have cost, in US dollars, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The folder that it works in, or that its copy was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// The session that started it, such as a run or a fan-out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session_id: Option<SessionId>,
    /// The session that it follows up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_session_id: Option<SessionId>,
    /// For an isolated session, the `path` of its copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Value>,
    /// Whether its copy has changes that were neither applied nor discarded, or may have since a turn was cut off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unapplied: bool,
    /// The session that its copy is named after, if it has one.
    #[serde(skip)]
    pub(crate) copy: Option<SessionId>,
    #[serde(skip)]
    pub(crate) labels: Vec<String>,
}

impl From<Session> for SessionSummary {
    fn from(Session { info, state }: Session) -> Self {
        let stop_reason = match state.open.first() {
            Some(_) if state.is_waiting() => Some(StopReason::Permission),
            Some(_) => Some(StopReason::Running),
            None => state.last.as_ref().map(|last| last.stop_reason.clone()),
        };
        let so_far = state.open.iter().filter_map(|turn| turn.spent.as_ref()?.cost_usd);
        Self {
            session_id: info.id.clone(),
            agent_id: info.agent_id.clone(),
            status: state.status(),
            created_at: info.created_at,
            last_activity_at: state.last_activity_at,
            waiting: state.is_waiting(),
            stop_reason,
            success: state.success(),
            cost_usd: so_far.chain(state.cost_usd).reduce(|sum, more| sum + more),
            cwd: info.home().filter(|home| home.to_str().is_some()),
            parent_session_id: info.parent().map(Into::into),
            from_session_id: info.source.as_ref().map(|source| source.session_id.clone()),
            workspace: None,
            unapplied: false,
            copy: (!info.workspace.is_shared() && state.heir.is_none()).then(|| info.copy().clone()),
            title: state.title.clone(),
            labels: state.labels.clone(),
        }
    }
}

/// A session and one of its turns. It serializes as one flat object.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[non_exhaustive]
pub struct SessionView {
    /// The session.
    #[schemars(flatten)]
    pub session: SessionSummary,
    /// The named or latest turn, if it was ever prompted.
    #[schemars(flatten)]
    pub turn: Option<TurnView>,
}

impl Serialize for SessionView {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Both<'a> {
            #[serde(flatten)]
            session: &'a SessionSummary,
            #[serde(flatten)]
            turn: &'a Option<TurnView>,
        }
        // Here these three are the turn's, and must be absent where it has none.
        let session = SessionSummary { stop_reason: None, success: None, cost_usd: None, ..self.session.clone() };
        // Going through a map merges the ids that both halves have.
        let merged = serde_json::to_value(Both { session: &session, turn: &self.turn });
        merged.map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// One page of sessions, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionPage {
    /// The sessions.
    pub sessions: Vec<SessionSummary>,
    /// Where the next page starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}
