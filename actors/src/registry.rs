//! What a runtime has to work with: its agents, its backends, and whatever else they share.

use std::{
    any::{Any, TypeId},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use dashmap::DashMap;
use tokio::sync::broadcast;

use crate::{
    Agent, Error, Limits, Reason, Result, RuntimeEvent,
    agent::ECHO,
    headline, lock,
    supervision::{BackendKind, Child, Children, Monitor},
};

/// Events kept for a subscriber that reads slowly. Past this it is told how many it missed.
const EVENT_BACKLOG: usize = 1024;

/// One runtime's agents and backends. Nothing here is shared between runtimes.
pub struct Registry {
    limits: Limits,
    default_agent: Option<String>,
    /// In the order they were added, since the first is the default.
    agents: Mutex<Vec<Registered>>,
    /// Counts changes to `agents`.
    edition: AtomicU64,
    shared: DashMap<TypeId, Arc<dyn Any + Send + Sync>>,
    backends: Children,
    pub(crate) events: broadcast::Sender<RuntimeEvent>,
}

struct Registered {
    agent: Arc<dyn Agent>,
    /// The actors that exist for this agent alone.
    owns: Vec<Child>,
}

impl Registry {
    pub(crate) fn new(limits: Limits, default_agent: Option<String>) -> Self {
        let (agents, edition, shared, backends) = Default::default();
        Self { limits, default_agent, agents, edition, shared, backends, events: broadcast::Sender::new(EVENT_BACKLOG) }
    }

    /// The runtime's limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The supervisor of providers, workers and tool servers.
    pub fn backends(&self) -> &Children {
        &self.backends
    }

    /// A monitor for a new backend.
    pub fn monitor(&self, kind: BackendKind, id: &str) -> Monitor {
        Monitor::new(kind, id, self.events.clone())
    }

    /// The runtime's one value of type `T`, such as its table of providers.
    pub fn shared<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let value = self.shared.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        value.downcast().unwrap_or_default()
    }

    /// Adds an agent. `start` runs only if the id is free, and returns the backends to stop with the agent.
    pub fn add_agent(&self, agent: Arc<dyn Agent>, start: impl FnOnce() -> Vec<Child>) -> Result<()> {
        let (mut agents, id) = (lock(&self.agents), agent.id());
        if id.trim().is_empty() {
            return Err(Error::config("an agent has an empty id; give it a name"));
        }
        if agents.iter().any(|known| known.agent.id() == id) {
            return Err(Error::config(format!("two agents have the id {id:?}; rename one")));
        }
        agents.push(Registered { agent, owns: start() });
        self.edition.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) async fn remove_agent(&self, id: &str) -> bool {
        let Some(removed) = lock(&self.agents).extract_if(.., |known| known.agent.id() == id).next() else {
            return false;
        };
        self.edition.fetch_add(1, Ordering::Relaxed);
        futures::future::join_all(removed.owns.iter().map(|child| self.backends.remove(child))).await;
        true
    }

    pub(crate) fn edition(&self) -> u64 {
        self.edition.load(Ordering::Relaxed)
    }

    pub(crate) fn agents(&self) -> Vec<Arc<dyn Agent>> {
        lock(&self.agents).iter().map(|known| known.agent.clone()).collect()
    }

    pub(crate) fn default_id(&self) -> Option<&str> {
        self.default_agent.as_deref()
    }

    /// The agent named `id`, if there is one.
    pub fn find(&self, id: &str) -> Option<Arc<dyn Agent>> {
        lock(&self.agents).iter().find(|known| known.agent.id() == id).map(|known| known.agent.clone())
    }

    /// The agent named `id`, or the default one.
    pub fn agent(&self, id: Option<&str>) -> Result<Arc<dyn Agent>> {
        let Some(id) = id.or(self.default_agent.as_deref()) else {
            let first = lock(&self.agents)
                .iter()
                .map(|known| &known.agent)
                .find(|agent| agent.id() != ECHO && !agent.is_internal())
                .cloned();
            let message =
                "no agent is configured; add a provider or a worker to the config, or name the agent \"echo\"";
            return first.ok_or_else(|| Reason::NoAgent.error(message));
        };
        self.find(id).ok_or_else(|| {
            let known: Vec<String> =
                self.agents().iter().filter(|agent| !agent.is_internal()).map(|agent| agent.id().to_owned()).collect();
            let message =
                format!("there is no agent {:?} here; the agents are: {}", headline(id, 80), known.join(", "));
            Reason::AgentNotFound.error(message)
        })
    }

    /// Drops the agents, which may themselves hold a handle to the runtime.
    pub(crate) fn clear(&self) {
        let agents = std::mem::take(&mut *lock(&self.agents));
        drop(agents);
        self.shared.clear();
    }
}
