//! Delivers the notices that sessions owe, in a supervised task. Each receiver has a courier of its own, so a slow one
//! holds up no other, and no turn waits for any.
//!
//! A courier keeps nothing that matters. Each attempt is recorded in the store before it is made, which lets one
//! process alone make it, and bounds the attempts of all processes together.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;
use tokio::{sync::Notify, time::timeout};

use super::{
    core::Core,
    store::{Command, Owed, Posting, Session},
};
use crate::{
    BackendKind, BackendState, BackendStatus, Error, Result, SessionId, Subscription, lock, millis, now_ms,
    supervision::catch_panic,
};

/// The waits after each failed attempt but the last.
const RETRY_MS: [u64; 8] = [500, 1000, 2000, 8000, 30_000, 120_000, 600_000, 3_600_000];
/// How long others leave a notice to a sender that lives. It is above any receiver's own deadline.
const SENDING_MS: u64 = 60_000;
/// A notice for a receiver that no process has any more is dropped when it is this long overdue.
const FORGOTTEN_MS: u64 = 7 * 86_400_000;
/// How often the store is asked for what other processes left.
const POLL: Duration = Duration::from_secs(1);
/// How long a process that is stopping goes on delivering. The next one sends the rest.
const LAST_ROUNDS: Duration = Duration::from_millis(2500);
/// Sessions looked at in one round, and served at once.
const ROUND: usize = 256;
const AT_ONCE: usize = 8;

/// A command or a webhook.
#[doc(hidden)]
#[async_trait]
pub trait Receiver: Send + Sync + 'static {
    /// Hands over one event, within a deadline of its own. An error holds no secret.
    async fn receive(&self, event: &Value) -> Result<()>;
}

pub(crate) struct Courier {
    pub subscription: Subscription,
    receiver: Box<dyn Receiver>,
    status: Mutex<BackendStatus>,
    /// Sessions in which this process has stored a notice. A store of the first format has no index to find them by.
    fresh: Mutex<HashSet<SessionId>>,
    news: Notify,
    on_round: tokio::sync::Mutex<()>,
}

pub(super) async fn keep_delivering(core: Arc<Core>) -> Error {
    let rounds = async |courier: &Courier| loop {
        let wait = courier.round(&core).await.map_or(POLL, |due| due.min(POLL));
        let _ = timeout(wait, courier.news.notified()).await;
    };
    let _: Vec<()> = join_all(core.settings.couriers.iter().map(rounds)).await;
    Error::internal("it has no receiver")
}

/// Delivers what can be delivered shortly.
pub(super) async fn deliver_last(core: &Arc<Core>) {
    let started = tokio::time::Instant::now();
    let rounds = async |courier: &Courier| {
        while let Some(wait) = courier.round(core).await.filter(|wait| started.elapsed() + *wait < LAST_ROUNDS) {
            tokio::time::sleep(wait).await;
        }
    };
    let _ = timeout(LAST_ROUNDS, join_all(core.settings.couriers.iter().map(rounds))).await;
}

impl Courier {
    pub fn new(id: String, subscription: Subscription, receiver: Box<dyn Receiver>) -> Self {
        let (kind, state) = (BackendKind::Receiver, BackendState::Ready);
        let (instance, restarts, queued, pid, last_error) = Default::default();
        let status = Mutex::new(BackendStatus { kind, id, instance, state, restarts, queued, pid, last_error });
        let (fresh, news, on_round) = Default::default();
        Self { subscription, receiver, status, fresh, news, on_round }
    }

    pub fn status(&self) -> BackendStatus {
        lock(&self.status).clone()
    }

    /// Hears of a session that this process has written to.
    pub fn notice(&self, session: &Session) {
        if session.state.owed.iter().any(|owed| owed.to == self.subscription.to && owed.attempts == 0) {
            let mut fresh = lock(&self.fresh);
            if fresh.len() < ROUND {
                fresh.insert(session.info.id.clone());
            }
            self.news.notify_one();
        }
    }

    /// Sends what is due, and says how long it is until more will be.
    async fn round(&self, core: &Arc<Core>) -> Option<Duration> {
        let _alone = self.on_round.lock().await;
        let mut sessions = core.store.owing(ROUND).await.unwrap_or_default();
        let fresh = std::mem::take(&mut *lock(&self.fresh));
        for id in fresh {
            if sessions.iter().all(|session| session.info.id != id) {
                sessions.extend(core.store.session(&id).await.ok().flatten());
            }
        }
        let all = sessions.iter().flat_map(|session| &session.state.owed);
        lock(&self.status).queued = all.filter(|owed| owed.to == self.subscription.to).count();
        let serving: Vec<_> = sessions.iter().map(|session| self.serve(core, session)).collect();
        let waits: Vec<_> = stream::iter(serving).buffer_unordered(AT_ONCE).collect().await;
        waits.into_iter().flatten().min()
    }

    async fn serve(&self, core: &Arc<Core>, session: &Session) -> Option<Duration> {
        let mut waits = Vec::new();
        for owed in &session.state.owed {
            match self.attend(core, &session.info.id, owed).await {
                Ok(wait) => waits.extend(wait),
                Err(error) => tracing::debug!(%error, "a notice is left for the next round"),
            }
        }
        waits.into_iter().min()
    }

    /// Sends one notice if it is due, and gives the wait until its next attempt, if it needs one.
    async fn attend(&self, core: &Arc<Core>, session: &SessionId, owed: &Owed) -> Result<Option<Duration>> {
        let post = |owed: &Owed, posting| core.write(session, Command::Post(Box::new(owed.clone()), posting));
        if owed.to != self.subscription.to {
            if now_ms() > owed.due_at + FORGOTTEN_MS {
                post(owed, Posting::Over).await?;
            }
            return Ok(None);
        }
        let early = Duration::from_millis(owed.due_at.saturating_sub(now_ms()));
        match &owed.sender {
            _ if early.is_zero() || owed.attempts == 0 => {}
            None => return Ok(Some(early)),
            // If it is this node, an earlier round was dropped or could not record its end.
            Some(sender) if sender == core.store.node() || !core.store.lives(sender).await? => {}
            Some(_) => return Ok(None),
        }
        if owed.attempts as usize > RETRY_MS.len() {
            return post(owed, Posting::Over).await.map(|_| None);
        }
        if !post(owed, Posting::Begun(SENDING_MS)).await?.changed {
            return Ok(None);
        }
        let sent = catch_panic("a receiver", self.receiver.receive(&owed.event)).await;
        let retry = RETRY_MS.get(owed.attempts as usize).filter(|_| sent.is_err()).map(|ms| Duration::from_millis(*ms));
        self.record(sent, retry.is_some());
        let begun = Owed { attempts: owed.attempts + 1, ..owed.clone() };
        post(&begun, retry.map_or(Posting::Over, |wait| Posting::Failed(millis(wait)))).await?;
        Ok(retry)
    }

    fn record(&self, sent: Result<()>, is_retried: bool) {
        let mut status = lock(&self.status);
        status.queued = status.queued.saturating_sub((!is_retried).into());
        status.state = if sent.is_ok() { BackendState::Ready } else { BackendState::Unavailable };
        if let Err(error) = sent {
            let then = if is_retried { "it will be sent again" } else { "it is given up" };
            tracing::warn!("{} did not get a notice, and {then}: {error}", status.id);
            status.last_error = Some(format!("a notice failed, and {then}: {error}"));
        }
    }
}
