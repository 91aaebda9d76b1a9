//! A worker as an [`Agent`].
//!
//! A turn runs in a task of its own, because stopping it takes longer than the session waits: the worker is told,
//! gets `limits.cancelGraceMs` to obey, and is restarted if it does not. The session's next turn waits for that task,
//! so nothing that the worker still says about the old turn can reach the new one.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::future::try_join_all;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    WorkerSpec, crashed,
    crews::{Crew, Crews},
    exchange::Exchange,
    opening::{self, Memo},
};
use crate::{
    Agent, AgentStatus, Error, Footing, Offers, Reply, Result, RuntimeParams, SessionId, SessionInfo, Turn, lock,
    rules::Policy,
    supervision::{Children, catch_panic},
};

pub(crate) struct WorkerAgent {
    spec: Arc<WorkerSpec>,
    crews: Crews,
    running: Arc<Running>,
}

type Running = Mutex<HashMap<SessionId, Progress>>;

#[derive(Clone, Default)]
struct Progress {
    /// The turn has its receipt.
    reported: CancellationToken,
    /// The worker is done with the turn.
    finished: CancellationToken,
}

/// A session's place on an instance, for the length of one task.
struct Slot {
    running: Arc<Running>,
    session: SessionId,
    crew: Arc<Crew>,
    instance: usize,
    progress: Progress,
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.running).remove(&self.session);
        lock(&self.crew.running)[self.instance] -= 1;
        self.progress.reported.cancel();
        self.progress.finished.cancel();
    }
}

impl WorkerAgent {
    /// `policy` is that of a session which names no folder and narrows nothing.
    pub fn start(supervisor: &Children, spec: WorkerSpec, policy: &Policy) -> Self {
        let spec = Arc::new(spec);
        Self { crews: Crews::start(supervisor, spec.clone(), policy), spec, running: Arc::default() }
    }

    pub async fn stop(&self) {
        self.crews.stop().await;
    }

    /// Replaces all its processes, or `only` the one of that number.
    pub async fn restart(&self, only: Option<usize>) -> Result<()> {
        let (id, mut instances) = (&self.spec.id, self.crews.instances());
        // Health gives no number to a worker's sole process, which is its first.
        instances.retain(|instance| only.is_none_or(|only| instance.link.status().instance.unwrap_or(0) == only));
        if let Some(number) = only.filter(|_| instances.is_empty()) {
            return Err(Error::invalid(format!("worker {id:?} has no instance {number}; health lists those it has")));
        }
        let cause = crashed(format!("worker {id:?} was restarted on request"));
        try_join_all(instances.iter().map(|instance| instance.link.restart(cause.clone()))).await.map(drop)
    }

    /// Does all that a turn does before its prompt, and gives the warnings that the turn would have.
    pub async fn check(&self) -> Result<Vec<String>> {
        let session = SessionInfo::trial(&self.spec.id);
        let (lease, params) = (self.crews.first.instances[0].link.acquire().await?, RuntimeParams::default());
        let trial = async {
            let remote =
                opening::within(&self.spec, &lease, "open a session", lease.wire.open(&session, &params)).await?;
            let configuring = lease.wire.configure(&remote, &params);
            let applied = opening::within(&self.spec, &lease, "apply its settings", configuring).await;
            lease.release(&remote).await;
            applied
        };
        match trial.await {
            Ok(applied) => Ok(applied.warnings),
            Err(fault) => Err(opening::cause_of(fault, &lease).await),
        }
    }

    fn progress(&self, session: &SessionId) -> Option<Progress> {
        lock(&self.running).get(session).cloned()
    }

    async fn outwait(&self, session: &SessionId) {
        while let Some(earlier) = self.progress(session) {
            earlier.finished.cancelled().await;
        }
    }

    /// Keeps a session on its instance while that works, and otherwise picks the one with the least to do.
    fn place(&self, session: &SessionId, crew: Arc<Crew>, home: Option<usize>) -> Slot {
        let mut running = lock(&crew.running);
        let burden = |index: &usize| {
            let instance = &crew.instances[*index];
            (instance.is_unavailable(), Some(*index) != home, running[*index], instance.idle_sessions())
        };
        let instance = (0..crew.instances.len()).min_by_key(burden).unwrap_or(0);
        running[instance] += 1;
        drop(running);
        let progress = Progress::default();
        lock(&self.running).insert(session.clone(), progress.clone());
        Slot { running: self.running.clone(), session: session.clone(), crew, instance, progress }
    }
}

#[async_trait]
impl Agent for WorkerAgent {
    fn id(&self) -> &str {
        &self.spec.id
    }

    fn capabilities(&self) -> Vec<String> {
        self.spec.capabilities.clone()
    }

    fn description(&self) -> Option<String> {
        self.spec.description.clone()
    }

    fn offers(&self) -> Offers {
        self.spec.dialer.offers()
    }

    fn stays_on_machine(&self) -> bool {
        true
    }

    fn says_when_it_begins(&self) -> bool {
        true
    }

    fn prefers_background(&self) -> bool {
        self.spec.background
    }

    fn footing(&self) -> Footing {
        self.spec.footing()
    }

    fn status(&self) -> AgentStatus {
        if self.crews.first.instances.iter().all(|instance| instance.is_unavailable()) {
            AgentStatus::Unavailable
        } else if lock(&self.running).values().all(|progress| progress.reported.is_cancelled()) {
            AgentStatus::Ready
        } else {
            AgentStatus::Busy
        }
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        self.outwait(&turn.session().id).await;
        let memo = Memo::recall(&turn).await?;
        let crew = self.crews.under(&turn.policy())?;
        let slot = self.place(&turn.session().id, crew, memo.as_ref().map(|memo| memo.instance));
        let (answer, answered) = oneshot::channel();
        let cancelled = CancellationToken::new();
        let _cancel_on_drop = cancelled.clone().drop_guard();
        let exchange = Exchange {
            spec: self.spec.clone(),
            link: slot.crew.instances[slot.instance].link.clone(),
            instance: slot.instance,
            turn,
            cancelled,
            answer: Some((answer, slot.progress.reported.clone().drop_guard())),
        };
        let task = async move {
            let _slot = slot;
            let run = async {
                exchange.run(memo).await;
                Ok(())
            };
            catch_panic("a worker's turn", run).await
        };
        let task = tokio::spawn(task.in_current_span());
        match answered.await {
            Ok(result) => result,
            Err(_) => Err(task.await.ok().and_then(Result::err).unwrap_or_else(Error::shutting_down)),
        }
    }

    async fn cancel(&self, turn: &Turn) {
        if let Some(progress) = self.progress(&turn.session().id) {
            progress.reported.cancelled().await;
        }
    }

    async fn close_session(&self, session: &SessionInfo) {
        self.outwait(&session.id).await;
        for instance in self.crews.instances() {
            if let Some(lease) = instance.link.current().await
                && let Some(open) = lease.take(&session.id)
            {
                lease.release(&open.remote).await;
            }
        }
        self.crews.thin();
    }
}
