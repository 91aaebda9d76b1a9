//! The actor behind a [`super::Link`].
//!
//! It owns the connection, its restart history and the callers who wait for it. It takes `Acquire` and `Restart`
//! from callers, and reports from its own tasks and timers, each with the generation it belongs to. If it dies,
//! leases and waiting callers fail, the connection is dropped, and its supervisor starts it afresh.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot, watch},
    time::{Instant, timeout},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    Attempt, Connection, Connector, Lease, LinkOptions,
    lease::{Life, Usage},
    name,
};
use crate::{
    BackendState, Error, ErrorKind, Reason, Result, lock,
    supervision::{Monitor, Restarts, Task, Verdict, catch_panic, send_after, spawn_reporting},
};

/// For closing a connection, and for cleaning up after a failed attempt.
const CLOSE_DEADLINE: Duration = Duration::from_secs(6);
/// A fault such as a missing program is mended by a person, whose next call should find that out.
const RECHECK_AFTER: Duration = Duration::from_secs(1);

pub(super) enum Request<C> {
    Acquire {
        start: bool,
        caller: Caller<C>,
    },
    Restart {
        generation: Option<u64>,
        cause: Error,
    },
    Connected(u64, Result<Arc<C>>),
    Lost(u64, Error),
    /// The timer of the current phase ran out.
    Due(u64),
}

#[cfg(feature = "cluster")]
impl<C: Connection> ractor::Message for Request<C> {}

pub(super) struct Caller<C> {
    reply: oneshot::Sender<Result<Option<Lease<C>>>>,
    since: Instant,
    _permit: OwnedSemaphorePermit,
}

impl<C> Caller<C> {
    pub fn new(reply: oneshot::Sender<Result<Option<Lease<C>>>>, permit: OwnedSemaphorePermit) -> Self {
        Self { reply, since: Instant::now(), _permit: permit }
    }

    fn answer(self, result: Result<Option<Lease<C>>>) {
        let _ = self.reply.send(result);
    }
}

pub(super) struct LinkActor<C> {
    pub connector: Arc<dyn Connector<Connection = C>>,
    pub options: LinkOptions,
    pub monitor: Monitor,
}

impl<C> Clone for LinkActor<C> {
    fn clone(&self) -> Self {
        Self { connector: self.connector.clone(), options: self.options.clone(), monitor: self.monitor.clone() }
    }
}

enum Phase<C> {
    Idle,
    Connecting { _abandon: DropGuard },
    Ready { life: Arc<Life<C>>, ended: watch::Sender<Option<Error>>, _watcher: Task },
    BackingOff,
    Unavailable { error: Error, until: Instant },
}

pub(super) struct State<C> {
    link: LinkActor<C>,
    myself: ActorRef<Request<C>>,
    phase: Phase<C>,
    /// Changes with every phase.
    generation: u64,
    timer: Option<Task>,
    waiting: Vec<Caller<C>>,
    wanted_at: Instant,
    restarts: Restarts,
    /// Attempts that failed in a row. Slow ones would otherwise slip out of the policy's window and never end.
    failed_attempts: u32,
    /// Attempts and closes under way. The next attempt waits for them, since a peer may hold a port or a lock.
    unfinished: TaskTracker,
}

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl<C: Connection> Actor for LinkActor<C> {
    type Msg = Request<C>;
    type State = State<C>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Request<C>>, (): ()) -> Result<State<C>, ActorProcessingErr> {
        let mut state = State {
            link: self.clone(),
            myself,
            phase: Phase::Idle,
            generation: 0,
            timer: None,
            waiting: Vec::new(),
            wanted_at: Instant::now(),
            restarts: Restarts::default(),
            failed_attempts: 0,
            unfinished: TaskTracker::new(),
        };
        if self.options.eager {
            state.connect(BackendState::Starting);
        }
        Ok(state)
    }

    async fn handle(
        &self,
        _: ActorRef<Request<C>>,
        request: Request<C>,
        state: &mut State<C>,
    ) -> Result<(), ActorProcessingErr> {
        let now = state.generation;
        match request {
            Request::Acquire { start, caller } => state.acquire(start, caller),
            Request::Restart { generation, cause } if generation.is_none_or(|then| then == now) => state.restart(cause),
            Request::Connected(then, Ok(connection)) if then == now => state.ready(connection),
            Request::Connected(then, Err(error)) if then == now => state.attempt_failed(error),
            Request::Connected(_, Ok(unwanted)) => state.close(unwanted),
            Request::Lost(then, error) if then == now => state.lost(error),
            Request::Due(then) if then == now => state.due(),
            Request::Restart { .. } | Request::Connected(..) | Request::Lost(..) | Request::Due(_) => {}
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Request<C>>, state: &mut State<C>) -> Result<(), ActorProcessingErr> {
        state.fail_callers(&Error::shutting_down());
        state.disconnect(&Error::shutting_down());
        state.unfinished.close();
        state.unfinished.wait().await;
        Ok(())
    }
}

