//! Callboard as an MCP host: other servers' tools, for model agents and for direct calls.
//!
//! Each [`McpServer`] is a supervised actor with one connection, which all sessions share. It starts when it is
//! first needed, and is restarted when it dies.
//!
//! ```no_run
//! use callboard::{Runtime, host::McpServer};
//! use serde_json::json;
//!
//! # async fn example() -> callboard::Result<()> {
//! let files = McpServer::stdio("files", "mcp-server-filesystem").args(["."]);
//! let runtime = Runtime::builder().mcp_server(files).start().await?;
//! for tool in runtime.tools().await?.tools {
//!     println!("{}: {}", tool.name, tool.description);
//! }
//! let listing = runtime.call_tool("list_directory", json!({"path": "."})).await?;
//! println!("{}", listing.text());
//! # Ok(())
//! # }
//! ```

mod client;
mod dial;
mod line;
mod peer;
mod remote;
mod sse;
mod stdio;
mod streamable;

use std::{num::NonZeroU64, path::PathBuf, sync::Arc, time::Duration};

pub use callboard_actors::tool_server::{CallResult, HostedTool, IntoServer, ToolList};
use callboard_actors::{millis, tool_server::ServerSpec};

pub use crate::config::servers::Handshake;
use crate::{
    Error, Result,
    config::servers::{ServerConfig, ServerTransport},
};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// An MCP server, for [`Builder::mcp_server`](crate::Builder::mcp_server) or [`Runtime::add_mcp_server`](crate::Runtime::add_mcp_server).
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    id: String,
    config: ServerConfig,
    withheld: Vec<String>,
}

impl std::fmt::Debug for McpServer {
    /// Leaves out the arguments and the URL too, which may hold a key.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpServer").field("id", &self.id).finish_non_exhaustive()
    }
}

impl McpServer {
    /// The server that `command` starts, under the name `id`. See [`process`](crate::process) for how it is ended.
    pub fn stdio(id: impl Into<String>, command: impl Into<String>) -> Self {
        Self::new(id, ServerConfig { command: Some(command.into()), ..ServerConfig::default() })
    }

    /// A server on Streamable HTTP. If `url` turns out to speak the older HTTP+SSE, that is used.
    pub fn http(id: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(id, ServerConfig { url: Some(url.into()), ..ServerConfig::default() })
    }

    /// A server on the older HTTP+SSE transport.
    pub fn sse(id: impl Into<String>, url: impl Into<String>) -> Self {
        Self::http(id, url).with(|config| config.transport = Some(ServerTransport::Sse))
    }

    /// Adds arguments to the command.
    pub fn args(self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|config| config.args.extend(args.into_iter().map(Into::into)))
    }

    /// Sets an environment variable. This is the only way for a provider's key to reach the server.
    pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|config| drop(config.env.insert(name.into(), value.into().into())))
    }

    /// Sets the folder that the command starts in.
    pub fn cwd(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|config| config.cwd = Some(folder.into()))
    }

    /// Adds a header to every request. Its value is treated as a secret.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|config| drop(config.headers.insert(name.into(), value.into().into())))
    }

    /// Whether to name its tools `server__tool`.
    pub fn prefix_tools(self, prefix: bool) -> Self {
        self.with(|config| config.prefix_tools = prefix)
    }

    /// Fixes the era of the protocol, which is otherwise found by asking.
    pub fn handshake(self, handshake: Handshake) -> Self {
        self.with(|config| config.handshake = handshake)
    }

    /// Sets how long it has to start, and to list its tools. The default is 30 seconds.
    pub fn start_timeout(self, limit: Duration) -> Self {
        self.with(|config| config.start_timeout_ms = NonZeroU64::new(millis(limit).max(1)))
    }

    /// Sets how long a call that no model made may take. The default is 5 minutes.
    pub fn call_timeout(self, limit: Duration) -> Self {
        self.with(|config| config.call_timeout_ms = NonZeroU64::new(millis(limit).max(1)))
    }

    /// An entry of `mcpServers`, which does not inherit the variables in `withheld`.
    pub(crate) fn configured(id: &str, server: ServerConfig, withheld: &[String]) -> Self {
        Self { withheld: withheld.to_vec(), ..Self::new(id, server) }
    }

    fn new(id: impl Into<String>, config: ServerConfig) -> Self {
        Self { id: id.into(), config, withheld: Vec::new() }
    }

    fn with(mut self, change: impl FnOnce(&mut ServerConfig)) -> Self {
        change(&mut self.config);
        self
    }
}

impl IntoServer for McpServer {
    fn into_spec(self) -> Result<ServerSpec> {
        let Self { id, config, withheld } = self;
        if id.trim().is_empty() {
            return Err(Error::config("an MCP server has an empty name; give it one"));
        }
        let dialer = dial::Dial::new(&id, &config, withheld)
            .map_err(|fault| Error::config(format!("mcpServers.{id}{fault}")))?;
        let limit = |ms: Option<NonZeroU64>| ms.map(|ms| Duration::from_millis(ms.get()));
        Ok(ServerSpec {
            id,
            dialer: Arc::new(dialer),
            prefix_tools: config.prefix_tools,
            start_timeout: limit(config.start_timeout_ms).unwrap_or(START_TIMEOUT),
            call_timeout: limit(config.call_timeout_ms).unwrap_or(CALL_TIMEOUT),
        })
    }
}
