//! Model providers and the agents that use them.

use crate::{Builder, Config, Result};

pub(crate) type ProviderConfig = serde_json::Value;
pub(crate) type AgentConfig = serde_json::Value;

/// Adds the configured providers and model agents.
pub(crate) fn register(builder: Builder, _config: &Config) -> Result<Builder> {
    Ok(builder)
}

/// Fills in the providers and the agent that stand in for a missing config file.
pub(crate) fn detect(_config: &mut Config) {}
