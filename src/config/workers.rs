//! One entry of `workers`.

use std::{collections::BTreeMap, path::PathBuf};

use callboard_actors::{Rules, Sandbox, Workspace, millis};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PermissionPolicy, RestartPolicy};

const MAX_INSTANCES: usize = 256;

/// An agent that runs in another process. Times are milliseconds.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WorkerConfig {
    /// The program to start: a name on `PATH`, or a path.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to set for it. Provider keys reach it only if they are named here.
    pub env: BTreeMap<String, String>,
    /// Where it starts, and where a session works unless it names a folder. By default, where Callboard runs.
    pub cwd: Option<PathBuf>,
    /// Whether its sessions work on a private copy, unless they choose.
    pub workspace: Workspace,
    /// Whether its turns go on when the stdio server or command that took them ends, unless they say otherwise.
    pub background: bool,
    /// A sentence that helps a caller choose it.
    pub description: Option<String>,
    /// Words that callers can filter agents by.
    pub capabilities: Vec<String>,
    /// What it speaks.
    pub protocol: Protocol,
    /// What happens when it asks for permission.
    #[schemars(with = "Rules")]
    pub permissions: PermissionPolicy,
    /// Exceptions to `permissions`. A config file has them in that key, as an object.
    #[serde(skip)]
    pub rules: Rules,
    /// What holds it, all that it starts, its checks and its set-up commands.
    pub sandbox: Sandbox,
    /// When it starts.
    pub start: Start,
    /// How many processes it may have for sessions with the same bounds. A session stays on one of them.
    #[schemars(range(min = 1, max = MAX_INSTANCES))]
    pub instances: usize,
    /// The model for prompts that name none.
    pub model: Option<String>,
    /// One of the agent's own modes, such as `plan`.
    pub mode: Option<String>,
    /// Values for the agent's own config options, by id: each a string, true or false.
    pub options: BTreeMap<String, Value>,
    /// A standing role, added to the agent's own system prompt.
    pub system_prompt: Option<String>,
    /// One of the agent's own ways to log in, used after each start.
    pub auth_method: Option<String>,
    /// Names from the top-level `mcpServers`, which the agent then connects to itself.
    pub(crate) mcp_servers: Vec<String>,
    /// The host for `workerTcpPort`. By default 127.0.0.1.
    pub worker_tcp_host: Option<String>,
    /// Connect to this port in place of the program's stdio. With no `command`, the worker must already be running.
    pub worker_tcp_port: Option<u16>,
    /// How long it may take to answer the handshake, and to open or restore a session.
    pub start_timeout_ms: u64,
    /// How long a turn may give no sign of life before it is stopped. Null waits for ever.
    pub silence_timeout_ms: Option<u64>,
    /// How long a lazy worker keeps running with nothing to do. Null keeps it running.
    pub idle_timeout_ms: Option<u64>,
    /// Back-off and budget for restarts after a crash.
    pub restart: RestartConfig,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            workspace: Workspace::default(),
            background: false,
            description: None,
            capabilities: Vec::new(),
            protocol: Protocol::default(),
            permissions: PermissionPolicy::default(),
            rules: Rules::default(),
            sandbox: Sandbox::default(),
            start: Start::default(),
            instances: 1,
            model: None,
            mode: None,
            options: BTreeMap::new(),
            system_prompt: None,
            auth_method: None,
            mcp_servers: Vec::new(),
            worker_tcp_host: None,
            worker_tcp_port: None,
            start_timeout_ms: 30_000,
            silence_timeout_ms: Some(900_000),
            idle_timeout_ms: Some(1_800_000),
            restart: RestartConfig::default(),
        }
    }
}

/// Arguments and variables can hold secrets.
impl std::fmt::Debug for WorkerConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WorkerConfig").field("command", &self.command).finish_non_exhaustive()
    }
}

/// What a worker speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Protocol {
    /// The Agent Client Protocol, version 1.
    #[default]
    Acp,
    /// The dialect of workers written for `mcp-agentic`.
    Stdiobus,
}

/// When a worker starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Start {
    /// At its first prompt. It stops again when idle.
    #[default]
    Lazy,
    /// With Callboard. It keeps running.
    Eager,
}

/// Back-off and budget for restarts. Times are milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RestartConfig {
    /// The wait after the first failure. It doubles with each further one.
    pub min_backoff_ms: u64,
    /// The longest wait between restarts.
    pub max_backoff_ms: u64,
    /// Restarts within the window, with no answered prompt between them, before the worker is unavailable.
    pub max_restarts: u32,
    /// How long a failure counts.
    pub window_ms: u64,
    /// How long it stays unavailable.
    pub retry_after_ms: u64,
}

impl Default for RestartConfig {
    fn default() -> Self {
        let policy = RestartPolicy::default();
        Self {
            min_backoff_ms: millis(policy.min_backoff),
            max_backoff_ms: millis(policy.max_backoff),
            max_restarts: policy.max_restarts,
            window_ms: millis(policy.window),
            retry_after_ms: millis(policy.retry_after),
        }
    }
}

impl WorkerConfig {
    /// The fault goes on from the worker's place in the config file.
    pub(crate) fn check(&self) -> Result<(), String> {
        let (has_command, has_port) = (self.command.is_some(), self.worker_tcp_port.is_some());
        let is_stdiobus = self.protocol == Protocol::Stdiobus;
        let bad_name = |name: &String| name.is_empty() || name.contains(['=', '\0']);
        let instances = format!(".instances must be from 1 to {MAX_INSTANCES}");
        let faults = [
            (!has_port && self.worker_tcp_host.is_some(), ".workerTcpHost needs workerTcpPort"),
            (!has_command && !has_port, " needs a command, or a workerTcpPort to connect to"),
            (self.command.as_ref().is_some_and(|command| command.trim().is_empty()), ".command is empty"),
            (self.worker_tcp_port == Some(0), ".workerTcpPort must be from 1 to 65535"),
            (!(1..=MAX_INSTANCES).contains(&self.instances), &instances),
            (has_command && has_port && self.instances > 1, ".instances must be 1, since they would share one port"),
            (self.env.keys().any(bad_name), ".env has a name that is empty or holds \"=\""),
            (
                self.options.values().any(|value| !value.is_string() && !value.is_boolean()),
                ".options takes only strings, true and false",
            ),
            (self.system_prompt.as_ref().is_some_and(|text| text.trim().is_empty()), ".systemPrompt is empty"),
            (
                is_stdiobus && (self.system_prompt.is_some() || !self.options.is_empty()),
                " speaks stdiobus, which has no options or systemPrompt",
            ),
            (self.start_timeout_ms == 0, ".startTimeoutMs must be at least 1"),
            (self.silence_timeout_ms == Some(0), ".silenceTimeoutMs must be at least 1, or null for no limit"),
            (self.idle_timeout_ms == Some(0), ".idleTimeoutMs must be at least 1, or null for no limit"),
            (self.restart.retry_after_ms == 0, ".restart.retryAfterMs must be at least 1"),
            (
                is_stdiobus
                    && ([&self.model, &self.mode, &self.auth_method] != [&None; 3] || !self.mcp_servers.is_empty()),
                " speaks stdiobus, which has no model, mode, authMethod or mcpServers",
            ),
        ];
        faults.iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err((*fault).to_owned()))
    }
}
