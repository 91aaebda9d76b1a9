//! Workers: agents that run in another process.

use crate::{Builder, Config, Result};

pub(crate) type WorkerConfig = serde_json::Value;

/// Adds the configured workers.
pub(crate) fn register(builder: Builder, _config: &Config) -> Result<Builder> {
    Ok(builder)
}

/// Fills in the workers that stand in for a missing config file.
pub(crate) fn detect(_config: &mut Config) {}
