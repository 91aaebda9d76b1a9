//! Typed specialists.

use crate::{Builder, Config, Result};

pub(crate) type SpecialistsConfig = serde_json::Value;
pub(crate) type IntegrationsConfig = serde_json::Value;

/// Adds what is configured.
pub(crate) fn register(builder: Builder, _config: &Config) -> Result<Builder> {
    Ok(builder)
}
