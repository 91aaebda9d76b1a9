//! From a config to running parts. This is the only module that knows them all.

pub(crate) mod detect;
#[cfg(test)]
mod fuzz;
pub(crate) mod presets;
mod profile;
#[cfg(feature = "http")]
pub(crate) mod reload;
mod store;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use callboard_actors::Sort;
use serde_json::Value;

pub(crate) use self::store::select_store;
use crate::{
    Builder, Config, Error, Result, Runtime,
    builtins::Builtins,
    config::{RecipeConfig, dialects, permissions::Approvals, text},
    host::McpServer,
    providers::{ModelAgent, ProviderConfig, ProviderType, Tool, ToolSource},
    workers::Worker,
    workspaces::Workspaces,
};

/// The agent that stands in when providers are configured and no agent is.
const DEFAULT_AGENT: &str = "assistant";

type Wanted<'a> = &'a dyn Fn(Sort, &str) -> bool;

/// Where isolated sessions have their copies.
pub(crate) fn copies_folder() -> Result<std::path::PathBuf> {
    Ok(crate::store::state_dir()?.join("workspaces"))
}

impl Config {
    /// Reads the file that `CALLBOARD_CONFIG` names, or else `callboard.json` in the user's config folder. With
    /// neither, it uses the provider keys in the environment and the known ACP agents on `PATH`.
    ///
    /// The working directory is never searched, since a config file can start programs.
    pub fn discover() -> Result<Self> {
        Self::discovered_path().map_or_else(|| Ok(Self::detected()), Self::from_file)
    }

    pub(crate) fn discovered_path() -> Option<std::path::PathBuf> {
        Self::named_path().or_else(|| Self::default_path().filter(|path| path.exists()))
    }

    /// What stands in for a config file.
    pub(crate) fn detected() -> Self {
        let mut config = Self::default();
        (config.providers, config.workers) = (detect::providers(), detect::workers());
        config
    }

    /// A builder with everything that is configured, and the store opened. Add agents of your own, then start it.
    pub async fn builder(&self) -> Result<Builder> {
        let mut builder = Runtime::builder().limits(|limits| limits.clone_from(&self.limits)).retention(self.retention);
        builder = self.add_parts(profile::of(self).into_iter().fold(builder, Builder::profile), &|_, _| true)?;
        builder = builder.specialists(self.specialists.iter().map(|(name, definition)| definition.clone().named(name)));
        builder =
            presets::PRESETS.iter().fold(builder, |builder, it| builder.remedy(it.id, it.remedy(), it.lacks_adapter()));
        builder = crate::notify::add(builder, self)?;
        // Last, so that a fault above leaves no store open.
        select_store(builder, self).await
    }

    /// Adds the settings that can change while it runs, and the parts that are `wanted`.
    fn add_parts(&self, mut builder: Builder, wanted: Wanted) -> Result<Builder> {
        builder = self.default_agent_id.iter().fold(builder, Builder::default_agent);
        builder = self.roots.iter().fold(builder, Builder::root);
        builder = self.prices.iter().fold(builder, |builder, (model, price)| builder.price(model, *price));
        // Work that names no agent goes to the first one added, so model agents come before workers.
        builder = self.add_models(builder.builtin_tools(Builtins::withholding(&self.secret_variables)), wanted);
        for (id, worker) in self.workers.iter().filter(|(id, _)| wanted(Sort::Worker, id)) {
            builder = builder.worker(Worker::configured(id, worker, self)?);
        }
        builder = self.stand_in().into_iter().fold(builder, |builder, (worker, model)| builder.stand_in(worker, model));
        builder = builder.specialists(self.integrations.clone().withholding(self.secret_variables.clone()));
        builder = self.add_recipes(self.add_mcp_servers(builder, wanted), wanted)?;
        builder = builder.workspaces(Workspaces::configured(copies_folder().ok(), self));
        Ok(self.keep_private(builder.reserve_decisions(self.approvals == Approvals::Person)))
    }

    /// The first worker and the first model agent, if the latter would be the default and has no model to answer with.
    pub(crate) fn stand_in(&self) -> Option<(&str, &str)> {
        let worker = self.workers.keys().next().filter(|_| self.default_lacks_model())?;
        Some((worker, self.agents.keys().next().map_or(DEFAULT_AGENT, String::as_str)))
    }

