//! The supervision tree: starting it, and stopping it gracefully or at once.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use ractor::{Actor, ActorCell};
use tokio::{sync::OnceCell, task::JoinHandle};

use super::{
    core::Core,
    courier,
    router::{Router, RouterMsg},
    session::SessionSupervisor,
    store::Changes,
    watcher,
};
use crate::{
    BackendKind, Error, Result,
    supervision::{Address, Child, Daemon, Supervisor},
};

/// How long stopped turns get to commit their outcome at shutdown.
const LAST_WRITES: Duration = Duration::from_secs(3);

/// Dropping it kills every actor.
pub(crate) struct Tree {
    pub core: Arc<Core>,
    root: ActorCell,
    _children: Vec<Child>,
    stopped: OnceCell<()>,
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Tree {
    pub async fn start(core: Arc<Core>, parent: Option<ActorCell>) -> Result<Arc<Self>> {
        let (top, routes) = (&core.top, &core.routes);
        let monitor = |id: &str| top.monitor(BackendKind::Core, id);
        let watched = core.clone();
        let mut children = vec![
            top.add(monitor("backends"), Address::default(), Supervisor(core.backends.clone())),
            top.add(monitor("sessions"), routes.supervisor.clone(), SessionSupervisor(core.clone())),
            top.add(monitor("router"), routes.router.clone(), Router(core.clone())),
            top.add(monitor("watcher"), Address::default(), Daemon::new(move || watcher::watch(watched.clone()))),
        ];
        if !core.settings.couriers.is_empty() {
            let core = core.clone();
            let delivering = Daemon::new(move || courier::keep_delivering(core.clone()));
            children.push(top.add(monitor("couriers"), Address::default(), delivering));
        }
        for part in core.store.parts() {
            let store = core.store.clone();
            let keep = move || {
                let store = store.clone();
                async move { store.keep(part).await }
            };
            children.push(top.add(monitor(part), Address::default(), Daemon::new(keep)));
        }
        let root = match parent {
            Some(parent) => Actor::spawn_linked(None, Supervisor(top.clone()), (), parent).await,
            None => Actor::spawn(None, Supervisor(top.clone()), ()).await,
        };
        let (root, ended) =
            root.map_err(|error| Error::internal(format!("the root supervisor did not start: {error}")))?;
        let tree = Arc::new(Self { core, root: root.get_cell(), _children: children, stopped: OnceCell::new() });
        tokio::spawn(Self::watch_root(Arc::downgrade(&tree), ended));
        Ok(tree)
    }

    /// A host's supervisor that ends takes the root with it. Callers are told, or they would wait for the router.
    async fn watch_root(tree: Weak<Self>, root: JoinHandle<()>) {
        let _ = root.await;
        if let Some(tree) = tree.upgrade().filter(|tree| !tree.core.halted.is_cancelled()) {
            tree.abandon();
            tree.stopped.get_or_init(|| tree.close()).await;
        }
    }

    fn abandon(&self) {
        self.core.draining.cancel();
        self.core.halted.cancel();
        self.core.top.abandon();
        self.core.backends.abandon();
        // An agent may itself hold a handle to the runtime.
        self.core.agents.clear();
        self.root.kill();
    }

    pub async fn shut_down(&self, grace: Duration) {
        let core = &self.core;
        core.draining.cancel();
        let idle = async {
            // Calls already in the router's mailbox reach their sessions first.
            let _ = core.run(None, async { Ok(()) }).await;
            core.routes.idle().await;
        };
        let _ = tokio::time::timeout(grace, core.halted.run_until_cancelled(idle)).await;
        self.stopped.get_or_init(|| self.stop()).await;
    }

    async fn stop(&self) {
        let core = &self.core;
        core.halted.cancel();
        core.interrupt_running("Callboard shut down");
        let _ = core.routes.router.send(RouterMsg::Changed(Changes::Unknown)).await;
        let _ = tokio::time::timeout(LAST_WRITES, core.routes.idle()).await;
        tokio::join!(core.backends.stop_all(), courier::deliver_last(core));
        core.top.stop_all().await;
        let _ = self.root.stop_and_wait(None, Some(LAST_WRITES)).await;
        core.agents.clear();
        self.close().await;
    }

    async fn close(&self) {
        self.core.routes.clear();
        self.core.store.close().await;
        self.core.stopped.cancel();
    }
}
