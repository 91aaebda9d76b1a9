//! The way to one worker: its process, its stdio or TCP connection, and the task that reads from it.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use callboard_actors::{
    Error, Reason, Result,
    link::{Attempt, Fault},
    lock,
    rules::Policy,
    supervision::Task,
    worker::crashed,
};
use futures::future::OptionFuture;
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::{
    process::{self, Process, Spawned, Unread},
    wire::{
        Secrets,
        rpc::{self, CallError, Inbox, Incoming, MAX_LINE_BYTES, Peer, Refusal},
    },
};

/// The exit and the end of output come in either order, and the first waits this long for the second.
const SETTLE: Duration = Duration::from_secs(1);
const DIAL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_ERROR_CHARS: usize = 2000;

/// Takes what a worker sends unasked.
pub(super) trait Listener: Send + Sync + 'static {
    fn request(&self, peer: &Peer, id: Value, method: &str, _params: Value) -> impl Future<Output = ()> + Send {
        peer.answer_now(id, Err(Refusal::unknown_method(method)));
        async {}
    }

    fn notification(&self, _method: &str, _params: Value) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// A notification could not be read.
    fn missed(&self, _why: String) -> impl Future<Output = ()> + Send {
        async {}
    }
}

impl Listener for () {}

pub(super) struct Channel {
    /// The worker's name in the configuration.
    pub id: String,
    pub peer: Peer,
    shared: Arc<Shared>,
    read_ended: CancellationToken,
    _reader: Task,
}

/// What the channel shares with the task that reads.
struct Shared {
    id: String,
    peer: Peer,
    process: Option<Process>,
    unread: Mutex<Option<Unread>>,
    /// Why reading was given up.
    violation: OnceLock<Error>,
}

impl Channel {
    pub async fn open(
        worker: &Worker,
        policy: &Policy,
        attempt: &Attempt,
        listener: Arc<impl Listener>,
    ) -> Result<Self> {
        let id = worker.id.clone();
        let (who, setting, is_stdio) =
            (format!("worker {id:?}"), format!("workers.{id}"), worker.tcp_address().is_none());
        let spawned = match attempt.within("get its sandbox", worker.program(policy)).await? {
            Some(program) => Some(process::spawn_counting(&program, &who, &setting, is_stdio).await?),
            None => None,
        };
        spawned.iter().for_each(|spawned| attempt.set_pid(spawned.process.pid));
        let (process, unread, (peer, inbox)) = match (spawned, worker.tcp_address()) {
            (Some(Spawned { process, stdin, unread, stdout }), None) => {
                (Some(process), unread, rpc::connect(stdout, stdin))
            }
            (Some(Spawned { process, stdin, mut stdout, .. }), Some(address)) => {
                // Many servers leave when stdin closes, so it stays open for as long as stdout does.
                tokio::spawn(async move { (tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await, stdin) });
                let stage = format!("listen on {}:{}", address.0, address.1);
                match attempt.within(&stage, dial_until_listening(&id, address, &process)).await {
                    Ok(halves) => (Some(process), None, halves),
                    Err(error) => {
                        let error = error.map_message(|message| process.with_stderr(message));
                        process.stop().await;
                        return Err(error);
                    }
                }
            }
            (None, Some(address)) => (None, None, attempt.within("accept a connection", dial(&id, address)).await?),
            (None, None) => return Err(Error::config(format!("worker {id:?} has no command"))),
        };

        let shared = Arc::new(Shared {
            id: id.clone(),
            peer: peer.clone(),
            process,
            unread: unread.into(),
            violation: OnceLock::new(),
        });
        let read_ended = CancellationToken::new();
        let (reader, on_end) = (shared.clone(), read_ended.clone().drop_guard());
        let reader = Task::new(tokio::spawn(async move {
            let _on_end = on_end;
            reader.read(inbox, &*listener).await;
        }));
        Ok(Self { id, peer, shared, read_ended, _reader: reader })
    }

    /// Makes a call, and leaves the meaning of a refusal to `explain`.
    pub async fn call(
        &self,
        method: &str,
        params: Value,
        explain: impl FnOnce(Refusal) -> Error,
    ) -> Result<Value, Fault> {
        self.peer.call(method, params).await.map_err(|error| match error {
            CallError::Unsent => Fault::Unsent,
            CallError::Gone => Fault::Gone,
            CallError::Refused(refusal) => Fault::Failed(explain(refusal)),
        })
    }

    /// A refusal as the worker's own error.
    pub fn refused(&self, method: &str, refusal: &Refusal) -> Error {
        let message = format!("worker {:?} failed at {method}: {}", self.id, self.words_of(refusal));
        if refusal.code == rpc::PARSE_ERROR {
            return Reason::BadResponse.error(message);
        }
        // Gemini CLI passes on its model's HTTP status as the code.
        Error::agent(message).retryable(matches!(refusal.code, 429 | 500..=599) || refusal.data["retryable"] == true)
    }

