use std::{path::PathBuf, sync::Arc, time::Duration};

use dashmap::DashMap;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Measurement, measure::Observers};
use crate::{
    Registry, Result, RuntimeEvent, SessionId, TurnId,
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
    pub admission: Admission,
    pub bells: Bells,
    pub observers: Observers,
    pub live: DashMap<TurnId, Arc<Live>>,
    pub sessions: DashMap<SessionId, Loaded>,
    pub session_supervisor: Address<Start>,
    pub router: Address<RouterMsg>,
    /// Counts the session actors that have work.
    pub busy: TaskTracker,
    pub adopt: bool,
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

    /// Whether to take up turns that another process left queued.
    pub fn adopts(&self) -> bool {
        self.adopt && !self.draining.is_cancelled()
    }
}
