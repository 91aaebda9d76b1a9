//! One entry of `mcpServers`.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

/// An MCP server: a command to start, or a URL.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[schemars(!default)]
#[allow(dead_code)]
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
}

/// How an MCP server is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ServerTransport {
    /// A child process.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The older HTTP with server-sent events.
    Sse,
}
