//! Describing a runtime, and starting it.

use std::{path::PathBuf, sync::Arc};

use ractor::ActorCell;

use super::{Catalog, Runtime, Schedule, removal, schedules};
use crate::{
    Error, Latest, Limits, Price, Put, Result, Retention, Subscription, Table,
    agents::{
        flow::{self, Recipe, Specialist},
        model::{ModelAgent, Provider, ProviderSettings, Tool, ToolSource},
        tool_server::IntoServer,
        worker::IntoWorker,
        workspace::{IntoWorkshop, Workshop},
    },
    kernel::{
        Agent, Courier, ECHO, Kernel, Receiver, Runner, Settings, Terms, echo,
        store::{MemoryStore, Store},
    },
    lock,
    supervision::Children,
};

type Install = Box<dyn FnOnce(&Catalog, Put) -> Result<()> + Send>;

/// Describes a [`Runtime`]. With nothing set it has the agent `echo` and keeps its sessions in memory.
#[derive(Default)]
#[must_use]
pub struct Builder {
    settings: Settings,
    terms: Terms,
    store: Option<Arc<dyn Store>>,
    roots: Vec<PathBuf>,
    parent: Option<ActorCell>,
    workshop: Workshop,
    retention: Retention,
    installs: Vec<(Stage, Install)>,
}

/// When a part is installed. Within a stage, parts keep the order in which they were added.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Providers and tools, which agents look up.
    Backends,
    /// In-process agents.
    Agents,
    /// Workers, which give way to an in-process agent with the same id.
    Workers,
    /// They name recipes.
    Schedules,
}

impl Builder {
    /// Adds an agent.
    pub fn agent(self, agent: impl Agent) -> Self {
        self.install(Stage::Agents, |catalog, put| catalog.add_agent(Arc::new(agent), put))
    }

    /// Adds an agent that answers with the runtime's providers and tools.
    pub fn model_agent(self, id: impl Into<String>, agent: ModelAgent) -> Self {
        let id = id.into();
        self.install(Stage::Agents, |catalog, put| catalog.add_model_agent(id, agent, put))
    }

    /// Adds an agent that runs in another process. An in-process agent with the same id wins over it.
    pub fn worker(self, worker: impl IntoWorker) -> Self {
        self.install(Stage::Workers, |catalog, put| {
            let spec = worker.into_spec()?;
            if catalog.agents.get(&spec.id).is_some() && catalog.workers.get(&spec.id).is_none() {
                tracing::warn!("the worker {:?} is not used, since an in-process agent has the same id", spec.id);
                return Ok(());
            }
            catalog.add_worker(spec, put)
        })
    }

    /// Adds a provider for model agents to use.
    pub fn provider(self, id: impl Into<String>, provider: impl Provider, settings: ProviderSettings) -> Self {
        let id = id.into();
        self.install(Stage::Backends, move |catalog, put| catalog.add_provider(&id, provider, settings, put))
    }

    /// Adds a tool for model agents to call. Tools added this way make up the source `native`.
    pub fn tool(self, tool: impl Tool) -> Self {
        self.install(Stage::Backends, |catalog, _| catalog.tools.sources.add_tool(Arc::new(tool)))
    }

    /// Gives the runtime the built-in tools, which a model agent then has if its [`tools`](ModelAgent::tools) list them.
    pub fn builtin_tools(self, toolkit: impl crate::model::Toolkit) -> Self {
        self.install(Stage::Backends, |catalog, _| {
            *lock(&catalog.tools.sources.toolkit) = Some(Arc::new(toolkit));
            Ok(())
        })
    }

    /// Adds a source of tools. An agent's [`mcp_servers`](ModelAgent::mcp_servers) chooses among sources by id.
    pub fn tool_source(self, id: impl Into<String>, source: impl ToolSource) -> Self {
        let id = id.into();
        self.install(Stage::Backends, move |catalog, put| catalog.tools.add_source(&id, Arc::new(source), put))
    }

    /// Adds an MCP server whose tools model agents may call. It is started when it is first needed.
    pub fn mcp_server(self, server: impl IntoServer) -> Self {
        self.install(Stage::Backends, |catalog, put| catalog.tools.add(server.into_spec()?, &catalog.backends, put))
    }

    /// Adds a specialist. It replaces one of the twelve that reason, if it has that name.
    pub fn specialist(self, specialist: Specialist) -> Self {
        self.install(Stage::Backends, |catalog, put| catalog.specialists.add(specialist, put))
    }

