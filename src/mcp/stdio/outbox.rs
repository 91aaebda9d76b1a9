//! What the transport shares with its writer task: the bytes not yet written, and the requests not yet answered.

use std::sync::{Arc, Mutex};

use callboard_actors::lock;
use foldhash::HashSet;
use rmcp::model::RequestId;
use serde::Serialize;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::Notify,
};
use tokio_util::sync::CancellationToken;

/// With this much unwritten, nothing more is read and no progress is sent.
const HIGH_WATER: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<State>,
    filled: Notify,
    eased: Notify,
    /// No more will be read: the input ended, the output broke, or the server is stopping.
    pub input_ended: CancellationToken,
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    unanswered: HashSet<RequestId>,
    closed: bool,
}

impl Outbox {
    pub fn push(&self, message: &impl Serialize) {
        let mut state = lock(&self.state);
        let start = state.bytes.len();
        if !state.closed && serde_json::to_writer(&mut state.bytes, message).is_ok() {
            state.bytes.push(b'\n');
        } else {
            state.bytes.truncate(start);
        }
        self.filled.notify_one();
    }

    /// Notes a request, and returns how many are now unanswered, or `None` if its id is in use.
    pub fn opened(&self, id: &RequestId) -> Option<usize> {
        let mut state = lock(&self.state);
        state.unanswered.insert(id.clone()).then(|| state.unanswered.len())
    }

    /// Notes that a request was answered or cancelled.
    pub fn settled(&self, id: &RequestId) {
        let mut state = lock(&self.state);
        if state.unanswered.remove(id) && state.unanswered.is_empty() {
            self.eased.notify_waiters();
        }
    }

    pub async fn has_room(&self) {
        self.until(|state| state.bytes.len() < HIGH_WATER).await;
    }

    pub async fn all_answered(&self) {
        self.until(|state| state.unanswered.is_empty()).await;
    }

    async fn until(&self, ready: impl Fn(&State) -> bool) {
        let done = |state: &State| state.closed || ready(state);
        loop {
            let eased = self.eased.notified();
            if done(&lock(&self.state)) {
                return;
            }
            eased.await;
        }
    }

    /// Lets the writer end once it has written what is here.
    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.filled.notify_one();
        self.eased.notify_waiters();
    }

    /// Writes whatever has gathered, in one system call where it can.
    pub async fn write_to(self: Arc<Self>, mut output: impl AsyncWrite + Unpin) {
        let mut batch = Vec::new();
        loop {
            self.filled.notified().await;
            let closed = {
                let mut state = lock(&self.state);
                std::mem::swap(&mut state.bytes, &mut batch);
                state.closed
            };
            self.eased.notify_waiters();
            let written = async { output.write_all(&batch).await.and(output.flush().await) }.await;
            if closed || written.is_err() {
                self.close();
                return self.input_ended.cancel();
            }
            batch.clear();
            batch.shrink_to(HIGH_WATER);
        }
    }
}
