//! Which node runs a session's turns, when a store spans machines.

use std::sync::Arc;

use crate::{
    Agent, Error, Reason, Result,
    runtime::Core,
    store::{NodeAgent, Taker},
};

/// Where a turn can run.
#[derive(Clone)]
pub(crate) enum Place {
    Here(Arc<dyn Agent>),
    /// Only on another node, which adopts it from the store.
    Elsewhere(Arc<NodeAgent>),
}

impl Place {
    pub fn agent_id(&self) -> &str {
        match self {
            Self::Here(agent) => agent.id(),
            Self::Elsewhere(agent) => &agent.info.id,
        }
    }

    pub fn here(&self) -> Option<&Arc<dyn Agent>> {
        if let Self::Here(agent) = self { Some(agent) } else { None }
    }

    pub fn is_resumable(&self) -> bool {
        match self {
            Self::Here(agent) => agent.is_resumable(),
            Self::Elsewhere(agent) => agent.resumable,
        }
    }
}

impl Core {
    /// Where the agent `id`, or the default one, can take a session that is bound to `machine`, if to any.
    pub fn place(&self, id: Option<&str>, machine: Option<&str>) -> Result<Place> {
        let Some(ours) = self.store.machine() else { return self.registry.agent(id).map(Place::Here) };
        let id = id.or(self.registry.default_id());
        let local = match machine.filter(|machine| *machine != ours) {
            None => self.registry.agent(id),
            Some(machine) => Err(machine_gone(id.unwrap_or_default(), machine)),
        };
        local.map(Place::Here).or_else(|error| {
            let peers = self.store.peers();
            let near = peers.iter().filter(|node| machine.is_none_or(|machine| node.machine == machine));
            let wanted = |agent: &&NodeAgent| id.map_or(agent.info.default, |id| agent.info.id == id);
            near.flat_map(|node| &node.agents)
                .find(wanted)
                .map(|agent| Place::Elsewhere(Arc::new(agent.clone())))
                .ok_or(error)
        })
    }

    /// This node, as the one that runs a turn of `agent`.
    pub fn taker(&self, agent: &dyn Agent) -> Taker {
        Taker { machine: self.store.machine().filter(|_| agent.stays_on_machine()).map(str::to_owned) }
    }
}

fn machine_gone(agent: &str, machine: &str) -> Error {
    let message = format!(
        "this session of {agent:?} has its context and files on the machine {machine:?}, where no node with that agent \
         is running; start one there, or create a new session"
    );
    Reason::MachineGone.error(message)
}
