//! `permissions` in its long form, and `approvals`.

use callboard_actors::{Rules, parse_at};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Result};

/// Who may answer a request for permission.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Approvals {
    /// Whoever calls, the model of an MCP client too.
    #[default]
    Caller,
    /// Only a person: in a client's form, a terminal or the dashboard.
    Person,
}

/// Takes the rules out of each of `config[section]` that has some, and leaves their default as its `permissions`. In
/// Rust that field is one word, and the rules stand beside it.
pub(super) fn take_rules(config: &mut Value, section: &str) -> Result<IndexMap<String, Rules>> {
    let mut taken = IndexMap::new();
    for (id, entry) in config.get_mut(section).and_then(Value::as_object_mut).into_iter().flatten() {
        let Some(written) = entry.get_mut("permissions").filter(|written| !written.is_string()) else { continue };
        let read = parse_at(&format!("{section}.{id}.permissions"), &*written);
        let mut rules: Rules = read.map_err(|error| Error::config(error.message()))?;
        *written = json!(rules.default.take().unwrap_or_default());
        taken.insert(id.clone(), rules);
    }
    Ok(taken)
}
