//! The one-for-one supervisor, used for the root and the backends.
//!
//! It owns the restart history of the [`Children`] listed for it. It takes `Start`, when a child is added or a
//! back-off ends. A child that dies is restarted by [`RestartPolicy`] and never takes the supervisor down. If the
//! supervisor itself dies, its children die with it, and its next incarnation starts them again from the list.

use std::collections::HashMap;

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::Instant;

use super::{Children, RestartPolicy, Restarts, Task, Verdict, children::Listed, local_message, send_after};
use crate::{BackendState, Error, Reason};

/// Start this child, unless it is running or was removed.
pub struct Start(pub(super) Listed);
local_message!(Start);

#[derive(Clone)]
pub(crate) struct Supervisor(pub Children);

#[derive(Default)]
pub(crate) struct Watched {
    running: HashMap<ActorId, Listed>,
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
        for child in self.0.listed() {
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
    async fn start(&self, myself: &ActorRef<Start>, child: Listed, watched: &mut Watched) {
        if !self.0.has(&child) {
            // A key is an address, which a later child may get, and it must not inherit these failures.
            watched.failing.remove(&child.key());
            return;
        }
        if watched.running.values().any(|running| running.key() == child.key()) {
            return;
        }
        if watched.failing.contains_key(&child.key()) {
            child.monitor().restarted();
        }
        match child.spawn(myself.get_cell()).await {
            Ok(actor) if self.0.has(&child) => drop(watched.running.insert(actor.get_id(), child)),
            // It was removed while it started.
            Ok(actor) => {
                watched.failing.remove(&child.key());
                child.withdraw(Error::shutting_down());
                actor.stop(None);
            }
            Err(cause) => self.died(myself, child, &cause, watched),
        }
    }

    fn died(&self, myself: &ActorRef<Start>, child: Listed, cause: &str, watched: &mut Watched) {
        if !self.0.has(&child) {
            watched.failing.remove(&child.key());
            return;
        }
        let (restarts, timer) = watched.failing.entry(child.key()).or_default();
        let (state, delay) = match restarts.failed(&RestartPolicy::default(), Instant::now(), fastrand::f64()) {
            Verdict::Restart(delay) => (BackendState::Restarting, delay),
            Verdict::Unavailable(delay) => {
                let id = child.monitor().status().id;
                let message = format!("{id:?} keeps failing ({cause}); it is tried again in {} s", delay.as_secs());
                child.withdraw(Reason::Unavailable.error(message));
                (BackendState::Unavailable, delay)
            }
        };
        child.monitor().update(|status| {
            (status.state, status.pid, status.last_error) = (state, None, Some(cause.to_owned()));
        });
        *timer = Some(send_after(myself, delay, Start(child)));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::oneshot;

    use super::*;
    use crate::{BackendKind, Result, supervision::Address};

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
        let monitor = || children.monitor(BackendKind::Provider, "p");
        let (watched, fragile, sibling) = (monitor(), Address::default(), Address::default());
        let _fragile = children.add(watched.clone(), fragile.clone(), Fragile);
        let _sibling = children.add(monitor(), sibling.clone(), Fragile);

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
        let child = children.add(children.monitor(BackendKind::Worker, "w"), address.clone(), Fragile);
        answers(&address).await.unwrap();
        drop(child);
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(answers(&address).await.unwrap_err().reason(), "shutting_down");
        assert!(children.statuses().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_child_that_is_removed_during_its_back_off_leaves_no_failures_behind() {
        let (supervisor, mut watched) = (Supervisor(Children::default()), Watched::default());
        let (myself, _) = Actor::spawn(None, Supervisor(Children::default()), ()).await.unwrap();
        let child = supervisor.0.add(supervisor.0.monitor(BackendKind::Worker, "w"), Address::default(), Fragile);
        let listed = supervisor.0.listed().remove(0);
        supervisor.died(&myself, listed.clone(), "it crashed", &mut watched);
        assert_eq!(watched.failing.len(), 1);

        drop(child);
        supervisor.start(&myself, listed, &mut watched).await;
        assert!(watched.failing.is_empty());
    }
}
