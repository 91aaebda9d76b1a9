//! Serves one of our agents over the Agent Client Protocol, to an editor or to another Callboard.

mod content;
mod lending;
mod turn;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::FutureExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::lending::Lender;
use crate::{
    Error, ErrorKind, ListQuery, NewSession, Reason, Runtime, SessionId, SessionStatus, StatusQuery,
    wire::rpc::{self, Incoming, MAX_LINE_BYTES, Peer, Refusal},
    workers::acp::{AUTH_REQUIRED, PROTOCOL_VERSION},
};

const INVALID_REQUEST: i64 = -32600;
const RESOURCE_NOT_FOUND: i64 = -32002;
const REQUEST_CANCELLED: i64 = -32800;
/// Requests being answered. Past it, reading waits. It is far above the limit on turns, so cancels still get in.
const MAX_REQUESTS: usize = 16_384;
/// How long requests get to finish once the input has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(2);
const REPLAY_BATCH: usize = 256;
const LIST_PAGE: usize = 100;

type Answer = Result<Value, Refusal>;

#[derive(Clone)]
struct Server {
    runtime: Runtime,
    agent: Arc<str>,
    lender: Arc<Lender>,
    peer: Peer,
}

#[derive(Deserialize)]
struct Opening {
    cwd: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    session_id: SessionId,
}

/// Answers requests until the input ends, and then cancels the turns that are still running.
pub(crate) async fn serve(
    runtime: Runtime,
    agent: &str,
    lender: Lender,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) {
    let (peer, mut inbox) = rpc::connect(input, output);
    let server = Server { runtime, agent: agent.into(), lender: Arc::new(lender), peer: peer.clone() };
    let (mut requests, input_ended) = (JoinSet::new(), CancellationToken::new());
    // Kept here, in the order of the input, so that a cancel also stops a prompt that has not been stored yet.
    let mut cancels: HashMap<String, Weak<CancellationToken>> = HashMap::new();
    // The same for `$/cancel_request`, by the request's id as JSON.
    let mut withdrawals: HashMap<String, Weak<CancellationToken>> = HashMap::new();
    loop {
        let incoming = tokio::select! {
            incoming = inbox.next() => incoming,
            () = peer.unwritable() => None,
        };
        let Some(incoming) = incoming else { break };
        if let Incoming::Request { method, params, .. } | Incoming::Notification { method, params } = &incoming
            && matches!(method.as_str(), "session/cancel" | "session/close")
            && let Some(cancel) = params["sessionId"].as_str().and_then(|session| cancels.remove(session)?.upgrade())
        {
            cancel.cancel();
        }
        match incoming {
            Incoming::Request { id, method, params } => {
                while requests.try_join_next().is_some() {}
                if requests.len() >= MAX_REQUESTS {
                    requests.join_next().await;
                }
                let session = params["sessionId"].as_str().unwrap_or_default().to_owned();
                let cancel = token(&mut cancels, session, || input_ended.child_token());
                let withdrawn = token(&mut withdrawals, id.to_string(), CancellationToken::new);
                let server = server.clone();
                requests.spawn(async move {
                    let answer = server.answer(&method, params, &cancel, &withdrawn).await;
                    server.peer.answer(id, answer).await;
                });
            }
            Incoming::Notification { method, params } if method == "$/cancel_request" => {
                let request = withdrawals.remove(&params["requestId"].to_string());
                request.and_then(|request| request.upgrade()).inspect(|withdrawn| withdrawn.cancel());
            }
            Incoming::Notification { .. } => {}
            Incoming::Noise(_) => {
                peer.answer(Value::Null, Err(Refusal::new(rpc::PARSE_ERROR, "the line is not a JSON-RPC message")))
                    .await;
            }
            Incoming::Oversize(_) => {
                let message = format!("the line is longer than {} MiB, or has too many values", MAX_LINE_BYTES >> 20);
                peer.answer(Value::Null, Err(Refusal::new(INVALID_REQUEST, message))).await;
            }
        }
    }
    drop(inbox);
    input_ended.cancel();
    let _ = tokio::time::timeout(LAST_ANSWERS, async { while requests.join_next().await.is_some() {} }).await;
}

/// The token under `key`, which lasts as long as a request holds it.
fn token(
    tokens: &mut HashMap<String, Weak<CancellationToken>>,
    key: String,
    new: impl FnOnce() -> CancellationToken,
) -> Arc<CancellationToken> {
    if tokens.len() == tokens.capacity() {
        tokens.retain(|_, token| token.strong_count() > 0);
    }
    let shared = tokens.entry(key).or_default();
    let token = shared.upgrade().unwrap_or_else(|| Arc::new(new()));
    *shared = Arc::downgrade(&token);
    token
}

/// Gives up on `work` that only reads, once its request is `withdrawn`.
async fn unless(withdrawn: &CancellationToken, work: impl Future<Output = Answer>) -> Answer {
    let answer = withdrawn.run_until_cancelled(work).await;
    answer.unwrap_or_else(|| Err(Refusal::new(REQUEST_CANCELLED, "the request was cancelled")))
}

