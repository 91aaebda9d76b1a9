//! The handle that every front end calls. All of its methods are here, and each only passes the call on.

mod amend;
mod builder;
mod catalog;
mod changes;
mod checks;
mod removal;
mod runs;
mod schedules;

use std::{sync::Arc, time::Duration};

use futures::Stream;
use serde_json::Value;

pub use amend::{Item, Sort};
pub use builder::Builder;
use catalog::Catalog;
use changes::Changes;
pub use schedules::Schedule;
#[cfg(any(test, fuzzing))]
pub(crate) use schedules::fuzz;

use crate::{
    Caller, Decision, Entry, Error, Limits, ListQuery, NewSession, NodeId, PermissionId, Prompt, Prune, Pruned, Put,
    Result, RuntimeEvent, SessionId, SessionInfo, StatusQuery, TurnId, UsageQuery, UsageReport, Use, WaitQuery,
    agents::{
        flow::{self, Directory, FanOut, Options, Recipe, Run, Specialist},
        model::{ModelAgent, Provider, ProviderSettings, Tool, ToolSource},
        tool_server::{Asker, CallResult, HostedPrompt, HostedTool, IntoServer, ToolList},
        worker::IntoWorker,
        workspace::{Apply, ChangedFile, Diff, DiffQuery, UNAPPLIED},
    },
    kernel::{
        Agent, AgentInfo, Health, Kernel, Measurement, SessionPage, SessionSummary, SessionView, TurnHandle, TurnView,
        WaitedSessions,
    },
};

/// A running Callboard. Clones share it, and the last one dropped stops it at once; [`Runtime::shutdown`] is the
/// graceful way.
#[derive(Clone)]
pub struct Runtime {
    kernel: Kernel,
    catalog: Arc<Catalog>,
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runtime").field("node", self.kernel.node()).finish_non_exhaustive()
    }
}

