//! The router actor.
//!
//! Every call passes through it, carrying the permit that bounds its mailbox. It starts a task for each read and each
//! call to a backend, and hands the rest to session actors, which it starts on demand and stops when they are idle.
//!
//! If it dies, nothing is lost: the [`Routes`] and its tasks outlive it, and the calls in its mailbox are sent again.

mod calls;

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use foldhash::fast::RandomState;
use futures::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef, ActorStatus, MessagingErr};
use tokio::time::Instant;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

pub(crate) use calls::Reply;

use super::{
    core::Core,
    session::{Call, Nudge, Revive, SessionActor, SessionMsg},
    store::Changes,
};
use crate::{
    SessionId,
    supervision::{Address, Task, local_message, send_after},
};

/// How often idle sessions are looked for, at least and at most.
const SWEEP: std::ops::Range<Duration> = Duration::from_millis(50)..Duration::from_secs(30);
/// Idle sessions that keep their actors, and their transcripts with them. An actor takes twice the room of a session.
const MAX_IDLE: usize = 1024;
/// Actors of ended sessions that are kept for the next ones. Starting and stopping one costs as much as a short turn.
const MAX_SPARES: usize = 64;

pub(crate) enum RouterMsg {
    Session(SessionId, Call),
    /// Work that needs no session, and answers its caller itself.
    Run(BoxFuture<'static, ()>),
    /// Another process wrote to the store.
    Changed(Changes),
    /// This session is closed, parked or does not exist.
    Unload(SessionId),
    UnloadIdle,
}
local_message!(RouterMsg);

/// The way to the router, and to the session actors that are in memory.
#[derive(Default)]
pub(crate) struct Routes {
    pub router: Address<RouterMsg>,
    pub supervisor: Address<Revive>,
    sessions: DashMap<SessionId, Loaded, RandomState>,
    /// Counts the session actors that have work.
    busy: TaskTracker,
}

impl Routes {
    pub fn loaded(&self) -> usize {
        self.sessions.len()
    }

    pub fn is_loaded(&self, session: &SessionId) -> bool {
        self.sessions.contains_key(session)
    }

    pub fn is_busy(&self, session: &SessionId) -> bool {
        self.sessions.get(session).is_some_and(|loaded| !loaded.is_idle())
    }

    /// The sessions whose actors ended without being unloaded.
    pub fn dead(&self) -> Vec<SessionId> {
        let dead = self.sessions.iter().filter(|loaded| loaded.actor.get_status() >= ActorStatus::Stopping);
        dead.map(|loaded| loaded.key().clone()).collect()
    }

    /// Waits until no session has work.
    pub async fn idle(&self) {
        self.busy.close();
        self.busy.wait().await;
    }

    pub fn clear(&self) {
        self.sessions.clear();
    }
}

/// A session actor in memory.
struct Loaded {
    actor: ActorRef<SessionMsg>,
    tickets: Arc<()>,
    used: Instant,
}

/// Goes with each call to a session actor, which keeps it while it has work. Only the router makes tickets, so an
/// actor with none out has an empty mailbox and can be stopped without losing a call.
pub(crate) struct Ticket {
    _session: Arc<()>,
    _runtime: TaskTrackerToken,
}

impl Loaded {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.tickets) == 1
    }
}

#[derive(Clone)]
pub(crate) struct Router(pub Arc<Core>);

pub(crate) struct Tasks {
    sweep: Task,
    spares: Spares,
}

#[derive(Default)]
struct Spares(Vec<ActorRef<SessionMsg>>);

impl Drop for Spares {
    fn drop(&mut self) {
        self.0.iter().for_each(|actor| actor.stop(None));
    }
}

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for Router {
    type Msg = RouterMsg;
    type State = Tasks;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<RouterMsg>, (): ()) -> Result<Tasks, ActorProcessingErr> {
        // An earlier router may have died with news of the store in its mailbox.
        self.sync(Changes::Unknown);
        Ok(Tasks { sweep: self.next_sweep(&myself), spares: Spares::default() })
    }

    async fn handle(
        &self,
        myself: ActorRef<RouterMsg>,
        message: RouterMsg,
        tasks: &mut Tasks,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RouterMsg::Session(id, call) => self.dispatch(id, call, &mut tasks.spares).await,
            RouterMsg::Run(work) => drop(tokio::spawn(self.0.stopped.clone().run_until_cancelled_owned(work))),
            RouterMsg::Changed(changes) => self.sync(changes),
            RouterMsg::Unload(id) => self.unload(&id, &mut tasks.spares),
            RouterMsg::UnloadIdle => {
                self.unload_idle(&mut tasks.spares);
                (tasks.sweep, tasks.spares) = (self.next_sweep(&myself), Spares::default());
            }
        }
        Ok(())
    }
}

