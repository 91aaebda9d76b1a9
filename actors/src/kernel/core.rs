//! What the actors of one runtime share. It outlives any one of them, and never leaves the kernel.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use dashmap::{DashMap, DashSet};
use foldhash::fast::RandomState;
use futures::future::BoxFuture;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    Agent, Courier, Kernel, Layer, Measurement, Runner, WeakKernel,
    admission::Admission,
    bell::{Bells, Listener},
    files::Access,
    measure::Observers,
    memory::Memory,
    router::Routes,
    session::Nudge,
    store::{Applied, Command, Session, Store, TurnRecord},
    trickle::Trickle,
    turn::Live,
    unsaved::Keeping,
    wallet::Wallets,
    watcher::Offers,
};
use crate::{
    Caller, Error, Event, Latest, Limits, Price, Result, RuntimeEvent, SessionId, Table, TurnId, TurnInput,
    supervision::Children,
};

/// What a kernel is started with.
#[derive(Default)]
pub(crate) struct Settings {
    pub limits: Limits,
    pub terms: Latest<Terms>,
    /// How to get an agent that is not there, by its id.
    pub remedies: HashMap<String, String>,
    /// Those of them that are worth telling a user who has no agent at all.
    pub advice: Vec<String>,
    /// Which other processes' work this one may take up.
    pub profile: Option<Arc<str>>,
    /// The folder of this process, if it can be stored.
    pub here: Option<PathBuf>,
    /// Whether to leave alone the turns that other processes left queued.
    pub adopts_nothing: bool,
    /// How long to leave them alone at first, unless a caller brings work.
    pub adopts_after: Duration,
    /// Something else for health to warn of.
    pub concern: Option<fn() -> Option<String>>,
    /// What wraps every agent.
    pub layer: Option<Arc<dyn Layer>>,
    /// The host's say over prompts and tool calls.
    pub hooks: Arc<[Arc<dyn super::Hook>]>,
    /// Where background turns go. A process that lasts has none, and runs them itself.
    pub runner: Option<Arc<dyn Runner>>,
    /// One for each receiver of notices.
    pub couriers: Vec<Courier>,
}

/// The settings that can change while it runs.
#[derive(Clone, Default)]
pub(crate) struct Terms {
    pub default_agent: Option<String>,
    /// The default agent for work that names a model or a provider, if that is another.
    pub default_for_models: Option<String>,
    /// With links resolved.
    pub roots: Arc<[PathBuf]>,
    /// By `provider/model` or by model.
    pub prices: HashMap<String, Price>,
    /// Whether only a person may answer a request for permission.
    pub reserves_decisions: bool,
    /// What sandboxes hide of the runtime itself.
    pub private: crate::rules::Private,
}

pub(crate) struct Core {
    pub settings: Settings,
    pub store: Arc<dyn Store>,
    /// In the order they were added, since the first is the default.
    pub agents: Arc<Table<dyn Agent>>,
    /// The root's children, and the providers, workers and tool servers under one of them.
    pub top: Children,
    pub backends: Children,
    pub admission: Admission,
    pub memory: Arc<Memory>,
    pub trickle: Trickle,
    pub unsaved: Keeping,
    pub wallets: Wallets,
    /// Whether a caller has done more than ask what there is.
    pub is_in_use: AtomicBool,
    pub routes: Routes,
    pub offers: Offers,
    pub bells: Bells,
    pub observers: Observers,
    pub live: DashMap<TurnId, Arc<Live>, RandomState>,
    /// The sessions to take up whatever their profile, and even if the process adopts nothing else.
    pub wanted: DashSet<SessionId>,
    pub handle: OnceLock<WeakKernel>,
    /// Shutdown has begun: no new work.
    pub draining: CancellationToken,
    /// Shutdown's deadline has passed: running turns stop.
    pub halted: CancellationToken,
    /// Shutdown is complete.
    pub stopped: CancellationToken,
    pub started: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    Now,
    /// With the others of [`Core::next_beat`]. The command must be safe to repeat.
    OnBeat,
}

/// A write that goes on if its actor is killed. The store may commit it anyway, and then somebody has to say so, or
/// those who wait for it would wait for ever.
struct Write<'a> {
    core: &'a Arc<Core>,
    session: &'a SessionId,
    rest: Option<BoxFuture<'static, Result<Applied>>>,
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let Some(rest) = self.rest.take().filter(|_| !std::thread::panicking()) else { return };
        let (core, session) = (self.core.clone(), self.session.clone());
        self.core.detach(async move { core.notify(&session, rest.await.map(|_| Nudge::Sync)?).await });
    }
}

impl Core {
    pub fn new(settings: Settings, store: Arc<dyn Store>, agents: Arc<Table<dyn Agent>>, backends: Children) -> Self {
        let (routes, offers, bells, observers, live, wanted, handle, draining, halted, stopped) = Default::default();
        Self {
            top: Children::reporting_to(backends.events.clone()),
            admission: Admission::new(&settings.limits),
            memory: Memory::new(&settings.limits),
            trickle: Trickle::default(),
            unsaved: Keeping::default(),
            wallets: Wallets::default(),
            is_in_use: AtomicBool::new(false),
            started: Instant::now(),
            settings,
            store,
            agents,
            backends,
            routes,
            offers,
            bells,
            observers,
            live,
            wanted,
            handle,
            draining,
            halted,
            stopped,
        }
    }