    /// Adds several specialists.
    pub fn specialists(self, specialists: impl IntoIterator<Item = Specialist>) -> Self {
        specialists.into_iter().fold(self, Self::specialist)
    }

    /// Adds a recipe under a name. It is checked when it is run.
    pub fn recipe(self, name: impl Into<String>, recipe: impl Into<Recipe>) -> Self {
        let (name, recipe) = (name.into(), recipe.into());
        self.install(Stage::Backends, move |catalog, put| catalog.add_recipe(&name, recipe, put))
    }

    /// Starts a named recipe at set times, unless [`Builder::adopt_queued_turns`] is off. Each time gets one run, however
    /// many runtimes on the store have a schedule of this name.
    pub fn schedule(self, name: impl Into<String>, schedule: Schedule) -> Self {
        let name = name.into();
        self.install(Stage::Schedules, |catalog, put| schedules::add(catalog, name, schedule, put))
    }

    /// Has `hook` see each prompt and tool call first. Several are asked in the order that they were added.
    pub fn hook(mut self, hook: impl crate::Hook) -> Self {
        self.settings.hooks = self.settings.hooks.iter().cloned().chain([Arc::new(hook) as _]).collect();
        self
    }

    /// Lets sessions be isolated, and turns be checked.
    pub fn workspaces(self, workspaces: impl IntoWorkshop) -> Self {
        match workspaces.into_workshop() {
            Ok(workshop) => Self { workshop, ..self },
            Err(error) => self.fail(error),
        }
    }

    /// Names the agent for work that names none. Otherwise it is the first one added, in-process agents first.
    pub fn default_agent(mut self, id: impl Into<String>) -> Self {
        (self.terms.default_agent, self.terms.default_for_models) = (Some(id.into()), None);
        self
    }

    /// Makes `worker` the default in place of `model_agent`, which still gets the work that names a model or provider.
    #[doc(hidden)]
    pub fn stand_in(mut self, worker: &str, model_agent: &str) -> Self {
        (self.terms.default_agent, self.terms.default_for_models) = (Some(worker.into()), Some(model_agent.into()));
        self
    }

    /// Says how to get the agent `id` to whoever misses it, and if it is `at_hand` also to whoever has none.
    #[doc(hidden)]
    pub fn remedy(mut self, id: &str, remedy: String, at_hand: bool) -> Self {
        self.settings.advice.extend(at_hand.then(|| remedy.clone()));
        self.settings.remedies.insert(id.into(), remedy);
        self
    }

