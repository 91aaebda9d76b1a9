//! Other programs' lists of MCP servers.

use std::path::Path;

use crate::{Config, Error, Result};

impl Config {
    /// Adds the MCP servers that another program's config file lists.
    pub fn add_mcp_config(&mut self, _path: impl AsRef<Path>) -> Result<()> {
        Err(Error::config("--mcp-config is not available yet"))
    }
}
