//! The config file, and the defaults that stand in for it.

mod dialects;
mod expand;
#[cfg(test)]
mod fuzz;
pub(crate) mod http;
mod servers;
pub(crate) mod text;

use std::path::{Path, PathBuf};

use callboard_actors::flow::Definition;
use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

pub(crate) use servers::*;

use crate::{
    Builder, Error, Limits, Price, Result, Runtime,
    providers::{self, AgentConfig, ProviderConfig},
    specialists::Integrations,
    workers::{self, WorkerConfig},
    workflows::RecipeConfig,
};

/// Callboard's configuration.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Config {
    /// Where an editor finds this file's JSON Schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The agent for work that names none. By default, the first one.
    pub(crate) default_agent_id: Option<String>,
    /// Model providers, by id.
    pub(crate) providers: IndexMap<String, ProviderConfig>,
    /// Agents that answer with a model, by id.
    pub(crate) agents: IndexMap<String, AgentConfig>,
    /// Agents that run in another process, by id.
    pub(crate) workers: IndexMap<String, WorkerConfig>,
    /// MCP servers whose tools the agents may use, by name.
    pub(crate) mcp_servers: IndexMap<String, ServerConfig>,
    /// Specialists of your own, by name.
    pub(crate) specialists: IndexMap<String, Definition>,
    /// What the specialists `fetch`, `act` and `mcp_call` may reach.
    pub(crate) integrations: Integrations,
    /// Recipes, by name: each given whole, or as the path of its file.
    pub(crate) workflows: IndexMap<String, RecipeConfig>,
    /// Settings for `serve --http`.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(crate) http: http::HttpConfig,
    /// Where sessions are kept: "sqlite", "memory" or a postgres:// URL.
    #[schemars(with = "Option<String>")]
    pub(crate) store: Option<SecretString>,
    /// Folders that `files` and `cwd` may point into. If empty, anywhere locally and nowhere over HTTP.
    pub(crate) roots: Vec<PathBuf>,
    /// What models cost, by `model` or `provider/model`.
    pub(crate) prices: IndexMap<String, Price>,
    /// Bounds on load, size and time.
    pub(crate) limits: Limits,
    /// The file this came from.
    #[serde(skip)]
    pub(crate) path: Option<PathBuf>,
    /// Environment variables that were expanded into a secret, and so are kept from child processes.
    #[serde(skip)]
    pub(crate) secret_variables: Vec<String>,
}

impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config").field("path", &self.path).finish_non_exhaustive()
    }
}

impl Config {
    /// Reads the file that `CALLBOARD_CONFIG` names, or else `callboard.json` in the user's config folder. With
    /// neither, it uses the provider keys in the environment and the known ACP agents on `PATH`.
    ///
    /// The working directory is never searched, since a config file can start programs.
    pub fn discover() -> Result<Self> {
        let named = std::env::var_os("CALLBOARD_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        if let Some(path) = named.or_else(|| Self::default_path().filter(|path| path.exists())) {
            return Self::from_file(path);
        }
        let mut config = Self::default();
        providers::detect(&mut config);
        workers::detect(&mut config);
        Ok(config)
    }

    pub(crate) fn default_path() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("callboard").join("callboard.json"))
    }

    /// Reads a config file. Relative `roots` and paths of recipes start at its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let in_file = |error: Error| error.map_message(|cause| format!("{}: {cause}", path.display()));
        let mut config: Self = text::read(path).and_then(|text| text.parse()).map_err(in_file)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        config.roots.iter_mut().for_each(|root| *root = folder.join(&*root));
        config.path = Some(path.to_owned());
        Ok(config)
    }

    /// A builder with everything that is configured, and the store opened. Add agents of your own, then start it.
    pub async fn builder(&self) -> Result<Builder> {
        let mut builder = Runtime::builder().limits(|limits| limits.clone_from(&self.limits));
        if let Some(id) = &self.default_agent_id {
            builder = builder.default_agent(id);
        }
        builder = self.roots.iter().fold(builder, Builder::root);
        builder = self.prices.iter().fold(builder, |builder, (model, price)| builder.price(model, *price));
        builder = providers::register(builder, self)?;
        builder = workers::register(builder, self)?;
        builder = crate::host::register(builder, self)?;
        builder = crate::specialists::register(builder, self);
        builder = crate::workflows::register(builder, self)?;
        crate::store::select(builder, self).await
    }
}

impl std::str::FromStr for Config {
    type Err = Error;

    /// Reads the text of a config file.
    fn from_str(source: &str) -> Result<Self> {
        let mut value = text::parse(source)?;
        let secret_variables = expand::tree(&mut value, &|name| std::env::var(name).ok())?;
        Ok(Self { secret_variables, ..text::typed(&value)? })
    }
}