    /// Agents often say only "Internal error", and put the cause in `data`.
    pub fn words_of(&self, refusal: &Refusal) -> String {
        let Refusal { code, message, data } = refusal;
        // Another Callboard's `data` only classifies its message.
        let whole = Some(data).filter(|data| !data["retryable"].is_boolean());
        let detail = [&data["details"], &data["message"]].into_iter().chain(whole).find(|detail| !detail.is_null());
        let words = match detail.map(|detail| detail.as_str().map_or_else(|| detail.to_string(), str::to_owned)) {
            Some(detail) if !message.contains(&detail) => format!("{message}: {detail} (code {code})"),
            _ => format!("{message} (code {code})"),
        };
        let process = self.shared.process.as_ref();
        process.map_or(&Secrets::default(), |process| &process.secrets).quote(&words, MAX_ERROR_CHARS)
    }

    /// Keeps `secrets` out of whatever the worker says from now on in an error or on stderr.
    pub fn hide(&self, secrets: impl Iterator<Item = String>) {
        if let Some(process) = &self.shared.process {
            process.secrets.add(secrets, Secrets::SUSPECT_BYTES);
        }
    }

    /// The session's id in an answer to `session/new`.
    pub fn session_id(&self, answer: &Value) -> Result<String, Fault> {
        let missing = || {
            let message = format!("worker {:?} answered session/new without a sessionId", self.id);
            Fault::Failed(Reason::BadResponse.error(message))
        };
        answer["sessionId"].as_str().map(str::to_owned).ok_or_else(missing)
    }

    pub fn with_stderr(&self, message: &str) -> String {
        self.shared.process.as_ref().map_or_else(|| message.to_owned(), |process| process.with_stderr(message))
    }

    pub async fn lost(&self) -> Error {
        let process = self.shared.process.as_ref();
        tokio::select! {
            Some(_) = OptionFuture::from(process.map(Process::gone)) => {}
            () = self.read_ended.cancelled() => {}
            () = self.peer.unwritable() => {}
        }
        if let Some(violation) = self.shared.violation.get() {
            return violation.clone();
        }
        // From here a prompt fails as unsent, and so waits for the restart, even if a descendant holds the pipe.
        self.peer.refuse_calls();
        let exit = timeout(SETTLE, OptionFuture::from(process.map(Process::exited)));
        let exit = tokio::join!(exit, timeout(SETTLE, self.read_ended.cancelled())).0.ok().flatten();
        let how = exit.map_or_else(|| "closed its connection".to_owned(), |exit| format!("exited ({exit})"));
        crashed(self.with_stderr(&format!("worker {:?} {how}", self.id)))
    }

    pub async fn close(&self) {
        self.peer.hang_up();
        // It is a second handle on stdin, which would keep the worker from seeing the end of its input.
        lock(&self.shared.unread).take();
        if let Some(process) = &self.shared.process {
            process.stop().await;
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.peer.hang_up();
    }
}

impl Shared {
    async fn read(&self, mut inbox: Inbox, listener: &impl Listener) {
        let too_long = || {
            format!(
                "worker {:?} sent a message longer than {} MiB or with too many values",
                self.id,
                MAX_LINE_BYTES >> 20
            )
        };
        let is_update = |head: &str| head.starts_with('{') && head.contains("\"session/update\"");
        while let Some(incoming) = inbox.next().await {
            match incoming {
                Incoming::Request { id, method, params } => listener.request(&self.peer, id, &method, params).await,
                Incoming::Notification { method, params } => listener.notification(&method, params).await,
                Incoming::Oversize(head) if is_update(&head) => {
                    listener.missed(too_long() + ", which was skipped").await
                }
                // It may be an answer or a question that somebody waits for, and there is no telling who.
                Incoming::Oversize(head) if head.starts_with('{') => {
                    let _ = self.violation.set(Error::too_large(too_long() + ", so it was restarted"));
                    return;
                }
                Incoming::Noise(head) | Incoming::Oversize(head) => {
                    self.process.iter().for_each(|process| process.note_stdout(&head));
                    if is_update(&head) {
                        listener.missed(format!("worker {:?} sent an update that is not valid JSON", self.id)).await;
                    }
                }
            }
        }
        let unread = lock(&self.unread).take();
        inbox.end(OptionFuture::from(unread.map(Unread::bytes)).await.unwrap_or(0));
    }
}

async fn dial(id: &str, (host, port): (&str, u16)) -> Result<(Peer, Inbox)> {
    let stream = TcpStream::connect((host, port)).await.map_err(|error| {
        let message = format!(
            "worker {id:?} could not be reached at {host}:{port}: {error}; start it or correct workers.{id}.workerTcpPort"
        );
        Reason::Unreachable.error(message)
    })?;
    let _ = stream.set_nodelay(true);
    let (reader, writer) = stream.into_split();
    Ok(rpc::connect(reader, writer))
}

async fn dial_until_listening(id: &str, address: (&str, u16), process: &Process) -> Result<(Peer, Inbox)> {
    let dialling = async {
        loop {
            if let Ok(halves) = dial(id, address).await {
                return halves;
            }
            tokio::time::sleep(DIAL_INTERVAL).await;
        }
    };
    tokio::select! {
        halves = dialling => Ok(halves),
        exit = process.exited() => Err(crashed(format!("worker {id:?} exited ({exit}) before it listened"))),
    }
}
