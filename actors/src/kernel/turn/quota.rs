//! Holding a running turn, and those that it starts, to its caller's quota.
//!
//! An answer that has been paid for is never thrown away: a turn is stopped when it is about to spend again.

use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

use super::Turn;
use crate::{
    NewSession, Prompt, Reason, Result, SessionId, Usage,
    kernel::{TurnHandle, wallet::Wallet},
};

/// How often a child that waits for room looks again. Room may come from any process.
const RETRY: Duration = Duration::from_millis(100);

/// The place that a turn has among its caller's `maxConcurrent`. It lends that to one child at a time, so its children
/// always get on, however little room there is.
#[derive(Default)]
pub(super) struct Lodging {
    place: Mutex<()>,
    /// Only the first child in line asks the store.
    line: Mutex<()>,
}

impl Turn {
    pub(super) fn wallet(&self) -> Option<Wallet> {
        let most = self.input.quota.max_cost_usd_per_day?;
        Some(self.core.wallet(self.live.session.principal.as_deref(), most).owing(self.live.state().owed_usd))
    }

    /// Holds against the quota, until a cost is reported, the least that reading `tokens` costs by the config's price.
    /// It is an estimate, and so stays out of the usage record.
    pub(crate) fn anticipate(&self, tokens: u64) {
        if let Some(price) = self.input.quota.max_cost_usd_per_day.and_then(|_| self.price()) {
            self.live.state().owed_usd += price.of(Usage::new(tokens, 0).with_cache(tokens, 0));
        }
    }

    /// Fails if the caller has spent all that it may today.
    pub(crate) async fn afford(&self) -> Result<()> {
        // A sequel's work is under way already.
        match self.wallet().filter(|_| !self.is_sequel()) {
            Some(wallet) => Box::pin(wallet.afford()).await,
            None => Ok(()),
        }
    }

    pub(super) fn is_over_quota(&self) -> bool {
        self.wallet().is_some_and(|wallet| wallet.glance().is_err())
    }

    pub(super) fn enforce_quota(&self) {
        if let Some(Err(refusal)) = self.wallet().map(|wallet| wallet.glance()) {
            self.live.stop(Err(refusal));
        }
    }

    /// Starts a child once its caller has room for it. If that is this turn's own place, it is put in `lent`.
    pub(super) async fn start_child<'a>(
        &'a self,
        id: SessionId,
        session: NewSession,
        prompt: Prompt,
        lent: &mut Option<MutexGuard<'a, ()>>,
    ) -> Result<(TurnHandle, bool)> {
        let kernel = self.kernel()?;
        let start = |session, prompt| kernel.submit_child(id.clone(), session, prompt, self.live.clone(), &self.input);
        let Some(most) = self.input.quota.max_concurrent else { return start(session, prompt).await };

        let (Lodging { place, line }, caller) = (&self.live.lodging, self.live.session.principal.as_deref());
        let _first = line.lock().await;
        *lent = place.try_lock().ok();
        while lent.is_none() {
            if self.core.store.load(caller.unwrap_or_default()).await? < most {
                match Box::pin(start(session.clone(), prompt.clone())).await {
                    // Another turn was quicker.
                    Err(refusal) if refusal.is(Reason::QuotaExceeded) => {}
                    started => return started,
                }
            }
            *lent = tokio::time::timeout(RETRY, place.lock()).await.ok();
        }
        Box::pin(start(session, Prompt { lodges: true, ..prompt })).await
    }
}
