//! What each caller with a quota has spent today, as far as this process knows.
//!
//! The store has the truth, a moment late. A wallet adds this process's spending to the latest reading at once, so the
//! turns that run here side by side cannot each spend the same rest.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use dashmap::DashMap;
use tokio::time::Instant;

use super::{core::Core, store::DAY_MS};
use crate::{Error, Result, lock, now_ms};

/// For how long a reading serves a running turn.
const FRESH: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Wallets(DashMap<String, Arc<Mutex<Today>>>);

#[derive(Default)]
struct Today {
    midnight: u64,
    /// It is never above the truth.
    spent: f64,
    has_been_read: bool,
    asked_at: Option<Instant>,
}

/// One caller's spending, and its bound.
#[derive(Clone)]
pub(crate) struct Wallet {
    core: Arc<Core>,
    caller: Arc<str>,
    today: Arc<Mutex<Today>>,
    most: f64,
    owed: f64,
}

impl Core {
    pub fn wallet(self: &Arc<Self>, caller: Option<&str>, most: f64) -> Wallet {
        let caller = caller.unwrap_or_default();
        let today = self.wallets.0.entry(caller.to_owned()).or_default().clone();
        Wallet { core: self.clone(), caller: caller.into(), today, most, owed: 0.0 }
    }
}

impl Wallet {
    fn today<T>(&self, work: impl FnOnce(&mut Today) -> T) -> T {
        let (mut today, now) = (lock(&self.today), now_ms());
        let midnight = now - now % DAY_MS;
        if today.midnight != midnight {
            *today = Today { midnight, ..Today::default() };
        }
        work(&mut today)
    }

    /// It must come before the same cost is written, or a reading in between would have it counted twice.
    pub fn pay(&self, usd: f64) {
        self.today(|today| today.spent += usd);
    }

    pub async fn read(&self) -> Result<()> {
        let midnight = self.today(|today| {
            today.asked_at = Some(Instant::now());
            today.midnight
        });
        let stored = self.core.store.cost(&self.caller, midnight).await?;
        self.today(|today| {
            if today.midnight == midnight {
                (today.spent, today.has_been_read) = (today.spent.max(stored), true);
            }
        });
        Ok(())
    }

    /// Whether the caller is the one to read the store again.
    fn is_due(&self) -> bool {
        self.today(|today| {
            let is_due = today.asked_at.is_none_or(|at| at.elapsed() >= FRESH);
            today.asked_at = today.asked_at.filter(|_| !is_due).or_else(|| Some(Instant::now()));
            is_due
        })
    }

    /// The same, for a turn that has spent `usd` more than it has reported.
    pub fn owing(self, usd: f64) -> Self {
        Self { owed: usd, ..self }
    }

    /// Fails if nothing is left, by what is known.
    pub fn check(&self) -> Result<()> {
        // Sums of prices are not exact, and ten cents ten times must be a dollar.
        let spent = self.today(|today| today.spent) + self.owed;
        if spent < self.most * (1.0 - 1e-9) { Ok(()) } else { Err(Error::day_is_spent(spent, self.most)) }
    }

    /// As [`Wallet::check`], and has the next one know what other processes have spent.
    pub fn glance(&self) -> Result<()> {
        if self.is_due() {
            let wallet = self.clone();
            self.core.detach(async move { wallet.read().await });
        }
        self.check()
    }

    /// As [`Wallet::check`], by a fresh reading. An older one lets accepted work sit out a store that fails.
    pub async fn afford(&self) -> Result<()> {
        if !self.today(|today| today.has_been_read) {
            self.read().await?;
        } else if self.is_due() {
            let _ = self.read().await;
        }
        self.check()
    }
}
