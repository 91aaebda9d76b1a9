//! Workflows and fan-out.

use crate::{Builder, Config, Result};

pub(crate) type WorkflowsConfig = serde_json::Value;

/// Adds what is configured.
pub(crate) fn register(builder: Builder, _config: &Config) -> Result<Builder> {
    Ok(builder)
}
