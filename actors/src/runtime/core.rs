use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, AtomicUsize},
    },
    time::Duration,
};

use dashmap::DashMap;
use foldhash::fast::RandomState;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Caller, Measurement, Runtime, Tree, measure::Observers};
use crate::{
    Error, Price, Registry, Result, RuntimeEvent, SessionId, TurnId,
    admission::Admission,
    bell::Bells,
    router::{Loaded, RouterMsg},
    store::{Applied, Command, Session, Store, TurnRecord},
    supervision::{Address, Start},
    turn::Live,
};

/// What the actors of one runtime share. It outlives any one of them.
pub(crate) struct Core {
    pub registry: Arc<Registry>,
    pub store: Arc<dyn Store>,
    pub roots: Arc<[PathBuf]>,
    /// By `provider/model` or by model.
    pub prices: HashMap<String, Price>,
    pub admission: Admission,
    pub bells: Bells,
    pub observers: Observers,
    pub live: DashMap<TurnId, Arc<Live>, RandomState>,
    pub sessions: DashMap<SessionId, Loaded, RandomState>,
    pub session_supervisor: Address<Start>,
    pub router: Address<RouterMsg>,
    /// Counts the session actors that have work.
    pub busy: TaskTracker,
    pub adopt: bool,
    /// About how many sessions in the store wait for a node.
    pub offered: AtomicUsize,
    /// The edition of the agents that other nodes were last told of.
    pub advertised: AtomicU64,
    pub(super) tree: OnceLock<Weak<Tree>>,
    /// Shutdown has begun: no new work.
    pub draining: CancellationToken,
    /// Shutdown's deadline has passed: running turns stop.
    pub halted: CancellationToken,
    /// Shutdown is complete.
    pub stopped: CancellationToken,
    pub started: Instant,
}

impl Core {
    /// Writes to the store, and tells this process's watchers.
    pub async fn write(&self, session: &SessionId, command: Command) -> Result<Applied> {
        let applied = self.store.write(session, command).await?;
        if applied.changed {
            self.bells.ring(session);
        }
        let Session { info, state } = &applied.session;
        for (turn, outcome) in applied.finished.iter().filter_map(|turn| Some((turn, turn.outcome.as_deref()?))) {
            let took = Duration::from_millis(state.last_activity_at.saturating_sub(turn.accepted_at));
            self.observers.tell(Measurement::TurnEnded { agent_id: &info.agent_id, outcome, took });
        }
        if self.registry.events.receiver_count() > 0 {
            for entry in &applied.entries {
                let event = RuntimeEvent::Session { session: applied.session.info.clone(), entry: entry.clone() };
                let _ = self.registry.events.send(event);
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

    pub fn runtime(&self, caller: Caller) -> Result<Runtime> {
        let tree = self.tree.get().and_then(Weak::upgrade).ok_or_else(Error::shutting_down)?;
        Ok(Runtime { tree, caller: Arc::new(caller) })
    }

    /// Stops every running turn in one pass, so that no parent takes its child's interruption for a failure.
    pub fn interrupt_running(&self, cause: &str) {
        for live in self.live.iter().filter(|live| live.state().record.epoch.is_some()) {
            live.stop(Err(Error::interrupted(cause)));
        }
    }

    /// Whether to take up turns that another process left queued.
    pub fn adopts(&self) -> bool {
        self.adopt && !self.draining.is_cancelled()
    }
}
