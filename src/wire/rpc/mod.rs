//! JSON-RPC 2.0, one message a line, in both directions. Workers, hosted servers and the ACP server share it.

pub(crate) mod frame;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use callboard_actors::lock;
use futures::{FutureExt, StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
};
use tokio_util::sync::CancellationToken;

use self::frame::Frame;
pub(crate) use self::frame::{Incoming, MAX_LINE_BYTES};

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INVALID_PARAMS: i64 = -32602;
pub(crate) const INTERNAL_ERROR: i64 = -32603;

/// Messages that wait to be written. Past it senders wait too.
const OUTBOX: usize = 256;
/// Far from the ids that peers give their own requests, so that one of our answers, quoted in a log line, is never
/// taken for an answer to us.
const FIRST_ID: u64 = 1_000_001;

/// A JSON-RPC error object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Refusal {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl Refusal {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: Value::Null }
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::new(METHOD_NOT_FOUND, format!("Callboard has no method {:?}", callboard_actors::headline(method, 80)))
    }
}

#[derive(Debug)]
pub(crate) enum CallError {
    /// The request could not be written, or was never read.
    Unsent,
    /// The connection ended with no answer.
    Gone,
    Refused(Refusal),
}

pub(crate) type Answer = Result<Value, Refusal>;

struct Outgoing {
    line: Vec<u8>,
    /// Is told where the message ends in all that was written.
    written: Option<oneshot::Sender<u64>>,
}

/// The sending half of a connection.
#[derive(Clone)]
pub(crate) struct Peer {
    outbox: mpsc::Sender<Outgoing>,
    calls: Arc<Mutex<Calls>>,
    hung_up: CancellationToken,
}

struct Calls {
    next_id: u64,
    open: HashMap<u64, oneshot::Sender<Answer>>,
    refused: bool,
    /// Bytes written, counted before the write so that it is never too low.
    sent: u64,
    /// The most that the other side had read when it went away.
    read: u64,
}

/// The receiving half. Calls get their answers only while it is read, and fail when it is dropped.
pub(crate) struct Inbox {
    /// Everything that comes, for a reader that pairs answers with calls by itself.
    pub frames: BoxStream<'static, Frame>,
    calls: Arc<Mutex<Calls>>,
}

