//! The MCP servers that a worker is told to connect to.

use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::Worker;
use crate::{
    Config, Error, Result, SessionId,
    config::servers::{ServerConfig, ServerTransport},
};

#[derive(Clone)]
pub(super) struct McpServer {
    name: String,
    config: ServerConfig,
}

pub(super) fn chosen(worker: &str, names: &[String], config: &Config) -> Result<Vec<McpServer>> {
    let find = |name: &String| {
        let server = config.mcp_servers.get(name).ok_or_else(|| {
            Error::config(format!("workers.{worker}.mcpServers: there is no {name:?} in the top-level mcpServers"))
        })?;
        Ok((!server.disabled).then(|| McpServer { name: name.clone(), config: server.clone() }))
    };
    names.iter().filter_map(|name| find(name).transpose()).collect()
}

impl Worker {
    /// Its own servers, and those that `session` was lent, which take the place of any with the same name.
    pub(super) fn servers_for(&self, session: &SessionId) -> Vec<McpServer> {
        let lent = self.lent_servers.of(session);
        let own: Vec<_> = self.mcp_servers.iter().filter(|server| !lent.contains_key(&server.name)).cloned().collect();
        own.into_iter().chain(lent.into_iter().map(|(name, config)| McpServer { name, config })).collect()
    }
}

impl McpServer {
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        self.config.env.values().chain(self.config.headers.values()).map(|value| value.expose_secret().to_owned())
    }

    /// The server as ACP describes one, or the end of a sentence that says why the worker does not get it.
    pub fn to_acp(&self, speaks: impl Fn(&str) -> bool) -> Result<Value, String> {
        let Self { name, config } = self;
        if let Some(key) = config.needs_host() {
            return Err(format!("was not given the MCP server {name:?}, since its {key} would not hold for a worker"));
        }
        let transport = if config.transport == Some(ServerTransport::Sse) { "sse" } else { "http" };
        match (&config.command, &config.url) {
            (Some(command), _) => {
                // ACP asks for an absolute path, and has no working directory.
                let search = config.env.get("PATH").map(|path| path.expose_secret().into());
                let folder = std::path::absolute(config.cwd.as_deref().unwrap_or(".".as_ref())).unwrap_or_default();
                let path = which::which_in(command, search.or_else(|| std::env::var_os("PATH")), folder)
                    .map_err(|_| format!("was not given the MCP server {name:?}, since {command:?} is not on PATH"))?;
                Ok(
                    json!({"name": name, "command": path.to_string_lossy(), "args": config.args, "env": pairs(&config.env)}),
                )
            }
            (None, Some(url)) if speaks(transport) => {
                Ok(json!({"type": transport, "name": name, "url": url, "headers": pairs(&config.headers)}))
            }
            (None, Some(_)) => Err(format!("does not take MCP servers over {transport}, so it was not given {name:?}")),
            (None, None) => Err(format!("was not given the MCP server {name:?}, which has no command and no url")),
        }
    }
}

fn pairs(map: &IndexMap<String, SecretString>) -> Value {
    map.iter().map(|(name, value)| json!({"name": name, "value": value.expose_secret()})).collect()
}
