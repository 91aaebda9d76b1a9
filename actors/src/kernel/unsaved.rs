//! Answers that the store did not take.
//!
//! Callers get such an answer all the same, marked. Its runner goes on trying to write it. If the runner loses its claim,
//! the watcher takes over, and if the process ends, another finds the answer on the store's shelf.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use dashmap::DashMap;

use super::{
    core::Core,
    store::{Claim, Command, Unsaved},
    turn::Live,
};
use crate::{Reason, Result, SessionId, TurnId};

/// How long the shelf may delay the answer. It may be on the disk that has failed.
const SHELVING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Keeping {
    answers: DashMap<TurnId, (Arc<Live>, Arc<Unsaved>)>,
    /// Whether all that dead processes left on the shelf is saved.
    pub is_shelf_done: AtomicBool,
}

impl Keeping {
    /// Such a turn of `session`: the one named, or any.
    pub fn find(&self, session: &SessionId, turn: Option<&TurnId>) -> Option<Arc<Live>> {
        let is_meant = |live: &Arc<Live>| live.session.id == *session && turn.is_none_or(|turn| *turn == live.id);
        self.answers.iter().map(|kept| kept.0.clone()).find(is_meant)
    }

    pub fn warning(&self) -> Option<String> {
        let count = self.answers.len();
        (count > 0).then(|| format!("answers that are not saved yet, and will be when the store works: {count}"))
    }
}

impl Core {
    /// Keeps the outcome of `live`, and lets its callers have it.
    pub async fn set_aside(&self, live: &Arc<Live>, claim: Claim) {
        let (text, outcome, own) = {
            let state = live.state();
            (state.text.clone(), state.draft.clone(), state.own)
        };
        let answer = Arc::new(Unsaved { session: live.session.id.clone(), claim, text, outcome, own });
        self.unsaved.answers.insert(live.id.clone(), (live.clone(), answer.clone()));
        // First, since a client that has its answer may end this process at once.
        if let Some(shelf) = self.store.shelf()
            && let Ok(Err(error)) = tokio::time::timeout(SHELVING, shelf.put(answer)).await
        {
            tracing::error!(%error, "an answer is only in memory, and is lost if this process ends");
        }
        live.set_unsaved(true);
    }

    /// Lets go of the answer of `turn`, if it was set aside.
    pub async fn saved(&self, turn: &TurnId) {
        let Some((_, (live, _))) = self.unsaved.answers.remove(turn) else { return };
        live.set_unsaved(false);
        if let Some(shelf) = self.store.shelf() {
            shelf.remove(turn).await;
        }
    }

    /// Saves the answers that have no runner any more.
    pub async fn save_late(self: &Arc<Self>) -> Result<()> {
        let without_runner = self.unsaved.answers.iter().filter(|kept| !self.live.contains_key(kept.key()));
        let own: Vec<_> = without_runner.map(|kept| kept.1.clone()).collect();
        for answer in own {
            self.conclude(answer.clone()).await?;
            self.saved(&answer.claim.turn).await;
        }
        let Some(shelf) = self.store.shelf().filter(|_| !self.unsaved.is_shelf_done.load(Relaxed)) else {
            return Ok(());
        };
        for answer in shelf.all().await.into_iter().filter(|answer| !self.live.contains_key(&answer.claim.turn)) {
            let turn = answer.claim.turn.clone();
            self.conclude(Arc::new(answer)).await?;
            shelf.remove(&turn).await;
        }
        self.unsaved.is_shelf_done.store(true, Relaxed);
        Ok(())
    }

    async fn conclude(self: &Arc<Self>, answer: Arc<Unsaved>) -> Result<()> {
        match self.write(&answer.session, Command::Conclude(answer.clone())).await {
            Err(error) if error.is(Reason::SessionNotFound) => Ok(()),
            written => written.map(drop),
        }
    }
}