    /// Whether work that names nothing would go to a model agent that has no model to answer with.
    pub(crate) fn default_lacks_model(&self) -> bool {
        // Ollama picks one of its models by itself. With no file it is listed even when there is no sign of it.
        let picks_one = |id: &str, provider: &ProviderConfig| {
            provider.kind(id) == Ok(ProviderType::Ollama)
                && (self.path.is_some() || provider.base_url.is_some() || detect::has_ollama())
        };
        let has_one = |(id, provider): (&String, &ProviderConfig)| {
            !provider.models.is_empty() || provider.defaults.model.is_some() || picks_one(id, provider)
        };
        let has_model = self.agents.first().is_some_and(|(_, agent)| agent.defaults.model.is_some())
            || self.providers.iter().any(has_one);
        self.default_agent_id.is_none() && !self.providers.is_empty() && !has_model
    }

    /// The usual places count even if this process uses others, since another Callboard may use them.
    fn keep_private(&self, builder: Builder) -> Builder {
        let usual_config = Self::default_path().map(|file| file.with_file_name(""));
        let states: Vec<_> =
            crate::store::state_dir().ok().into_iter().chain(crate::store::usual_state_dir()).collect();
        // An agent needs its own settings to start, and its sandbox keeps them as they are.
        let sources = self.files.paths().into_iter().filter(|path| !dialects::is_an_agents_own(path));
        let configs = sources.chain(self.env_paths.iter().cloned()).chain(Self::named_path()).chain(usual_config);
        let builder = states.iter().map(|state| state.join(presets::FOLDER)).fold(builder, Builder::show);
        states.into_iter().chain(configs).fold(builder, Builder::hide)
    }

    fn add_models(&self, mut builder: Builder, wanted: Wanted) -> Builder {
        for (id, provider) in self.providers.iter().filter(|(id, _)| wanted(Sort::Provider, id)) {
            builder = provider.clone().add_under(builder, id.clone(), &|name| self.files.variable(name));
        }
        if self.agents.is_empty() && !self.providers.is_empty() {
            return builder.model_agent(DEFAULT_AGENT, ModelAgent::default());
        }
        self.agents.iter().fold(builder, |builder, (id, agent)| builder.model_agent(id, agent.clone()))
    }

    fn add_mcp_servers(&self, builder: Builder, wanted: Wanted) -> Builder {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.mcp_servers.keys().filter(|id| wanted(Sort::Server, id)).fold(builder, |builder, id| {
            match self.mcp_server(id) {
                Some(server) => builder.mcp_server(server),
                None => builder.tool_source(id, Disabled),
            }
        })
    }

    /// The hosted server of this name, unless it is switched off. Its login is kept in the state folder.
    pub fn mcp_server(&self, id: &str) -> Option<McpServer> {
        let config = self.mcp_servers.get(id).filter(|config| !config.disabled)?;
        let server = McpServer::configured(id, config.clone(), &self.secret_variables);
        Some(crate::store::state_dir().into_iter().fold(server, |server, state| server.logins(state.join("logins"))))
    }

    fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    fn recipe(&self, name: &str, recipe: &RecipeConfig) -> Result<Value> {
        let json = match recipe {
            RecipeConfig::File(path) => self.files.read(&self.folder().join(path), text::parse),
            RecipeConfig::Whole(fields) => Ok(fields.clone().into()),
        };
        json.map_err(|error| error.map_message(|cause| format!("workflows.{name}: {cause}")))
    }

    fn add_recipes(&self, mut builder: Builder, wanted: Wanted) -> Result<Builder> {
        if let Some(name) =
            self.integrations.act.allow_workflows.iter().find(|name| !self.workflows.contains_key(*name))
        {
            return Err(Error::config(format!(
                "integrations.act.allowWorkflows: there is no {name:?} under \"workflows\""
            )));
        }
        for (name, schedule) in self.schedules.iter().filter(|(name, _)| wanted(Sort::Schedule, name)) {
            builder = builder.schedule(name, schedule.clone().starting_at(self.folder()));
        }
        let mut recipes = self.workflows.iter().filter(|(name, _)| wanted(Sort::Recipe, name));
        recipes.try_fold(builder, |builder, (name, recipe)| Ok(builder.recipe(name, self.recipe(name, recipe)?)))
    }
}

/// Stands in for an MCP server that is switched off, so that an agent may still name it.
struct Disabled;

#[async_trait]
impl ToolSource for Disabled {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(Vec::new())
    }
}
