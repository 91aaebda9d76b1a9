//! A node's lease as the node itself sees it. The database's clock decides; this view always runs out sooner.

use std::{sync::Mutex, time::Duration};

use callboard_actors::{lock, millis};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

pub(super) struct Lease {
    pub length: Duration,
    /// When this node must stop trusting it. `None` before the first and after a lapse.
    until: watch::Sender<Option<Instant>>,
    /// The database's time when last heard, and when that was.
    clock: Mutex<(u64, Instant)>,
    latest: Mutex<u64>,
}

impl Lease {
    pub fn new(length: Duration) -> Self {
        Self { length, until: watch::Sender::new(None), clock: Mutex::new((0, Instant::now())), latest: Mutex::new(0) }
    }

    pub fn is_valid(&self) -> bool {
        self.until.borrow().is_some_and(|until| Instant::now() < until)
    }

    /// Records a lease that was asked for at `asked`. The last tenth is left for turns to stop in.
    pub fn granted(&self, asked: Instant, database_ms: u64) {
        *lock(&self.clock) = (database_ms, Instant::now());
        self.until.send_replace(Some(asked + self.length * 9 / 10));
    }

    /// Ends the lease. Returns whether there was one to end.
    pub fn end(&self) -> bool {
        self.until.send_replace(None).is_some()
    }

    /// Waits until a lease that was granted has run out.
    pub async fn ran_out(&self) {
        let mut renewals = self.until.subscribe();
        loop {
            let until = *renewals.borrow_and_update();
            match until {
                Some(until) if timeout_at(until, renewals.changed()).await.is_err() => return,
                Some(_) => {}
                None => drop(renewals.changed().await),
            }
        }
    }

    /// The database's time in milliseconds, carried forward from the last renewal. It never goes back.
    pub fn now(&self) -> u64 {
        let ((heard, at), mut latest) = (*lock(&self.clock), lock(&self.latest));
        *latest = (heard + millis(at.elapsed())).max(*latest);
        *latest
    }
}
