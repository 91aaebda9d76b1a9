use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

use super::{JsonObject, PermissionId, Reason, SessionId, TurnId, headline};

/// The result of a Callboard operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The family an [`Error`] belongs to. On the wire it is `data.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum ErrorKind {
    /// Missing or wrong configuration.
    Config,
    /// A rejected key, or an agent that needs a login.
    Auth,
    /// A network failure, a crash or overload.
    Transport,
    /// A provider's or an agent's own error, or a thing that does not exist.
    Upstream,
    /// A deadline passed.
    Timeout,
    /// Invalid arguments, or a peer that breaks its protocol.
    Protocol,
    /// A panic or a bug.
    // It also stands for a family that only a newer Callboard knows.
    #[serde(other)]
    Internal,
}

impl ErrorKind {
    /// The JSON-RPC error code for this family.
    pub fn code(self) -> i32 {
        match self {
            Self::Config => -32004,
            Self::Auth => -32003,
            Self::Upstream => -32002,
            Self::Timeout => -32001,
            Self::Transport | Self::Protocol => -32000,
            Self::Internal => -32603,
        }
    }
}

/// What went wrong. It serializes as `{error, code, data: {type, retryable, reason}}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Error(Box<Failure>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Failure {
    error: String,
    code: i32,
    data: FailureData,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session_id: Option<SessionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request_id: Option<TurnId>,
    /// What the failed turn has to show. It is added for the caller, and never stored.
    #[serde(flatten, skip_deserializing)]
    #[schemars(skip)]
    beside: JsonObject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
struct FailureData {
    #[serde(rename = "type")]
    kind: ErrorKind,
    retryable: bool,
    reason: Cow<'static, str>,
}

impl Error {
    /// An error with a stable `reason` word, and a `message` that names the thing, the cause and the remedy.
    ///
    /// Transport errors and timeouts start out retryable.
    pub fn new(kind: ErrorKind, reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        let retryable = matches!(kind, ErrorKind::Transport | ErrorKind::Timeout);
        let data = FailureData { kind, retryable, reason: reason.into() };
        let (session_id, request_id, beside) = Default::default();
        Self(Box::new(Failure { error: message.into(), code: kind.code(), data, session_id, request_id, beside }))
    }

    /// An agent's own failure: `UPSTREAM`, with the reason `agent_error`.
    pub fn agent(cause: impl fmt::Display) -> Self {
        Reason::AgentError.error(cause.to_string())
    }

    /// A caller's mistake: `PROTOCOL`, with the reason `invalid_arguments`.
    pub fn invalid(message: impl Into<String>) -> Self {
        Reason::InvalidArguments.error(message)
    }

    /// A mistake in the configuration: `CONFIG`, with the reason `invalid_config`.
    pub fn config(message: impl Into<String>) -> Self {
        Reason::InvalidConfig.error(message)
    }

    /// A refusal by the host's own policy: `CONFIG`, with the reason `not_allowed`, which over HTTP is a 403.
    pub fn not_allowed(message: impl Into<String>) -> Self {
        Reason::NotAllowed.error(message)
    }

    /// Something past its size limit: `UPSTREAM`, with the reason `too_large`.
    pub fn too_large(message: impl Into<String>) -> Self {
        Reason::TooLarge.error(message)
    }

    /// No room for more work just now: a retryable `TRANSPORT`, with the reason `overloaded`.
    pub fn overloaded(message: impl Into<String>) -> Self {
        Reason::Overloaded.error(message)
    }

    /// A bug: `INTERNAL`.
    pub fn internal(message: impl Into<String>) -> Self {
        Reason::Internal.error(message)
    }

    /// Says whether trying again can help.
    #[must_use]
    pub fn retryable(mut self, retryable: bool) -> Self {
        self.0.data.retryable = retryable;
        self
    }

    /// Rewrites the message and keeps the rest.
    #[must_use]
    pub fn map_message(mut self, rewrite: impl FnOnce(&str) -> String) -> Self {
        self.0.error = rewrite(&self.0.error);
        self
    }

    /// Serializes with these fields beside its own.
    #[doc(hidden)]
    #[must_use]
    pub fn with_fields(mut self, fields: JsonObject) -> Self {
        self.0.beside = fields;
        self
    }

