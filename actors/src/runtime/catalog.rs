//! What a runtime has to work with: its agents, and the backends and definitions that they use.
//!
//! Each is a [`Table`], which can change while turns run. A backend's actors live for as long as its entry does.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde_json::Value;

use super::{
    Item, Sort,
    schedules::{Clock, Kept},
};
use crate::{
    Error, Latest, Limits, Put, Reach, Reason, Result, SessionId, Table, Turn, Use,
    agents::{
        flow::{Directory, Recipe, Specialists},
        model::{Assistant, ModelAgent, Provider, ProviderSettings, Providers},
        tool_server::{Asker, CallResult, ToolList, ToolServers},
        worker::{WorkerAgent, WorkerSpec},
        workspace::{CheckInput, Ran, Workshop},
    },
    headline,
    kernel::{Agent, AgentInfo, Kernel, WeakKernel},
    supervision::{Child, Children},
};

pub(super) struct Catalog {
    /// The flows' agents keep the catalog, and the kernel keeps them.
    pub kernel: WeakKernel,
    limits: Limits,
    pub backends: Children,
    pub agents: Arc<Table<dyn Agent>>,
    /// The agents that are workers.
    pub workers: Table<WorkerAgent>,
    pub providers: Arc<Providers>,
    pub tools: ToolServers,
    pub specialists: Specialists,
    pub recipes: Table<Recipe>,
    pub schedules: Table<Kept>,
    /// Only a process that lasts has one, and keeps the schedules.
    pub clock: OnceLock<Clock>,
    pub workshop: Arc<Latest<Workshop>>,
    /// The task that removes old sessions.
    pub sweeper: OnceLock<Child>,
}

impl Catalog {
    pub fn new(
        kernel: &Kernel,
        agents: Arc<Table<dyn Agent>>,
        backends: Children,
        workshop: Arc<Latest<Workshop>>,
    ) -> Self {
        let (workers, providers, tools, specialists, recipes, schedules, clock) = Default::default();
        let (limits, kernel) = (kernel.limits().clone(), kernel.downgrade());
        Self {
            kernel,
            limits,
            backends,
            agents,
            workers,
            providers,
            tools,
            specialists,
            recipes,
            schedules,
            clock,
            sweeper: OnceLock::new(),
            workshop,
        }
    }

    /// A copy on which to try a change. Nothing supervises its backends, so none of them starts.
    pub fn understudy(&self) -> Self {
        let (specialists, schedules, clock, backends) = Default::default();
        Self {
            kernel: self.kernel.clone(),
            limits: self.limits.clone(),
            backends,
            agents: Arc::new(Table::clone(&self.agents)),
            workers: self.workers.clone(),
            providers: Arc::new(Providers::clone(&self.providers)),
            tools: self.tools.understudy(),
            specialists,
            recipes: self.recipes.clone(),
            schedules,
            clock,
            sweeper: OnceLock::new(),
            workshop: self.workshop.clone(),
        }
    }

    pub fn add_agent(&self, agent: Arc<dyn Agent>, put: Put) -> Result<()> {
        self.add_agent_with(agent.id(), put, || agent.clone())?;
        self.workers.remove(agent.id());
        Ok(())
    }

    /// `start` runs only if the agent gets its place.
    fn add_agent_with(&self, id: &str, put: Put, start: impl FnOnce() -> Arc<dyn Agent>) -> Result<()> {
        if id.trim().is_empty() {
            return Err(Error::config("an agent has an empty id; give it a name"));
        }
        let taken = || Error::config(format!("two agents have the id {id:?}; rename one"));
        let is_internal = self.agents.get(id).is_some_and(|agent| agent.is_internal());
        (!is_internal && self.agents.put(id, put, start)).then_some(()).ok_or_else(taken)
    }

    pub fn add_model_agent(&self, id: String, agent: ModelAgent, put: Put) -> Result<()> {
        self.add_agent(Arc::new(Assistant::new(id, agent, self.providers.clone(), self.tools.sources.clone())?), put)
    }

    pub fn add_provider(&self, id: &str, provider: impl Provider, settings: ProviderSettings, put: Put) -> Result<()> {
        self.providers.add(id, provider, settings, &self.backends, &self.limits, put)
    }

