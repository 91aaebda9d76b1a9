//! The one-for-one supervisor, used for the root, the backends and the sessions.
//!
//! It owns the restart history of the [`Children`] listed for it. It takes `Start`, when a child is added or a
//! back-off ends. A child that dies is restarted by [`RestartPolicy`] and never takes the supervisor down; a linked
//! actor that is not listed, such as a session, is left dead. If the supervisor itself dies, its children die with
//! it, and its next incarnation starts them again from the list.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::{BoxFuture, join_all};
use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::Instant;

use super::{
    Address, BackendState, BackendStatus, Monitor, RestartPolicy, Restarts, Task, Verdict, local_message, send_after,
};
use crate::{Error, Reason, Result, lock};

/// How long a child's `post_stop` may take before the child is killed.
const STOP_DEADLINE: Duration = Duration::from_secs(8);

/// An actor under supervision.
#[derive(Clone)]
pub struct Child(Arc<dyn Spec>);

trait Spec: Send + Sync {
    fn monitor(&self) -> &Monitor;
    fn spawn(&self, parent: ActorCell) -> BoxFuture<'_, Result<ActorCell, String>>;
    /// Makes senders fail with `error`, and returns the actor that they reached until now.
    fn withdraw(&self, error: Error) -> Option<ActorCell>;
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

impl Child {
    fn key(&self) -> usize {
        Arc::as_ptr(&self.0).cast::<()>() as usize
    }
}

/// The children of one supervisor.
#[derive(Clone, Default)]
pub struct Children {
    list: Arc<Mutex<Vec<Child>>>,
    pub(crate) supervisor: Address<Start>,
}

impl Children {
    /// Starts a clone of `actor`, and another whenever it dies. `address` reaches the one that is running.
    ///
    /// `pre_start` must do no I/O. `post_stop` runs on removal and shutdown, for up to eight seconds, and not
    /// after a panic: clean up in `Drop` too.
    pub fn add<A: Actor<Arguments = ()> + Clone>(&self, monitor: Monitor, address: Address<A::Msg>, actor: A) -> Child {
        let child = Child(Arc::new(Typed { monitor, address, actor }));
        lock(&self.list).push(child.clone());
        // A supervisor that is not up yet reads the list when it starts.
        let _ = self.supervisor.try_send(Start(child.clone()));
        child
    }

    /// Stops `child` for good, and waits until it has stopped.
    pub async fn remove(&self, child: &Child) {
        lock(&self.list).retain(|listed| listed.key() != child.key());
        if let Some(actor) = child.0.withdraw(Error::shutting_down())
            && actor.stop_and_wait(None, Some(STOP_DEADLINE)).await.is_err()
        {
            actor.kill();
        }
    }

    pub(crate) async fn remove_all(&self) {
        let children = lock(&self.list).clone();
        join_all(children.iter().map(|child| self.remove(child))).await;
    }

    /// Fails every sender and forgets the children, for a tree that is being killed.
    pub(crate) fn abandon(&self) {
        let children = std::mem::take(&mut *lock(&self.list));
        for child in children {
            child.0.withdraw(Error::shutting_down());
        }
    }

    pub(crate) fn statuses(&self) -> Vec<BackendStatus> {
        lock(&self.list).iter().map(|child| child.0.monitor().status()).collect()
    }

    fn has(&self, child: &Child) -> bool {
        lock(&self.list).iter().any(|listed| listed.key() == child.key())
    }
}

/// Start this child, unless it is running or was removed.
pub struct Start(Child);
local_message!(Start);

#[derive(Clone)]
pub(crate) struct Supervisor(pub Children);

#[derive(Default)]
pub(crate) struct Watched {
    running: HashMap<ActorId, Child>,
    failing: HashMap<usize, (Restarts, Option<Task>)>,
}

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for Supervisor {
    type Msg = Start;
    type State = Watched;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Start>, (): ()) -> Result<Watched, ActorProcessingErr> {
        // Published before the list is read, so that a child added in between is not missed.
        self.0.supervisor.set(Ok(myself.clone()));
        let mut watched = Watched::default();
        let children = lock(&self.0.list).clone();
        for child in children {
            self.start(&myself, child, &mut watched).await;
        }
        Ok(watched)
    }

    async fn handle(
        &self,
        myself: ActorRef<Start>,
        start: Start,
        watched: &mut Watched,
    ) -> Result<(), ActorProcessingErr> {
        self.start(&myself, start.0, watched).await;
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Start>,
        event: SupervisionEvent,
        watched: &mut Watched,
    ) -> Result<(), ActorProcessingErr> {
        let (actor, cause) = match event {
            SupervisionEvent::ActorFailed(actor, error) => {
                tracing::error!(%error, "an actor failed");
                (actor, Some(error.to_string()))
            }
            SupervisionEvent::ActorTerminated(actor, _, reason) => (actor, reason),
            _ => return Ok(()),
        };
        if let Some(child) = watched.running.remove(&actor.get_id()) {
            self.died(&myself, child, cause.as_deref().unwrap_or("it stopped"), watched);
        }
        Ok(())
    }
}

