//! The transport that rmcp is given: one type for all three, so that its client is compiled once.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use futures::{FutureExt, future::BoxFuture};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage},
    transport::{StreamableHttpClientTransport, Transport},
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    listing::mend_tools,
    streamable::{self, Streamable},
};
use crate::wire::rpc::{Incoming, MAX_LINE_BYTES, Refusal, frame::Frame};

/// The largest message that a server may send.
pub(super) const MAX_MESSAGE_BYTES: usize = MAX_LINE_BYTES;
/// Messages that have been read and wait for rmcp. Past it, reading pauses.
const INBOX: usize = 16;

/// Why a message did not get through, or a connection ended.
#[derive(Clone, Debug)]
pub(super) enum Trouble {
    /// Nothing listens at the address.
    Unreachable(String),
    /// The server no longer knows our session.
    Forgotten,
    /// The server no longer reads its stdin.
    Unwritable,
    /// An HTTP error, with the start of its body.
    Status(u16, String),
    /// The credentials for a request could not be had.
    Locked(String),
    /// The connection broke.
    Cut(String),
    /// What came back is not MCP.
    Foreign(String),
    TooLarge,
}

impl fmt::Display for Trouble {
    /// Completes a sentence that starts with the server's name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) => write!(f, "cannot be reached: {cause}"),
            Self::Forgotten => f.write_str("has forgotten the session"),
            Self::Unwritable => f.write_str("closed its input"),
            Self::Status(status, body) if body.is_empty() => write!(f, "answered HTTP {status}"),
            Self::Status(status, body) => write!(f, "answered HTTP {status} ({body})"),
            Self::Locked(cause) => write!(f, "was not asked, since {cause}"),
            Self::Cut(cause) => write!(f, "dropped the connection: {cause}"),
            Self::Foreign(what) => write!(f, "did not answer in MCP: {what}"),
            Self::TooLarge => {
                write!(f, "sent a message longer than {} MiB or with too many values", MAX_MESSAGE_BYTES >> 20)
            }
        }
    }
}

impl std::error::Error for Trouble {}

/// The end of one connection, which any of its parts can declare. The first cause given is kept.
#[derive(Clone, Default)]
pub(super) struct Ending {
    cause: Arc<OnceLock<Trouble>>,
    ended: CancellationToken,
}

impl Ending {
    pub fn declare(&self, cause: Trouble) {
        self.explain(cause);
        self.ended.cancel();
    }

    /// Gives the cause ahead of the end, which comes when rmcp has taken the messages that are still queued.
    pub fn explain(&self, cause: Trouble) {
        let _ = self.cause.set(cause);
    }

    pub fn has_come(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub async fn wait(&self) {
        self.ended.cancelled().await;
    }

    pub fn cause(&self) -> Option<&Trouble> {
        self.cause.get()
    }
}

type Sending = BoxFuture<'static, Result<(), Trouble>>;

pub(super) struct Line {
    kind: Kind,
    ending: Ending,
}

enum Kind {
    Streamable(StreamableHttpClientTransport<Streamable>),
    Own {
        send: Box<dyn Fn(ClientJsonRpcMessage) -> Sending + Send>,
        inbox: mpsc::Receiver<ServerJsonRpcMessage>,
        _reader: AbortOnDropHandle<()>,
    },
}

impl Line {
    pub fn streamable(transport: StreamableHttpClientTransport<Streamable>, ending: Ending) -> Self {
        Self { kind: Kind::Streamable(transport), ending }
    }

    /// A transport of ours. `read` runs in a task, since rmcp drops a read that another event overtakes.
    pub fn new<R: Future<Output = ()> + Send + 'static>(
        send: impl Fn(ClientJsonRpcMessage) -> Sending + Send + 'static,
        read: impl FnOnce(mpsc::Sender<ServerJsonRpcMessage>) -> R,
        ending: Ending,
    ) -> Self {
        let (sender, inbox) = mpsc::channel(INBOX);
        let reader = AbortOnDropHandle::new(tokio::spawn(read(sender)));
        Self { kind: Kind::Own { send: Box::new(send), inbox, _reader: reader }, ending }
    }
}

impl Transport<RoleClient> for Line {
    type Error = Trouble;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Trouble>> + Send + 'static {
        match &mut self.kind {
            Kind::Streamable(transport) => {
                transport.send(message).map(|sent| sent.map_err(streamable::trouble)).boxed()
            }
            Kind::Own { send, .. } => send(message),
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = match &mut self.kind {
            Kind::Streamable(transport) => transport.receive().await,
            Kind::Own { inbox, .. } => inbox.recv().await,
        };
        if message.is_none() {
            self.ending.ended.cancel();
        }
        message
    }

    async fn close(&mut self) -> Result<(), Trouble> {
        match &mut self.kind {
            Kind::Streamable(transport) => transport.close().await.map_err(streamable::trouble),
            Kind::Own { .. } => Ok(()),
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.ending.ended.cancel();
    }
}

/// The message in a frame. An answer that cannot be read becomes an error, since its caller would otherwise wait on.
pub(super) fn message(frame: Frame) -> Option<ServerJsonRpcMessage> {
    let (mut message, params) = match frame {
        Frame::Answer(id, answer) => {
            let id = id.and_then(|id| i64::try_from(id).ok()).map(RequestId::Number);
            let error = match answer {
                Ok(mut result) => {
                    mend_tools(&mut result);
                    match serde_json::from_value(result) {
                        Ok(result) => return Some(ServerJsonRpcMessage::response(result, id?)),
                        Err(error) => ErrorData::parse_error(error.to_string(), None),
                    }
                }
                Err(Refusal { code, message, data }) => {
                    let code = i32::try_from(code).map_or(ErrorCode::INTERNAL_ERROR, ErrorCode);
                    ErrorData::new(code, message, Some(data).filter(|data| !data.is_null()))
                }
            };
            return Some(ServerJsonRpcMessage::error(error, id));
        }
        Frame::Incoming(Incoming::Request { id, method, params }) => (json!({"id": id, "method": method}), params),
        Frame::Incoming(Incoming::Notification { method, params }) => (json!({"method": method}), params),
        Frame::Incoming(Incoming::Noise(_) | Incoming::Oversize(_)) => return None,
    };
    message["jsonrpc"] = "2.0".into();
    if params != Value::Null {
        message["params"] = params;
    }
    serde_json::from_value(message).ok()
}
