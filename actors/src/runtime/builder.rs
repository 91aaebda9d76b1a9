use std::{collections::HashMap, path::PathBuf, sync::Arc};

use ractor::{Actor, ActorCell};
use tokio::time::Instant;

use super::{Core, Runtime, Tree};
use crate::{
    Agent, Error, Limits, Price, Registry, Result,
    admission::Admission,
    agent::{ECHO, echo},
    router::Router,
    store::{MemoryStore, Store},
    supervision::{Address, BackendKind, Children, Supervisor},
    watcher,
};

type Install = Box<dyn FnOnce(&Arc<Registry>) -> Result<()> + Send>;

/// Describes a [`Runtime`]. With nothing set it has the agent `echo` and keeps its sessions in memory.
#[must_use]
pub struct Builder {
    limits: Limits,
    default_agent: Option<String>,
    store: Option<Arc<dyn Store>>,
    roots: Vec<PathBuf>,
    prices: HashMap<String, Price>,
    adopt: bool,
    parent: Option<ActorCell>,
    installs: Vec<(Stage, Install)>,
}

/// When a part is installed. Within a stage, parts keep the order in which they were added.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Providers and tools, which agents look up.
    Backends,
    /// In-process agents.
    Agents,
    /// Workers, which give way to an in-process agent with the same id.
    Workers,
}

impl Default for Builder {
    fn default() -> Self {
        let (limits, default_agent, store, roots, prices, parent, installs) = Default::default();
        Self { limits, default_agent, store, roots, prices, adopt: true, parent, installs }
    }
}

impl Builder {
    /// Adds an agent.
    pub fn agent(self, agent: impl Agent) -> Self {
        self.install(Stage::Agents, |registry| registry.add_agent(Arc::new(agent), Vec::new))
    }

    /// Names the agent for work that names none. Otherwise it is the first one added, in-process agents first.
    pub fn default_agent(mut self, id: impl Into<String>) -> Self {
        self.default_agent = Some(id.into());
        self
    }

    /// Changes the limits.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.limits);
        self
    }

    /// Keeps sessions in `store`. A store serves one runtime, which closes it at shutdown.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Adds a folder that `files` and `cwd` may point into. With none, local callers may point anywhere.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.push(folder.into());
        self
    }

    /// Sets what a model costs, for `costUsd` and budgets. Name it as `model` or as `provider/model`.
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.prices.insert(model.into(), price);
        self
    }

    /// Whether to run the prompts that a process on the same store had queued when it ended. The default is true.
    /// Turn it off in a process that will exit soon.
    pub fn adopt_queued_turns(mut self, adopt: bool) -> Self {
        self.adopt = adopt;
        self
    }

    /// Links the root supervisor under one of the host's own ractor actors.
    pub fn supervisor(mut self, parent: ActorCell) -> Self {
        self.parent = Some(parent);
        self
    }

    #[doc(hidden)]
    pub fn install(
        mut self,
        stage: Stage,
        install: impl FnOnce(&Arc<Registry>) -> Result<()> + Send + 'static,
    ) -> Self {
        self.installs.push((stage, Box::new(install)));
        self
    }

    /// Starts the actors on the current tokio runtime. Nothing is contacted until it is needed.
    pub async fn start(mut self) -> Result<Runtime> {
        self.limits.check()?;
        self.prices.iter().try_for_each(|(model, price)| price.check(model))?;
        let real =
            |root: &PathBuf| root.canonicalize().map_err(|error| Error::config(format!("roots: {root:?}: {error}")));
        let roots = self.roots.iter().map(real).collect::<Result<_>>()?;
        let store = self.store.unwrap_or_else(|| Arc::new(MemoryStore::new(self.limits.max_sessions)));
        let admission = Admission::new(self.limits.max_concurrent_requests);
        let registry = Arc::new(Registry::new(self.limits, self.default_agent.clone()));

        let (top, sessions, router) = (Children::default(), Children::default(), Address::default());
        let core = Arc::new(Core {
            registry: registry.clone(),
            store,
            roots,
            admission,
            bells: Default::default(),
            observers: Default::default(),
            live: Default::default(),
            sessions: Default::default(),
            session_supervisor: sessions.supervisor.clone(),
            router: router.clone(),
            busy: Default::default(),
            adopt: self.adopt,
            prices: self.prices,
            offered: Default::default(),
            advertised: Default::default(),
            tree: Default::default(),
            draining: Default::default(),
            halted: Default::default(),
            stopped: Default::default(),
            started: Instant::now(),
        });
        let monitor = |id: &str| registry.monitor(BackendKind::Core, id);
        top.add(monitor("backends"), Address::default(), Supervisor(registry.backends().clone()));
        top.add(monitor("sessions"), Address::default(), Supervisor(sessions));
        top.add(monitor("router"), router, Router(core.clone()));
        let root = match self.parent {
            Some(parent) => Actor::spawn_linked(None, Supervisor(top.clone()), (), parent).await,
            None => Actor::spawn(None, Supervisor(top.clone()), ()).await,
        };
        let (root, ended) =
            root.map_err(|error| Error::internal(format!("the root supervisor did not start: {error}")))?;
        let tree = Tree { core: core.clone(), root: root.get_cell(), top, stopped: Default::default() };
        let runtime = Runtime { tree: Arc::new(tree), caller: Default::default() };

        core.tree.get_or_init(|| Arc::downgrade(&runtime.tree));
        tokio::spawn(Tree::watch_root(Arc::downgrade(&runtime.tree), ended));

        crate::flow::install(&registry)?;
        self.installs.sort_by_key(|(stage, _)| *stage);
        self.installs.into_iter().try_for_each(|(_, install)| install(&registry))?;
        if registry.find(ECHO).is_none() {
            runtime.add_agent(echo())?;
        }
        // In a cluster, the default agent may be another node's.
        if let Some(id) = self.default_agent.as_ref().filter(|_| core.store.machine().is_none()) {
            registry.agent(Some(id)).map_err(|error| Error::config(format!("defaultAgentId: {error}")))?;
        }
        // Done before the first call, so that it never sees a dead process's turn as running.
        if let Err(error) = watcher::catch_up(&core).await {
            tracing::warn!(%error, "turns left by an earlier process could not be recovered yet");
        }
        Ok(runtime)
    }
}