impl<C: Connection> State<C> {
    fn acquire(&mut self, start: bool, caller: Caller<C>) {
        if start {
            self.wanted_at = Instant::now();
        }
        match &self.phase {
            Phase::Ready { life, .. } => return caller.answer(Ok(Some(Lease(life.clone())))),
            _ if !start => return caller.answer(Ok(None)),
            Phase::Unavailable { error, until } if Instant::now() < *until => return caller.answer(Err(error.clone())),
            Phase::Idle | Phase::Unavailable { .. } => self.connect(BackendState::Starting),
            Phase::Connecting { .. } | Phase::BackingOff => {}
        }
        if self.waiting.len() == self.waiting.capacity() {
            self.waiting.retain(|caller| !caller.reply.is_closed());
        }
        self.waiting.push(caller);
    }

    fn connect(&mut self, shown: BackendState) {
        let abandoned = CancellationToken::new();
        self.enter(Phase::Connecting { _abandon: abandoned.clone().drop_guard() }, None);
        self.link.monitor.update(|status| status.state = shown);

        let (link, myself, generation) = (self.link.clone(), self.myself.clone(), self.generation);
        let earlier = std::mem::take(&mut self.unfinished);
        earlier.close();
        self.unfinished.spawn(async move {
            earlier.wait().await;
            if abandoned.is_cancelled() {
                return;
            }
            let (monitor, limit) = (link.monitor, link.options.handshake_timeout);
            let attempt = Attempt { monitor, started: Instant::now(), timeout: limit, abandoned };
            let who = name(&attempt.monitor);
            let connecting = catch_panic(&who, link.connector.connect(&attempt));
            let overdue = async {
                let _ = timeout(limit, attempt.abandoned.cancelled()).await;
                tokio::time::sleep(CLOSE_DEADLINE).await;
            };
            let result = tokio::select! {
                result = connecting => result,
                () = overdue => Err(attempt.too_slow("start")),
            };
            match result {
                Ok(connection) if attempt.abandoned.is_cancelled() => {
                    drop(timeout(CLOSE_DEADLINE, connection.close()).await)
                }
                result => drop(myself.send_message(Request::Connected(generation, result.map(Arc::new)))),
            }
        });
    }

    fn ready(&mut self, connection: Arc<C>) {
        let generation = self.generation + 1;
        let (ended, endings) = watch::channel(None);
        let watched = connection.clone();
        let watcher = spawn_reporting(&self.myself, async move { Ok(watched.lost().await) }, move |cause| {
            Request::Lost(generation, cause.unwrap_or_else(|panic| panic))
        });
        let life = Arc::new(Life {
            connection,
            generation,
            actor: self.myself.clone(),
            monitor: self.link.monitor.clone(),
            ended: endings,
            usage: Mutex::new(Usage { released: Instant::now(), proved: false }),
        });
        self.failed_attempts = 0;
        self.enter(Phase::Ready { life: life.clone(), ended, _watcher: watcher }, self.link.options.idle_timeout);
        self.link.monitor.update(|status| status.state = BackendState::Ready);
        self.waiting.drain(..).for_each(|caller| caller.answer(Ok(Some(Lease(life.clone())))));
    }

    fn attempt_failed(&mut self, error: Error) {
        self.failed_attempts = self.failed_attempts.saturating_add(1);
        self.note(&error);
        if !error.is_retryable() {
            return self.give_up(error, RECHECK_AFTER);
        }
        // A caller waits through quick failures, but not through one slow attempt after another.
        let patience = self.link.options.handshake_timeout;
        let slow = error.kind() == ErrorKind::Timeout;
        for caller in self.waiting.extract_if(.., |caller| slow || caller.since.elapsed() >= patience) {
            caller.answer(Err(error.clone()));
        }
        self.back_off(&error);
    }

