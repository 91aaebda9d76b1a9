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
mod elicit;
mod exchange;
mod helper;
mod line;
mod listing;
mod oauth;
mod peer;
mod remote;
mod resources;
mod sse;
mod stdio;
mod streamable;

use std::{num::NonZeroU64, path::PathBuf, sync::Arc, time::Duration};

pub use callboard_actors::tool_server::{CallResult, HostedPrompt, HostedTool, IntoServer, PromptArgument, ToolList};
use callboard_actors::{millis, tool_server::ServerSpec};

pub use self::oauth::Login;
use self::{oauth::Account, remote::Remote};
pub use crate::config::servers::Handshake;
use crate::{
    Error, ErrorKind, Result, Runtime,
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
    logins: Option<PathBuf>,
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

    /// Sets variables from a file of `NAME=value` lines, which is read when the server is added.
    pub fn env_file(self, path: impl Into<PathBuf>) -> Self {
        self.with(|config| config.env_file = Some(path.into()))
    }

    /// Sets the folder that the command starts in.
    pub fn cwd(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|config| config.cwd = Some(folder.into()))
    }

    /// Adds a header to every request. Its value is treated as a secret.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|config| drop(config.headers.insert(name.into(), value.into().into())))
    }

    /// Takes more headers from the JSON object that this shell command prints. It is run again when they are refused.
    pub fn headers_helper(self, command: impl Into<String>) -> Self {
        self.with(|config| config.headers_helper = Some(command.into()))
    }

    /// Keeps its [login](Self::login) in `folder`, which is made when it is first needed.
    pub fn logins(self, folder: impl Into<PathBuf>) -> Self {
        Self { logins: Some(folder.into()), ..self }
    }

    /// Logs in as a client that you registered, with its `redirect_uri` on this machine, and not as a new one.
    pub fn oauth_client(self, id: impl Into<String>, secret: Option<String>, redirect_uri: Option<String>) -> Self {
        self.with(|ServerConfig { oauth, .. }| {
            (oauth.client_id, oauth.client_secret) = (Some(id.into()), secret.map(Into::into));
            oauth.redirect_uri = redirect_uri;
        })
    }

    /// Offers only the tools of these names, where `*` stands for any text.
    pub fn include_tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|config| config.include_tools.get_or_insert_default().extend(names.into_iter().map(Into::into)))
    }

    /// Does not offer the tools of these names, even if they are included.
    pub fn exclude_tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|config| config.exclude_tools.extend(names.into_iter().map(Into::into)))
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

    /// Begins an OAuth login. Once it is finished, every process that has the same [`logins`](Self::logins) uses it.
    pub async fn login(&self) -> Result<Login> {
        let (remote, account) = self.account()?;
        // A server says what it wants only when it refuses a request, and some refuse none before the list of tools.
        let runtime = Runtime::builder().mcp_server(self.clone()).start().await?;
        let listed = runtime.server_tools(&self.id).await;
        runtime.shutdown(Duration::ZERO).await;
        match listed {
            Err(error) if error.kind() != ErrorKind::Auth => Err(error),
            _ => Login::begin(&self.id, remote, account).await,
        }
    }

    /// Forgets the login, and says whether there was one. The authorization server is not told.
    pub async fn logout(&self) -> Result<bool> {
        let removed = self.account()?.1.vault.remove().await;
        removed.map_err(|cause| Error::config(format!("MCP server {:?}: {cause}", self.id)))
    }

    fn account(&self) -> Result<(Arc<Remote>, Account)> {
        let refuse = |cause: &str| Error::config(format!("MCP server {:?} has no login, since {cause}", self.id));
        if self.config.url.is_none() {
            return Err(refuse("it is a program on this machine; give it its key in \"env\""));
        }
        let remote = Remote::new(self).map_err(|fault| self.fault(&fault))?;
        let account = remote.account().cloned().ok_or_else(|| match self.logins {
            Some(_) => refuse("its Authorization header or its headersHelper takes the place of one"),
            None => refuse("there is no folder for it; set CALLBOARD_STATE_DIR, or in Rust call McpServer::logins"),
        })?;
        Ok((remote.into(), account))
    }

    fn fault(&self, fault: &str) -> Error {
        Error::config(format!("mcpServers.{}{fault}", self.id))
    }

    /// An entry of `mcpServers`, which does not inherit the variables in `withheld`.
    pub(crate) fn configured(id: &str, server: ServerConfig, withheld: &[String]) -> Self {
        Self { withheld: withheld.to_vec(), ..Self::new(id, server) }
    }

    fn new(id: impl Into<String>, config: ServerConfig) -> Self {
        Self { id: id.into(), config, withheld: Vec::new(), logins: None }
    }

    fn with(mut self, change: impl FnOnce(&mut ServerConfig)) -> Self {
        change(&mut self.config);
        self
    }
}

impl IntoServer for McpServer {
    fn into_spec(mut self) -> Result<ServerSpec> {
        if self.id.trim().is_empty() {
            return Err(Error::config("an MCP server has an empty name; give it one"));
        }
        self.config.resolve("".as_ref(), &Default::default()).map_err(|error| self.fault(&format!(".{error}")))?;
        let dialer = dial::Dial::new(&self).map_err(|fault| self.fault(&fault))?;
        let Self { id, config, .. } = self;
        let limit = |ms: Option<NonZeroU64>| ms.map(|ms| Duration::from_millis(ms.get()));
        Ok(ServerSpec {
            id,
            dialer: Arc::new(dialer),
            prefix_tools: config.prefix_tools,
            gives_way: config.imported,
            start_timeout: limit(config.start_timeout_ms).unwrap_or(START_TIMEOUT),
            call_timeout: limit(config.call_timeout_ms).unwrap_or(CALL_TIMEOUT),
        })
    }
}
