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

pub use self::reference::near_miss;
use super::{Directory, Options, Specialist, graph::Graph};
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

    /// Gives it this name, unless it has one.
    pub(crate) fn or_named(mut self, name: &str) -> Self {
        if let Some(fields) = self.0.as_object_mut() {
            fields.entry("name").or_insert_with(|| name.into());
        }
        self
    }

    pub(crate) fn check(&self, directory: &dyn Directory) -> Result<()> {
        self.plan(Setting::of(directory)).map(drop)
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

/// What to say of a name that is not among `known`.
pub(super) fn suggestion<'a>(typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match (reference::near_miss(typed, known.clone()), known.collect::<Vec<_>>().join(", ")) {
        (Some(meant), _) => format!("did you mean {meant:?}?"),
        (None, all) if all.is_empty() => "there are none".to_owned(),
        (None, all) => format!("there are: {}", headline(&all, 500)),
    }
}
