//! The values that go in and out: prompts, content, ids, errors and limits.

use std::{
    borrow::Cow,
    fmt::{Debug, Display},
    hash::Hash,
    ops::AddAssign,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use callboard::{
    Attachment, Budget, Detail, Error, ErrorKind, FilePart, ImageUrl, JsonObject, Limits, ListQuery, Message,
    NewSession, Opaque, Outcome, Part, Permission, PermissionId, PermissionPolicy, PlanStep, Price, Prompt, Reply,
    RestartPolicy, Result, RuntimeParams, SessionId, SessionInfo, StatusQuery, StopReason, ToolCall, ToolResult,
    TurnId, TurnInput, Usage,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Plain, Serde};

traits! {
    Attachment, ImageUrl, Permission: [Plain + Clone + Debug + JsonSchema + PartialEq + Serde];
    Detail, ErrorKind: [Plain + Copy + Debug + Eq + JsonSchema + Serde];
    Message, Part: [Plain + Clone + Debug + PartialEq];
    PermissionPolicy: [Plain + Copy + Debug + Default + Eq + JsonSchema + Serde];
    StopReason: [Plain + Clone + Debug + Default + Display + Eq + JsonSchema + Serde + for<'a> From<&'a str>];
    Budget: [Plain + Copy + Debug + Default + JsonSchema + PartialEq + Serde];
    Error: [Plain + Clone + Debug + Display + JsonSchema + PartialEq + Serde + std::error::Error];
    FilePart, Limits, Outcome, RuntimeParams: [Plain + Clone + Debug + Default + JsonSchema + PartialEq + Serde];
    ListQuery, StatusQuery: [Plain + Clone + Debug + Default + DeserializeOwned + JsonSchema];
    NewSession: [Plain + Clone + Debug + Default + DeserializeOwned + JsonSchema + for<'a> From<&'a str>];
    Opaque, PlanStep, SessionInfo, ToolCall, ToolResult: [Plain + Clone + Debug + PartialEq + Serde];
    PermissionId, SessionId, TurnId:
        [Plain + Clone + Debug + Display + From<String> + Hash + JsonSchema + Ord + Serde + for<'a> From<&'a str>];
    Price: [Plain + Copy + Debug + DeserializeOwned + JsonSchema + PartialEq];
    Prompt: [Plain + Clone + Debug + Default + DeserializeOwned + From<String> + JsonSchema + for<'a> From<&'a str>];
    Reply: [Plain + Clone + Debug + Default + PartialEq];
    Reply: [From<()> + From<StopReason> + From<String> + for<'a> From<&'a str>];
    RestartPolicy: [Plain + Copy + Debug + Default + PartialEq];
    TurnInput: [Plain + Clone + Debug + Default + PartialEq + Serde];
    Usage: [Plain + AddAssign + Copy + Debug + Default + Eq + JsonSchema + Serde];
}

variants! { Attachment {
    Text { text: String }, ImageUrl { image_url: ImageUrl, detail: Option<Detail> }, File { file: FilePart },
} }

functions! { Attachment:
    fn text(text: impl Into<String>) -> Attachment;
    fn image(url: impl Into<String>) -> Attachment;
    fn file(filename: impl Into<String>, data: impl Into<String>) -> Attachment;
    fn file_id(id: impl Into<String>) -> Attachment;
}

variants! { Detail { Low, High, Original, Auto } }
variants! { ErrorKind { Config, Auth, Transport, Upstream, Timeout, Protocol, Internal } }

functions! { ErrorKind:
    fn code(it: ErrorKind) -> i32;
}

variants! { Message { User(Arc<TurnInput>), Assistant(Vec<Part>), ToolResults(Vec<ToolResult>) } }
variants! { Part { Text(String), Call(ToolCall), Opaque(Opaque) } }
variants! { PermissionPolicy { Ask, AllowReads, Allow, Deny } }

functions! { PermissionPolicy:
    fn decide(it: PermissionPolicy, read_only: bool) -> Option<bool>;
}

variants! { StopReason {
    EndTurn, MaxTokens, MaxTurns, ContentFilter, Refusal, Budget, Cancelled, Interrupted, Error, Running, Permission,
    Other(String),
} }

fields! { Budget { max_tokens: Option<u64>, max_cost_usd: Option<f64> } }

functions! { Error:
    fn new(kind: ErrorKind, reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Error;
    fn agent(cause: impl Display) -> Error;
    fn invalid(message: impl Into<String>) -> Error;
    fn config(message: impl Into<String>) -> Error;
    fn too_large(message: impl Into<String>) -> Error;
    fn overloaded(message: impl Into<String>) -> Error;
    fn internal(message: impl Into<String>) -> Error;
    fn retryable(it: Error, retryable: bool) -> Error;
    fn map_message(it: Error, rewrite: impl FnOnce(&str) -> String) -> Error;
    fn kind(it: &Error) -> ErrorKind;
    fn reason(it: &Error) -> &str;
    fn message(it: &Error) -> &str;
    fn is_retryable(it: &Error) -> bool;
    fn session_id(it: &Error) -> Option<&SessionId>;
    fn request_id(it: &Error) -> Option<&TurnId>;
}

fields! { FilePart { file_id: Option<String>, filename: Option<String>, file_data: Option<String> } }
fields! { ImageUrl { url: String, detail: Option<Detail> } }

fields! { Limits {
    max_concurrent_requests: usize, max_queued_prompts: usize, max_sessions: usize, max_prompt_bytes: usize,
    max_metadata_bytes: usize, max_attachment_bytes: usize, max_answer_bytes: usize, max_depth: u32,
    default_wait_ms: Option<u64>, max_result_chars: Option<usize>, cancel_grace_ms: u64, permission_timeout_ms: u64,
    lease_ms: u64, session_idle_ms: u64,
} }

fields! { ListQuery { agent_id: Option<String>, limit: Option<usize>, cursor: Option<String> } }

functions! { ListQuery:
    fn with_agent(it: ListQuery, agent_id: impl Into<String>) -> ListQuery;
    fn with_limit(it: ListQuery, limit: usize) -> ListQuery;
    fn with_cursor(it: ListQuery, cursor: impl Into<String>) -> ListQuery;
}

fields! { NewSession { agent_id: Option<String>, metadata: JsonObject, cwd: Option<PathBuf> } }

functions! { NewSession:
    fn with_metadata(it: NewSession, key: impl Into<String>, value: impl Into<Value>) -> NewSession;
    fn with_cwd(it: NewSession, cwd: impl Into<PathBuf>) -> NewSession;
}

fields! { Opaque { origin: String, data: Value } }

functions! { Opaque:
    fn new(origin: impl Into<String>, data: Value) -> Opaque;
}

fields! { Outcome {
    stop_reason: StopReason, usage: Option<Usage>, cost_usd: Option<f64>, provider: Option<String>,
    model: Option<String>, output: Option<Value>, warnings: Vec<String>, receipt: Option<Value>, failure: Option<Error>,
    extra: JsonObject,
} }

fields! { Permission { permission_id: PermissionId, title: String, kind: String, detail: Value, gate: bool } }

functions! { PermissionId:
    fn generate() -> PermissionId;
    fn as_str(it: &PermissionId) -> &str;
}

fields! { PlanStep { content: String, status: String } }

functions! { PlanStep:
    fn new(content: impl Into<String>, status: impl Into<String>) -> PlanStep;
}

fields! { Price { input_per_million: f64, output_per_million: f64 } }

functions! { Price:
    fn new(input_per_million: f64, output_per_million: f64) -> Price;
}

fields! { Prompt {
    prompt: String, runtime_params: RuntimeParams, timeout_ms: Option<u64>, wait_ms: Option<u64>,
    idempotency_key: Option<String>, files: Vec<PathBuf>, attachments: Vec<Attachment>, output_schema: Option<Value>,
    budget: Budget,
} }

functions! { Prompt:
    fn new(prompt: impl Into<String>) -> Prompt;
    fn with_params(it: Prompt, change: impl FnOnce(&mut RuntimeParams)) -> Prompt;
    fn with_timeout(it: Prompt, timeout: Duration) -> Prompt;
    fn with_wait(it: Prompt, wait: Duration) -> Prompt;
    fn with_idempotency_key(it: Prompt, key: impl Into<String>) -> Prompt;
    fn with_file(it: Prompt, path: impl Into<PathBuf>) -> Prompt;
    fn with_attachment(it: Prompt, attachment: Attachment) -> Prompt;
    fn with_output_schema(it: Prompt, schema: Value) -> Prompt;
    fn with_budget(it: Prompt, change: impl FnOnce(&mut Budget)) -> Prompt;
}

fields! { Reply { text: String, stop_reason: StopReason } }

fields! { RestartPolicy {
    min_backoff: Duration, max_backoff: Duration, max_restarts: u32, window: Duration, retry_after: Duration,
} }

functions! { RestartPolicy:
    fn verdict(it: &RestartPolicy, failures: u32, jitter: f64) -> impl Debug;
}

fields! { RuntimeParams {
    provider: Option<String>, model: Option<String>, temperature: Option<f64>, max_tokens: Option<u32>,
    top_p: Option<f64>, top_k: Option<u32>, stop_sequences: Option<Vec<String>>, system_prompt: Option<String>,
    detail: Option<Detail>, provider_specific: Option<JsonObject>,
} }

functions! { RuntimeParams:
    fn merge(it: RuntimeParams, later: &RuntimeParams) -> RuntimeParams;
    fn check(it: &RuntimeParams, place: &str) -> Result<()>;
}

functions! { SessionId:
    fn generate() -> SessionId;
    fn as_str(it: &SessionId) -> &str;
}

fields! { SessionInfo {
    id: SessionId, agent_id: String, metadata: JsonObject, cwd: Option<PathBuf>, principal: Option<String>,
    single_turn: bool, created_at: u64,
} }

functions! { SessionInfo:
    fn params(it: &SessionInfo) -> Result<RuntimeParams>;
}

fields! { StatusQuery { request_id: Option<TurnId>, wait_ms: u64, cursor: Option<String> } }

functions! { StatusQuery:
    fn with_request(it: StatusQuery, turn: TurnId) -> StatusQuery;
    fn with_wait(it: StatusQuery, wait: Duration) -> StatusQuery;
    fn with_cursor(it: StatusQuery, cursor: impl Into<String>) -> StatusQuery;
}

fields! { ToolCall { id: String, name: String, arguments: Value, kind: Option<String>, opaque: Option<Opaque> } }

functions! { ToolCall:
    fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> ToolCall;
}

fields! { ToolResult { id: String, name: String, text: String, attachments: Vec<Attachment>, is_error: bool } }

functions! { ToolResult:
    fn new(call: &ToolCall, text: impl Into<String>) -> ToolResult;
    fn error(call: &ToolCall, text: impl Into<String>) -> ToolResult;
}

functions! { TurnId:
    fn generate() -> TurnId;
    fn as_str(it: &TurnId) -> &str;
}

fields! { TurnInput {
    prompt: String, attachments: Vec<Attachment>, runtime_params: RuntimeParams, output_schema: Option<Value>,
    budget: Budget, remote: bool, depth: u32, traceparent: Option<Arc<str>>,
} }

functions! { TurnInput:
    fn new(prompt: impl Into<String>) -> TurnInput;
}

fields! { Usage { input_tokens: u64, output_tokens: u64 } }

functions! { Usage:
    fn new(input_tokens: u64, output_tokens: u64) -> Usage;
}

const _: fn(serde_json::Map<String, Value>) -> JsonObject = |object| object;
const _: fn(std::result::Result<(), Error>) -> Result<()> = |result| result;
const _: fn(std::result::Result<(), u8>) -> Result<(), u8> = |result| result;

/// The value is written as `json`, and read back from it.
#[track_caller]
fn assert_json<T: Serde + PartialEq + Debug>(value: T, json: Value) {
    assert_eq!(json!(value), json);
    assert_eq!(serde_json::from_value::<T>(json).unwrap(), value);
}

#[test]
fn values_keep_their_json() {
    assert_json(SessionId::from("a"), json!("a"));
    assert_json(Usage::new(1, 2), json!({"inputTokens": 1, "outputTokens": 2}));
    assert_json(Attachment::text("a"), json!({"type": "text", "text": "a"}));
    assert_json(Attachment::image("a"), json!({"type": "image_url", "image_url": {"url": "a"}}));
    assert_json(Attachment::file("a", "b"), json!({"type": "file", "file": {"filename": "a", "file_data": "b"}}));
    assert_json(Attachment::file_id("a"), json!({"type": "file", "file": {"file_id": "a"}}));
    assert_json([PermissionPolicy::AllowReads, PermissionPolicy::default()], json!(["allow-reads", "ask"]));
    assert_json(
        [Detail::Low, Detail::High, Detail::Original, Detail::Auto],
        json!(["low", "high", "original", "auto"]),
    );
    let reasons = {
        use StopReason::*;
        [
            (EndTurn, "end_turn"),
            (MaxTokens, "max_tokens"),
            (MaxTurns, "max_turns"),
            (ContentFilter, "content_filter"),
            (Refusal, "refusal"),
            (Budget, "budget"),
            (Cancelled, "cancelled"),
            (Interrupted, "interrupted"),
            (Error, "error"),
            (Running, "running"),
            (Permission, "permission"),
            (Other("own".into()), "own"),
        ]
    };
    for (reason, word) in reasons {
        assert_eq!((StopReason::from(word), reason.to_string()), (reason.clone(), word.to_owned()));
        assert_json(reason, json!(word));
    }
}

#[test]
fn errors_keep_their_kinds_codes_and_reasons() {
    let kinds = [
        (ErrorKind::Config, "CONFIG", -32004),
        (ErrorKind::Auth, "AUTH", -32003),
        (ErrorKind::Transport, "TRANSPORT", -32000),
        (ErrorKind::Upstream, "UPSTREAM", -32002),
        (ErrorKind::Timeout, "TIMEOUT", -32001),
        (ErrorKind::Protocol, "PROTOCOL", -32000),
        (ErrorKind::Internal, "INTERNAL", -32603),
    ];
    for (kind, name, code) in kinds {
        let error = Error::new(kind, "why", "b").retryable(true).map_message(|message| format!("a {message}"));
        assert_eq!((error.kind().code(), error.message(), error.to_string()), (code, "a b", "a b".to_owned()));
        assert_json(
            error,
            json!({"error": "a b", "code": code, "data": {"type": name, "retryable": true, "reason": "why"}}),
        );
    }
    let errors = [Error::invalid("a"), Error::too_large("a"), Error::overloaded("a")];
    let expected = [("invalid_arguments", false), ("too_large", false), ("overloaded", true)];
    assert_eq!(errors.each_ref().map(|error| (error.reason(), error.is_retryable())), expected);
}

#[test]
fn later_parameters_win_and_are_checked() {
    let parse = |json| serde_json::from_value::<RuntimeParams>(json).unwrap();
    let merged = parse(json!({"model": "a", "topK": 3})).merge(&parse(json!({"model": "b"})));
    assert_eq!((merged.model.as_deref(), merged.top_k), (Some("b"), Some(3)));
    assert_eq!(parse(json!({"temperature": 9})).check("here").unwrap_err().reason(), "invalid_arguments");
    assert_eq!([true, false].map(|reads| PermissionPolicy::AllowReads.decide(reads)), [Some(true), None]);
}
