//! Mailbox bounds. ractor's mailboxes have none, so a caller takes a permit before it sends, the message carries
//! it, and it is held until the work ends. Each sort of call has its own allowance, so none can starve another.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Result};

/// The least room for short calls in flight, and separately for waiting ones.
const SPARE: usize = 4096;

pub(crate) type Permit = OwnedSemaphorePermit;

/// A count of calls that may be under way at once.
pub(crate) struct Allowance {
    permits: Arc<Semaphore>,
    size: usize,
    what: &'static str,
}

impl Allowance {
    fn new(size: usize, what: &'static str) -> Self {
        let size = size.min(u32::MAX as usize >> 4);
        Self { permits: Arc::new(Semaphore::new(size)), size, what }
    }

    /// A permit, or a refusal at once.
    pub fn take(&self) -> Result<Permit> {
        self.permits.clone().try_acquire_owned().map_err(|_| {
            Error::overloaded(format!("Callboard is at its limit of {} {}; try again shortly", self.size, self.what))
        })
    }

    pub fn in_use(&self) -> usize {
        self.size - self.permits.available_permits()
    }
}

pub(crate) struct Admission {
    /// Turns running or queued.
    pub turns: Allowance,
    /// Sessions being created. The agent's hook can make this slow.
    pub creates: Allowance,
    /// Health, status, list, cancel, close and permit.
    pub control: Allowance,
    /// Calls that wait on a turn they did not start.
    pub waits: Allowance,
}

impl Admission {
    pub fn new(max_turns: usize) -> Self {
        let spare = SPARE.max(max_turns.saturating_mul(2));
        Self {
            turns: Allowance::new(max_turns, "turns running or queued (limits.maxConcurrentRequests)"),
            creates: Allowance::new(spare, "sessions being created at once"),
            control: Allowance::new(spare, "status and control calls at once"),
            waits: Allowance::new(spare, "calls waiting at once"),
        }
    }
}
