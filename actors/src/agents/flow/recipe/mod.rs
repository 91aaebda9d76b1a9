//! A recipe as it is written, and the checked plan that a run follows.

mod check;
mod condition;
mod mermaid;
mod reference;
mod shape;
mod wiring;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) use check::{Setting, plan};
pub(super) use condition::Condition;
pub(super) use reference::{Template, Values, describe, is_name};

use super::{Options, Specialist, graph::Graph};
use crate::{Error, Result, Runtime, headline};

const FAULTS_SHOWN: usize = 100;

/// Steps and the edges between them, as JSON. Nothing is checked until [`Runtime::check_recipe`] or a run.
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

    /// Gives it this name, unless it has one.
    pub(super) fn or_named(mut self, name: &str) -> Self {
        if let Some(fields) = self.0.as_object_mut() {
            fields.entry("name").or_insert_with(|| name.into());
        }
        self
    }
}

impl Runtime {
    /// Checks all that can be known of a recipe without its input. The error lists every fault, with its place.
    pub fn check_recipe(&self, recipe: &Recipe) -> Result<()> {
        plan(recipe, Setting::of(self)).map(drop).map_err(|faults| rejection(recipe, &faults))
    }

    /// Checks a recipe, and draws it as a Mermaid flowchart.
    pub fn draw_recipe(&self, recipe: &Recipe) -> Result<String> {
        plan(recipe, Setting::of(self)).map(|plan| mermaid::draw(&plan)).map_err(|faults| rejection(recipe, &faults))
    }
}

pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub graph: Graph,
    /// For each arrow of the graph, its `when` as written and as parsed.
    pub conditions: Vec<Option<(String, Condition)>>,
    pub max_visits: u32,
    pub result: Option<Template>,
}

pub(super) struct Step {
    pub id: String,
    pub work: Work,
    pub options: Options,
    /// An object.
    pub inputs: Template,
    /// The question to ask after it.
    pub gate: Option<String>,
    /// The list to map over, and how many items run at once.
    pub for_each: Option<(Template, usize)>,
}

#[derive(Clone)]
pub(super) enum Work {
    Specialist(Arc<Specialist>),
    /// A prompt for the agent in the step's options.
    Agent {
        output_schema: Option<Value>,
        repeatable: bool,
    },
}

impl Step {
    /// The specialist or agent that does it.
    pub fn doer(&self) -> &str {
        match &self.work {
            Work::Specialist(specialist) => specialist.name(),
            Work::Agent { .. } => self.options.agent_id.as_deref().unwrap_or_default(),
        }
    }
}

/// The faults, one a line.
pub(super) fn listed(faults: &[String]) -> String {
    let more = faults.len().checked_sub(FAULTS_SHOWN).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    faults.iter().take(FAULTS_SHOWN).chain(&more).map(|fault| format!("\n- {}", headline(fault, 1000))).collect()
}

pub(super) fn rejection(recipe: &Recipe, faults: &[String]) -> Error {
    let name = recipe.name().map(|name| format!(" {:?}", headline(name, 80))).unwrap_or_default();
    Error::invalid(format!("the recipe{name} cannot run:{}", listed(faults)))
}

/// What to say of a name that is not among `known`.
pub(super) fn suggestion<'a>(typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match (reference::near_miss(typed, known.clone()), known.collect::<Vec<_>>().join(", ")) {
        (Some(meant), _) => format!("did you mean {meant:?}?"),
        (None, all) if all.is_empty() => "there are none".to_owned(),
        (None, all) => format!("there are: {}", headline(&all, 500)),
    }
}