impl Runtime {
    /// Starts describing a runtime.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The same runtime, acting for `caller`. Its sessions, prompts and tool calls are held to what `caller` may see and
    /// [use](crate::Reach). A named caller that is no admin cannot add, replace, check, restart or remove an agent
    /// or a backend.
    #[must_use]
    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { kernel: self.kernel.as_caller(caller), catalog: self.catalog.clone() }
    }

    /// Who this handle acts for.
    pub fn caller(&self) -> &Caller {
        self.kernel.caller()
    }

    /// The catalog, to change it or to reach a backend that all callers share.
    fn administer(&self) -> Result<&Arc<Catalog>> {
        self.caller().check_admin("do this").map(|()| &self.catalog)
    }

    /// Has the router run a call to the hosted servers, or to one `server` of them.
    async fn call_servers<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        server: Option<&str>,
        call: impl FnOnce(Arc<Catalog>, Caller) -> F,
    ) -> Result<T> {
        server.into_iter().try_for_each(|server| self.caller().reach().admit(Use::Server, server))?;
        self.kernel.call_backend(call(self.catalog.clone(), self.caller().clone())).await
    }

    /// Keeps room for each of `callers` from now on, so that none of them can take all of a bound.
    pub fn expect_callers<'a>(&self, callers: impl IntoIterator<Item = &'a Caller>) {
        self.kernel.expect_callers(&callers.into_iter().map(|caller| caller.name.clone()).collect::<Vec<_>>());
    }

    /// The limits it was started with.
    pub fn limits(&self) -> &Limits {
        self.kernel.limits()
    }

    /// An empty share of `limits.maxMemoryBytes`.
    #[doc(hidden)]
    pub fn memory(&self) -> crate::Share {
        self.kernel.memory()
    }

    /// Says that a caller has brought work, so that this process is likely to stay.
    #[doc(hidden)]
    pub fn note_use(&self) {
        self.kernel.note_use();
    }

    /// How the runtime is doing. It answers under full load, and waits on neither the store nor any backend.
    pub async fn health(&self) -> Result<Health> {
        self.kernel.health().await
    }

    /// Everything that happens in this process from now until shutdown. A slow subscriber holds nothing up.
    pub fn events(&self) -> impl Stream<Item = RuntimeEvent> + Send + Unpin + use<> {
        self.kernel.events()
    }

    /// Calls `observer`, which must not block, with every measurement from now on.
    #[doc(hidden)]
    pub fn observe(&self, observer: impl Fn(Measurement<'_>) + Send + Sync + 'static) {
        self.kernel.observe(observer);
    }

    /// Stops gracefully: new work is refused, accepted turns get `grace` to finish, and then every actor and process
    /// is stopped. A turn still running becomes `interrupted`; one still queued stays in the store.
    ///
    /// A second call with a shorter `grace` hurries the first.
    pub async fn shutdown(&self, grace: Duration) {
        self.kernel.shut_down(grace).await;
        self.catalog.clear();
    }

    /// Starts a conversation with an agent.
    pub async fn create_session(&self, session: impl Into<NewSession>) -> Result<SessionSummary> {
        let mut session = self.kernel.create_session(session.into()).await?;
        changes::locate(self, &mut session);
        Ok(session)
    }

    /// What a session was created with.
    pub async fn session(&self, session: &SessionId) -> Result<Arc<SessionInfo>> {
        Ok(self.kernel.visible(session).await?.info)
    }

    /// A session with its named or latest turn. A failed turn is `Ok` here, with its `failure` set.
    pub async fn status(&self, id: &SessionId, query: StatusQuery) -> Result<SessionView> {
        let mut view = self.kernel.status(id, query).await?;
        changes::locate(self, &mut view.session);
        Ok(view)
    }

    /// Stored sessions, by latest activity.
    pub async fn list(&self, query: ListQuery) -> Result<SessionPage> {
        let label = query.unapplied.then_some(UNAPPLIED);
        let mut page = self.kernel.list(query, label).await?;
        page.sessions.iter_mut().for_each(|session| changes::locate(self, session));
        Ok(page)
    }

    /// The sessions that `parent` started, oldest first.
    #[doc(hidden)]
    pub async fn children(&self, parent: &SessionId) -> Result<Vec<SessionSummary>> {
        let mut children = self.kernel.children(parent).await?;
        children.iter_mut().for_each(|child| changes::locate(self, child));
        Ok(children)
    }

    /// Waits until any or all of some sessions are done or need a decision, whichever process runs them.
    pub async fn wait(&self, query: WaitQuery) -> Result<WaitedSessions> {
        let mut waited = self.kernel.wait(query).await?;
        waited.sessions.iter_mut().for_each(|one| changes::locate(self, &mut one.session));
        Ok(waited)
    }

    /// This process as the store knows it.
    #[doc(hidden)]
    pub fn node(&self) -> &NodeId {
        self.kernel.node()
    }

    /// Takes up a background turn that another process has stored for this one.
    #[doc(hidden)]
    pub async fn take_handed(&self, session: &SessionId) -> Result<()> {
        self.kernel.take_handed(session).await
    }

    /// Waits until this process holds no turn in `session`.
    #[doc(hidden)]
    pub async fn outlast(&self, session: &SessionId) {
        self.kernel.outlast(session).await;
    }

    /// Up to `limit` entries of a session's journal, after the one numbered `after`.
    pub async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        self.kernel.journal(session, after, limit).await
    }

    /// A session's journal after the entry numbered `after`, and then each new entry, whichever process writes it.
    /// There are no gaps or repeats. It ends when the session is closed and its last turn is over, or at shutdown.
    pub async fn follow(
        &self,
        session: &SessionId,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Entry>> + Send + Unpin + use<>> {
        self.kernel.follow(session, after).await
    }

    /// Cancels a session's turns and ends it. It stays readable. Closing twice, or an unknown id, succeeds.
    pub async fn close(&self, session: &SessionId, reason: Option<&str>) -> Result<()> {
        self.kernel.close(session, reason).await
    }

    /// Closes a session and deletes it from the store, with the sessions that it started, and gives their space back.
    /// If any of them has changes that were not applied, it is refused.
    pub async fn remove(&self, session: &SessionId) -> Result<()> {
        removal::remove(self, session).await
    }

    /// Removes this caller's old sessions, except those that are running, waiting or have changes that were not applied.
    pub async fn prune(&self, prune: Prune) -> Result<Pruned> {
        removal::prune(self, prune).await
    }

    /// What this caller has spent, or everybody if it sees every session. Removed sessions still count.
    pub async fn usage(&self, query: UsageQuery) -> Result<UsageReport> {
        self.kernel.usage(query).await
    }

    /// What an isolated session has changed in its copy. It may be closed, or another process's on this machine.
    pub async fn diff(&self, session: &SessionId, query: DiffQuery) -> Result<Diff> {
        Changes::of(self, session).await?.diff(query).await
    }

    /// Merges those changes into the user's tree, all or nothing. A clash fails with the reason `conflict`.
    pub async fn apply(&self, session: &SessionId, apply: Apply) -> Result<Vec<ChangedFile>> {
        Changes::of(self, session).await?.apply(apply).await
    }

    /// Deletes an isolated session's copy, with its changes. A further prompt starts from a new one.
    pub async fn discard(&self, session: &SessionId) -> Result<()> {
        Changes::of(self, session).await?.discard().await
    }

    /// The names of the configured checks.
    #[doc(hidden)]
    pub fn check_names(&self) -> Vec<String> {
        self.catalog.check_names()
    }

    /// Sends a prompt and waits until its turn ends, needs a decision, or outlasts the prompt's `wait_ms`.
    pub async fn prompt(&self, session: &SessionId, prompt: impl Into<Prompt>) -> Result<TurnView> {
        let prompt = prompt.into();
        let wait = prompt.wait_ms.map(Duration::from_millis);
        self.submit(session, prompt).await?.wait(wait).await?.into_result()
    }

    /// As [`Runtime::prompt`], in a new session that closes when the turn ends.
    pub async fn delegate(&self, session: impl Into<NewSession>, prompt: impl Into<Prompt>) -> Result<TurnView> {
        let prompt = prompt.into();
        let wait = prompt.wait_ms.map(Duration::from_millis);
        self.submit_task(session, prompt).await?.wait(wait).await?.into_result()
    }

    /// Sends a prompt and returns as soon as it is stored.
    pub async fn submit(&self, session: &SessionId, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        self.kernel.submit(session, prompt.into()).await
    }

    /// As [`Runtime::submit`], in a new session that closes when the turn ends.
    pub async fn submit_task(&self, session: impl Into<NewSession>, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        self.kernel.submit_new(session.into(), prompt.into(), true).await
    }

    /// A handle to a turn that was accepted earlier, by any process.
    pub async fn turn(&self, session: &SessionId, turn: &TurnId) -> Result<TurnHandle> {
        self.kernel.turn(session, turn).await
    }

    /// Stops the turn named, or else the running turn and all that are queued. Returns false if there was none.
    ///
    /// It waits up to two seconds for the turn to have ended.
    pub async fn cancel(&self, session: &SessionId, turn: Option<&TurnId>) -> Result<bool> {
        self.kernel.cancel(session, turn).await
    }

    /// Answers the question that a turn waits on, and returns a handle to the turn as it goes on.
    pub async fn permit(&self, session: &SessionId, permission: &PermissionId, allow: bool) -> Result<TurnHandle> {
        self.decide(session, permission, allow.into()).await
    }

    /// As [`Runtime::permit`], with a reason or to be remembered.
    pub async fn decide(
        &self,
        session: &SessionId,
        permission: &PermissionId,
        decision: Decision,
    ) -> Result<TurnHandle> {
        self.kernel.check_decider(session, permission).await?;
        self.kernel.decide(session, permission, Decision { by: None, ..decision }).await
    }

    /// What the rules and the sandbox would make of `request` in such a session, and why. Nothing is started.
    pub async fn explain(
        &self,
        session: impl Into<NewSession>,
        request: crate::PermissionRequest,
    ) -> Result<crate::rules::Verdict> {
        self.kernel.explain(session.into(), request).await
    }

    /// The agents, or those with `capability`, of every node. With `refresh`, this node's providers are asked for
    /// their models.
    pub async fn agents(&self, capability: Option<&str>, refresh: bool) -> Result<Vec<AgentInfo>> {
        self.kernel.agents(capability, refresh).await
    }

    /// The id of the agent that would take a new session for `id`, or for none.
    #[doc(hidden)]
    pub fn find_agent(&self, id: Option<&str>) -> Result<String> {
        self.kernel.find_agent(id)
    }

    /// Adds an agent while running.
    pub fn add_agent(&self, agent: impl Agent) -> Result<()> {
        self.administer()?.add_agent(Arc::new(agent), Put::Add)
    }

    /// Adds a model agent while running.
    pub fn add_model_agent(&self, id: &str, agent: ModelAgent) -> Result<()> {
        self.administer()?.add_model_agent(id.to_owned(), agent, Put::Add)
    }

    /// Adds a worker while running. [`Runtime::remove_agent`] removes it.
    pub fn add_worker(&self, worker: impl IntoWorker) -> Result<()> {
        self.administer()?.add_worker(worker.into_spec()?, Put::Add)
    }

    /// Removes an agent or a worker, and stops its processes. Its sessions stay readable. Returns whether it did.
    pub async fn remove_agent(&self, id: &str) -> bool {
        self.administer().is_ok() && self.catalog.remove_agent(id).await
    }

    /// Replaces a worker's processes, also when it is unavailable. Turns that run on them fail with
    /// `worker_crashed`, and sessions are restored at their next prompt.
    pub async fn restart_worker(&self, id: &str) -> Result<()> {
        let worker = self.administer()?.worker(id)?;
        self.kernel.call_backend(async move { worker.restart(None).await }).await
    }

    /// As [`Runtime::restart_worker`], for the one process that has this `instance` in [`Runtime::health`].
    pub async fn restart_worker_instance(&self, id: &str, instance: usize) -> Result<()> {
        let worker = self.administer()?.worker(id)?;
        self.kernel.call_backend(async move { worker.restart(Some(instance)).await }).await
    }

    /// Starts a worker and opens an empty session on it, which shows whether it is installed and takes its model,
    /// mode and options. Some agents also report a missing login here, and others only at a prompt.
    pub async fn check_worker(&self, id: &str) -> Result<()> {
        self.worker_warnings(id).await.map(drop)
    }

    /// As [`check_worker`](Self::check_worker), with the warnings that a turn would have.
    #[doc(hidden)]
    pub async fn worker_warnings(&self, id: &str) -> Result<Vec<String>> {
        let worker = self.administer()?.worker(id)?;
        self.kernel.call_backend(async move { worker.check().await }).await
    }

    /// Adds a provider while running. Agents that list no providers of their own can use it from their next turn.
    pub fn add_provider(&self, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()> {
        self.administer()?.add_provider(id, provider, settings, Put::Add)
    }

    /// Puts a provider in the place of `id`, or adds it. Running turns finish with the one that they began with.
    pub fn replace_provider(&self, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()> {
        self.administer()?.add_provider(id, provider, settings, Put::Replace)
    }

    /// Removes a provider, and returns whether there was one. Running turns finish with it.
    pub fn remove_provider(&self, id: &str) -> Result<bool> {
        Ok(self.administer()?.forget(&(Sort::Provider, id.to_owned())))
    }

    /// Changes several parts at once. `parts` is called for a rehearsal first, and after a fault nothing has changed.
    #[doc(hidden)]
    pub fn amend(&self, parts: &dyn Fn() -> Result<Builder>, gone: &[Item], order: &[Item]) -> Result<()> {
        amend::amend(self, parts, gone, order)
    }

    /// Contacts the provider `id` now, and returns its models or the reason why it does not work.
    pub async fn check_provider(&self, id: &str) -> Result<Vec<String>> {
        let (catalog, id) = (self.administer()?.clone(), id.to_owned());
        self.kernel.call_backend(async move { catalog.providers.check(&id).await }).await
    }

    /// Adds a tool while running. Agents see it from their next turn.
    pub fn add_tool(&self, tool: impl Tool) -> Result<()> {
        self.administer()?.tools.sources.add_tool(Arc::new(tool))
    }

    /// Adds a source of tools while running.
    pub fn add_tool_source(&self, id: &str, source: impl ToolSource) -> Result<()> {
        self.administer()?.tools.add_source(id, Arc::new(source), Put::Add)
    }

    /// Adds an MCP server while running. Agents that list no servers of their own see it from their next turn.
    pub fn add_mcp_server(&self, server: impl IntoServer) -> Result<()> {
        self.administer()?.tools.add(server.into_spec()?, &self.catalog.backends, Put::Add)
    }

    /// Puts an MCP server in the place of the one with its name, or adds it. The earlier one stops when the turns and
    /// calls that use it have ended.
    pub fn replace_mcp_server(&self, server: impl IntoServer) -> Result<()> {
        self.administer()?.tools.add(server.into_spec()?, &self.catalog.backends, Put::Replace)
    }

    /// Removes an MCP server or a source of tools in the same way, and returns whether there was one.
    pub fn remove_mcp_server(&self, id: &str) -> Result<bool> {
        Ok(self.administer()?.forget(&(Sort::Server, id.to_owned())))
    }

    /// Makes `servers` all that `session` has of its own, in this process and in memory only. A model agent uses them
    /// from its next turn. A worker connects to servers itself, so it is made to open the session anew.
    #[doc(hidden)]
    pub async fn lend_mcp_servers(&self, session: &SessionId, servers: Vec<impl IntoServer>) -> Result<()> {
        let specs = servers.into_iter().map(IntoServer::into_spec).collect::<Result<_>>()?;
        self.catalog.tools.lend(session, specs, &self.catalog.backends);
        let session = self.session(session).await?;
        if let Some(worker) = self.catalog.workers.get(&session.agent_id) {
            worker.close_session(&session).await;
        }
        Ok(())
    }

    /// Replaces the process or connection of an MCP server. Calls under way fail, and are not repeated.
    pub async fn restart_mcp_server(&self, id: &str) -> Result<()> {
        let (catalog, id) = (self.administer()?.clone(), id.to_owned());
        self.kernel.call_backend(async move { catalog.tools.restart(&id).await }).await
    }

    /// The tools of every server and source, asked side by side. One that fails is reported, and the rest are listed.
    ///
    /// It is an error for two servers to have a tool of the same name, unless one came from another program's file.
    pub async fn tools(&self) -> Result<ToolList> {
        self.call_servers(None, |catalog, caller| async move { catalog.tools.list(caller.reach()).await }).await
    }

    /// The tools of one server. No other is started.
    pub async fn server_tools(&self, server: &str) -> Result<Vec<HostedTool>> {
        let id = server.to_owned();
        self.call_servers(Some(server), |catalog, _| async move { catalog.tools.list_of(&id).await }).await
    }

    /// Calls a tool by its name in [`Runtime::tools`]. See [`Runtime::call_server_tool`].
    pub async fn call_tool(&self, name: &str, arguments: Value) -> Result<CallResult> {
        self.call_tool_asking(None, name, arguments, None).await
    }

    /// Calls a tool of one server, named with or without its prefix. No permission policy applies.
    ///
    /// A tool's own failure is a result with [`is_error`](CallResult::is_error). Arguments that do not fit the tool's
    /// schema are an error, and are not sent. Dropping the future cancels the call at the server.
    pub async fn call_server_tool(&self, server: &str, tool: &str, arguments: Value) -> Result<CallResult> {
        self.call_tool_asking(Some(server), tool, arguments, None).await
    }

    /// As the two above, with somebody to put the server's questions to. Those dismiss them.
    #[doc(hidden)]
    pub async fn call_tool_asking(
        &self,
        server: Option<&str>,
        tool: &str,
        arguments: Value,
        asker: Option<Asker>,
    ) -> Result<CallResult> {
        let hooks = self.kernel.hooks();
        let (id, tool) = (server.map(str::to_owned), tool.to_owned());
        let calling = |catalog: Arc<Catalog>, caller: Caller| async move {
            match id {
                Some(id) => catalog.tools.call(&id, &tool, arguments, asker, &hooks).await,
                None => catalog.tools.call_by_name(caller.reach(), &tool, arguments, asker, &hooks).await,
            }
        };
        self.call_servers(server, calling).await
    }

    /// The prompts of every MCP server that answers.
    pub async fn prompts(&self) -> Result<Vec<HostedPrompt>> {
        self.call_servers(None, |catalog, caller| async move { Ok(catalog.tools.prompts(caller.reach()).await) }).await
    }

    /// A prompt of one server, filled in with `arguments`, which are strings.
    pub async fn server_prompt(&self, server: &str, name: &str, arguments: crate::JsonObject) -> Result<Prompt> {
        let (id, name) = (server.to_owned(), name.to_owned());
        self.call_servers(Some(server), |catalog, _| async move { catalog.tools.prompt(&id, &name, arguments).await })
            .await
    }

    /// The specialists that have no scope.
    pub fn specialists(&self) -> Vec<Arc<Specialist>> {
        self.catalog.specialists.visible(None)
    }

    /// Calls a specialist with an object, and waits for its output.
    pub async fn call_specialist(&self, name: &str, input: Value) -> Result<Value> {
        let turn = self.submit_specialist(name, input, Options::default()).await?.finished().await?;
        let stopped = format!("specialist {name:?} gave no output; it stopped with {}", turn.stop_reason);
        turn.outcome.output.ok_or_else(|| Error::agent(stopped))
    }

    /// Starts a call of a specialist. The turn's `output` is the specialist's, and its text is that as JSON.
    pub async fn submit_specialist(&self, name: &str, input: Value, options: Options) -> Result<TurnHandle> {
        self.caller().reach().admit(Use::Specialist, name)?;
        let (session, prompt) = flow::specialist_task(&*self.catalog, name, input, options)?;
        self.submit_task(session, prompt).await
    }

    /// Sends one prompt to several agents, as one admitted request. The turn's `results` field has a turn or an error
    /// for each target, and it fails only if they all do.
    pub async fn submit_fanout(&self, fan_out: FanOut, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        let (session, prompt) = fan_out.task(&*self.catalog, prompt.into(), self.limits())?;
        self.submit_task(session, prompt).await
    }

    /// The names of its recipes.
    pub fn recipe_names(&self) -> Vec<String> {
        self.catalog.recipes.ids()
    }

    /// The recipe that was added under `name`, or else the latest of that name that this caller had composed.
    pub async fn recipe(&self, name: &str) -> Result<Recipe> {
        match self.catalog.recipes.get(name) {
            Some(recipe) => Ok(Recipe::clone(&recipe)),
            None => {
                runs::composed(&self.kernel, name).await?.ok_or_else(|| Recipe::unknown(name, &self.recipe_names()))
            }
        }
    }

    /// Checks all that can be known of a recipe without its input. The error lists every fault, with its place.
    pub fn check_recipe(&self, recipe: &Recipe) -> Result<()> {
        self.recipe_warnings(recipe).map(drop)
    }

    /// As [`Runtime::check_recipe`], with what lets the recipe run but is probably a mistake.
    pub fn recipe_warnings(&self, recipe: &Recipe) -> Result<Vec<String>> {
        recipe.check(&*self.catalog, None)
    }

    /// Each schedule's name, with its next time or else why its runs would fail.
    #[doc(hidden)]
    pub fn check_schedules(&self) -> Vec<(String, Result<String>)> {
        schedules::check(&self.catalog)
    }

    /// Checks a recipe, and draws it as a Mermaid flowchart.
    pub fn draw_recipe(&self, recipe: &Recipe) -> Result<String> {
        recipe.draw(&*self.catalog)
    }

    /// Checks a run and starts it. Its id is the turn's session id, and the finished turn has the fields `run_id`,
    /// `steps` and `result`.
    pub async fn submit_run(&self, run: Run) -> Result<TurnHandle> {
        let (session, prompt) = run.opening(&*self.catalog, self.caller().reach())?;
        self.kernel.submit_new(session, prompt, false).await
    }

    /// Continues a run that was interrupted, failed or was stopped. Finished steps are not repeated; any other is,
    /// even one with side effects. A run that is under way, or has reached its end, is only joined.
    ///
    /// Of the options, the timeout, the budget, `skip_failed` and the model settings apply. With no budget, what is left
    /// of the run's earlier one holds, unless that is what stopped it.
    pub async fn continue_run(&self, run: &SessionId, options: Options) -> Result<TurnHandle> {
        runs::continue_run(&self.kernel, run, options).await
    }
}