impl Supervisor {
    async fn start(&self, myself: &ActorRef<Start>, child: Child, watched: &mut Watched) {
        if !self.0.has(&child) || watched.running.values().any(|running| running.key() == child.key()) {
            return;
        }
        if watched.failing.contains_key(&child.key()) {
            child.0.monitor().update(|status| {
                status.restarts += 1;
                status.state = BackendState::Idle;
            });
        }
        match child.0.spawn(myself.get_cell()).await {
            Ok(actor) if self.0.has(&child) => drop(watched.running.insert(actor.get_id(), child)),
            Ok(actor) => {
                child.0.withdraw(Error::shutting_down());
                actor.stop(None);
            }
            Err(cause) => self.died(myself, child, &cause, watched),
        }
    }

    fn died(&self, myself: &ActorRef<Start>, child: Child, cause: &str, watched: &mut Watched) {
        if !self.0.has(&child) {
            watched.failing.remove(&child.key());
            return;
        }
        let (restarts, timer) = watched.failing.entry(child.key()).or_default();
        let (state, delay) = match restarts.failed(&RestartPolicy::default(), Instant::now(), fastrand::f64()) {
            Verdict::Restart(delay) => (BackendState::Restarting, delay),
            Verdict::Unavailable(delay) => {
                let id = child.0.monitor().status().id;
                let message = format!("{id:?} keeps failing ({cause}); it is tried again in {} s", delay.as_secs());
                child.0.withdraw(Reason::Unavailable.error(message));
                (BackendState::Unavailable, delay)
            }
        };
        child.0.monitor().update(|status| {
            (status.state, status.pid, status.last_error) = (state, None, Some(cause.to_owned()));
        });
        *timer = Some(send_after(myself, delay, Start(child)));
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{broadcast, oneshot};

    use super::*;
    use crate::supervision::BackendKind;

    #[derive(Clone)]
    struct Fragile;

    struct Poke(Option<oneshot::Sender<()>>);
    local_message!(Poke);

    #[cfg_attr(feature = "async-trait", ractor::async_trait)]
    impl Actor for Fragile {
        type Msg = Poke;
        type State = ();
        type Arguments = ();

        async fn pre_start(&self, _: ActorRef<Poke>, (): ()) -> Result<(), ActorProcessingErr> {
            Ok(())
        }

        async fn handle(&self, _: ActorRef<Poke>, poke: Poke, (): &mut ()) -> Result<(), ActorProcessingErr> {
            poke.0.expect("told to crash").send(()).unwrap();
            Ok(())
        }
    }

    async fn answers(address: &Address<Poke>) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        address.send(Poke(Some(reply))).await?;
        answer.await.unwrap();
        Ok(())
    }

    async fn crash(address: &Address<Poke>) {
        let actor = address.current().unwrap();
        address.send(Poke(None)).await.unwrap();
        actor.wait(None).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_crash_loop_ends_in_unavailable_spares_the_sibling_and_is_tried_again() {
        let children = Children::default();
        Actor::spawn(None, Supervisor(children.clone()), ()).await.unwrap();
        let monitor = || Monitor::new(BackendKind::Provider, "p", broadcast::channel(1).0);
        let (watched, fragile, sibling) = (monitor(), Address::default(), Address::default());
        children.add(watched.clone(), fragile.clone(), Fragile);
        children.add(monitor(), sibling.clone(), Fragile);

        for restarts in 0..=5 {
            answers(&fragile).await.unwrap();
            assert_eq!(watched.status().restarts, restarts);
            crash(&fragile).await;
        }
        assert_eq!(answers(&fragile).await.unwrap_err().reason(), "unavailable");
        assert_eq!(watched.status().state, BackendState::Unavailable);
        answers(&sibling).await.unwrap();

        tokio::time::sleep(RestartPolicy::default().retry_after + Duration::from_secs(1)).await;
        answers(&fragile).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_removed_child_stays_stopped() {
        let children = Children::default();
        Actor::spawn(None, Supervisor(children.clone()), ()).await.unwrap();
        let address = Address::default();
        let child =
            children.add(Monitor::new(BackendKind::Worker, "w", broadcast::channel(1).0), address.clone(), Fragile);
        answers(&address).await.unwrap();
        children.remove(&child).await;
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(answers(&address).await.unwrap_err().reason(), "shutting_down");
        assert!(children.statuses().is_empty());
    }
}
