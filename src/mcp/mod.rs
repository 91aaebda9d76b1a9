//! Callboard as an MCP server.

mod server;
mod stdio;

pub use crate::api::ToolSet;
pub(crate) use server::Server;
#[cfg(any(test, fuzzing))]
pub(crate) use stdio::fuzz;
#[cfg(feature = "cli")]
pub(crate) use stdio::serve_until;
pub use stdio::{Service, serve, serve_stdio};
