//! One entry of `mcpServers`.

use std::{
    num::NonZeroU64,
    path::{Path, PathBuf},
};

use callboard_actors::Wild;
use indexmap::IndexMap;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName},
};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{env_file, expand, files::Files};
use crate::{Result, wire::http};

/// An MCP server: a command to start, or a URL.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct ServerConfig {
    /// How to reach it. By default `stdio` with a command, and `http` with a URL.
    #[serde(rename = "type", alias = "transport")]
    pub transport: Option<ServerTransport>,
    /// The program to start.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to set for it.
    #[schemars(with = "IndexMap<String, String>")]
    pub env: IndexMap<String, SecretString>,
    /// A file of `NAME=value` lines with more variables. Those in `env` win.
    pub env_file: Option<PathBuf>,
    /// The folder to start it in.
    pub cwd: Option<PathBuf>,
    /// The address of a server that is already running.
    pub url: Option<String>,
    /// Headers for every request to it.
    #[schemars(with = "IndexMap<String, String>")]
    pub headers: IndexMap<String, SecretString>,
    /// A shell command that prints more headers as a JSON object. It is run again when they are refused.
    pub headers_helper: Option<String>,
    /// How `callboard login` presents itself. By default it registers a client, and asks for the scopes that are needed.
    pub oauth: OAuthConfig,
    /// The only tools to offer, by their own names, where `*` stands for any text. By default, all.
    pub include_tools: Option<Vec<String>>,
    /// Tools not to offer, even if they are included.
    pub exclude_tools: Vec<String>,
    /// Name its tools `server__tool`.
    #[serde(rename = "prefix_tools")]
    pub prefix_tools: bool,
    /// Leave it out.
    pub disabled: bool,
    /// Which era of the protocol to speak. By default, the newest that the server knows.
    pub handshake: Handshake,
    /// How long it has to start, and to list its tools. By default 30 seconds.
    pub start_timeout_ms: Option<NonZeroU64>,
    /// How long a call that no model made may take. By default 5 minutes. An agent has its own `toolTimeoutMs`.
    pub call_timeout_ms: Option<NonZeroU64>,
    /// It comes from another program's file, which had no need to keep its tools' names apart.
    #[serde(skip)]
    pub imported: bool,
    /// Why its entry in that file could not be used.
    #[serde(skip)]
    pub left_out: Option<String>,
}

/// The OAuth client that logs in to a server.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct OAuthConfig {
    /// A client that you registered with the authorization server.
    pub client_id: Option<String>,
    /// That client's secret, if it has one.
    #[schemars(with = "Option<String>")]
    pub client_secret: Option<SecretString>,
    /// The address of a client ID metadata document, for authorization servers that take one.
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for, in place of those that the server names.
    pub scopes: Vec<String>,
    /// The address on this machine that the client was registered with. By default a free port is used.
    pub redirect_uri: Option<String>,
}

impl ServerConfig {
    /// Puts the home folder in place of `~`, and reads `envFile`, which starts at `folder` if it is relative.
    pub fn resolve(&mut self, folder: &Path, files: &Files) -> Result<()> {
        self.command = self.command.take().map(|command| expand::home(command.as_ref()).to_string_lossy().into_owned());
        self.cwd = self.cwd.as_deref().map(expand::home);
        let Some(path) = self.env_file.take() else { return Ok(()) };
        let variables = files.read(&folder.join(expand::home(&path)), env_file::parse);
        for (name, value) in variables.map_err(|error| error.map_message(|cause| format!("envFile: {cause}")))? {
            self.env.entry(name).or_insert(value.into());
        }
        Ok(())
    }

    /// Finds a fault, which goes on from the server's place in the config file and repeats no value.
    pub fn check(&self) -> Result<(), String> {
        self.transport()?;
        self.url.as_ref().map_or(Ok(()), |_| self.address().map(drop))
    }

    /// Its URL and its headers, or a fault as [`ServerConfig::check`] gives it.
    pub fn address(&self) -> Result<(Url, HeaderMap), String> {
        let url = self.url.as_deref().and_then(http::web_url);
        let url = url.ok_or(".url must be an address that starts with http:// or https://")?;
        Ok((url, header_map(&self.headers).map_err(|fault| format!(".headers{fault}"))?))
    }