    fn lost(&mut self, error: Error) {
        self.note(&error);
        // Health changes before the leases hear of it, so a caller who was told of a crash never reads "ready".
        self.link.monitor.update(|status| status.state = BackendState::Restarting);
        self.disconnect(&error);
        self.back_off(&error);
    }

    fn restart(&mut self, cause: Error) {
        self.note(&cause);
        self.link.monitor.update(|status| {
            status.restarts += 1;
            status.state = BackendState::Restarting;
        });
        self.disconnect(&cause);
        self.wanted_at = Instant::now();
        self.connect(BackendState::Restarting);
    }

    fn back_off(&mut self, error: &Error) {
        let (policy, jitter) = (&self.link.options.restart, fastrand::f64());
        let in_window = self.restarts.failed(policy, Instant::now(), jitter);
        match (in_window, policy.verdict(self.failed_attempts, jitter)) {
            (Verdict::Unavailable(wait), _) | (_, Verdict::Unavailable(wait)) => {
                let who = name(&self.link.monitor);
                let message = format!("{who} keeps failing, so it is tried only every {wait:?}. Last time: {error}");
                self.give_up(Reason::Unavailable.error(message), wait);
            }
            (Verdict::Restart(wait), Verdict::Restart(other)) => {
                self.enter(Phase::BackingOff, Some(wait.max(other)));
                self.link.monitor.update(|status| status.state = BackendState::Restarting);
            }
        }
    }

    fn give_up(&mut self, error: Error, fail_fast_for: Duration) {
        let retry_after = self.link.options.restart.retry_after;
        self.link.monitor.update(|status| status.state = BackendState::Unavailable);
        self.fail_callers(&error);
        self.enter(Phase::Unavailable { error, until: later(fail_fast_for.min(retry_after)) }, Some(retry_after));
    }

    fn due(&mut self) {
        let idle_timeout = self.link.options.idle_timeout.unwrap_or(Duration::MAX);
        match &self.phase {
            Phase::Ready { life, .. } => {
                let leased = Arc::strong_count(life) > 1;
                let idle_for = if leased { Duration::ZERO } else { lock(&life.usage).released.elapsed() };
                if idle_for < idle_timeout {
                    self.timer = Some(send_after(&self.myself, idle_timeout - idle_for, Request::Due(self.generation)));
                } else {
                    self.disconnect(&Error::shutting_down());
                    self.link.monitor.update(|status| status.state = BackendState::Idle);
                }
            }
            // Nobody has asked for a long time, so the next caller makes the next attempt.
            Phase::Unavailable { .. } if self.wanted_at.elapsed() >= idle_timeout => {}
            Phase::BackingOff | Phase::Unavailable { .. } => {
                self.link.monitor.update(|status| status.restarts += 1);
                self.connect(BackendState::Restarting);
            }
            Phase::Idle | Phase::Connecting { .. } => {}
        }
    }

    fn disconnect(&mut self, cause: &Error) {
        self.link.monitor.update(|status| status.pid = None);
        if let Phase::Ready { life, ended, .. } = self.enter(Phase::Idle, None) {
            ended.send_replace(Some(cause.clone()));
            if lock(&life.usage).proved {
                self.restarts.reset();
            }
            self.close(life.connection.clone());
        }
    }

    fn close(&self, connection: Arc<C>) {
        self.unfinished.spawn(async move { drop(timeout(CLOSE_DEADLINE, connection.close()).await) });
    }

    /// Makes the old phase's reports stale, and returns that phase.
    fn enter(&mut self, phase: Phase<C>, due_in: Option<Duration>) -> Phase<C> {
        self.generation += 1;
        self.timer = due_in.map(|delay| send_after(&self.myself, delay, Request::Due(self.generation)));
        std::mem::replace(&mut self.phase, phase)
    }

    fn note(&self, error: &Error) {
        tracing::warn!("{error}");
        self.link.monitor.update(|status| (status.pid, status.last_error) = (None, Some(error.to_string())));
    }

    fn fail_callers(&mut self, error: &Error) {
        self.waiting.drain(..).for_each(|caller| caller.answer(Err(error.clone())));
    }
}

fn later(delay: Duration) -> Instant {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    Instant::now() + delay.min(YEAR)
}
