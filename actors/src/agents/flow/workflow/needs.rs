//! What a run names, so that only a process which has it all takes the run up.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::RunJob;
use crate::flow::{
    Directory,
    recipe::{Plan, Template, Work},
};

/// The specialist that calls the hosted server named in its input `server`.
const MCP_CALL: &str = "mcp_call";

/// It is stored, so it may only grow.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Needs {
    agents: BTreeSet<String>,
    specialists: BTreeSet<String>,
    scope: Option<String>,
    servers: BTreeSet<String>,
}

impl Needs {
    /// What is not to be had now is left out: its step fails anywhere, and must not keep the run from getting there.
    pub fn of(plan: &Plan, job: &RunJob, scope: Option<&str>, directory: &dyn Directory) -> Self {
        let mut needs = Self { scope: scope.map(str::to_owned), ..Self::default() };
        needs.agents.extend(job.agent_id.clone());
        for step in &plan.steps {
            needs.agents.extend(step.options.agent_id.clone());
            let Work::Specialist(specialist) = &step.work else { continue };
            needs.specialists.insert(specialist.name().to_owned());
            needs.agents.extend(specialist.agent_id().filter(|_| step.options.agent_id.is_none()).map(str::to_owned));
            if let (MCP_CALL, Template::Object(inputs)) = (specialist.name(), &step.inputs) {
                let server = inputs.iter().find(|(name, _)| name == "server").and_then(|(_, server)| server.constant());
                needs.servers.extend(server.and_then(|server| server.as_str().map(str::to_owned)));
            }
        }
        needs.agents.retain(|id| directory.check_agent(id).is_ok());
        needs.servers.retain(|id| directory.has_server(id));
        needs
    }

    pub fn lacking(&self, directory: &dyn Directory) -> Option<String> {
        let first = |what: &str, names: &BTreeSet<String>, has: &dyn Fn(&str) -> bool| {
            names.iter().find(|name| !has(name)).map(|name| format!("the {what} {name:?}"))
        };
        let has_specialist = |name: &str| directory.specialists().find(name, self.scope.as_deref()).is_ok();
        first("agent", &self.agents, &|id| directory.check_agent(id).is_ok())
            .or_else(|| first("specialist", &self.specialists, &has_specialist))
            .or_else(|| first("MCP server", &self.servers, &|id| directory.has_server(id)))
    }
}
