//! A recipe as it is written, and the checked plan that a run follows.

mod callees;
mod check;
mod condition;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod mermaid;
mod plan;
mod reader;
mod reference;
mod shape;
mod step;
mod template;
mod wiring;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) use check::{Setting, plan};
pub(super) use plan::{Edge, Line, Plan, Retry, Step, When, Work, facts};
pub(super) use reference::{ERROR, Values, describe, is_name};
pub(super) use template::Template;

pub use self::reference::near_miss;
use super::Directory;
use crate::{Error, Result, headline};

const FAULTS_SHOWN: usize = 100;

/// Steps and the edges between them, as JSON. Nothing is checked until [`Runtime::check_recipe`](crate::Runtime::check_recipe) or a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Recipe(Value);

impl From<Value> for Recipe {
    fn from(json: Value) -> Self {
        Self(json)
    }
}

impl Recipe {
    /// Its `name`, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.0.get("name")?.as_str()
    }

    /// The recipe as it was written.
    pub fn json(&self) -> &Value {
        &self.0
    }

    /// The JSON Schema of a recipe, for editors. A check finds more than it can.
    pub fn schema() -> &'static str {
        include_str!("recipe.schema.json")
    }

    /// Gives it this name, unless it has one.
    pub(crate) fn or_named(mut self, name: &str) -> Self {
        if let Some(fields) = self.0.as_object_mut() {
            fields.entry("name").or_insert_with(|| name.into());
        }
        self
    }

    /// Its warnings, if it has no fault.
    pub(crate) fn check(&self, directory: &dyn Directory, payload: Option<&Value>) -> Result<Vec<String>> {
        self.plan(Setting { payload, ..Setting::of(directory) }).map(|plan| plan.warnings)
    }

    pub(crate) fn draw(&self, directory: &dyn Directory) -> Result<String> {
        self.plan(Setting::of(directory)).map(|plan| mermaid::draw(&plan))
    }

    /// The error for a `name` that is not among the `known` ones.
    pub(crate) fn unknown(name: &str, known: &[String]) -> Error {
        let hint = suggestion(name, known.iter().map(String::as_str));
        Error::invalid(format!("there is no recipe named {:?}; {hint}", headline(name, 80)))
    }

    pub(super) fn plan(&self, setting: Setting) -> Result<Plan> {
        plan(self, setting).map_err(|faults| {
            let name = self.name().map(|name| format!(" {:?}", headline(name, 80))).unwrap_or_default();
            Error::invalid(format!("the recipe{name} cannot run:{}", listed(&faults)))
        })
    }
}

/// The faults, one a line.
pub(super) fn listed(faults: &[String]) -> String {
    let more = faults.len().checked_sub(FAULTS_SHOWN).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    faults.iter().take(FAULTS_SHOWN).chain(&more).map(|fault| format!("\n- {}", headline(fault, 1000))).collect()
}

/// What to say of a name that is not among `known`.
pub(super) fn suggestion<'a>(typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match (reference::near_miss(typed, known.clone()), known.collect::<Vec<_>>().join(", ")) {
        (Some(meant), _) => format!("did you mean {meant:?}?"),
        (None, all) if all.is_empty() => "there are none".to_owned(),
        (None, all) => format!("there are: {}", headline(&all, 500)),
    }
}
