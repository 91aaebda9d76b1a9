//! What a runtime has to work with: its agents, and the backends and definitions that they use.
//!
//! Each is a [`Table`], which can change while turns run. A backend's actors live for as long as its entry does.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde_json::Value;

use super::schedules::Timetable;
use crate::{
    Error, Limits, Reason, Result, SessionId, Table, Turn,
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
    pub schedules: Table<Timetable>,
    /// The task that starts their runs, in a process that lasts.
    pub timekeeper: OnceLock<Child>,
    /// The task that removes old sessions.
    pub sweeper: OnceLock<Child>,
    pub workshop: Arc<Workshop>,
}

impl Catalog {
    pub fn new(kernel: &Kernel, agents: Arc<Table<dyn Agent>>, backends: Children, workshop: Arc<Workshop>) -> Self {
        let (workers, providers, tools, specialists, recipes, schedules, timekeeper) = Default::default();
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
            timekeeper,
            sweeper: OnceLock::new(),
            workshop,
        }
    }

    pub fn add_agent(&self, agent: Arc<dyn Agent>) -> Result<()> {
        self.add_agent_with(agent.id(), || agent.clone())
    }

    /// `start` runs only if the id is free.
    fn add_agent_with(&self, id: &str, start: impl FnOnce() -> Arc<dyn Agent>) -> Result<()> {
        if id.trim().is_empty() {
            return Err(Error::config("an agent has an empty id; give it a name"));
        }
        let taken = || Error::config(format!("two agents have the id {id:?}; rename one"));
        self.agents.add(id, start).then_some(()).ok_or_else(taken)
    }

    pub fn add_model_agent(&self, id: String, agent: ModelAgent) -> Result<()> {
        self.add_agent(Arc::new(Assistant::new(id, agent, self.providers.clone(), self.tools.sources.clone())?))
    }

    pub fn add_provider(&self, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()> {
        self.providers.add(id, provider, settings, &self.backends, &self.limits)
    }

    pub fn add_worker(&self, spec: WorkerSpec) -> Result<()> {
        let (id, kernel) = (spec.id.clone(), self.kernel.upgrade()?);
        spec.sandbox.fault().map_or(Ok(()), |fault| Err(Error::config(format!("workers.{id}.sandbox: {fault}"))))?;
        let policy = spec.footing().policy(&crate::SessionInfo::trial(&id), None, kernel.private())?;
        self.add_agent_with(&id, || {
            let worker = Arc::new(WorkerAgent::start(&self.backends, spec, &policy));
            self.workers.replace(&id, worker.clone());
            worker
        })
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

    pub fn add_recipe(&self, name: &str, recipe: Recipe) -> Result<()> {
        let taken = || Error::config(format!("two recipes have the name {name:?}; rename one"));
        self.recipes.add(name, || Arc::new(recipe.or_named(name))).then_some(()).ok_or_else(taken)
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
        self.workshop.checks.iter().flat_map(|checks| checks.names()).collect()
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
            self.workshop.copies()?.patch(info.copy(), &[]).await.map(Some)
        }
    }

    async fn agents(&self) -> Result<Vec<AgentInfo>> {
        self.kernel.upgrade()?.agents(None, false).await
    }

    async fn tools(&self) -> Result<ToolList> {
        self.tools.list().await
    }

    async fn call_tool(&self, server: &str, tool: &str, arguments: Value, turn: &Turn) -> Result<CallResult> {
        self.tools.call(server, tool, arguments, Some(Asker::of(turn)), &turn.hooks()?).await
    }
}
