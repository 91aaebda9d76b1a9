//! Specialists, workflows and fan-out.
//!
//! Each is a turn of an internal agent, so it has the queueing, waiting, cancellation and storage of any other. What
//! it should do travels as JSON in the prompt's first attachment, which leaves the prompt free to be its title.

mod fanout;
mod graph;
mod options;
mod recipe;
mod schedule;
mod specialist;
mod unit;
mod workflow;

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use fanout::{FanOut, Target};
pub use options::Options;
pub use recipe::Recipe;
pub use specialist::{Call, Definition, Specialist};
pub use workflow::Run;
pub(crate) use workflow::is_wanted;

use crate::{Agent, Attachment, Error, Prompt, Registry, Result, TurnInput};

/// The agent whose turns are calls of a specialist. Like the other two ids it is stored, and can never change.
pub const SPECIALIST_AGENT: &str = "callboard:specialist";
/// The agent whose sessions are runs of a recipe.
pub const WORKFLOW_AGENT: &str = "callboard:workflow";
const FANOUT_AGENT: &str = "callboard:fanout";
/// The agents that only hand work on.
pub const AGENTS: [&str; 3] = [SPECIALIST_AGENT, WORKFLOW_AGENT, FANOUT_AGENT];

/// How deeply an input or an output may nest. The journal wraps it further, and reads back at most 128 levels.
const MAX_DEPTH: usize = 64;

pub(crate) fn install(registry: &Registry) -> Result<()> {
    let agents: [Arc<dyn Agent>; 3] =
        [Arc::new(specialist::SpecialistAgent), Arc::new(workflow::WorkflowAgent), Arc::new(fanout::FanOutAgent)];
    agents.into_iter().try_for_each(|agent| registry.add_agent(agent, Vec::new))
}

/// Refuses the name of an internal agent, which would reach tools that the caller may not have been offered.
pub fn refuse_internal(registry: &Registry, agent_id: Option<&str>) -> Result<()> {
    match agent_id.and_then(|id| registry.find(id)).filter(|agent| agent.is_internal()) {
        Some(agent) => {
            Err(Error::invalid(format!("the agent {:?} only serves other tools; see agents_discover", agent.id())))
        }
        None => Ok(()),
    }
}

fn with_job(mut prompt: Prompt, job: &impl Serialize) -> Prompt {
    prompt.attachments.insert(0, Attachment::text(to_json(job).to_string()));
    prompt
}

fn job_of<T: DeserializeOwned>(input: &TurnInput) -> Result<T> {
    let job = match input.attachments.first() {
        Some(Attachment::Text { text }) => serde_json::from_str(text).ok(),
        _ => None,
    };
    job.ok_or_else(|| Error::invalid("this agent takes no prompts; it only serves other tools"))
}

/// The types here have only string keys, so this cannot fail.
fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

fn check_depth(what: &str, value: &Value) -> Result<()> {
    if crate::nests_deeper(value, MAX_DEPTH) {
        return Err(Error::too_large(format!("{what} nests more than {MAX_DEPTH} levels deep; flatten it")));
    }
    Ok(())
}

/// A string as it is, and anything else as JSON.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `text` between tags, for a prompt. A closing tag inside it cannot end the section early.
fn section(name: &str, text: &str) -> String {
    format!("<{name}>\n{}\n</{name}>\n", text.replace(&format!("</{name}>"), &format!("<\\/{name}>")))
}