impl Router {
    async fn dispatch(&self, id: SessionId, call: Call, spares: &mut Spares) {
        let Err(call) = self.deliver(&id, call) else { return };
        let Routes { sessions, busy, .. } = &self.0.routes;
        if sessions.len() >= self.0.settings.limits.max_sessions.min(busy.len() + MAX_IDLE) {
            self.unload_idlest(spares);
        }
        let serves = |spare: &ActorRef<SessionMsg>| spare.send_message(SessionMsg::Serve(id.clone())).is_ok();
        let actor = match spares.0.pop().filter(serves) {
            None => Box::pin(self.spawn(&id)).await,
            spare => spare,
        };
        // With no actor the call is dropped, and its caller sends it again.
        if let Some(actor) = actor {
            self.0.routes.sessions.insert(id.clone(), Loaded { actor, tickets: Arc::new(()), used: Instant::now() });
            let _ = self.deliver(&id, call);
        }
    }

    /// A session's `pre_start` does no I/O, so this does not wait.
    async fn spawn(&self, id: &SessionId) -> Option<ActorRef<SessionMsg>> {
        let supervisor = self.0.routes.supervisor.current()?.get_cell();
        Some(Actor::spawn_linked(None, SessionActor, (self.0.clone(), id.clone()), supervisor).await.ok()?.0)
    }

    /// Gives the call back if the session has no living actor.
    fn deliver(&self, id: &SessionId, call: Call) -> Result<(), Call> {
        let Some(mut loaded) = self.0.routes.sessions.get_mut(id) else { return Err(call) };
        loaded.used = Instant::now();
        let ticket = Ticket { _session: loaded.tickets.clone(), _runtime: self.0.routes.busy.token() };
        match loaded.actor.send_message(SessionMsg::Call(call, ticket)) {
            Err(MessagingErr::SendErr(SessionMsg::Call(call, _))) => Err(call),
            _ => Ok(()),
        }
    }

    fn sync(&self, changes: Changes) {
        let ids = match changes {
            Changes::Sessions(ids) => ids,
            Changes::Offered => return,
            Changes::Unknown | Changes::LeaseLost => self
                .0
                .routes
                .sessions
                .iter()
                .filter(|loaded| !loaded.is_idle())
                .map(|loaded| loaded.key().clone())
                .collect(),
        };
        for id in ids {
            let _ = self.deliver(&id, Call::Nudge(Nudge::Sync, None));
        }
    }

    fn unload(&self, id: &SessionId, spares: &mut Spares) {
        match self.0.routes.sessions.remove_if(id, |_, loaded| loaded.is_idle()) {
            Some((_, Loaded { actor, .. })) if spares.0.len() < MAX_SPARES => spares.0.push(actor),
            Some((_, Loaded { actor, .. })) => actor.stop(None),
            None => {}
        }
    }

    fn idle(&self) -> Vec<(Instant, SessionId)> {
        let idle = self.0.routes.sessions.iter().filter(|loaded| loaded.is_idle());
        idle.map(|loaded| (loaded.used, loaded.key().clone())).collect()
    }

    fn unload_idle(&self, spares: &mut Spares) {
        let limit = self.idle_limit();
        self.idle().iter().filter(|(used, _)| used.elapsed() >= limit).for_each(|(_, id)| self.unload(id, spares));
    }

    /// Unloads a sixteenth at a time, so that the search costs little for each new session.
    fn unload_idlest(&self, spares: &mut Spares) {
        let mut idle = self.idle();
        idle.sort_unstable();
        idle.iter().take(idle.len().div_ceil(16)).for_each(|(_, id)| self.unload(id, spares));
    }

    fn idle_limit(&self) -> Duration {
        Duration::from_millis(self.0.settings.limits.session_idle_ms)
    }

    fn next_sweep(&self, myself: &ActorRef<RouterMsg>) -> Task {
        send_after(myself, (self.idle_limit() / 2).clamp(SWEEP.start, SWEEP.end), RouterMsg::UnloadIdle)
    }
}
