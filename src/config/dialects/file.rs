//! Where in its file each program keeps its servers, and the switches that it keeps apart from them.

use std::path::Path;

use callboard_actors::Wild;
use serde_json::Value;

use super::is_same_file;
use crate::{Error, Result, config::text};

/// How a program refers to variables.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// `${NAME}` and `$NAME`, as most do.
    Dollars,
    /// Only through keys that name a variable.
    Codex,
    /// `{env:NAME}` and `{file:PATH}`.
    Opencode,
}

/// Where a file may keep its servers.
const LISTS: [(&str, Dialect); 7] = [
    ("/mcpServers", Dialect::Dollars),
    ("/servers", Dialect::Dollars),
    // These two are in VS Code's `settings.json`, and the next two in Amp's and Zed's.
    ("/mcp/servers", Dialect::Dollars),
    ("/mcp.servers", Dialect::Dollars),
    ("/amp.mcpServers", Dialect::Dollars),
    ("/context_servers", Dialect::Dollars),
    ("/mcp_servers", Dialect::Codex),
];

/// Gemini CLI's lists of the only servers to start, and of those not to.
const ALLOWED: [&str; 2] = ["/mcp/allowed", "/allowMCPServers"];
const EXCLUDED: [&str; 2] = ["/mcp/excluded", "/excludeMCPServers"];

pub(super) struct File<'a> {
    pub path: &'a Path,
    pub warning: Option<String>,
    root: Value,
}

pub(super) struct Entry<'a> {
    pub place: String,
    pub name: String,
    pub item: &'a Value,
    pub dialect: Dialect,
}

impl<'a> File<'a> {
    pub fn parse(source: &str, path: &'a Path) -> Result<Self> {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            return Ok(Self { path, warning: None, root: text::parse_toml(source)? });
        }
        let (root, repeated) = text::parse_noting_repeats(source)?;
        Ok(Self { path, warning: repeated.map(|repeated| format!("{repeated}, and the later one counts")), root })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn entries(&self) -> Result<Vec<Entry<'_>>> {
        let lists = self.lists();
        if lists.is_empty() {
            return Err(Error::config("it lists no MCP servers; they belong under \"mcpServers\" or \"servers\""));
        }
        let mut entries = Vec::new();
        for (at, list, dialect) in lists {
            let entry = |place: String, name: &str, item| Entry { place, name: name.to_owned(), item, dialect };
            match list {
                Value::Array(items) => entries.extend(items.iter().enumerate().map(|(index, item)| {
                    entry(format!("{at}[{index}]"), item["name"].as_str().unwrap_or_default(), item)
                })),
                Value::Object(named) => {
                    let named = named.iter().filter(|(name, _)| !text::is_remark(name) && *name != "$schema");
                    let place = |name: &str| if at.is_empty() { name.to_owned() } else { format!("{at}.{name}") };
                    entries.extend(named.map(|(name, item)| entry(place(name), name, item)));
                }
                Value::Null => {}
                _ => return Err(Error::config(format!("{at} must hold servers, by name or in a list"))),
            }
        }
        Ok(entries)
    }

    fn lists(&self) -> Vec<(String, &Value, Dialect)> {
        let root = &self.root;
        // A project's own entries come first, since they take the place of the user's in Claude Code too.
        let of_project = self.project().and_then(|project| project.get("mcpServers"));
        let mut lists =
            Vec::from_iter(of_project.map(|list| ("projects[here].mcpServers".into(), list, Dialect::Dollars)));
        let known =
            LISTS.iter().filter_map(|(at, dialect)| Some((at[1..].replace('/', "."), root.pointer(at)?, *dialect)));
        lists.extend(known);
        if holds_servers(&root["mcp"]) {
            lists.push(("mcp".into(), &root["mcp"], Dialect::Opencode));
        }
        if lists.is_empty() && (root.is_array() || holds_servers(root)) {
            lists.push((String::new(), root, Dialect::Dollars));
        }
        lists
    }

    /// What Claude Code's `.claude.json` says of the working directory.
    fn project(&self) -> Option<&Value> {
        let mut projects = self.root["projects"].as_object()?.iter();
        projects.find(|(folder, _)| is_same_file(folder.as_ref(), ".".as_ref())).map(|(_, project)| project)
    }

    /// Whether a key outside the server's entry switches it off.
    pub fn switches_off(&self, server: &str) -> bool {
        let names = |list: &Value| list.as_array().map(|names| names.iter().any(|name| name == server));
        let in_list = |at: &&str| names(self.root.pointer(at)?);
        ALLOWED.iter().filter_map(in_list).any(|is_named| !is_named)
            || EXCLUDED.iter().filter_map(in_list).any(|is_named| is_named)
            || self.project().and_then(|project| names(&project["disabledMcpServers"])) == Some(true)
    }

    /// The server's tools that opencode's `tools` and `permission` switch off. It names them `server_tool`.
    pub fn excluded_tools(&self, server: &str) -> Vec<String> {
        let settings = ["tools", "permission"].iter().filter_map(|key| self.root[key].as_object()).flatten();
        let patterns = settings.filter(|(_, value)| **value == false || **value == "deny").map(|(pattern, _)| pattern);
        let prefix = format!("{server}_");
        let of_server = |pattern: &String| match pattern.strip_prefix(&prefix) {
            Some(tool) => Some(tool.to_owned()),
            None if pattern.ends_with('*') && Wild::new(pattern).matches(&prefix) => Some("*".to_owned()),
            None => pattern.starts_with('*').then(|| pattern.clone()),
        };
        patterns.filter_map(of_server).collect()
    }
}

/// Whether `value` maps names to servers, under a key that other programs use for something else or under none.
fn holds_servers(value: &Value) -> bool {
    let is_server = |item: &Value| ["command", "url", "httpUrl", "serverUrl"].iter().any(|key| item.get(key).is_some());
    value.as_object().is_some_and(|named| named.values().any(is_server))
}
