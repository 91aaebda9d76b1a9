//! Tool servers: hosted MCP servers, each behind a supervised [`Link`](crate::link::Link).
//!
//! ```text
//! model agent ─► ToolSource ─┐
//!                            ├─► server (its list of tools) ─► link ─► Wire
//! Runtime::call_tool ────────┘
//! ```
//!
//! All sessions share one connection to each server. The protocol is the business of a [`Dialer`] and its [`Wire`].

mod asker;
mod direct;
mod prompts;
mod result;
mod route;
mod server;
mod tools;
mod wire;

use std::{sync::Arc, time::Duration};

pub use self::{
    asker::Asker,
    prompts::{HostedPrompt, PromptArgument},
    result::CallResult,
    tools::{HostedTool, ToolList},
    wire::{Dialer, Listed, Listing, Via, Wire},
};
pub(crate) use self::{direct::call_directly, tools::ToolServers};
use crate::Result;

/// A tool server, ready to be added to a runtime.
pub struct ServerSpec {
    /// Its name.
    pub id: String,
    /// How to connect to it.
    pub dialer: Arc<dyn Dialer>,
    /// Whether its tools are named `server__tool`.
    pub prefix_tools: bool,
    /// Whether one of its tools is named so when another server's has the same name, which is otherwise an error.
    pub gives_way: bool,
    /// How long it has to start, and to list its tools.
    pub start_timeout: Duration,
    /// How long a call that no model made may take.
    pub call_timeout: Duration,
}

/// What [`Builder::mcp_server`](crate::Builder::mcp_server) takes. It is implemented by `callboard::host::McpServer`, and not meant for other types.
pub trait IntoServer: Send + 'static {
    #[doc(hidden)]
    fn into_spec(self) -> Result<ServerSpec>;
}