impl Server {
    /// `cancel` stops the prompts of the request's session, and `withdrawn` this request alone.
    async fn answer(
        &self,
        method: &str,
        params: Value,
        cancel: &CancellationToken,
        withdrawn: &CancellationToken,
    ) -> Answer {
        match method {
            "initialize" => Ok(self.greeting()),
            "session/new" => self.create(&params).await,
            "session/load" => unless(withdrawn, self.load(&self.resume(&params).await?)).await,
            "session/resume" => self.resume(&params).await.map(|_| json!({})),
            "session/list" => unless(withdrawn, self.list(&params)).await,
            "session/prompt" => {
                let session = parse::<Named>(&params)?.session_id;
                let stop = cancel.run_until_cancelled(withdrawn.cancelled()).map(drop);
                turn::run(self, &session, content::prompt(params)?, stop).await
            }
            "session/close" => {
                // Editors close a conversation that they mean to load again, so it stays open in the store.
                if let Ok(Named { session_id }) = parse(&params) {
                    self.lender.lend(&self.runtime, &session_id, &[]).await?;
                }
                Ok(json!({}))
            }
            "authenticate" | "session/cancel" => Ok(json!({})),
            _ => Err(Refusal::unknown_method(method)),
        }
    }

    fn greeting(&self) -> Value {
        json!({
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {
                "name": "callboard",
                "title": format!("Callboard: {}", self.agent),
                "version": env!("CARGO_PKG_VERSION"),
            },
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
            },
            "authMethods": [],
        })
    }

    async fn create(&self, params: &Value) -> Answer {
        let Opening { cwd } = parse(params)?;
        let session = self.runtime.create_session(NewSession::from(&*self.agent).with_cwd(cwd)).await?.session_id;
        self.lend(&session, params).await?;
        Ok(json!({"sessionId": session}))
    }

    async fn resume(&self, params: &Value) -> Result<SessionId, Refusal> {
        let Named { session_id: session } = parse(params)?;
        if self.runtime.status(&session, StatusQuery::default()).await?.session.status == SessionStatus::Closed {
            return Err(Refusal::new(RESOURCE_NOT_FOUND, format!("session {session} is closed; start a new one")));
        }
        self.lend(&session, params).await?;
        Ok(session)
    }

    async fn lend(&self, session: &SessionId, params: &Value) -> Result<(), Error> {
        self.lender.lend(&self.runtime, session, params["mcpServers"].as_array().map_or(&[], Vec::as_slice)).await
    }

    async fn load(&self, session: &SessionId) -> Answer {
        let (mut replay, mut after) = (content::Replay::default(), 0);
        loop {
            let entries = self.runtime.journal(session, after, REPLAY_BATCH).await?;
            let is_last = entries.len() < REPLAY_BATCH;
            for entry in entries {
                after = entry.seq;
                if let Some(update) = replay.update(entry) {
                    self.update(session, update).await;
                }
            }
            if is_last {
                return Ok(json!({}));
            }
        }
    }

    async fn list(&self, params: &Value) -> Answer {
        let mut query = ListQuery::default();
        query.agent_id = Some(self.agent.to_string());
        (query.limit, query.cursor) = (Some(LIST_PAGE), params["cursor"].as_str().map(str::to_owned));
        let page = self.runtime.list(query).await?;
        let wanted = params["cwd"].as_str().map(|cwd| dunce::canonicalize(cwd).unwrap_or_else(|_| cwd.into()));
        let mut sessions = Vec::new();
        for summary in page.sessions.into_iter().filter(|summary| summary.status != SessionStatus::Closed) {
            let Ok(info) = self.runtime.session(&summary.session_id).await else { continue };
            if let Some(cwd) = info.cwd.as_ref().filter(|cwd| wanted.as_ref().is_none_or(|wanted| wanted == *cwd)) {
                sessions.push(json!({"sessionId": info.id, "cwd": cwd.to_string_lossy(), "title": summary.title}));
            }
        }
        Ok(json!({"sessions": sessions, "nextCursor": page.next_cursor}))
    }

    async fn update(&self, session: &SessionId, update: Value) {
        self.peer.notify("session/update", json!({"sessionId": session, "update": update})).await;
    }
}

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, Error> {
    callboard_actors::parse_at("params", params)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match (error.kind(), Reason::of(&error)) {
            (ErrorKind::Auth, _) => AUTH_REQUIRED,
            (_, Some(Reason::SessionNotFound | Reason::SessionClosed)) => RESOURCE_NOT_FOUND,
            (_, Some(Reason::InvalidArguments)) => rpc::INVALID_PARAMS,
            _ => rpc::INTERNAL_ERROR,
        };
        let data = json!({"type": error.kind(), "reason": error.reason(), "retryable": error.is_retryable()});
        Self { code, message: error.message().to_owned(), data }
    }
}
