//! The writes that can wait, such as streamed text. They keep to one beat and share its transaction, so that a thousand
//! turns cost the store no more commits than one.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{
    core::Core,
    store::{Applied, Command},
};
use crate::{SessionId, lock, millis};

/// About the most streamed text that a crash can lose.
const BEAT_MS: u64 = 100;
/// A turn that ends this soon has all its events in its last write.
const LEAST_WAIT_MS: u64 = 20;
/// How long the first write of a beat waits for the others.
const LINGER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Trickle(Mutex<Vec<Waiting>>);

struct Waiting {
    write: (SessionId, Command),
    reply: oneshot::Sender<Applied>,
}

impl Core {
    /// When to write what can wait.
    pub fn next_beat(&self) -> Instant {
        self.started + Duration::from_millis((millis(self.started.elapsed()) + LEAST_WAIT_MS).next_multiple_of(BEAT_MS))
    }

    /// Writes `command` with the others of this beat. With `None` it may or may not have been written, so it must be
    /// safe to repeat.
    pub(super) async fn write_on_beat(self: &Arc<Self>, session: &SessionId, command: Command) -> Option<Applied> {
        let (reply, answer) = oneshot::channel();
        {
            let mut waiting = lock(&self.trickle.0);
            if waiting.is_empty() {
                tokio::spawn(self.clone().write_beat());
            }
            waiting.push(Waiting { write: (session.clone(), command), reply });
        }
        answer.await.ok()
    }

    async fn write_beat(self: Arc<Self>) {
        sleep(LINGER).await;
        let waiting = std::mem::take(&mut *lock(&self.trickle.0));
        let (writes, replies): (Vec<_>, Vec<_>) =
            waiting.into_iter().map(|Waiting { write, reply }| (write, reply)).unzip();
        for (applied, reply) in self.store.write_together(writes).await.into_iter().zip(replies) {
            if let Some(applied) = applied {
                let _ = reply.send(applied);
            }
        }
    }
}
