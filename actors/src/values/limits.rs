use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result};

/// The bounds of a runtime: the `limits` section of the config file. Times are milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Turns running or queued in this process.
    pub max_concurrent_requests: usize,
    /// Turns that wait for a person, which do not count as running. Runs that are parked at a gate count nowhere.
    pub max_waiting_turns: usize,
    /// Prompts waiting behind the running turn of one session.
    pub max_queued_prompts: usize,
    /// Sessions in memory. Past it the idlest are unloaded or, with the memory store, new ones are refused.
    pub max_sessions: usize,
    /// The size of a prompt.
    pub max_prompt_bytes: usize,
    /// The size of a session's metadata, and of a prompt's `runtimeParams` and `outputSchema`, each as JSON.
    pub max_metadata_bytes: usize,
    /// The size of one prompt's `files` and `attachments` together.
    pub max_attachment_bytes: usize,
    /// All that one turn produces: text, thoughts and tool calls.
    pub max_answer_bytes: usize,
    /// All the uploads, prompts, answers and conversations in memory together. By default 384 MiB, or what the largest
    /// turn needs if that is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory_bytes: Option<usize>,
    /// How deeply turns may start other turns.
    pub max_depth: u32,
    /// How long a tool call waits for its turn when it gives no `waitMs`. Null waits for the end.
    pub default_wait_ms: Option<u64>,
    /// The length of one page of an MCP result. Null never pages.
    pub max_result_chars: Option<usize>,
    /// How long a worker may take to obey a cancel before it is restarted.
    pub cancel_grace_ms: u64,
    /// How long a request for permission waits before it is denied.
    pub permission_timeout_ms: u64,
    /// The same, for a background turn.
    pub background_permission_timeout_ms: u64,
    /// How long a silent node keeps its turns.
    pub lease_ms: u64,
    /// How long an idle session stays in memory.
    pub session_idle_ms: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_concurrent_requests: 50,
            max_waiting_turns: 1000,
            max_queued_prompts: 8,
            max_sessions: 100_000,
            max_prompt_bytes: 1 << 20,
            max_metadata_bytes: 64 << 10,
            max_attachment_bytes: 20 << 20,
            max_answer_bytes: 64 << 20,
            max_memory_bytes: None,
            max_depth: 4,
            default_wait_ms: Some(45_000),
            max_result_chars: Some(24_000),
            cancel_grace_ms: 5_000,
            permission_timeout_ms: 600_000,
            background_permission_timeout_ms: 86_400_000,
            lease_ms: 15_000,
            session_idle_ms: 300_000,
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> Result<()> {
        let positive = [
            ("maxConcurrentRequests", self.max_concurrent_requests),
            ("maxSessions", self.max_sessions),
            ("maxPromptBytes", self.max_prompt_bytes),
            ("maxAnswerBytes", self.max_answer_bytes),
            ("maxResultChars", self.max_result_chars.unwrap_or(1)),
            ("leaseMs", usize::from(self.lease_ms > 0)),
        ];
        match positive.iter().find(|(_, value)| *value == 0) {
            Some((name, _)) => Err(Error::config(format!("limits.{name} is 0; it must be at least 1"))),
            None => Ok(()),
        }
    }
}
