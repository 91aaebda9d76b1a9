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
mod draft;
mod endpoint;
mod fault;
mod files;
mod formats;
mod frames;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod http;
mod intake;
mod json;
mod key;
mod media;
mod models;
mod output_schema;
mod refusable;
mod refusal;
mod response;
mod site;
mod tariff;
mod think_tags;

pub use callboard_actors::model::{
    About, Answer, CONTEXT_OVERFLOW, Compaction, Fallback, FnTool, ModelAgent, ModelRequest, Provider,
    ProviderSettings, Tool, ToolContext, ToolDefinition, ToolOutput, ToolSource, ToolSpec, portable_name, tool_fn,
};
pub use files::{Files, UploadedFile};

use self::{
    adapter::Adapter,
    endpoint::{Endpoint, Env},
};
pub use crate::config::providers::{ProviderConfig, ProviderType};
use crate::{Builder, Result, Runtime};

/// How many models a provider remembers anything of. Callers choose the names, so there must be an end.
const MAX_REMEMBERED: usize = 1024;

impl ProviderConfig {
    /// Adds this provider to `builder` as `id`. A mistake in it is reported when the runtime starts.
    pub fn add_to(self, builder: Builder, id: impl Into<String>) -> Builder {
        self.add_under(builder, id.into(), &environment)
    }

    /// As [`Self::add_to`], with the variables of `env`.
    pub(crate) fn add_under(self, builder: Builder, id: String, env: Env) -> Builder {
        match self.build(&id, env) {
            Ok((adapter, settings)) => builder.provider(id, adapter, settings),
            Err(error) => builder.fail(error),
        }
    }

    /// Adds this provider to a `runtime` that is already running, as `id`.
    pub fn add_to_running(self, runtime: &Runtime, id: &str) -> Result<()> {
        let (adapter, settings) = self.build(id, &environment)?;
        runtime.add_provider(id, adapter, settings)
    }

    /// Puts this provider in the place of `id`, as [`Runtime::replace_provider`] does.
    pub fn replace_in(self, runtime: &Runtime, id: &str) -> Result<()> {
        let (adapter, settings) = self.build(id, &environment)?;
        runtime.replace_provider(id, adapter, settings)
    }

    /// The values of the variables that it would read, such as its key.
    pub(crate) fn variables(&self, id: &str, env: Env) -> Vec<Option<String>> {
        let read = std::cell::RefCell::new(Vec::new());
        let _ = Endpoint::new(id, self, &|name| {
            read.borrow_mut().push(env(name));
            env(name)
        });
        read.into_inner()
    }

    fn build(self, id: &str, env: Env) -> Result<(Adapter, ProviderSettings)> {
        let adapter = Adapter::new(Endpoint::new(id, &self, env)?);
        let mut settings = ProviderSettings::default();
        (settings.models, settings.defaults) = (self.models, self.defaults);
        (settings.max_concurrent, settings.max_retries) = (self.max_concurrent, self.max_retries);
        settings.context_tokens = self.context_tokens;
        Ok((adapter, settings))
    }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