pub(crate) fn connect(
    reader: impl AsyncRead + Send + Unpin + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> (Peer, Inbox) {
    let (outbox, queue) = mpsc::channel(OUTBOX);
    let calls = Arc::new(Mutex::new(Calls {
        next_id: FIRST_ID,
        open: HashMap::new(),
        refused: false,
        sent: 0,
        read: u64::MAX,
    }));
    let hung_up = CancellationToken::new();
    tokio::spawn(hung_up.clone().run_until_cancelled_owned(write_all(queue, writer, calls.clone())));
    let frames = frame::read(reader, MAX_LINE_BYTES).boxed();
    (Peer { outbox, calls: calls.clone(), hung_up }, Inbox { frames, calls })
}

async fn write_all(
    mut queue: mpsc::Receiver<Outgoing>,
    mut writer: impl AsyncWrite + Unpin,
    calls: Arc<Mutex<Calls>>,
) -> std::io::Result<()> {
    while let Some(Outgoing { line, written }) = queue.recv().await {
        lock(&calls).sent += line.len() as u64;
        writer.write_all(&line).await?;
        writer.flush().await?;
        if let Some(written) = written {
            let _ = written.send(lock(&calls).sent - 1);
        }
    }
    Ok(())
}

impl Peer {
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, CallError> {
        self.request(method, params, false).await
    }

    /// As [`Peer::call`], but giving up sends ACP's `$/cancel_request`, so that the other side can close its dialog.
    pub async fn call_or_withdraw(&self, method: &str, params: Value) -> Result<Value, CallError> {
        self.request(method, params, true).await
    }

    async fn request(&self, method: &str, params: Value, withdraws: bool) -> Result<Value, CallError> {
        let (reply, mut answer) = oneshot::channel();
        let call = {
            let mut calls = lock(&self.calls);
            if calls.refused {
                return Err(CallError::Unsent);
            }
            let id = calls.next_id;
            calls.next_id += 1;
            calls.open.insert(id, reply);
            OpenCall { id, peer: self, withdraws }
        };
        let request = json!({"jsonrpc": "2.0", "id": call.id, "method": method, "params": params});
        let mut writing = std::pin::pin!(self.write(request));
        let (answer, end) = tokio::select! {
            biased;
            end = &mut writing => {
                let end = end.ok_or(CallError::Unsent)?;
                (answer.await, end)
            }
            answer = &mut answer => {
                // A write that is still under way ends no earlier than this. One that has just finished says where.
                let so_far = lock(&self.calls).sent.saturating_sub(1);
                (answer, writing.now_or_never().flatten().unwrap_or(so_far))
            }
        };
        match answer {
            Ok(answer) => answer.map_err(CallError::Refused),
            Err(_) if lock(&self.calls).read < end => Err(CallError::Unsent),
            Err(_) => Err(CallError::Gone),
        }
    }

    /// Returns once the notification is queued.
    pub async fn notify(&self, method: &str, params: Value) {
        let line = line(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
        let _ = self.outbox.send(Outgoing { line, written: None }).await;
    }

    /// Returns once the answer is written.
    pub async fn answer(&self, id: Value, answer: Answer) {
        self.write(response(id, answer)).await;
    }

    /// Answers without waiting, for the task that reads. If that task waited on a peer which is itself blocked
    /// writing, neither would move again; so a peer that has stopped reading loses this answer.
    pub fn answer_now(&self, id: Value, answer: Answer) {
        let _ = self.outbox.try_send(Outgoing { line: line(&response(id, answer)), written: None });
    }

    /// Closes the writing end, even in the middle of a message.
    pub fn hang_up(&self) {
        self.hung_up.cancel();
    }

    /// Makes new calls fail as unsent. Those already made can still be answered.
    pub fn refuse_calls(&self) {
        lock(&self.calls).refused = true;
    }

    /// Waits until nothing more can be written.
    pub async fn unwritable(&self) {
        self.outbox.closed().await;
    }

    /// Returns once `message` is written, with where it ends. One task writes, so giving up never leaves half a line.
    pub async fn write(&self, message: Value) -> Option<u64> {
        let (written, done) = oneshot::channel();
        let outgoing = Outgoing { line: line(&message), written: Some(written) };
        drop(message);
        self.outbox.send(outgoing).await.ok()?;
        done.await.ok()
    }
}

fn response(id: Value, answer: Answer) -> Value {
    match answer {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(refusal) => json!({"jsonrpc": "2.0", "id": id, "error": refusal}),
    }
}

fn line(message: &Value) -> Vec<u8> {
    (message.to_string() + "\n").into_bytes()
}

/// Forgets a call whose caller has gone.
struct OpenCall<'a> {
    id: u64,
    peer: &'a Peer,
    withdraws: bool,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        let is_unanswered = lock(&self.peer.calls).open.remove(&self.id).is_some();
        if is_unanswered && self.withdraws {
            let notice = json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": self.id}});
            let _ = self.peer.outbox.try_send(Outgoing { line: line(&notice), written: None });
        }
    }
}

impl Inbox {
    /// The next thing that is not an answer, or `None` at the end of input.
    pub async fn next(&mut self) -> Option<Incoming> {
        loop {
            match self.frames.next().await? {
                Frame::Incoming(incoming) => return Some(incoming),
                Frame::Answer(id, answer) => {
                    let caller = id.and_then(|id| lock(&self.calls).open.remove(&id));
                    if let Some(caller) = caller {
                        let _ = caller.send(answer);
                    }
                }
            }
        }
    }

    /// Fails the open calls, knowing that the other side left the last `unread` bytes of ours untouched.
    pub fn end(self, unread: u64) {
        let mut calls = lock(&self.calls);
        calls.read = calls.sent.saturating_sub(unread);
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let mut calls = lock(&self.calls);
        calls.refused = true;
        calls.open.clear();
    }
}
