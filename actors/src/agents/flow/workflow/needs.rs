//! What a run names, so that only a process which has it all takes the run up.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::RunJob;
use crate::Check;
use crate::flow::{
    Directory, MCP_CALL,
    recipe::{Plan, Template, Work},
};

/// It is stored, so it may only grow.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Needs {
    agents: BTreeSet<String>,
    specialists: BTreeSet<String>,
    scope: Option<String>,
    servers: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    checks: BTreeSet<String>,
}

impl Needs {
    /// What is not to be had now is left out: its step fails anywhere, and must not keep the run from getting there.
    pub fn of(plan: &Plan, job: &RunJob, directory: &dyn Directory) -> Self {
        let mut needs = Self { scope: plan.scope.clone(), ..Self::default() };
        needs.agents.extend(job.agent_id.clone());
        needs.add(plan, &mut BTreeSet::new());
        needs.agents.retain(|id| directory.check_agent(id).is_ok());
        needs.servers.retain(|id| directory.has_server(id));
        // A called recipe may have a scope of its own.
        needs.specialists.retain(|name| directory.specialists().find(name, plan.scope.as_deref()).is_ok());
        needs
    }

    /// `seen` has the called recipes that were added already.
    fn add(&mut self, plan: &Plan, seen: &mut BTreeSet<String>) {
        for step in &plan.steps {
            self.agents.extend(step.options.agent_id.clone());
            match &step.work {
                Work::Specialist(specialist) => {
                    self.specialists.insert(specialist.name().to_owned());
                    let own = specialist.agent_id().filter(|_| step.options.agent_id.is_none());
                    self.agents.extend(own.map(str::to_owned));
                    if let (MCP_CALL, Template::Object(inputs)) = (specialist.name(), &step.inputs) {
                        let server = inputs.iter().find(|(name, _)| name == "server").and_then(|(_, it)| it.constant());
                        self.servers.extend(server.and_then(|server| server.as_str().map(str::to_owned)));
                    }
                }
                Work::Agent { check: Some(Check::Named(name)), .. } | Work::Check { name, .. } => {
                    self.checks.insert(name.clone());
                }
                Work::Recipe { name, plan } if seen.insert(name.clone()) => self.add(plan, seen),
                _ => {}
            }
        }
    }

    pub fn lacking(&self, directory: &dyn Directory) -> Option<String> {
        let first = |what: &str, names: &BTreeSet<String>, has: &dyn Fn(&str) -> bool| {
            names.iter().find(|name| !has(name)).map(|name| format!("the {what} {name:?}"))
        };
        let has_specialist = |name: &str| directory.specialists().find(name, self.scope.as_deref()).is_ok();
        first("agent", &self.agents, &|id| directory.check_agent(id).is_ok())
            .or_else(|| first("specialist", &self.specialists, &has_specialist))
            .or_else(|| first("check", &self.checks, &|name| directory.check_names().iter().any(|known| known == name)))
            .or_else(|| first("MCP server", &self.servers, &|id| directory.has_server(id)))
    }
}
