//! JSON-RPC 2.0, one message a line, in both directions. Workers and the ACP server share it.

mod frame;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use callboard_actors::lock;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
};
use tokio_util::sync::CancellationToken;

use self::frame::Frame;
pub(crate) use self::frame::{Incoming, MAX_LINE_BYTES};

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;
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
    /// The request could not be written.
    Unsent,
    /// The connection ended with no answer.
    Gone,
    Refused(Refusal),
}

type Answer = Result<Value, Refusal>;

struct Outgoing {
    line: Vec<u8>,
    written: Option<oneshot::Sender<()>>,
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
    /// `None` once no answer can come.
    open: Option<HashMap<u64, oneshot::Sender<Answer>>>,
}

/// The receiving half. Calls get their answers only while it is read, and fail when it is dropped.
pub(crate) struct Inbox {
    reader: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    calls: Arc<Mutex<Calls>>,
}

pub(crate) fn connect(
    reader: impl AsyncRead + Send + Unpin + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> (Peer, Inbox) {
    let (outbox, queue) = mpsc::channel(OUTBOX);
    let calls = Arc::new(Mutex::new(Calls { next_id: FIRST_ID, open: Some(HashMap::new()) }));
    let hung_up = CancellationToken::new();
    tokio::spawn(hung_up.clone().run_until_cancelled_owned(write_all(queue, writer)));
    let reader = BufReader::with_capacity(64 * 1024, Box::new(reader) as Box<_>);
    (Peer { outbox, calls: calls.clone(), hung_up }, Inbox { reader, calls })
}

async fn write_all(mut queue: mpsc::Receiver<Outgoing>, mut writer: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    while let Some(Outgoing { line, written }) = queue.recv().await {
        writer.write_all(&line).await?;
        writer.flush().await?;
        if let Some(written) = written {
            let _ = written.send(());
        }
    }
    Ok(())
}

impl Peer {
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, CallError> {
        let (reply, mut answer) = oneshot::channel();
        let call = {
            let mut calls = lock(&self.calls);
            let id = calls.next_id;
            calls.next_id += 1;
            calls.open.as_mut().ok_or(CallError::Unsent)?.insert(id, reply);
            OpenCall { id, calls: &self.calls }
        };
        let request = json!({"jsonrpc": "2.0", "id": call.id, "method": method, "params": params});
        let answer = tokio::select! {
            biased;
            written = self.write(request) => if written { answer.await } else { return Err(CallError::Unsent) },
            answer = &mut answer => answer,
        };
        answer.map_err(|_| CallError::Gone)?.map_err(CallError::Refused)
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

    /// Waits until nothing more can be written.
    pub async fn unwritable(&self) {
        self.outbox.closed().await;
    }

    async fn write(&self, message: Value) -> bool {
        let (written, done) = oneshot::channel();
        let outgoing = Outgoing { line: line(&message), written: Some(written) };
        drop(message);
        self.outbox.send(outgoing).await.is_ok() && done.await.is_ok()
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
    calls: &'a Mutex<Calls>,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if let Some(open) = &mut lock(self.calls).open {
            open.remove(&self.id);
        }
    }
}

impl Inbox {
    /// The next thing that is not an answer, or `None` at the end of input. It must not be cancelled and called again.
    pub async fn next(&mut self) -> Option<Incoming> {
        loop {
            match frame::read(&mut self.reader, MAX_LINE_BYTES).await? {
                Frame::Incoming(incoming) => return Some(incoming),
                Frame::Answer(id, answer) => {
                    let caller = id.and_then(|id| lock(&self.calls).open.as_mut()?.remove(&id));
                    if let Some(caller) = caller {
                        let _ = caller.send(answer);
                    }
                }
            }
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        lock(&self.calls).open = None;
    }
}