    /// Changes the limits.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.settings.limits);
        self
    }

    /// Keeps sessions in `store`. A store serves one runtime, which closes it at shutdown.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Removes old sessions from the store from time to time, unless [`Builder::adopt_queued_turns`] is off.
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// Adds a folder that `files` and `cwd` may point into. With none, local callers may point anywhere.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.push(folder.into());
        self
    }

    /// Sets what a model costs, for `costUsd` and budgets. Name it as `model` or as `provider/model`.
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.terms.prices.insert(model.into(), price);
        self
    }

    /// Whether to run the prompts that a process on the same store had queued when it ended. The default is true.
    /// Turn it off in a process that will exit soon.
    pub fn adopt_queued_turns(mut self, adopt: bool) -> Self {
        self.settings.adopts_nothing = !adopt;
        self
    }

    /// Takes up no queued work until [`Runtime::note_use`] is called or `time` has passed.
    #[doc(hidden)]
    pub fn adopt_after(mut self, time: std::time::Duration) -> Self {
        self.settings.adopts_after = time;
        self
    }

    /// Has health warn of whatever `concern` says.
    #[doc(hidden)]
    pub fn concern(mut self, concern: fn() -> Option<String>) -> Self {
        self.settings.concern = Some(concern);
        self
    }

    /// Names the runtimes on one store that may take up each other's queued turns and runs. The default is `default`.
    pub fn profile(mut self, profile: impl Into<String>) -> Self {
        self.settings.profile = Some(profile.into().into());
        self
    }

    /// Hands background turns to `runner`, since this process may end before they do.
    #[doc(hidden)]
    pub fn runner(mut self, runner: impl Runner) -> Self {
        self.settings.runner = Some(Arc::new(runner));
        self
    }

    /// Sends `receiver` the notices that it subscribes to. Health calls it `id`.
    #[doc(hidden)]
    pub fn receiver(mut self, id: String, subscription: Subscription, receiver: Box<dyn Receiver>) -> Self {
        self.settings.couriers.push(Courier::new(id, subscription, receiver));
        self
    }

    /// Reserves the answers to requests for permission for people. A [model](crate::Caller::model), such as an MCP
    /// client's, is refused.
    pub fn reserve_decisions(mut self, reserve: bool) -> Self {
        self.terms.reserves_decisions = reserve;
        self
    }

    /// Hides a file or folder from every sandbox, as the store and the copies of other sessions are.
    pub fn hide(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.terms.private.hidden.push(std::path::absolute(&path).unwrap_or(path));
        self
    }

    /// Lets sandboxes read a folder that is inside a hidden one.
    #[doc(hidden)]
    pub fn show(mut self, path: PathBuf) -> Self {
        self.terms.private.shown.push(std::path::absolute(&path).unwrap_or(path));
        self
    }

    /// Links the root supervisor under one of the host's own ractor actors.
    pub fn supervisor(mut self, parent: ActorCell) -> Self {
        self.parent = Some(parent);
        self
    }

    /// Makes [`Builder::start`] fail, for a mistake in a part that was to be added.
    #[doc(hidden)]
    pub fn fail(self, error: Error) -> Self {
        self.install(Stage::Backends, |_, _| Err(error))
    }

    fn install(mut self, stage: Stage, install: impl FnOnce(&Catalog, Put) -> Result<()> + Send + 'static) -> Self {
        self.installs.push((stage, Box::new(install)));
        self
    }

    /// The settings that can change while it runs, checked.
    pub(super) fn take_terms(&mut self) -> Result<(Terms, Workshop)> {
        let mut terms = std::mem::take(&mut self.terms);
        terms.prices.iter().try_for_each(|(model, price)| price.check(model))?;
        let real = |root: &PathBuf| {
            dunce::canonicalize(root).map_err(|error| Error::config(format!("roots: {root:?}: {error}")))
        };
        terms.roots = self.roots.iter().map(real).collect::<Result<_>>()?;
        Ok((terms, std::mem::take(&mut self.workshop)))
    }

    pub(super) fn install_in(mut self, catalog: &Catalog, put: Put) -> Result<()> {
        self.installs.sort_by_key(|(stage, _)| *stage);
        self.installs.into_iter().try_for_each(|(_, install)| install(catalog, put))?;
        catalog.agents.get(ECHO).map_or_else(|| catalog.add_agent(Arc::new(echo()), put), |_| Ok(()))
    }

    /// Starts the actors on the current tokio runtime. Nothing is contacted until it is needed.
    pub async fn start(mut self) -> Result<Runtime> {
        let (mut settings, parent) = (std::mem::take(&mut self.settings), self.parent.take());
        settings.limits.check()?;
        let retention = self.retention;
        retention.check()?;
        let (mut terms, workshop) = self.take_terms()?;
        settings.profile.get_or_insert_with(|| "default".into());
        settings.here = std::env::current_dir().ok().filter(|here| here.to_str().is_some());
        let store = self.store.take().unwrap_or_else(|| Arc::new(MemoryStore::new(settings.limits.max_sessions)));
        let copies = workshop.copies.iter().map(|copies| copies.root().to_owned());
        terms.private.hidden.extend(store.files().into_iter().chain(copies));
        // In a cluster, the default agent may be another node's.
        let must_exist = terms.default_agent.is_some() && store.machine().is_none();
        let (workshop, is_lasting) = (Arc::new(Latest::new(workshop)), !settings.adopts_nothing);
        settings.layer = Some(workshop.clone());
        settings.terms = Latest::new(terms);

        let (agents, backends) = (Arc::<Table<dyn Agent>>::default(), Children::default());
        let kernel = Kernel::start(settings, store, agents.clone(), backends.clone(), parent).await?;
        let catalog = Arc::new(Catalog::new(&kernel, agents, backends, workshop));
        flow::agents(catalog.clone()).into_iter().try_for_each(|agent| catalog.add_agent(agent, Put::Add))?;
        let runtime = Runtime { kernel, catalog };
        self.install_in(&runtime.catalog, Put::Add)?;
        if must_exist {
            runtime.find_agent(None).map_err(|error| Error::config(format!("defaultAgentId: {error}")))?;
        }
        if let Err(error) = runtime.kernel.recover().await {
            tracing::warn!(%error, "turns left by an earlier process could not be recovered yet");
        }
        if is_lasting {
            removal::start(&runtime, retention);
            schedules::start(&runtime, Arc::new(jiff::Timestamp::now));
        }
        Ok(runtime)
    }
}
