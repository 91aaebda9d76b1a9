use std::{
    ops::Deref,
    sync::{Arc, Mutex},
};

use ractor::ActorRef;
use tokio::{sync::watch, time::Instant};

use super::{Connection, Request, actor_died};
use crate::{Error, lock, supervision::Monitor};

/// The use of one connection. While any lease is held the link is not idle.
pub struct Lease<C>(pub(super) Arc<Life<C>>);

/// What the actor and the leases of one connection share.
pub(super) struct Life<C> {
    pub connection: Arc<C>,
    pub generation: u64,
    pub actor: ActorRef<Request<C>>,
    pub monitor: Monitor,
    pub ended: watch::Receiver<Option<Error>>,
    pub usage: Mutex<Usage>,
}

pub(super) struct Usage {
    pub released: Instant,
    pub proved: bool,
}

impl<C: Connection> Lease<C> {
    /// Waits until this connection has ended, by a crash, a restart or a shutdown, and says why. After that,
    /// acquiring again gives a newer one.
    pub async fn ended(&self) -> Error {
        let cause = self.0.ended.clone().wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        cause.unwrap_or_else(|| actor_died(&self.0.monitor))
    }

    /// Asks for this connection to be replaced, and ends every lease on it with `cause`. It does nothing if that has
    /// already happened, and does not count against the restart budget.
    pub fn restart(&self, cause: Error) {
        let _ = self.0.actor.send_message(Request::Restart { generation: Some(self.0.generation), cause });
    }

    /// Says that the peer did real work, so that earlier failures no longer count against it.
    pub fn proved(&self) {
        lock(&self.0.usage).proved = true;
    }
}

impl<C> Deref for Lease<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0.connection
    }
}

impl<C> Drop for Lease<C> {
    fn drop(&mut self) {
        lock(&self.0.usage).released = Instant::now();
    }
}
