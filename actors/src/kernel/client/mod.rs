//! The kernel as its callers see it. Each call is checked, takes a permit and goes to the router.

mod bounds;
mod follow;
mod follow_up;
mod handle;
mod health;
mod list;
mod page;
mod question;
mod relay;
mod removal;
mod repeat;
mod sessions;
mod spending;
mod turns;
mod views;
mod wait;

use std::{
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};

use ractor::ActorCell;

pub use handle::TurnHandle;
pub use health::{AgentCounts, Health, NodeSummary, RequestCounts, SessionCounts};
pub use relay::Relayed;
pub use views::{SessionPage, SessionSummary, SessionView, TurnView};
pub use wait::{WaitedSession, WaitedSessions};

use super::{
    Agent, Labels, Measurement, Settings, Share, Terms,
    admission::{Allowance, Permit},
    core::Core,
    store::{Session, Store},
    tree::Tree,
    watcher,
};
use crate::{
    BackendKind, Caller, Error, Limits, NodeId, Result, SessionId, Table,
    supervision::{Address, Child, Children, Daemon},
};

/// A running kernel, and the caller that this handle acts for. The last one dropped stops it at once.
#[derive(Clone)]
pub(crate) struct Kernel {
    tree: Arc<Tree>,
    caller: Arc<Caller>,
}

/// For whatever the kernel itself keeps alive, such as an agent.
#[derive(Clone)]
pub(crate) struct WeakKernel(Weak<Tree>);

impl WeakKernel {
    pub fn upgrade(&self) -> Result<Kernel> {
        Ok(Kernel { tree: self.0.upgrade().ok_or_else(Error::shutting_down)?, caller: Arc::default() })
    }
}

impl Kernel {
    /// Starts the actors, under `parent` if there is one. `agents` and `backends` may change at any time.
    pub async fn start(
        settings: Settings,
        store: Arc<dyn Store>,
        agents: Arc<Table<dyn Agent>>,
        backends: Children,
        parent: Option<ActorCell>,
    ) -> Result<Self> {
        store.set_lease(Duration::from_millis(settings.limits.lease_ms));
        let core = Arc::new(Core::new(settings, store, agents, backends));
        let kernel = Self { tree: Tree::start(core, parent).await?, caller: Arc::default() };
        kernel.core().handle.get_or_init(|| kernel.downgrade());
        Ok(kernel)
    }

    /// Deals with the turns that dead processes left, so that no call sees one as running.
    pub async fn recover(&self) -> Result<()> {
        watcher::catch_up(self.core()).await
    }

    pub async fn shut_down(&self, grace: Duration) {
        self.tree.shut_down(grace).await;
    }

    /// Keeps `daemon` running under the root. Health calls it `id`.
    pub fn supervise(&self, id: &str, daemon: Daemon) -> Child {
        let top = &self.core().top;
        top.add(top.monitor(BackendKind::Core, id), Address::default(), daemon)
    }

    pub fn downgrade(&self) -> WeakKernel {
        WeakKernel(Arc::downgrade(&self.tree))
    }

    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { tree: self.tree.clone(), caller: Arc::new(caller) }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The hooks, for this caller's work outside any turn.
    pub fn hooks(&self) -> super::Hooks {
        super::Hooks { all: self.core().settings.hooks.clone(), caller: self.caller.clone(), turn: None }
    }

    pub fn limits(&self) -> &Limits {
        &self.core().settings.limits
    }

    pub fn terms(&self) -> Arc<Terms> {
        self.core().terms()
    }

    pub fn set_terms(&self, terms: Terms) {
        self.core().settings.terms.set(terms);
    }

    /// Whether other nodes may have agents that this one lacks.
    pub fn spans_machines(&self) -> bool {
        self.core().store.machine().is_some()
    }

    pub fn node(&self) -> &NodeId {
        self.core().store.node()
    }

    pub fn labels(&self, session: &SessionId) -> Labels {
        Labels { core: self.core().clone(), session: session.clone() }
    }

    pub fn memory(&self) -> Share {
        self.core().memory.share()
    }

    pub fn note_use(&self) {
        if !self.core().is_in_use.swap(true, Ordering::Relaxed) {
            self.core().offers.fresh.notify_one();
        }
    }

    pub fn expect_callers(&self, names: &[Option<String>]) {
        self.core().admission.expect(names);
    }

    pub fn observe(&self, observer: impl Fn(Measurement<'_>) + Send + Sync + 'static) {
        self.core().observers.add(Arc::new(observer));
    }

    /// The id of the agent `id`, or of the default one, if it takes prompts in this process or on another node.
    pub fn find_agent(&self, id: Option<&str>) -> Result<String> {
        Ok(self.core().place(id, None)?.for_prompts()?.agent_id().to_owned())
    }

    /// Has the router run a call that goes straight to a backend.
    pub async fn call_backend<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.core().run(Some(self.admit(&self.core().admission.backends)?), call).await
    }

    fn core(&self) -> &Arc<Core> {
        &self.tree.core
    }

    fn check_open(&self) -> Result<()> {
        if self.core().draining.is_cancelled() { Err(Error::shutting_down()) } else { Ok(()) }
    }

    fn admit(&self, allowance: &Allowance) -> Result<Permit> {
        allowance.take(self.caller.name.as_deref())
    }

    fn control(&self) -> Result<Permit> {
        self.admit(&self.core().admission.control)
    }

    /// Has the router run a short read.
    async fn read<T, F>(&self, read: impl FnOnce(Arc<Core>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.core().run(Some(self.control()?), read(self.core().clone())).await
    }

    pub async fn visible(&self, id: &SessionId) -> Result<Session> {
        let (id, caller) = (id.clone(), self.caller.clone());
        self.read(|core| async move { core.visible(&id, &caller).await }).await
    }
}
