//! A recipe that has passed its checks, as a run follows it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;

use super::{Template, Values, condition::Condition};
use crate::{
    Check, Error, JsonObject, Result,
    flow::{Options, Specialist, graph::Graph},
};

/// What can be asked of a step besides its output. The output has one only if the recipe names it, since a whole output
/// may go into a prompt or a file.
pub(in crate::agents::flow) mod facts {
    pub const STOP_REASON: &str = "stopReason";
    pub const RECEIPT: &str = "receipt";
    pub const SESSION_ID: &str = "sessionId";
    /// The answer at the gate after the step.
    pub const GATE: &str = "gate";
    pub const OF_WORK: [&str; 3] = [STOP_REASON, RECEIPT, SESSION_ID];
}

pub(in crate::agents::flow) struct Plan {
    pub steps: Vec<Step>,
    pub graph: Graph,
    /// One for each arrow of the graph.
    pub edges: Vec<Edge>,
    pub max_visits: u32,
    pub result: Option<Template>,
    pub scope: Option<String>,
    /// The fields that its payload must have.
    pub wants: BTreeSet<String>,
    /// The names under which the config has exactly this recipe.
    pub configured_as: Vec<String>,
    /// The recipes that it calls at any depth, by name. Only the outermost plan has them.
    pub called: JsonObject,
    /// It has more than the first release could read.
    pub is_extended: bool,
    pub warnings: Vec<String>,
    /// How many recipes deep it goes, itself included.
    pub depth: u32,
    /// How many elements one of its steps may have under way, with those of the recipes that it calls.
    pub width: usize,
}

#[derive(Default)]
pub(in crate::agents::flow) struct Edge {
    pub when: Option<When>,
    /// It is for a denial at its step's gate, at which no other edge is taken.
    pub on_denial: bool,
}

/// A condition as written and as parsed.
pub(in crate::agents::flow) struct When {
    pub text: String,
    pub(super) condition: Condition,
}

impl When {
    pub fn holds(&self, values: Values) -> Result<bool> {
        self.condition.holds(values).map_err(|fault| Error::invalid(format!("the condition {:?}: {fault}", self.text)))
    }
}

pub(in crate::agents::flow) struct Step {
    pub id: String,
    pub work: Work,
    pub options: Options,
    /// An object.
    pub inputs: Template,
    /// Its folder, if that has to be filled in.
    pub cwd: Option<Template>,
    pub when: Option<When>,
    /// The question to ask after it.
    pub gate: Option<Template>,
    /// The list to map over, and how many items run at once.
    pub for_each: Option<(Template, usize)>,
    pub retry: Retry,
    /// A failure becomes its output.
    pub goes_on: bool,
    pub line: Option<Line>,
    /// The fields of its output that the recipe names, and those of them that a condition tests.
    pub named: BTreeSet<String>,
    pub tested: BTreeSet<String>,
}

pub(in crate::agents::flow) enum Work {
    Specialist(Arc<Specialist>),
    /// A prompt for the agent in the step's options.
    Agent {
        output_schema: Option<Value>,
        repeatable: bool,
        check: Option<Check>,
        attempts: Option<u32>,
    },
    Check {
        name: String,
        repeatable: bool,
    },
    Recipe {
        name: String,
        plan: Arc<Plan>,
    },
    /// Nothing but its gate.
    Gate,
}

impl Work {
    /// Whether an agent does it, in a session.
    pub fn has_session(&self) -> bool {
        match self {
            Self::Specialist(specialist) => specialist.reasons(),
            other => matches!(other, Self::Agent { .. }),
        }
    }
}

#[derive(Clone, Copy)]
pub(in crate::agents::flow) struct Retry {
    /// The first counts.
    pub attempts: u32,
    /// The wait before the second, which doubles from there.
    pub backoff: Duration,
}

/// A step's part in a line of sessions, of which each takes over the conversation and the workspace of the one before.
#[derive(Clone, Copy)]
pub(in crate::agents::flow) struct Line {
    /// The step that begins it.
    pub head: usize,
    /// It works in the line's latest session. A head that does not begins the line afresh at each visit.
    pub follows: bool,
}
