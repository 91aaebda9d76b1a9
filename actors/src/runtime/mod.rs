//! The handle that every front end calls.

mod builder;
mod core;
mod follow;
mod handle;
mod health;
mod measure;
mod page;
mod relay;
mod requests;
mod sessions;
mod turns;
mod views;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use ractor::ActorCell;
use tokio::{
    sync::{OnceCell, oneshot},
    task::JoinHandle,
};

pub use builder::{Builder, Stage};
pub use follow::RuntimeEvent;
pub use handle::TurnHandle;
pub use health::{AgentCounts, Health, NodeSummary, RequestCounts, SessionCounts};
pub use measure::Measurement;
pub use relay::Relayed;
pub use requests::{Caller, ListQuery, NewSession, Prompt, StatusQuery};
pub use views::{SessionPage, SessionSummary, SessionView, TurnView};

pub(crate) use self::core::Core;
use crate::{
    Agent, Error, Limits, Reason, Registry, Result, SessionId,
    admission::Permit,
    files::Access,
    router::RouterMsg,
    session::Reply,
    store::{Changes, Session},
    supervision::{Children, catch_panic},
};

/// How long stopped turns get to commit their outcome at shutdown.
const LAST_WRITES: Duration = Duration::from_secs(3);

/// A running Callboard. Clones share it, and the last one dropped stops it at once; [`Runtime::shutdown`] is the
/// graceful way.
#[derive(Clone)]
pub struct Runtime {
    tree: Arc<Tree>,
    caller: Arc<Caller>,
}

struct Tree {
    core: Arc<Core>,
    root: ActorCell,
    /// The root's children: the backends' supervisor, the sessions' supervisor and the router.
    top: Children,
    stopped: OnceCell<()>,
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Tree {
    /// A host's supervisor that ends takes the root with it. Callers are told, or they would wait for the router.
    async fn watch_root(tree: Weak<Self>, root: JoinHandle<()>) {
        let _ = root.await;
        let Some(tree) = tree.upgrade().filter(|tree| !tree.core.halted.is_cancelled()) else { return };
        tree.abandon();
        let closing = async || {
            tree.core.sessions.clear();
            tree.core.store.close().await;
            tree.core.stopped.cancel();
        };
        tree.stopped.get_or_init(closing).await;
    }

    fn abandon(&self) {
        self.core.draining.cancel();
        self.core.halted.cancel();
        self.top.abandon();
        self.core.registry.backends().abandon();
        self.core.registry.clear();
        self.root.kill();
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runtime").field("node", self.core().store.node()).finish_non_exhaustive()
    }
}

impl Runtime {
    /// Starts describing a runtime.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The same runtime, acting for `caller`.
    #[must_use]
    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { tree: self.tree.clone(), caller: Arc::new(caller) }
    }

    /// Who this handle acts for.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The limits it was started with.
    pub fn limits(&self) -> &Limits {
        self.registry().limits()
    }

    #[doc(hidden)]
    pub fn registry(&self) -> &Arc<Registry> {
        &self.core().registry
    }

    /// Adds an agent while running.
    pub fn add_agent(&self, agent: impl Agent) -> Result<()> {
        self.registry().add_agent(Arc::new(agent), Vec::new)
    }

    /// Removes an agent or a worker, and stops its processes. Its sessions stay readable. Returns whether it existed.
    pub async fn remove_agent(&self, id: &str) -> bool {
        self.registry().remove_agent(id).await
    }

    /// Stops gracefully: new work is refused, accepted turns get `grace` to finish, and then every actor and process
    /// is stopped. A turn still running becomes `interrupted`; one still queued stays in the store.
    ///
    /// A second call with a shorter `grace` hurries the first.
    pub async fn shutdown(&self, grace: Duration) {
        let core = self.core();
        core.draining.cancel();
        let idle = async {
            // Calls already in the router's mailbox reach their sessions first.
            let _ = self.ask(|reply| RouterMsg::Read(Box::pin(async { drop(reply.send(Ok(()))) }))).await;
            core.busy.close();
            core.busy.wait().await;
        };
        let _ = tokio::time::timeout(grace, core.halted.run_until_cancelled(idle)).await;
        self.tree.stopped.get_or_init(|| self.stop()).await;
    }

    async fn stop(&self) {
        let Tree { core, root, top, .. } = &*self.tree;
        core.halted.cancel();
        core.interrupt_running("Callboard shut down");
        core.busy.close();
        let _ = core.router.send(RouterMsg::Changed(Changes::Unknown)).await;
        let _ = tokio::time::timeout(LAST_WRITES, core.busy.wait()).await;
        core.registry.backends().remove_all().await;
        top.remove_all().await;
        let _ = root.stop_and_wait(None, Some(LAST_WRITES)).await;
        core.sessions.clear();
        core.registry.clear();
        core.store.close().await;
        core.stopped.cancel();
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.tree.core
    }

    fn access(&self) -> Access {
        Access { roots: self.core().roots.clone(), remote: self.caller.remote }
    }

    fn check_open(&self) -> Result<()> {
        if self.core().draining.is_cancelled() { Err(Error::shutting_down()) } else { Ok(()) }
    }

    /// Sends the router a call and waits for the reply.
    async fn ask<T>(&self, call: impl FnOnce(Reply<T>) -> RouterMsg) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.core().router.send(call(reply)).await?;
        answer.await.unwrap_or_else(|_| {
            self.check_open()?;
            Err(Reason::Internal.error("the actor that had this call died; check its session"))
        })
    }

    fn control(&self) -> Result<Permit> {
        self.core().admission.control.take()
    }

    /// Has the router run a short read.
    async fn read<T, F>(&self, read: impl FnOnce(Arc<Core>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (permit, read) = (self.control()?, read(self.core().clone()));
        self.ask(|reply| {
            RouterMsg::Read(Box::pin(async move {
                let result = catch_panic("a read", read).await;
                drop(permit);
                let _ = reply.send(result);
            }))
        })
        .await
    }

    /// The session, if this caller may see it. Another caller's session looks like none at all.
    async fn visible(&self, id: &SessionId) -> Result<Session> {
        let wanted = id.clone();
        let session = self.read(|core| async move { core.store.session(&wanted).await }).await?;
        session.filter(|session| self.caller.sees(&session.info)).ok_or_else(|| Error::session_not_found(id))
    }

    async fn authorize(&self, id: &SessionId) -> Result<()> {
        if self.caller.only().is_some() {
            self.visible(id).await?;
        }
        Ok(())
    }
}
