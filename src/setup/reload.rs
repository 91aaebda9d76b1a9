//! Bringing a running runtime to a config that has changed.
//!
//! Each place in a config, such as `workers.claude`, has a mark that holds all that its part is made from. A part is
//! replaced only if its mark has changed. Marks hold secrets, and stay in memory.

use std::collections::BTreeSet;

use callboard_actors::{Item, Sort};
use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::{Value, json};

use super::DEFAULT_AGENT;
use crate::{Config, Result, Runtime, config::servers::ServerConfig};

/// The sections whose entries are parts.
const SECTIONS: [(Sort, &str); 6] = [
    (Sort::Provider, "providers"),
    (Sort::Server, "mcpServers"),
    (Sort::Agent, "agents"),
    (Sort::Worker, "workers"),
    (Sort::Recipe, "workflows"),
    (Sort::Schedule, "schedules"),
];

/// The other keys that a reload applies. One that is listed nowhere needs a restart.
const SETTINGS: [&str; 13] = [
    "$schema",
    "approvals",
    "checks",
    "defaultAgentId",
    "http.allowedHosts",
    "http.allowedOrigins",
    "http.oauth",
    "http.tokens",
    "integrations",
    "mcpConfig",
    "prices",
    "roots",
    "workspaces",
];

type Marks<K = String> = IndexMap<K, Value>;

/// The config that a runtime has now.
pub(crate) struct Applied {
    parts: Marks<Item>,
    settings: Marks,
    /// What it was started with and cannot change.
    fixed: Marks,
    secret_variables: Vec<String>,
}

/// What a reload did, as places in the config.
#[derive(Default, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reloaded {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
    /// What differs from the server's settings and was not applied.
    needs_restart: Vec<String>,
    warnings: Vec<String>,
}

impl Applied {
    pub fn of(config: &Config) -> Result<Self> {
        let (parts, (settings, fixed)) = (config.part_marks()?, config.setting_marks());
        Ok(Self { parts, settings, fixed, secret_variables: config.secret_variables.clone() })
    }

    /// Applies all of `config` that can change, or after an error none of it.
    pub fn reload(&mut self, runtime: &Runtime, config: &mut Config) -> Result<Reloaded> {
        // A variable that the config has stopped naming is still in the environment, and may still be a key.
        let earlier: Vec<_> =
            self.secret_variables.iter().filter(|name| !config.secret_variables.contains(name)).collect();
        config.secret_variables.extend(earlier.into_iter().cloned());
        let mut reloaded = Reloaded { warnings: std::mem::take(&mut config.warnings), ..Reloaded::default() };
        let next = Self::of(config)?;

        // A model agent has nothing to restart, and is checked anew against the providers and servers that remain.
        let is_wanted = |sort: Sort, id: &str| {
            let item = (sort, id.to_owned());
            sort == Sort::Agent || self.parts.get(&item) != next.parts.get(&item)
        };
        let gone: Vec<_> = self.parts.keys().filter(|item| !next.parts.contains_key(*item)).cloned().collect();
        let order: Vec<_> = next.parts.keys().cloned().collect();
        runtime.amend(&|| config.add_parts(Runtime::builder(), &is_wanted), &gone, &order)?;

        reloaded.compare(&self.parts, &next.parts, place_of);
        reloaded.compare(&self.settings, &next.settings, String::clone);
        let fixed: BTreeSet<_> = self.fixed.keys().chain(next.fixed.keys()).collect();
        reloaded.needs_restart =
            fixed.into_iter().filter(|key| self.fixed.get(*key) != next.fixed.get(*key)).cloned().collect();
        *self = Self { fixed: std::mem::take(&mut self.fixed), ..next };
        Ok(reloaded)
    }
}

impl Reloaded {
    fn compare<K: std::hash::Hash + Eq>(&mut self, before: &Marks<K>, after: &Marks<K>, place: impl Fn(&K) -> String) {
        for (key, mark) in after {
            match before.get(key) {
                None => self.added.push(place(key)),
                Some(earlier) if earlier != mark => self.changed.push(place(key)),
                Some(_) => {}
            }
        }
        self.removed.extend(before.keys().filter(|key| !after.contains_key(*key)).map(place));
    }
}

fn section_of(sort: Sort) -> &'static str {
    SECTIONS.iter().find(|(one, _)| *one == sort).map_or("", |(_, section)| section)
}

fn place_of((sort, id): &Item) -> String {
    format!("{}.{id}", section_of(*sort))
}

impl Config {
    /// In the order in which a start would add the parts.
    fn part_marks(&self) -> Result<Marks<Item>> {
        let mut marks = Marks::new();
        let mut mark = |sort: Sort, id: &str, more: Value| {
            marks.insert((sort, id.to_owned()), json!([self.expanded[section_of(sort)][id], more]));
        };
        // A process that has a variable which has become a secret must be replaced by one that has not.
        let withheld: BTreeSet<_> =
            self.secret_variables.iter().filter(|name| std::env::var_os(name).is_some()).collect();
        for (id, provider) in &self.providers {
            mark(Sort::Provider, id, json!(provider.variables(id, &|name| self.files.variable(name))));
        }
        for (id, server) in &self.mcp_servers {
            mark(Sort::Server, id, json!([server_mark(server), withheld]));
        }
        let stand_in = (self.agents.is_empty() && !self.providers.is_empty()).then_some(DEFAULT_AGENT);
        let agents: Vec<_> = self.agents.keys().map(String::as_str).chain(stand_in).collect();
        agents.iter().for_each(|id| mark(Sort::Agent, id, Value::Null));
        for (id, worker) in &self.workers {
            let servers: Vec<_> =
                worker.mcp_servers.iter().map(|name| self.mcp_servers.get(name).map(server_mark)).collect();
            mark(Sort::Worker, id, json!([servers, withheld, agents.contains(&id.as_str())]));
        }
        for (name, recipe) in &self.workflows {
            mark(Sort::Recipe, name, self.recipe(name, recipe)?);
        }
        for name in self.schedules.keys() {
            let recipe = self.expanded["schedules"][name]["workflow"].as_str().unwrap_or_default();
            mark(Sort::Schedule, name, self.workflows.contains_key(recipe).into());
        }
        Ok(marks)
    }

    /// Those that a reload applies, and those that it cannot.
    fn setting_marks(&self) -> (Marks, Marks) {
        let entries = |prefix: &str, section: &Value| -> Vec<(String, Value)> {
            section
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| (format!("{prefix}{key}"), value.clone()))
                .collect()
        };
        let http = &self.expanded["http"];
        let all = entries("", &self.expanded).into_iter().chain(entries("http.", http));
        let all = all.filter(|(key, _)| key != "http" && SECTIONS.iter().all(|(_, section)| section != key));
        let (mut settings, fixed): (Marks, Marks) = all.partition(|(key, _)| SETTINGS.contains(&key.as_str()));
        settings.shift_remove("http.tokens");
        settings.extend(entries("http.tokens.", &http["tokens"]));
        (settings, fixed)
    }
}

/// A server may come from another program's file, or have variables from an `envFile`.
fn server_mark(server: &ServerConfig) -> Value {
    let secrets = server.env.values().chain(server.headers.values()).chain(&server.oauth.client_secret);
    json!([format!("{server:?}"), secrets.map(SecretString::expose_secret).collect::<Vec<_>>()])
}
