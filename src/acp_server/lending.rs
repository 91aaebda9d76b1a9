//! Giving a session the MCP servers that the client names for it.

use std::path::{Path, PathBuf};

use callboard_actors::headline;
use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Config, Error, Result, Runtime, SessionId,
    config::{lent::LentServers, servers::ServerConfig},
    host::McpServer,
};

/// The most servers that the open sessions may have together.
const MAX_SERVERS: usize = 1024;

/// A stdio server as ACP describes one.
#[derive(Deserialize)]
struct Described {
    name: String,
    command: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: SecretString,
}

pub(crate) struct Lender {
    /// What the config's workers read when they open a session.
    lent: LentServers,
    withheld: Vec<String>,
}

impl Lender {
    /// The lender for a runtime that is built from `config`.
    pub fn new(config: &Config) -> Self {
        Self { lent: config.lent_servers.clone(), withheld: config.secret_variables.clone() }
    }

    /// Makes `entries` all the servers that `session` has of its own. With none, those that it had end.
    pub async fn lend(&self, runtime: &Runtime, session: &SessionId, entries: &[Value]) -> Result<()> {
        if !entries.is_empty() && entries.len() + self.lent.count_besides(session) > MAX_SERVERS {
            let message = format!("the open sessions would have over {MAX_SERVERS} MCP servers; close some of them");
            return Err(Error::overloaded(message));
        }
        // A close waits for nothing before it takes effect, so a load that follows it cannot be undone by it.
        let cwd = if entries.is_empty() { PathBuf::new() } else { runtime.session(session).await?.folder(None) };
        let servers: IndexMap<_, _> = entries.iter().filter_map(|entry| usable(entry, &cwd)).collect();
        let before = self.lent.set(session, servers.clone());
        // Editors name them again with every load, which must not restart them.
        if before.len() == servers.len() && before.iter().zip(&servers).all(|(old, new)| is_same(old, new)) {
            return Ok(());
        }
        let hosted = servers.into_iter().map(|(name, server)| McpServer::configured(&name, server, &self.withheld));
        runtime.lend_mcp_servers(session, hosted.collect()).await
    }
}

/// One entry that we cannot use must not cost the person their session.
fn usable(entry: &Value, cwd: &Path) -> Option<(String, ServerConfig)> {
    let read = Described::deserialize(entry).ok().map(|Described { name, command, args, env }| {
        let env = env.into_iter().flatten().map(|Variable { name, value }| (name, value)).collect();
        let (command, args, cwd) = (Some(command), args.unwrap_or_default(), Some(cwd.to_owned()));
        // The client knows nothing of the config's tools, so it cannot keep their names apart.
        (name, ServerConfig { command, args, env, cwd, prefix_tools: true, ..ServerConfig::default() })
    });
    let server = read.filter(|(name, server)| !name.trim().is_empty() && server.transport().is_ok());
    if server.is_none() {
        // The parser's own words could quote a secret.
        let name = headline(entry["name"].as_str().unwrap_or_default(), 80);
        tracing::warn!("the client's MCP server {name:?} is not used, since it is not a well-formed stdio server");
    }
    server
}

fn is_same(old: (&String, &ServerConfig), new: (&String, &ServerConfig)) -> bool {
    fn env(server: &ServerConfig) -> impl Iterator<Item = (&String, &str)> {
        server.env.iter().map(|(name, value)| (name, value.expose_secret()))
    }
    old.0 == new.0 && old.1.is_same_server(new.1) && env(old.1).eq(env(new.1))
}
