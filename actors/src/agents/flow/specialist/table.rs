//! A runtime's specialists, by name.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::{Definition, Specialist};
use crate::{
    Error, Result, Table,
    flow::recipe::{is_name, suggestion},
    headline,
};

/// What providers allow in the name of a tool.
const MAX_NAME_BYTES: usize = 64;

/// How the names of Callboard's other tools start. They are served in one list with the specialists.
const RESERVED: [&str; 6] = ["bridge_", "agents_", "sessions_", "tasks_", "workflow_", "compose_and_run"];

#[derive(Default)]
pub(crate) struct Specialists {
    /// Read when first needed, since most processes never use one.
    built_in: OnceLock<Vec<Arc<Specialist>>>,
    pub added: Table<Specialist>,
}

impl Specialists {
    /// Those that a run with `scope` can use. One that was added replaces a built-in one of its name.
    pub fn visible(&self, scope: Option<&str>) -> Vec<Arc<Specialist>> {
        let built_in = self.built_in.get_or_init(|| {
            let all: IndexMap<String, Definition> =
                serde_json::from_str(include_str!("builtin.json")).unwrap_or_default();
            all.into_iter().map(|(name, definition)| Arc::new(definition.named(&name))).collect()
        });
        let added = self.added.all();
        let in_scope = added.iter().filter(|added| added.scope.is_none() || added.scope.as_deref() == scope);
        let by_name: IndexMap<&str, _> = built_in.iter().chain(in_scope).map(|one| (one.name(), one)).collect();
        by_name.into_values().cloned().collect()
    }

    pub fn has_scope(&self, scope: &str) -> bool {
        self.added.all().iter().any(|added| added.scope.as_deref() == Some(scope))
    }

    pub fn find(&self, name: &str, scope: Option<&str>) -> Result<Arc<Specialist>> {
        let visible = self.visible(scope);
        visible.iter().find(|specialist| specialist.name == name).cloned().ok_or_else(|| {
            let hint = match self.added.get(name).and_then(|added| added.scope.clone()) {
                Some(scope) => format!("it is only for runs with the scope {scope:?}"),
                None => suggestion(name, visible.iter().map(|specialist| specialist.name())),
            };
            Error::invalid(format!("there is no specialist {:?}; {hint}", headline(name, 80)))
        })
    }

    pub fn add(&self, specialist: Specialist, put: crate::Put) -> Result<()> {
        let name = specialist.name.clone();
        if !is_name(&name) || !name.is_ascii() || name.len() > MAX_NAME_BYTES {
            let rule = format!("up to {MAX_NAME_BYTES} ASCII letters, digits, \"_\" and \"-\"");
            return Err(Error::config(format!("specialists: {name:?} cannot be the name of a tool; use {rule}")));
        }
        if let Some(start) = RESERVED.iter().find(|start| name.starts_with(**start)) {
            return Err(Error::config(format!(
                "specialists.{name}: names that start with {start:?} are Callboard's own; rename it"
            )));
        }
        if [&specialist.input, &specialist.output].iter().any(|schema| schema["type"] != "object") {
            return Err(Error::config(format!(
                "specialists.{name}: its input and output must have the type \"object\""
            )));
        }
        let taken = || Error::config(format!("two specialists have the name {name:?}; rename one"));
        self.added.put(&name, put, || Arc::new(specialist)).then_some(()).ok_or_else(taken)
    }
}