    /// Whether `includeTools` and `excludeTools` let `tool` through. They may name it with the prefix of its `server`.
    pub fn offers(&self, server: &str, tool: &str) -> bool {
        let prefix = format!("{server}__");
        let fits = |pattern: &str| Wild::new(pattern).matches(tool);
        let names_it = |patterns: &Vec<String>| {
            patterns.iter().any(|pattern| fits(pattern) || pattern.strip_prefix(&prefix).is_some_and(fits))
        };
        self.include_tools.as_ref().is_none_or(names_it) && !names_it(&self.exclude_tools)
    }

    /// A setting that only holds when Callboard itself is the server's client.
    pub fn needs_host(&self) -> Option<&'static str> {
        let includes_some = self.include_tools.as_ref().is_some_and(|patterns| !patterns.iter().any(|one| one == "*"));
        let settings = [
            ("includeTools", includes_some),
            ("excludeTools", !self.exclude_tools.is_empty()),
            ("headersHelper", self.headers_helper.is_some()),
        ];
        settings.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key)
    }

    /// How it is reached, or a fault that goes on from the server's place in the config file.
    pub fn transport(&self) -> Result<ServerTransport, &'static str> {
        use ServerTransport::{Http, Sse, Stdio};
        if self.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(".env has a name that is empty or holds \"=\"");
        }
        match (self.transport, &self.command, &self.url) {
            (_, Some(_), Some(_)) => Err(" has both a command and a url; keep one"),
            (_, Some(command), _) if command.trim().is_empty() => Err(".command is empty"),
            (None | Some(Stdio), Some(_), None) => Ok(Stdio),
            (None | Some(Http), None, Some(_)) => Ok(Http),
            (Some(Sse), None, Some(_)) => Ok(Sse),
            (Some(Stdio), None, _) => Err(" is of type stdio, so it needs a command"),
            (Some(Http | Sse), _, None) => Err(" is reached over HTTP, so it needs a url"),
            (None, None, None) => Err(" needs a command to start, or a url"),
        }
    }

    /// Whether both entries start or reach the same thing, as when two clients' files list one server.
    pub fn is_same_server(&self, other: &Self) -> bool {
        (&self.command, &self.args, &self.cwd, &self.url) == (&other.command, &other.args, &other.cwd, &other.url)
    }
}

/// `headers`, kept out of logs. A fault goes on from their place.
pub(crate) fn header_map(headers: &IndexMap<String, SecretString>) -> Result<HeaderMap, String> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let key = HeaderName::try_from(name.trim()).map_err(|_| " has a name that is not a header's")?;
        let bad = || format!(".{name} holds a line break or a control character");
        map.insert(key, http::sensitive(value.expose_secret()).ok_or_else(bad)?);
    }
    Ok(map)
}

/// How an MCP server is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ServerTransport {
    /// A child process.
    Stdio,
    /// Streamable HTTP.
    #[serde(alias = "streamable-http", alias = "streamable_http", alias = "streamablehttp")]
    Http,
    /// The older HTTP with server-sent events.
    Sse,
}

/// How a connection to an MCP server begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Handshake {
    /// Try `server/discover`, then `initialize`.
    #[default]
    Auto,
    /// Only `initialize`: revisions up to 2025-11-25.
    Initialize,
    /// Only `server/discover`: revision 2026-07-28.
    Discover,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_offered_if_it_is_included_and_not_excluded() {
        let server =
            serde_json::json!({"includeTools": ["get_*", "*_list_*s", "s__ping"], "excludeTools": ["*secret"]});
        let server = ServerConfig::deserialize(server).unwrap();
        let names = ["get_", "get_a", "get_secret", "a_list_bs", "a_list_b", "_lists", "ping", "pings"];
        assert_eq!(names.map(|name| server.offers("s", name)), [true, true, false, true, false, false, true, false]);
        assert!(!ServerConfig { include_tools: Some(Vec::new()), ..ServerConfig::default() }.offers("s", "any"));
    }
}