    /// The error's family.
    pub fn kind(&self) -> ErrorKind {
        self.0.data.kind
    }

    /// A stable word for the cause, such as `overloaded`.
    pub fn reason(&self) -> &str {
        &self.0.data.reason
    }

    #[doc(hidden)]
    pub fn is(&self, reason: Reason) -> bool {
        self.reason() == reason.as_str()
    }

    /// Whether the caller named something that does not exist. An agent's own reasons count too.
    #[doc(hidden)]
    pub fn is_absence(&self) -> bool {
        self.reason().ends_with("_not_found")
    }

    /// What happened and what to do.
    pub fn message(&self) -> &str {
        &self.0.error
    }

    /// Whether trying again can help.
    pub fn is_retryable(&self) -> bool {
        self.0.data.retryable
    }

    /// The session it happened in, if any.
    pub fn session_id(&self) -> Option<&SessionId> {
        self.0.session_id.as_ref()
    }

    /// The turn it happened in, if any.
    pub fn request_id(&self) -> Option<&TurnId> {
        self.0.request_id.as_ref()
    }

    pub(crate) fn at(mut self, session: &SessionId, turn: Option<&TurnId>) -> Self {
        self.0.session_id = Some(session.clone());
        self.0.request_id = turn.cloned();
        self
    }

    #[doc(hidden)]
    pub fn panic(who: &str, payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Reason::Panic.error(format!("{who} panicked: {}", text.unwrap_or("no message")))
    }

    #[doc(hidden)]
    pub fn session_not_found(id: &SessionId) -> Self {
        let id = headline(id.as_str(), 80);
        let message = format!("there is no session {id:?}; sessions_list shows the sessions that exist");
        Reason::SessionNotFound.error(message)
    }

    pub(crate) fn turn_not_found(session: &SessionId, turn: &TurnId) -> Self {
        let turn = headline(turn.as_str(), 80);
        let message = format!("session {session} has no turn {turn:?}; leave out requestId to get the latest turn");
        Reason::RequestNotFound.error(message).at(session, None)
    }

    pub(crate) fn permission_not_found(id: &PermissionId) -> Self {
        Reason::PermissionNotFound.error(format!(
            "permission {:?} is not waiting for an answer: it was answered, ran out of time or never existed; \
             sessions_status shows where the turn stands",
            headline(id.as_str(), 80)
        ))
    }

    pub(crate) fn session_closed(id: &SessionId) -> Self {
        Reason::SessionClosed.error(format!("session {id} takes no more prompts; to go on from it, give it as fromSessionId to sessions_create or tasks_delegate"))
    }

    /// The refusal to use the copy of `id`, which is now that of its follow-up `heir`.
    pub(crate) fn passed_on(id: &SessionId, heir: &SessionId) -> Self {
        let message = format!("the workspace of session {id} has passed to its follow-up {heir}; use that session");
        Reason::NoWorkspace.error(message).at(id, None)
    }

    pub(crate) fn queue_full(id: &SessionId, queued: usize) -> Self {
        Self::overloaded(format!(
            "session {id} is busy and already has {queued} prompts waiting (limits.maxQueuedPrompts); \
             wait for it with sessions_status, then try again"
        ))
    }

    /// A repeat of an idempotency key that differs from the first call in `what`.
    pub(crate) fn key_reused(what: &str) -> Self {
        Self::invalid(format!("this idempotencyKey was used with another {what}; repeat that call, or use a new key"))
    }

    pub(crate) fn timed_out(limit_ms: u64) -> Self {
        let message = format!("the turn was stopped at its timeout of {limit_ms} ms; allow more time, or ask for less");
        Reason::Timeout.error(message)
    }

    pub(crate) fn interrupted(cause: &str) -> Self {
        let message = format!(
            "the turn was interrupted because {cause}; it was not run again, so check what it had done and send a \
             new prompt (with a new idempotencyKey, if you used one), or follow up a task with fromSessionId. A turn \
             with background: true goes on when its client quits"
        );
        Reason::Interrupted.error(message)
    }

    #[doc(hidden)]
    pub fn shutting_down() -> Self {
        Reason::ShuttingDown.error("Callboard is shutting down; try again when it is back")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}
