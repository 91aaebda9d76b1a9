//! Model providers, tools, and the agents that use them.
//!
//! Five wire formats are built in and described by a [`ProviderConfig`]. Any other service takes one
//! implementation of [`Provider`]. A [`ModelAgent`] answers with a runtime's providers and [`Tool`]s.
//!
//! ```no_run
//! use callboard::{
//!     Runtime,
//!     providers::{ModelAgent, ProviderConfig, ProviderType},
//! };
//!
//! # async fn example() -> callboard::Result<()> {
//! let builder = ProviderConfig::new(ProviderType::Ollama).add_to(Runtime::builder(), "local");
//! let runtime = builder.model_agent("assistant", ModelAgent::default()).start().await?;
//! println!("{}", runtime.delegate("assistant", "Name a colour.").await?.text);
//! # Ok(())
//! # }
//! ```

mod adapter;
mod config;
mod draft;
mod endpoint;
mod fault;
mod files;
mod formats;
mod frames;
pub(crate) mod http;
mod json;
mod media;
mod output_schema;
mod refusable;

pub use callboard_actors::model::{
    About, Answer, CONTEXT_OVERFLOW, Fallback, FnTool, ModelAgent, ModelRequest, Provider, ProviderSettings, Tool,
    ToolContext, ToolDefinition, ToolOutput, ToolSource, ToolSpec, portable_name, tool_fn,
};
pub use config::{ProviderConfig, ProviderType};
pub use files::{Files, UploadedFile};

use crate::{Builder, Config, Result};

pub(crate) type AgentConfig = ModelAgent;

/// The agent that stands in when providers are configured and no agent is.
const DEFAULT_AGENT: &str = "assistant";

/// Adds the configured providers and model agents.
pub(crate) fn register(builder: Builder, config: &Config) -> Result<Builder> {
    let builder = config.providers.iter().fold(builder, |builder, (id, provider)| provider.clone().add_to(builder, id));
    if config.agents.is_empty() && !config.providers.is_empty() {
        return Ok(builder.model_agent(DEFAULT_AGENT, ModelAgent::default()));
    }
    Ok(config.agents.iter().fold(builder, |builder, (id, agent)| builder.model_agent(id, agent.clone())))
}

/// Fills in the providers that stand in for a missing config file.
pub(crate) fn detect(config: &mut Config) {
    let found = config::in_environment(&environment);
    config.providers.extend(found.into_iter().map(|kind| (kind.name().to_owned(), ProviderConfig::new(kind))));
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
