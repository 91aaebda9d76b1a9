//! The config file as plain data. `setup` makes running parts of it.

pub(crate) mod dialects;
pub(crate) mod edit;
pub(crate) mod env_file;
pub(crate) mod expand;
pub(crate) mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod http;
pub(crate) mod integrations;
pub(crate) mod lent;
pub(crate) mod notify;
pub(crate) mod permissions;
pub(crate) mod providers;
pub(crate) mod servers;
pub(crate) mod text;
pub(crate) mod workers;
pub(crate) mod workspaces;

use std::path::{Path, PathBuf};

use callboard_actors::{Schedule, flow::Definition, model::ModelAgent};
use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use self::{integrations::Integrations, providers::ProviderConfig, servers::ServerConfig, workers::WorkerConfig};
use crate::{Error, JsonObject, Limits, Price, Result, Retention};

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
    pub(crate) agents: IndexMap<String, ModelAgent>,
    /// Agents that run in another process, by id.
    pub(crate) workers: IndexMap<String, WorkerConfig>,
    /// MCP servers whose tools the agents may use, by name.
    pub(crate) mcp_servers: IndexMap<String, ServerConfig>,
    /// Other programs' config files, whose MCP servers are added to those above.
    pub(crate) mcp_config: Vec<PathBuf>,
    /// Specialists of your own, by name.
    pub(crate) specialists: IndexMap<String, Definition>,
    /// What the specialists `fetch`, `act` and `mcp_call` may reach.
    pub(crate) integrations: Integrations,
    /// Recipes, by name: each given whole, or as the path of its file.
    pub(crate) workflows: IndexMap<String, RecipeConfig>,
    /// Recipes that a server runs at set times, by the schedule's name.
    pub(crate) schedules: IndexMap<String, Schedule>,
    /// Who may answer a request for permission. With "person", sessions_permit from an MCP client is refused.
    pub(crate) approvals: permissions::Approvals,
    /// Commands that a turn or a recipe can name as its `check`.
    pub(crate) checks: IndexMap<String, workspaces::CheckConfig>,
    /// How an isolated workspace is made.
    pub(crate) workspaces: workspaces::WorkspacesConfig,
    /// Commands and webhooks that are told when a turn ends or needs a decision.
    pub(crate) notify: Vec<notify::NotifyConfig>,
    /// Settings for `serve --http`.
    pub(crate) http: http::HttpConfig,
    /// Where sessions are kept: "sqlite", "memory" or a postgres:// URL.
    #[schemars(with = "Option<String>")]
    pub(crate) store: Option<SecretString>,
    /// When a server removes old sessions. By default, never.
    pub(crate) retention: Retention,
    /// Processes take up each other's waiting work only if this is the same. By default it is made from the paths of
    /// the config files, and nodes on PostgreSQL share one.
    pub(crate) profile: Option<String>,
    /// Folders that `files` and `cwd` may point into. If empty, anywhere locally and nowhere over HTTP.
    pub(crate) roots: Vec<PathBuf>,
    /// What models cost, by `model` or `provider/model`.
    pub(crate) prices: IndexMap<String, Price>,
    /// Bounds on load, size and time.
    pub(crate) limits: Limits,
    /// The file this came from.
    #[serde(skip)]
    pub(crate) path: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) files: files::Files,
    /// Its JSON with the variables filled in, by which a reload sees what has changed.
    #[serde(skip)]
    pub(crate) expanded: serde_json::Value,
    /// The flags of the command that read it, from which a background runner makes it again.
    #[serde(skip)]
    pub(crate) flags: serde_json::Value,
    /// The files that MCP servers were added from.
    #[serde(skip)]
    pub(crate) mcp_paths: Vec<PathBuf>,
    /// Environment variables that were expanded into a secret, and so are kept from child processes.
    #[serde(skip)]
    pub(crate) secret_variables: Vec<String>,
    /// The files of `--env-file`, which sandboxes hide.
    #[serde(skip)]
    pub(crate) env_paths: Vec<PathBuf>,
    /// What was left out of other programs' files, until somebody has been told.
    #[serde(skip)]
    pub(crate) warnings: Vec<String>,
    #[serde(skip)]
    pub(crate) lent_servers: lent::LentServers,
}

/// A recipe, or the path of its file.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a recipe, or the path of its file")]
pub(crate) enum RecipeConfig {
    File(PathBuf),
    Whole(JsonObject),
}

impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config").field("path", &self.path).finish_non_exhaustive()
    }
}

impl Config {
    /// The file that `CALLBOARD_CONFIG` names.
    pub(crate) fn named_path() -> Option<PathBuf> {
        std::env::var_os("CALLBOARD_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    pub(crate) fn default_path() -> Option<PathBuf> {
        Some(crate::platform::files::config_folder()?.join("callboard").join("callboard.json"))
    }

    /// Reads a config file. Relative `roots` and paths of recipes start at its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_files(path.as_ref(), files::Files::default())
    }

    pub(crate) fn from_files(path: &Path, files: files::Files) -> Result<Self> {
        let mut config: Self = files.read(path, |source| Self::parse(source, Some(path), files.clone()))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        config.roots.iter_mut().for_each(|root| *root = folder.join(&*root));
        Ok(config)
    }

    fn parse(source: &str, path: Option<&Path>, files: files::Files) -> Result<Self> {
        let mut value = text::parse(source)?;
        let lookup = |name: &str| files.variable(name);
        let unset = http::take_unset(&mut value, &lookup);
        let secret_variables = expand::tree(&mut value, &lookup)?;
        let mut config = Self {
            secret_variables,
            files,
            path: path.map(Path::to_owned),
            expanded: value.clone(),
            ..Self::from_expanded(value)?
        };
        let folder = path.and_then(Path::parent).unwrap_or(Path::new(""));
        (config.http.unset, config.http.folder) = (unset, folder.to_owned());
        for (name, server) in config.mcp_servers.iter_mut().filter(|(_, server)| !server.disabled) {
            server
                .resolve(folder, &config.files)
                .map_err(|error| error.map_message(|cause| format!("mcpServers.{name}.{cause}")))?;
        }
        config.import_listed(folder);
        Ok(config)
    }

    /// Reads a config whose variables have been expanded.
    pub(crate) fn from_expanded(mut value: serde_json::Value) -> Result<Self> {
        let mut workers = permissions::take_rules(&mut value, "workers")?;
        let mut agents = permissions::take_rules(&mut value, "agents")?;
        let mut config: Self = text::typed(&value)?;
        config.workers.iter_mut().for_each(|(id, worker)| worker.rules = workers.swap_remove(id).unwrap_or_default());
        config.agents.iter_mut().for_each(|(id, agent)| agent.rules = agents.swap_remove(id).unwrap_or_default());
        // "allow" is also what an agent has that says nothing, and built-in tools must tell the two apart.
        for (_, agent) in config.agents.iter_mut().filter(|(id, _)| value["agents"][*id].get("permissions").is_some()) {
            *agent = agent.clone().with_permissions(agent.permissions);
        }
        Ok(config)
    }

    /// The `store` setting, which may be a URL with a password.
    pub(crate) fn store(&self) -> &str {
        self.store.as_ref().map_or("sqlite", ExposeSecret::expose_secret)
    }
}

impl std::str::FromStr for Config {
    type Err = Error;

    /// Reads the text of a config file.
    fn from_str(source: &str) -> Result<Self> {
        Self::parse(source, None, files::Files::default())
    }
}
