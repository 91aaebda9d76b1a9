//! Callboard as an MCP server.

mod server;
mod stdio;

pub(crate) use server::Server;
#[cfg(feature = "cli")]
pub(crate) use stdio::serve_until;
pub use stdio::{serve, serve_stdio};
