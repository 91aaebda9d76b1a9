//! One entry of `mcpServers`.

use std::{num::NonZeroU64, path::PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

/// An MCP server: a command to start, or a URL.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct ServerConfig {
    /// How to reach it. By default `stdio` with a command, and `http` with a URL.
    #[serde(rename = "type", alias = "transport")]
    pub transport: Option<ServerTransport>,
    /// The program to start.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to set for it.
    #[schemars(with = "IndexMap<String, String>")]
    pub env: IndexMap<String, SecretString>,
    /// The folder to start it in.
    pub cwd: Option<PathBuf>,
    /// The address of a server that is already running.
    pub url: Option<String>,
    /// Headers for every request to it.
    #[schemars(with = "IndexMap<String, String>")]
    pub headers: IndexMap<String, SecretString>,
    /// Name its tools `server__tool`.
    #[serde(rename = "prefix_tools")]
    pub prefix_tools: bool,
    /// Leave it out.
    pub disabled: bool,
    /// Which era of the protocol to speak. By default, the newest that the server knows.
    pub handshake: Handshake,
    /// How long it has to start, and to list its tools. By default 30 seconds.
    pub start_timeout_ms: Option<NonZeroU64>,
    /// How long a call that no model made may take. By default 5 minutes. An agent has its own `toolTimeoutMs`.
    pub call_timeout_ms: Option<NonZeroU64>,
}

impl ServerConfig {
    /// How it is reached, or a fault that goes on from the server's place in the config file.
    pub fn transport(&self) -> Result<ServerTransport, &'static str> {
        use ServerTransport::{Http, Sse, Stdio};
        if self.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(".env has a name that is empty or holds \"=\"");
        }
        match (self.transport, &self.command, &self.url) {
            (_, Some(_), Some(_)) => Err(" has both a command and a url; keep one"),
            (_, Some(command), _) if command.trim().is_empty() => Err(".command is empty"),
            (None | Some(Stdio), Some(_), None) => Ok(Stdio),
            (None | Some(Http), None, Some(_)) => Ok(Http),
            (Some(Sse), None, Some(_)) => Ok(Sse),
            (Some(Stdio), None, _) => Err(" is of type stdio, so it needs a command"),
            (Some(Http | Sse), _, None) => Err(" is reached over HTTP, so it needs a url"),
            (None, None, None) => Err(" needs a command to start, or a url"),
        }
    }

    /// Whether both entries start or reach the same thing, as when two clients' files list one server.
    pub fn is_same_server(&self, other: &Self) -> bool {
        (&self.command, &self.args, &self.cwd, &self.url) == (&other.command, &other.args, &other.cwd, &other.url)
    }
}

/// How an MCP server is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ServerTransport {
    /// A child process.
    Stdio,
    /// Streamable HTTP.
    #[serde(alias = "streamable-http", alias = "streamable_http", alias = "streamablehttp")]
    Http,
    /// The older HTTP with server-sent events.
    Sse,
}

/// How a connection to an MCP server begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Handshake {
    /// Try `server/discover`, then `initialize`.
    #[default]
    Auto,
    /// Only `initialize`: revisions up to 2025-11-25.
    Initialize,
    /// Only `server/discover`: revision 2026-07-28.
    Discover,
}
