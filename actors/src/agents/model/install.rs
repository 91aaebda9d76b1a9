//! Adding providers, tools and model agents to a runtime.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::{ModelAgent, Provider, ProviderSettings, Tool, ToolSource, agent::Assistant, backend::Backend};
use crate::{Builder, Error, Reason, Registry, Result, Runtime, Stage, headline, lock};

/// The id of the source that holds the tools added one by one.
const NATIVE: &str = "native";

/// A runtime's providers, in the order they were added.
#[derive(Default)]
pub(super) struct Providers(Mutex<Vec<Arc<Backend>>>);

impl Providers {
    pub fn find(&self, id: &str) -> Option<Arc<Backend>> {
        lock(&self.0).iter().find(|backend| *backend.id == *id).cloned()
    }

    /// Those with `ids`, in that order, or else all.
    pub fn select(&self, ids: Option<&[String]>) -> Vec<Arc<Backend>> {
        ids.map_or_else(|| lock(&self.0).clone(), |ids| ids.iter().filter_map(|id| self.find(id)).collect())
    }
}

/// A runtime's tool sources, in the order they were added. Get it with `Registry::shared`.
#[doc(hidden)]
#[derive(Default)]
pub struct ToolSources(Mutex<Vec<(String, Arc<dyn ToolSource>)>>);

impl ToolSources {
    /// Adds a source under an id that is free.
    pub fn add(&self, id: &str, source: Arc<dyn ToolSource>) -> Result<()> {
        let mut sources = lock(&self.0);
        if sources.iter().any(|(known, _)| known == id) {
            return Err(Error::config(format!("two MCP servers or tool sources have the id {id:?}; rename one")));
        }
        sources.push((id.to_owned(), source));
        Ok(())
    }

    /// Those with `ids`, or else all.
    pub fn select(&self, ids: Option<&[String]>) -> Vec<(String, Arc<dyn ToolSource>)> {
        lock(&self.0).iter().filter(|(id, _)| ids.is_none_or(|ids| ids.contains(id))).cloned().collect()
    }
}

#[derive(Default)]
struct NativeTools(Mutex<Vec<Arc<dyn Tool>>>);

#[async_trait]
impl ToolSource for NativeTools {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(lock(&self.0).clone())
    }
}

fn add_provider(registry: &Registry, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()> {
    settings.defaults.check(&format!("providers.{id}.defaults")).map_err(|error| Error::config(error.message()))?;
    if settings.max_concurrent == 0 || settings.context_tokens == Some(0) {
        let key = if settings.max_concurrent == 0 { "maxConcurrent" } else { "contextTokens" };
        return Err(Error::config(format!("providers.{id}.{key} is 0; it must be at least 1")));
    }
    let providers = registry.shared::<Providers>();
    let mut providers = lock(&providers.0);
    if id.trim().is_empty() || providers.iter().any(|known| *known.id == *id) {
        return Err(Error::config(format!("the provider id {id:?} is empty or taken; give each provider its own")));
    }
    providers.push(Arc::new(Backend::start(registry, id, provider, settings)));
    Ok(())
}

fn add_model_agent(registry: &Registry, id: String, agent: ModelAgent) -> Result<()> {
    registry.add_agent(Arc::new(Assistant::new(id, agent, registry.shared(), registry.shared())?), Vec::new)
}

fn add_tool(registry: &Registry, tool: impl Tool) -> Result<()> {
    let native = registry.shared::<NativeTools>();
    let mut tools = lock(&native.0);
    let name = tool.spec().name();
    if tools.iter().any(|known| known.spec().name() == name) {
        return Err(Error::config(format!("two tools have the name {name:?}; rename one")));
    }
    if tools.is_empty() {
        registry.shared::<ToolSources>().add(NATIVE, native.clone())?;
    }
    tools.push(Arc::new(tool));
    Ok(())
}

impl Builder {
    /// Adds a provider for model agents to use.
    pub fn provider(self, id: impl Into<String>, provider: impl Provider, settings: ProviderSettings) -> Self {
        let id = id.into();
        self.install(Stage::Backends, move |registry| add_provider(registry, &id, provider, settings))
    }

    /// Adds an agent that answers with the runtime's providers and tools.
    pub fn model_agent(self, id: impl Into<String>, agent: ModelAgent) -> Self {
        let id = id.into();
        self.install(Stage::Agents, move |registry| add_model_agent(registry, id, agent))
    }

    /// Adds a tool for model agents to call. Tools added this way make up the source `native`.
    pub fn tool(self, tool: impl Tool) -> Self {
        self.install(Stage::Backends, move |registry| add_tool(registry, tool))
    }

    /// Adds a source of tools. An agent's [`mcp_servers`](ModelAgent::mcp_servers) chooses among sources by id.
    pub fn tool_source(self, id: impl Into<String>, source: impl ToolSource) -> Self {
        let id = id.into();
        self.install(Stage::Backends, move |registry| registry.shared::<ToolSources>().add(&id, Arc::new(source)))
    }
}

impl Runtime {
    /// Adds a provider while running. Agents that list no providers of their own can use it from their next turn.
    pub fn add_provider(&self, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()> {
        add_provider(self.registry(), id, provider, settings)
    }

    /// Adds a model agent while running.
    pub fn add_model_agent(&self, id: &str, agent: ModelAgent) -> Result<()> {
        add_model_agent(self.registry(), id.to_owned(), agent)
    }

    /// Adds a tool while running. Agents see it from their next turn.
    pub fn add_tool(&self, tool: impl Tool) -> Result<()> {
        add_tool(self.registry(), tool)
    }

    /// Adds a source of tools while running.
    pub fn add_tool_source(&self, id: &str, source: impl ToolSource) -> Result<()> {
        self.registry().shared::<ToolSources>().add(id, Arc::new(source))
    }

    /// Contacts the provider `id` now, and returns its models or the reason why it does not work.
    pub async fn check_provider(&self, id: &str) -> Result<Vec<String>> {
        let message = || format!("there is no provider {:?}; bridge_health lists the providers", headline(id, 80));
        let backend = self.registry().shared::<Providers>().find(id);
        backend.ok_or_else(|| Reason::UnknownProvider.error(message()))?.check().await
    }
}
