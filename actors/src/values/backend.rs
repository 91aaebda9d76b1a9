use schemars::JsonSchema;
use serde::Serialize;

/// What sort of thing a supervisor watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum BackendKind {
    /// A model provider.
    Provider,
    /// A worker process.
    Worker,
    /// A hosted MCP server.
    McpServer,
    /// One of the runtime's own actors.
    Core,
    /// A command or a webhook that gets notices.
    Receiver,
}

/// Where a supervised thing stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BackendState {
    /// Not started, or stopped for lack of work. It starts when needed.
    Idle,
    /// Starting or connecting.
    Starting,
    /// Working.
    Ready,
    /// It failed, and calls wait for its restart.
    Restarting,
    /// It keeps failing. Calls fail at once until it is tried again.
    Unavailable,
}

impl std::fmt::Display for BackendState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The health of one provider, worker process or MCP server.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BackendStatus {
    /// What it is.
    pub kind: BackendKind,
    /// Its name in the configuration.
    pub id: String,
    /// Which of a worker's several processes it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<usize>,
    /// Where it stands.
    pub state: BackendState,
    /// How often it has been restarted.
    pub restarts: u64,
    /// Calls that wait for it.
    pub queued: usize,
    /// Its process id, while it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// Its latest failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

/// What a worker lets a session choose from.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Offers {
    pub models: Vec<String>,
    pub modes: Vec<String>,
    /// The values of each other option, by id.
    pub options: std::collections::BTreeMap<String, Vec<String>>,
}