    /// Writes to the store, and tells this process's watchers.
    pub fn write(self: &Arc<Self>, session: &SessionId, command: Command) -> impl Future<Output = Result<Applied>> {
        self.write_at(Pace::Now, session, command)
    }

    pub async fn write_at(self: &Arc<Self>, pace: Pace, session: &SessionId, command: Command) -> Result<Applied> {
        let (core, id) = (self.clone(), session.clone());
        let mut write = Write { core: self, session, rest: None };
        let result = write.rest.insert(Box::pin(async move { core.write_and_tell(pace, &id, command).await })).await;
        write.rest = None;
        result
    }

    async fn write_and_tell(self: &Arc<Self>, pace: Pace, session: &SessionId, command: Command) -> Result<Applied> {
        let shared =
            if pace == Pace::OnBeat { Box::pin(self.write_on_beat(session, command.clone())).await } else { None };
        let applied = match shared {
            Some(applied) => applied,
            None => self.store.write(session, command).await?,
        };
        if applied.changed {
            self.bells.ring(session);
            self.settings.couriers.iter().for_each(|courier| courier.notice(&applied.session));
        }
        let Session { info, state } = &applied.session;
        for (turn, outcome) in applied.finished.iter().filter_map(|turn| Some((turn, turn.outcome.as_deref()?))) {
            let took = Duration::from_millis(state.last_activity_at.saturating_sub(turn.accepted_at));
            super::turn::log_failure(info, turn);
            self.observers.tell(Measurement::TurnEnded { agent_id: &info.agent_id, outcome, took });
        }
        applied.tallies.iter().for_each(|tally| self.observers.tell(Measurement::Spent(tally)));
        if self.top.events.receiver_count() > 0 {
            for entry in &applied.entries {
                let _ = self.top.events.send(RuntimeEvent::Session { session: info.clone(), entry: entry.clone() });
            }
        }
        Ok(applied)
    }

    /// A turn as the store has it, finished or not.
    pub async fn stored_turn(&self, session: &SessionId, turn: &TurnId) -> Result<Option<TurnRecord>> {
        // In this order, a turn that ends between the two reads is still found.
        match self.store.session(session).await?.as_ref().map(|session| session.state.turn(turn)) {
            Some(Some(open)) => Ok(Some(open.clone())),
            Some(None) => self.store.finished_turn(session, turn).await,
            None => Ok(None),
        }
    }

    /// The session, if `caller` may see it. Another caller's session looks like none at all.
    pub async fn visible(&self, id: &SessionId, caller: &Caller) -> Result<Session> {
        let session = self.store.session(id).await?;
        session.filter(|session| caller.sees(&session.info)).ok_or_else(|| Error::session_not_found(id))
    }

    /// Hears of every write to `session` from now on, by any process.
    pub fn listen(&self, session: &SessionId) -> Listener {
        self.store.want_news();
        self.bells.listen(session)
    }

    /// Waits until a session is gone or `enough` holds of it, or until shutdown's deadline.
    pub async fn until(&self, id: &SessionId, enough: impl Fn(&Session) -> bool) -> Result<()> {
        let mut bell = self.listen(id);
        while self.store.session(id).await?.is_some_and(|session| !enough(&session)) {
            if self.halted.run_until_cancelled(bell.rung()).await.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// The prompt in the journal entry numbered `seq`.
    pub async fn input(&self, session: &SessionId, seq: u64) -> Result<Option<Arc<TurnInput>>> {
        let event = self.store.journal(session, seq - 1, 1).await?.pop().map(|entry| entry.event);
        Ok(if let Some(Event::Accepted(input)) = event { Some(input) } else { None })
    }

    /// Lets `work` go on until shutdown's deadline, from a `Drop`. Outside a tokio runtime no actor is left to care.
    pub fn detach(&self, work: impl Future<Output = Result<()>> + Send + 'static) {
        if let Ok(tokio) = tokio::runtime::Handle::try_current() {
            tokio.spawn(self.halted.clone().run_until_cancelled_owned(work));
        }
    }

    pub fn kernel(&self) -> Result<Kernel> {
        self.handle.get().ok_or_else(Error::shutting_down)?.upgrade()
    }

    pub fn terms(&self) -> Arc<Terms> {
        self.settings.terms.get()
    }

    pub fn access(&self, caller: &Caller) -> Access {
        match &caller.reach().roots {
            Some(roots) => Access { roots: roots.clone(), remote: true },
            None => Access { roots: self.terms().roots.clone(), remote: caller.remote },
        }
    }

    /// Stops every running turn in one pass, so that no parent takes its child's interruption for a failure.
    pub fn interrupt_running(&self, cause: &str) {
        for live in self.live.iter().filter(|live| live.state().record.epoch.is_some()) {
            live.stop(Err(Error::interrupted(cause)));
        }
    }

    /// Whether to take up a turn that another process left queued: in `session`, or with none, in any.
    pub fn adopts(&self, session: Option<&SessionId>) -> bool {
        let will_stay = self.is_in_use.load(Ordering::Relaxed) || self.started.elapsed() >= self.settings.adopts_after;
        !self.draining.is_cancelled()
            && ((will_stay && !self.settings.adopts_nothing)
                || session.is_some_and(|session| self.wanted.contains(session)))
    }
}
