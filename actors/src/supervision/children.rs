//! The list of what one supervisor keeps running. It outlives the supervisor's own restarts.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::{BoxFuture, join_all};
use ractor::{Actor, ActorCell};
use tokio::sync::broadcast;

use super::{Address, Monitor, supervisor::Start};
use crate::{BackendKind, BackendStatus, Error, RuntimeEvent, lock};

/// How long a child's `post_stop` may take before the child is killed.
const STOP_DEADLINE: Duration = Duration::from_secs(8);
/// Events kept for a subscriber that reads slowly. Past this it is told how many it missed.
const EVENT_BACKLOG: usize = 1024;

pub(super) type Listed = Arc<dyn Spec>;

pub(super) trait Spec: Send + Sync {
    fn monitor(&self) -> &Monitor;
    fn spawn(&self, parent: ActorCell) -> BoxFuture<'_, Result<ActorCell, String>>;
    /// Makes senders fail with `error`, and returns the actor that they reached until now.
    fn withdraw(&self, error: Error) -> Option<ActorCell>;

    fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

struct Typed<A: Actor> {
    monitor: Monitor,
    address: Address<A::Msg>,
    actor: A,
}

impl<A: Actor<Arguments = ()> + Clone> Spec for Typed<A> {
    fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    fn spawn(&self, parent: ActorCell) -> BoxFuture<'_, Result<ActorCell, String>> {
        Box::pin(async move {
            let spawned = Actor::spawn_linked(None, self.actor.clone(), (), parent).await;
            let (actor, _) = spawned.map_err(|error| error.to_string())?;
            self.address.set(Ok(actor.clone()));
            Ok(actor.get_cell())
        })
    }

    fn withdraw(&self, error: Error) -> Option<ActorCell> {
        let actor = self.address.current();
        self.address.set(Err(error));
        actor.map(|actor| actor.get_cell())
    }
}

/// An actor under supervision, for as long as this is kept.
#[must_use]
pub struct Child {
    listed: Listed,
    among: Children,
}

impl Child {
    /// Stops it for good, and waits until it has stopped.
    pub async fn stop(&self) {
        self.among.stop(&self.listed).await;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.among.forget(&self.listed).inspect(|actor| actor.stop(None));
    }
}

/// The children of one supervisor.
#[derive(Clone)]
pub struct Children {
    list: Arc<Mutex<Vec<Listed>>>,
    pub(super) supervisor: Address<Start>,
    /// Where their changes of state are announced.
    pub(crate) events: broadcast::Sender<RuntimeEvent>,
}

impl Default for Children {
    fn default() -> Self {
        Self::reporting_to(broadcast::Sender::new(EVENT_BACKLOG))
    }
}

impl Children {
    pub(crate) fn reporting_to(events: broadcast::Sender<RuntimeEvent>) -> Self {
        Self { list: Arc::default(), supervisor: Address::default(), events }
    }

    /// A monitor for a new child.
    pub fn monitor(&self, kind: BackendKind, id: &str) -> Monitor {
        Monitor::new(kind, id, self.events.clone())
    }

    /// Starts a clone of `actor`, and another whenever it dies. `address` reaches the one that is running.
    ///
    /// `pre_start` must do no I/O. `post_stop` runs on removal and shutdown, for up to eight seconds, and not
    /// after a panic: clean up in `Drop` too.
    pub fn add<A: Actor<Arguments = ()> + Clone>(&self, monitor: Monitor, address: Address<A::Msg>, actor: A) -> Child {
        let listed: Listed = Arc::new(Typed { monitor, address, actor });
        lock(&self.list).push(listed.clone());
        // A supervisor that is not up yet reads the list when it starts.
        let _ = self.supervisor.try_send(Start(listed.clone()));
        Child { listed, among: self.clone() }
    }

    pub(crate) async fn stop_all(&self) {
        join_all(self.listed().iter().map(|child| self.stop(child))).await;
    }

    /// Fails every sender and forgets the children, for a tree that is being killed.
    pub(crate) fn abandon(&self) {
        self.listed().iter().for_each(|child| drop(self.forget(child)));
    }

    pub(crate) fn statuses(&self) -> Vec<BackendStatus> {
        lock(&self.list).iter().map(|child| child.monitor().status()).collect()
    }

    pub(super) fn listed(&self) -> Vec<Listed> {
        lock(&self.list).clone()
    }

    pub(super) fn has(&self, child: &Listed) -> bool {
        lock(&self.list).iter().any(|listed| listed.key() == child.key())
    }

    fn forget(&self, child: &Listed) -> Option<ActorCell> {
        lock(&self.list).retain(|listed| listed.key() != child.key());
        child.withdraw(Error::shutting_down())
    }

    async fn stop(&self, child: &Listed) {
        if let Some(actor) = self.forget(child)
            && actor.stop_and_wait(None, Some(STOP_DEADLINE)).await.is_err()
        {
            actor.kill();
        }
    }
}
