//! Callboard as an MCP host.

use crate::{Builder, Config, Result};

/// Adds what is configured.
pub(crate) fn register(builder: Builder, _config: &Config) -> Result<Builder> {
    Ok(builder)
}