    pub fn add_worker(&self, spec: WorkerSpec, put: Put) -> Result<()> {
        let (id, terms) = (spec.id.clone(), self.kernel.upgrade()?.terms());
        spec.sandbox.fault().map_or(Ok(()), |fault| Err(Error::config(format!("workers.{id}.sandbox: {fault}"))))?;
        let policy = spec.footing().policy(&crate::SessionInfo::trial(&id), None, &terms.private)?;
        self.add_agent_with(&id, put, || {
            let worker = Arc::new(WorkerAgent::start(&self.backends, spec, &policy));
            self.workers.replace(&id, worker.clone());
            worker
        })
    }

    /// Takes a part out, and says whether it was there. Turns that use it keep it until they end.
    pub fn forget(&self, (sort, id): &Item) -> bool {
        match sort {
            Sort::Provider => self.providers.remove(id),
            Sort::Server => self.tools.remove(id),
            Sort::Agent => self.agents.remove(id).is_some(),
            // An in-process agent may have its id.
            Sort::Worker => self.workers.remove(id).and_then(|_| self.agents.remove(id)).is_some(),
            Sort::Recipe => self.recipes.remove(id).is_some(),
            Sort::Schedule => self.schedules.remove(id).is_some(),
        }
    }

    pub fn arrange(&self, order: &[Item]) {
        let ids = |sorts: &[Sort]| {
            order.iter().filter(|(sort, _)| sorts.contains(sort)).map(|(_, id)| id.as_str()).collect::<Vec<_>>()
        };
        self.providers.arrange(&ids(&[Sort::Provider]));
        self.tools.sources.table.arrange(&ids(&[Sort::Server]));
        self.agents.arrange(&ids(&[Sort::Agent, Sort::Worker]));
    }

    pub fn worker(&self, id: &str) -> Result<Arc<WorkerAgent>> {
        let message = || format!("there is no worker {:?}; health lists the workers", headline(id, 80));
        self.workers.get(id).ok_or_else(|| Reason::AgentNotFound.error(message()))
    }

    /// A worker's processes are stopped even if turns still use them.
    pub async fn remove_agent(&self, id: &str) -> bool {
        let worker = self.workers.remove(id);
        let existed = self.agents.remove(id).is_some();
        if let Some(worker) = worker {
            worker.stop().await;
        }
        existed
    }

    pub fn add_recipe(&self, name: &str, recipe: Recipe, put: Put) -> Result<()> {
        let taken = || Error::config(format!("two recipes have the name {name:?}; rename one"));
        self.recipes.put(name, put, || Arc::new(recipe.or_named(name))).then_some(()).ok_or_else(taken)
    }

    /// Drops what the host gave, which may itself hold a handle to the runtime.
    pub fn clear(&self) {
        self.providers.clear();
        self.tools.sources.clear();
        self.specialists.added.clear();
    }
}

#[async_trait]
impl Directory for Catalog {
    fn specialists(&self) -> &Specialists {
        &self.specialists
    }

    fn recipes(&self) -> &Table<Recipe> {
        &self.recipes
    }

    fn max_depth(&self) -> u32 {
        self.limits.max_depth
    }

    fn check_names(&self) -> Vec<String> {
        self.workshop.get().checks.iter().flat_map(|checks| checks.names()).collect()
    }

    async fn check(&self, turn: &Turn, name: &str, input: CheckInput, session: Option<&SessionId>) -> Result<Ran> {
        super::checks::run(self, turn, name, input, session).await
    }

    fn check_agent(&self, id: &str) -> Result<()> {
        self.kernel.upgrade()?.find_agent(Some(id)).map(drop)
    }

    fn has_server(&self, id: &str) -> bool {
        self.tools.sources.table.get(id).is_some()
    }

    fn strays(&self, id: &str) -> bool {
        self.agents.get(id).is_some_and(|agent| agent.footing().strays.is_some())
    }

    async fn patch(&self, session: &SessionId) -> Result<Option<String>> {
        let info = self.kernel.upgrade()?.visible(session).await?.info;
        if info.workspace.is_shared() {
            Ok(None)
        } else {
            self.workshop.get().copies()?.patch(info.copy(), &[]).await.map(Some)
        }
    }

    async fn agents(&self) -> Result<Vec<AgentInfo>> {
        self.kernel.upgrade()?.agents(None, false).await
    }

    async fn tools(&self) -> Result<ToolList> {
        self.tools.list(Reach::ALL).await
    }

    async fn call_tool(&self, server: &str, tool: &str, arguments: Value, turn: &Turn) -> Result<CallResult> {
        turn.input().reach().admit(Use::Server, server)?;
        self.tools.call(server, tool, arguments, Some(Asker::of(turn)), &turn.hooks()?).await
    }
}
