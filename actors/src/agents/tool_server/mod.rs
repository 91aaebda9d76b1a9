//! Tool servers: hosted MCP servers, each behind a supervised [`Link`](crate::link::Link).
//!
//! ```text
//! model agent ─► ToolSource ─┐
//!                            ├─► server (its list of tools) ─► link ─► Wire
//! Runtime::call_tool ────────┘
//! ```
//!
//! All sessions share one connection to each server. The protocol is the business of a [`Dialer`] and its [`Wire`].

mod result;
mod server;
mod tools;
mod wire;

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;

use self::server::Server;
pub use self::{
    result::CallResult,
    tools::{HostedTool, ToolList},
    wire::{Dialer, Listed, Listing, Wire},
};
use crate::{Builder, Error, Reason, Registry, Result, Runtime, Stage, headline, model::ToolSources};

/// A tool server, ready to be added to a runtime.
pub struct ServerSpec {
    /// Its name.
    pub id: String,
    /// How to connect to it.
    pub dialer: Arc<dyn Dialer>,
    /// Whether its tools are named `server__tool`.
    pub prefix_tools: bool,
    /// How long it has to start, and to list its tools.
    pub start_timeout: Duration,
    /// How long a call that no model made may take.
    pub call_timeout: Duration,
}

/// What [`Builder::mcp_server`] takes. It is implemented by `callboard::host::McpServer`, and not meant for other types.
pub trait IntoServer: Send + 'static {
    #[doc(hidden)]
    fn into_spec(self) -> Result<ServerSpec>;
}

#[derive(Default)]
struct Servers(DashMap<String, Arc<Server>>);

fn add_server(registry: &Registry, server: impl IntoServer) -> Result<()> {
    let spec = server.into_spec()?;
    let (id, server) = (spec.id.clone(), Arc::new(Server::new(registry, spec)));
    registry.shared::<ToolSources>().add(&id, server.clone())?;
    server.supervise(registry);
    registry.shared::<Servers>().0.insert(id, server);
    Ok(())
}

impl Builder {
    /// Adds an MCP server whose tools model agents may call. It is started when it is first needed.
    pub fn mcp_server(self, server: impl IntoServer) -> Self {
        self.install(Stage::Backends, |registry| add_server(registry, server))
    }
}

impl Runtime {
    /// Adds an MCP server while running. Agents that list no servers of their own see it from their next turn.
    pub fn add_mcp_server(&self, server: impl IntoServer) -> Result<()> {
        add_server(self.registry(), server)
    }

    /// Replaces the process or connection of an MCP server. Calls under way fail, and are not repeated.
    pub async fn restart_mcp_server(&self, id: &str) -> Result<()> {
        let registry = self.registry();
        registry.find_server(id).ok_or_else(|| registry.no_such_server(id))?.restart().await
    }
}

impl Registry {
    fn find_server(&self, id: &str) -> Option<Arc<Server>> {
        self.shared::<Servers>().0.get(id).map(|server| server.clone())
    }

    fn no_such_server(&self, id: &str) -> Error {
        let known: Vec<_> = self.shared::<ToolSources>().select(None).into_iter().map(|(id, _)| id).collect();
        let hint = if known.is_empty() {
            "add it to mcpServers in the config, or pass --mcp-config".to_owned()
        } else {
            format!("the servers are: {}", known.join(", "))
        };
        Reason::UnknownServer.error(format!("there is no MCP server {:?}; {hint}", headline(id, 80)))
    }
}
