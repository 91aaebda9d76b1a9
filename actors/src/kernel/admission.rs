//! Mailbox bounds. ractor's mailboxes have none, so a caller takes a permit before it sends, the message carries
//! it, and it is held until the work ends. Each sort of call has its own allowance, so none can starve another, and
//! each allowance keeps room for every caller that is expected.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Limits, Result, lock};

/// The least room for short calls in flight, and separately for waiting ones.
const SPARE: usize = 4096;
/// Calls straight to a backend. Each hosted server also has a bound of its own.
const BACKEND_CALLS: usize = 65_536;
/// How often a turn that queues to go on looks for room among the others.
const READMIT_RETRY: Duration = Duration::from_millis(250);

/// A place in an allowance. Clones share it, so that a call can be sent again when its actor dies.
#[derive(Clone)]
pub(crate) struct Permit {
    _held: Arc<(OwnedSemaphorePermit, Option<Arc<()>>)>,
}

/// A count of calls that may be under way at once.
pub(crate) struct Allowance {
    permits: Arc<Semaphore>,
    size: usize,
    what: &'static str,
    /// The expected callers. Each of a caller's permits holds a clone of its counter.
    shares: Mutex<Vec<(Option<String>, Arc<()>)>>,
}

impl Allowance {
    fn new(size: usize, what: &'static str) -> Self {
        let size = size.min(u32::MAX as usize >> 4);
        Self { permits: Arc::new(Semaphore::new(size)), size, what, shares: Mutex::default() }
    }

    /// A permit for `caller`, or a refusal at once.
    pub fn take(&self, caller: Option<&str>) -> Result<Permit> {
        let (Self { size, what, .. }, shares) = (self, lock(&self.shares));
        let full = |_| Error::overloaded(format!("Callboard is at its limit of {size} {what}; try again shortly"));
        let permit = self.permits.clone().try_acquire_owned().map_err(full)?;
        let own = shares.iter().position(|(name, _)| name.as_deref() == caller);
        let held = shares.iter().map(|(_, counter)| Arc::strong_count(counter) - 1);
        if self.permits.available_permits() < kept_from(own, held, *size) {
            let message = format!("this caller has its share of the {size} {what}, and the rest is kept for others");
            return Err(Error::overloaded(message + "; try again shortly"));
        }
        Ok(Permit { _held: Arc::new((permit, own.map(|own| shares[own].1.clone()))) })
    }

    async fn wait(&self) -> Permit {
        match self.permits.clone().acquire_owned().await {
            Ok(permit) => Permit { _held: Arc::new((permit, None)) },
            // It is never closed.
            Err(_) => std::future::pending().await,
        }
    }

    pub fn in_use(&self) -> usize {
        self.size - self.permits.available_permits()
    }
}

/// How many of `size` places the caller at the index `own` must leave free, given what each expected caller holds.
///
/// Half of the places are divided among the callers, and nobody may take from another's part.
fn kept_from(own: Option<usize>, held: impl ExactSizeIterator<Item = usize> + Clone, size: usize) -> usize {
    let part = (size / 2 / held.len().max(1)).max(1);
    if held.len() < 2 || own.and_then(|own| held.clone().nth(own)).is_some_and(|held| held < part) {
        return 0;
    }
    held.map(|held| part.saturating_sub(held)).sum::<usize>().min(size / 2)
}

pub(crate) struct Admission {
    /// Turns running or queued.
    pub turns: Allowance,
    /// Turns that came back from waiting for a person when `turns` was full.
    returning: Allowance,
    /// Turns that wait for a person.
    pub waiting: Allowance,
    /// Sessions being created. The agent's hook can make this slow.
    pub creates: Allowance,
    /// Health, status, list, cancel, close and permit.
    pub control: Allowance,
    /// Calls that wait on a turn they did not start.
    pub watches: Allowance,
    /// Calls to a tool, and checks of a provider or a worker.
    pub backends: Allowance,
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        let turns = limits.max_concurrent_requests;
        let spare = SPARE.max(turns.saturating_mul(2));
        Self {
            turns: Allowance::new(turns, "turns running or queued (limits.maxConcurrentRequests)"),
            returning: Allowance::new(turns, "turns going on after a decision"),
            waiting: Allowance::new(limits.max_waiting_turns, "turns waiting for a person (limits.maxWaitingTurns)"),
            creates: Allowance::new(spare, "sessions being created at once"),
            control: Allowance::new(spare, "status and control calls at once"),
            watches: Allowance::new(spare, "calls waiting at once"),
            backends: Allowance::new(BACKEND_CALLS.max(spare), "calls to tools at once"),
        }
    }

    /// Keeps room for each of `callers` from now on.
    pub fn expect(&self, callers: &[Option<String>]) {
        for allowance in [&self.turns, &self.waiting, &self.creates, &self.control, &self.watches, &self.backends] {
            let mut shares = lock(&allowance.shares);
            for caller in callers {
                if shares.iter().all(|(known, _)| known != caller) {
                    shares.push((caller.clone(), Arc::default()));
                }
            }
        }
    }

    /// Room for a turn that was admitted before. It is never refused, though it may wait for others like it.
    pub async fn readmit(&self, caller: Option<&str>) -> Permit {
        let mut queued = std::pin::pin!(self.returning.wait());
        // It does not queue for `turns` too, where it would take the room that is kept for other callers.
        loop {
            if let Ok(permit) = self.turns.take(caller) {
                return permit;
            }
            if let Ok(permit) = tokio::time::timeout(READMIT_RETRY, &mut queued).await {
                return permit;
            }
        }
    }

    /// Turns that run or are queued.
    pub fn active(&self) -> usize {
        self.turns.in_use() + self.returning.in_use()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_kept_for_the_callers_that_have_not_used_their_part() {
        for (size, own, held, kept) in [
            (50, None, &[][..], 0),
            (50, Some(0), &[49], 0),
            (50, Some(0), &[11, 0], 0),
            (50, Some(0), &[12, 0], 12),
            (50, Some(0), &[30, 9], 3),
            (50, None, &[0, 0], 24),
            (4, Some(0), &[1, 0, 0, 0, 0, 0], 2),
            (1, Some(0), &[1, 0], 0),
        ] {
            assert_eq!(kept_from(own, held.iter().copied(), size), kept, "{size} {own:?} {held:?}");
        }
    }
}
