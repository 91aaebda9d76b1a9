//! Specialists, workflows and fan-out.
//!
//! Each is a turn of an internal agent, so it has the queueing, waiting, cancellation and storage of any other. What
//! it should do is the turn's job, which leaves the prompt free to be its title.

mod best;
mod fanout;
mod graph;
mod options;
mod purse;
mod recipe;
mod schedule;
mod specialist;
mod unit;
mod workflow;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

pub use fanout::{FanOut, Target};
pub use options::Options;
#[cfg(any(test, fuzzing))]
pub(crate) use recipe::fuzz;
pub use recipe::{Recipe, near_miss};
pub use specialist::{Call, Definition, Specialist};
pub use workflow::Run;
pub(crate) use {
    specialist::{Specialists, specialist_task},
    workflow::{COMPOSING_TITLE, RECIPE_MEMO},
};

use super::{
    tool_server::{CallResult, ToolList},
    workspace::{CheckInput, Ran},
};
use crate::{Agent, AgentInfo, Error, Result, SessionId, Table, Turn, section};

/// The agent whose turns are calls of a specialist. Like the other two ids it is stored, and can never change.
pub const SPECIALIST_AGENT: &str = "callboard:specialist";
/// The agent whose sessions are runs of a recipe.
pub const WORKFLOW_AGENT: &str = "callboard:workflow";
const FANOUT_AGENT: &str = "callboard:fanout";
/// The agents that only hand work on.
pub const AGENTS: [&str; 3] = [SPECIALIST_AGENT, WORKFLOW_AGENT, FANOUT_AGENT];

/// The specialist that calls the hosted server named in its input `server`.
const MCP_CALL: &str = "mcp_call";

/// How deeply an input or an output may nest. The journal wraps it further, and reads back at most 128 levels.
const MAX_DEPTH: usize = 64;

/// All that flows need of the runtime around them. They call agents through their turn.
#[async_trait]
pub(crate) trait Directory: Send + Sync + 'static {
    fn specialists(&self) -> &Specialists;

    /// The recipes that have names.
    fn recipes(&self) -> &Table<Recipe>;

    fn max_depth(&self) -> u32;

    fn check_names(&self) -> Vec<String>;

    /// Runs a configured check: on the files of `session` and held as its agent is, or else in the folder of `turn`.
    async fn check(&self, turn: &Turn, name: &str, input: CheckInput, session: Option<&SessionId>) -> Result<Ran>;

    /// Fails unless work can be given to the agent `id`, in this process or on another node.
    fn check_agent(&self, id: &str) -> Result<()>;

    fn has_server(&self, id: &str) -> bool;

    /// Whether the agent `id` is known to ignore the folder that it is given.
    fn strays(&self, id: &str) -> bool;

    /// What a session changed, if it is isolated.
    async fn patch(&self, session: &SessionId) -> Result<Option<String>>;

    async fn agents(&self) -> Result<Vec<AgentInfo>>;

    async fn tools(&self) -> Result<ToolList>;

    async fn call_tool(&self, server: &str, tool: &str, arguments: Value, turn: &Turn) -> Result<CallResult>;
}

pub(crate) fn agents(directory: Arc<dyn Directory>) -> [Arc<dyn Agent>; 3] {
    [
        Arc::new(specialist::SpecialistAgent(directory.clone())),
        Arc::new(workflow::WorkflowAgent(directory.clone())),
        Arc::new(fanout::FanOutAgent(directory)),
    ]
}

/// Refuses one of the flows' own agents at once. Any other name is left to fail where it is used.
fn refuse_internal(directory: &dyn Directory, agent_id: &str) -> Result<()> {
    if AGENTS.contains(&agent_id) { directory.check_agent(agent_id) } else { Ok(()) }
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
