//! A process or connection that is kept alive: started when needed, restarted when it dies, stopped when idle.
//!
//! A [`Connector`] says how to connect. A [`Link`] is the handle to the actor that decides when, and a caller holds
//! a [`Lease`] for as long as it uses the connection.
//!
//! ```text
//! idle ──▶ starting ──▶ ready ──▶ idle
//!            ▲  │         │
//!            │  ▼         │
//!         restarting ◀────┘
//!            │ budget spent, or a fault that a restart cannot mend
//!            ▼
//!        unavailable ──▶ starting, later
//! ```

mod actor;
mod lease;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use self::actor::{LinkActor, Request};
pub use self::lease::Lease;
use crate::{
    BackendKind, BackendStatus, Error, Reason, Result,
    supervision::{Address, Child, Children, Monitor, RestartPolicy},
};

/// Bounds the actor's mailbox and its list of waiting callers.
const MAX_CALLERS: usize = 65_536;

/// Knows how to reach one peer.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// What a successful attempt gives.
    type Connection: Connection;

    /// Starts the process or opens the connection, and does the handshake inside [`Attempt::within`].
    ///
    /// A retryable error is tried again with back-off. Any other makes the link unavailable at once.
    async fn connect(&self, attempt: &Attempt) -> Result<Self::Connection>;
}

/// One life of a process or connection. Dropping it must also release it, since `close` is skipped after a panic.
#[async_trait]
pub trait Connection: Send + Sync + 'static {
    /// Waits until it ends by itself, and says why.
    async fn lost(&self) -> Error;

    /// Ends it, and waits until it is gone. This is also called after [`Connection::lost`]. It has six seconds.
    async fn close(&self);
}

/// Why a call to a peer gave no answer.
#[derive(Debug)]
pub enum Fault {
    /// The connection had ended, and the peer never saw the call.
    Unsent,
    /// The connection ended after the call was sent.
    Gone,
    /// The peer refused, or answered nonsense.
    Failed(Error),
}

/// When a link starts, stops and gives up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkOptions {
    /// Connect at once, not on first use.
    pub eager: bool,
    /// Disconnect after this long with no lease.
    pub idle_timeout: Option<Duration>,
    /// How long one attempt to connect may take.
    pub handshake_timeout: Duration,
    /// Back-off and budget.
    pub restart: RestartPolicy,
}

impl Default for LinkOptions {
    fn default() -> Self {
        let handshake_timeout = Duration::from_secs(30);
        Self { eager: false, idle_timeout: None, handshake_timeout, restart: RestartPolicy::default() }
    }
}

/// One attempt to connect.
pub struct Attempt {
    monitor: Monitor,
    started: tokio::time::Instant,
    timeout: Duration,
    abandoned: CancellationToken,
}

impl Attempt {
    /// Shows the process in health reports until it ends.
    pub fn set_pid(&self, pid: u32) {
        self.monitor.update(|status| status.pid = Some(pid));
    }

    /// Runs one stage until the attempt's deadline or a shutdown. `stage` completes "did not", as in "answer
    /// initialize". After an error the connector has a few seconds to add to it and to clean up.
    pub async fn within<T>(&self, stage: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            result = work => result,
            () = tokio::time::sleep(self.timeout.saturating_sub(self.started.elapsed())) => Err(self.too_slow(stage)),
            () = self.abandoned.cancelled() => Err(Error::shutting_down()),
        }
    }

    fn too_slow(&self, stage: &str) -> Error {
        let message = format!("{} did not {stage} within {:?}", name(&self.monitor), self.timeout);
        Reason::StartTimeout.error(message)
    }
}

/// The handle to one supervised process or connection.
pub struct Link<C> {
    address: Address<Request<C>>,
    monitor: Monitor,
    callers: Arc<Semaphore>,
}

impl<C> Clone for Link<C> {
    fn clone(&self) -> Self {
        Self { address: self.address.clone(), monitor: self.monitor.clone(), callers: self.callers.clone() }
    }
}

impl<C: Connection> Link<C> {
    /// A link that reports on `monitor`. Callers wait until [`Link::supervise`] has been called.
    pub fn new(monitor: Monitor) -> Self {
        Self { address: Address::default(), monitor, callers: Arc::new(Semaphore::new(MAX_CALLERS)) }
    }

    /// Starts the link's actor under `supervisor`. Dropping the child closes the connection for good.
    pub fn supervise(
        &self,
        supervisor: &Children,
        connector: Arc<dyn Connector<Connection = C>>,
        options: LinkOptions,
    ) -> Child {
        let actor = LinkActor { connector, options, monitor: self.monitor.clone() };
        supervisor.add(self.monitor.clone(), self.address.clone(), actor)
    }

    /// The connection, after waiting for a start or a restart. It fails at once while the link is unavailable.
    pub async fn acquire(&self) -> Result<Lease<C>> {
        self.ask(true).await?.ok_or_else(Error::shutting_down)
    }

    /// The connection, if it is up now. Nothing is started.
    pub async fn current(&self) -> Option<Lease<C>> {
        self.ask(false).await.ok().flatten()
    }

    /// Replaces the connection now, also when the link is idle or unavailable. Leases end with `cause`.
    pub async fn restart(&self, cause: Error) -> Result<()> {
        self.address.send(Request::Restart { generation: None, cause }).await
    }

    /// Its health, without a message to the actor.
    pub fn status(&self) -> BackendStatus {
        self.monitor.status()
    }

    async fn ask(&self, start: bool) -> Result<Option<Lease<C>>> {
        let permit = self.callers.clone().try_acquire_owned().map_err(|_| {
            Error::overloaded(format!("{MAX_CALLERS} calls wait for {}; try again shortly", name(&self.monitor)))
        })?;
        let _queued = Queued::count(&self.monitor);
        let (reply, answer) = oneshot::channel();
        self.address.send(Request::Acquire { start, caller: actor::Caller::new(reply, permit) }).await?;
        answer.await.unwrap_or_else(|_| Err(actor_died(&self.monitor)))
    }
}

struct Queued<'a>(&'a Monitor);

impl<'a> Queued<'a> {
    fn count(monitor: &'a Monitor) -> Self {
        monitor.update(|status| status.queued += 1);
        Self(monitor)
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.update(|status| status.queued -= 1);
    }
}

/// The peer as messages name it, such as `worker "gemini"`.
fn name(monitor: &Monitor) -> String {
    let BackendStatus { kind, id, .. } = monitor.status();
    match kind {
        BackendKind::Worker => format!("worker {id:?}"),
        BackendKind::McpServer => format!("MCP server {id:?}"),
        BackendKind::Provider | BackendKind::Core | BackendKind::Receiver => format!("{id:?}"),
    }
}

fn actor_died(monitor: &Monitor) -> Error {
    let message = format!("the actor that keeps {} stopped; try again", name(monitor));
    Reason::Interrupted.error(message)
}
