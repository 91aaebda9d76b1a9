//! The router actor.
//!
//! Every call passes through it, carrying the permit that bounds its mailbox. It answers health itself, runs reads
//! in tasks, and hands the rest to session actors, which it starts on demand and stops when they are idle. It also
//! owns the [`watcher`] task. The table of sessions is in [`Core`], so a restarted router loses only the reads that
//! were under way.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef, MessagingErr};
use tokio::{task::JoinSet, time::Instant};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{
    Health, SessionId,
    admission::Permit,
    runtime::Core,
    session::{Call, Reply, SessionActor, SessionMsg},
    store::Changes,
    supervision::{Task, local_message, send_after},
    watcher,
};

/// How often idle sessions are looked for, at least and at most.
const SWEEP: std::ops::Range<Duration> = Duration::from_millis(50)..Duration::from_secs(30);
/// Actors of ended sessions that are kept for the next ones. Starting and stopping one costs as much as a short turn.
const MAX_SPARES: usize = 64;

pub(crate) enum RouterMsg {
    Session(SessionId, Call),
    Health(Reply<Health>, Permit),
    /// Work that changes nothing, and answers its caller itself.
    Read(BoxFuture<'static, ()>),
    /// Another process wrote to the store.
    Changed(Changes),
    /// This session is closed or does not exist.
    Unload(SessionId),
    UnloadIdle,
}
local_message!(RouterMsg);

/// A session actor in memory.
pub(crate) struct Loaded {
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
    reads: JoinSet<()>,
    _watcher: Task,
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
        let watcher = Task::new(tokio::spawn(watcher::watch(self.0.clone())));
        Ok(Tasks {
            reads: JoinSet::new(),
            _watcher: watcher,
            sweep: self.next_sweep(&myself),
            spares: Spares::default(),
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<RouterMsg>,
        message: RouterMsg,
        tasks: &mut Tasks,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RouterMsg::Session(id, call) => self.dispatch(id, call, &mut tasks.spares).await,
            RouterMsg::Health(reply, _permit) => drop(reply.send(Ok(Health::of(&self.0)))),
            RouterMsg::Read(read) => {
                while tasks.reads.try_join_next().is_some() {}
                tasks.reads.spawn(read);
            }
            RouterMsg::Changed(changes) => self.sync(changes),
            RouterMsg::Unload(id) if tasks.spares.0.len() < MAX_SPARES => tasks.spares.0.extend(self.take_idle(&id)),
            RouterMsg::Unload(id) => self.unload(&id),
            RouterMsg::UnloadIdle => {
                self.unload_idle();
                (tasks.sweep, tasks.spares) = (self.next_sweep(&myself), Spares::default());
            }
        }
        Ok(())
    }
}

impl Router {
    async fn dispatch(&self, id: SessionId, call: Call, spares: &mut Spares) {
        let Err(call) = self.deliver(&id, call) else { return };
        if self.0.sessions.len() >= self.0.registry.limits().max_sessions {
            self.unload_idlest();
        }
        let serves = |spare: &ActorRef<SessionMsg>| spare.send_message(SessionMsg::Serve(id.clone())).is_ok();
        let actor = match spares.0.pop().filter(serves) {
            None => Box::pin(self.spawn(&id)).await,
            spare => spare,
        };
        // With no actor the call is dropped, which its caller sees.
        if let Some(actor) = actor {
            self.0.sessions.insert(id.clone(), Loaded { actor, tickets: Arc::new(()), used: Instant::now() });
            let _ = self.deliver(&id, call);
        }
    }

    /// A session's `pre_start` does no I/O, so this does not wait.
    async fn spawn(&self, id: &SessionId) -> Option<ActorRef<SessionMsg>> {
        let supervisor = self.0.session_supervisor.current()?.get_cell();
        Some(Actor::spawn_linked(None, SessionActor, (self.0.clone(), id.clone()), supervisor).await.ok()?.0)
    }

    /// Gives the call back if the session has no living actor.
    fn deliver(&self, id: &SessionId, call: Call) -> Result<(), Call> {
        let Some(mut loaded) = self.0.sessions.get_mut(id) else { return Err(call) };
        loaded.used = Instant::now();
        let ticket = Ticket { _session: loaded.tickets.clone(), _runtime: self.0.busy.token() };
        match loaded.actor.send_message(SessionMsg::Call(call, ticket)) {
            Err(MessagingErr::SendErr(SessionMsg::Call(call, _))) => Err(call),
            _ => Ok(()),
        }
    }

    fn sync(&self, changes: Changes) {
        let ids = match changes {
            Changes::Sessions(ids) => ids,
            Changes::Offered => return,
            Changes::Unknown | Changes::LeaseLost => {
                self.0.sessions.iter().filter(|loaded| !loaded.is_idle()).map(|loaded| loaded.key().clone()).collect()
            }
        };
        for id in ids {
            let _ = self.deliver(&id, Call::Sync);
        }
    }

    fn take_idle(&self, id: &SessionId) -> Option<ActorRef<SessionMsg>> {
        self.0.sessions.remove_if(id, |_, loaded| loaded.is_idle()).map(|(_, loaded)| loaded.actor)
    }

    fn unload(&self, id: &SessionId) {
        if let Some(actor) = self.take_idle(id) {
            actor.stop(None);
        }
    }

    fn idle(&self) -> Vec<(Instant, SessionId)> {
        let idle = self.0.sessions.iter().filter(|loaded| loaded.is_idle());
        idle.map(|loaded| (loaded.used, loaded.key().clone())).collect()
    }

    fn unload_idle(&self) {
        let limit = self.idle_limit();
        self.idle().iter().filter(|(used, _)| used.elapsed() >= limit).for_each(|(_, id)| self.unload(id));
    }

    /// Unloads a sixteenth at a time, so that the search costs little for each new session.
    fn unload_idlest(&self) {
        let mut idle = self.idle();
        idle.sort_unstable();
        idle.iter().take(idle.len().div_ceil(16)).for_each(|(_, id)| self.unload(id));
    }

    fn idle_limit(&self) -> Duration {
        Duration::from_millis(self.0.registry.limits().session_idle_ms)
    }

    fn next_sweep(&self, myself: &ActorRef<RouterMsg>) -> Task {
        send_after(myself, (self.idle_limit() / 2).clamp(SWEEP.start, SWEEP.end), RouterMsg::UnloadIdle)
    }
}
