//! Hosted MCP servers.
