//! Streamable HTTP, on rmcp's transport.
//!
//! rmcp is given a client of ours that stands between it and reqwest. That is where a server that has gone, or has
//! forgotten us, shows; rmcp itself would retry for ever, or wait for an answer that cannot come.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use futures::{StreamExt, TryStreamExt};
use reqwest::{
    Client,
    header::{ACCEPT, HeaderMap, HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::{BoxedSseResponse as Events, ExponentialBackoff},
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
            StreamableHttpResponseLimits,
        },
    },
};

use super::{
    line::{self, Ending, Line, MAX_MESSAGE_BYTES, Trouble},
    listing::mend_tools,
    remote::{self, Refusal, Remote},
    sse,
};
use crate::wire::{
    http::{cause, header, read_at_most},
    rpc::frame::{self, Frame, without_lone_surrogates},
};

/// Attempts to resume a stream that broke.
const RESUMES: usize = 4;
/// rmcp parses a plain answer to the opening unweighed, which is harmless at this size.
const MAX_GREETING_BYTES: usize = 1 << 20;

type Failure = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

pub(super) fn open(client: Client, remote: &Arc<Remote>, ending: &Ending) -> Line {
    // A lost session ends the connection instead, so that it is counted, and the tools are listed again.
    let mut config =
        StreamableHttpClientTransportConfig::with_uri(remote.url.as_str()).reinit_on_expired_session(false);
    // The server's own limit on calls applies before this.
    config.max_concurrent_requests = usize::from(u16::MAX);
    let mut resume = ExponentialBackoff::default();
    resume.max_times = Some(RESUMES);
    config.retry_config = Arc::new(resume);
    let client = Streamable { client, remote: remote.clone(), ending: ending.clone(), has_streamed: Arc::default() };
    Line::streamable(StreamableHttpClientTransport::with_client(client, config), ending.clone())
}

#[derive(Clone)]
pub(super) struct Streamable {
    client: Client,
    remote: Arc<Remote>,
    ending: Ending,
    has_streamed: Arc<AtomicBool>,
}

impl Streamable {
    /// Has `send` make a request with `headers` and our credentials.
    async fn authorized<T, F>(&self, headers: &Headers, send: impl Fn(Headers) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let send = |credentials: HeaderMap| {
            let credentials = credentials.iter().map(|(name, value)| (name.clone(), value.clone()));
            send(headers.clone().into_iter().chain(credentials).collect())
        };
        let sent = self.remote.authorized(send, |sent| sent.as_ref().err().and_then(refusal)).await;
        sent.map_err(carried)?.map_err(without_url)
    }

    /// Makes a request after the opening. rmcp would build a plain answer before it had been weighed, and read a page of
    /// tools before [`mend_tools`] had seen it.
    async fn ask(
        &self,
        message: &ClientJsonRpcMessage,
        session: Option<&str>,
        headers: &Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let request = || {
            let request = self.client.post(self.remote.url.clone()).headers(headers.clone().into_iter().collect());
            let request = session.into_iter().fold(request, |request, id| request.header("mcp-session-id", id));
            request.header(ACCEPT, "text/event-stream, application/json").json(message)
        };
        let response = sse::authorized(&self.remote, request).await.map_err(carried)?;
        let kind = header(response.headers(), "content-type").map(str::to_ascii_lowercase);
        let is = |wanted: &str| kind.as_ref().is_some_and(|kind| kind.starts_with(wanted));
        match response.status().as_u16() {
            202 | 204 => Ok(StreamableHttpPostResponse::Accepted),
            404 if session.is_some() => Err(Failure::SessionExpired),
            200..300 if is("text/event-stream") => {
                let events = sse::events(response).map_err(|trouble| sse_stream::Error::Body(trouble.into()));
                Ok(StreamableHttpPostResponse::Sse(events.boxed(), None))
            }
            // With these, the status says more than any JSON-RPC error beside it.
            status if is("application/json") && !matches!(status, 401 | 403 | 429) => {
                let body = read_at_most(response, MAX_MESSAGE_BYTES).await.map_err(Failure::Client)?;
                let body = bytes::Bytes::from(body.ok_or_else(|| carried(Trouble::TooLarge))?);
                match frame::parse_aside(body.clone()).await.and_then(line::message) {
                    // A gateway's own errors have a field `error` too.
                    Some(answer @ JsonRpcMessage::Error(_))
                        if memchr::memmem::find(&body, b"\"jsonrpc\"").is_some() =>
                    {
                        Ok(StreamableHttpPostResponse::Json(answer, None))
                    }
                    _ if status >= 300 => Err(carried(remote::status(status, &String::from_utf8_lossy(&body)))),
                    Some(answer) => Ok(StreamableHttpPostResponse::Json(answer, None)),
                    None => Err(carried(Trouble::Foreign("its JSON is no answer".to_owned()))),
                }
            }
            200..300 => Err(Failure::UnexpectedContentType(kind)),
            _ => Err(carried(sse::refused(&self.remote, response).await)),
        }
    }
}

impl StreamableHttpClient for Streamable {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let request = if let JsonRpcMessage::Request(request) = &message { Some(request) } else { None };

        let (id, in_session) = (request.map(|request| request.id.clone()), session.is_some());
        let post = |headers| {
            let mut limits = StreamableHttpResponseLimits::default();
            (limits.max_sse_event_size, limits.max_json_response_size) = (MAX_MESSAGE_BYTES, MAX_GREETING_BYTES);
            let (uri, message, session, auth) = (uri.clone(), message.clone(), session.clone(), auth.clone());
            self.client.post_message_with_response_limits(uri, message, session, auth, headers, limits)
        };
        let answer = match request.map(|request| request.request.method()) {
            None | Some("initialize" | "server/discover") => self.authorized(&headers, post).await,
            Some(_) => self.ask(&message, session.as_deref(), &headers).await,
        };
        match answer? {
            StreamableHttpPostResponse::Json(JsonRpcMessage::Error(mut refusal), session) => {
                // The spec says 404, but many servers answer 400 to a session from before their restart.
                let words = refusal.error.message.to_lowercase();
                let about_session = words.contains("session id") || words.contains("not initialized");
                if in_session && words.starts_with("bad request") && about_session {
                    return Err(Failure::SessionExpired);
                }
                // A refusal made before the body was read has no id, or a made-up one.
                refusal.id = id.or(refusal.id);
                Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(refusal), session))
            }
            StreamableHttpPostResponse::Sse(events, session) => {
                Ok(StreamableHttpPostResponse::Sse(repaired(events), session))
            }
            other => Ok(other),
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<Events, Failure> {
        let open = |headers| {
            let (uri, session, last_event, auth) = (uri.clone(), session.clone(), last_event.clone(), auth.clone());
            self.client.get_stream_with_max_sse_event_size(uri, session, last_event, auth, headers, MAX_MESSAGE_BYTES)
        };
        let opened = self.authorized(&headers, open).await;
        // Until one stream has opened, a refusal may only mean that the server offers none.
        let has_streamed = self.has_streamed.fetch_or(opened.is_ok(), Relaxed);
        match &opened {
            Err(Failure::Client(error)) if error.is_connect() => {
                self.ending.declare(Trouble::Unreachable(cause(error)));
            }
            Err(Failure::Client(error)) if has_streamed && error.status().is_some_and(|status| status == 400) => {
                self.ending.declare(Trouble::Forgotten);
            }
            Err(Failure::SessionExpired) if has_streamed => self.ending.declare(Trouble::Forgotten),
            _ => {}
        }
        opened.map(repaired)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        // A courtesy to the server, which is often gone by now.
        let delete = |headers| self.client.delete_session(uri.clone(), session.clone(), auth.clone(), headers);
        let _ = self.authorized(&headers, delete).await;
        Ok(())
    }
}

/// rmcp skips an event that it cannot parse.
fn repaired(events: Events) -> Events {
    let events = events.map_ok(|mut event| {
        event.data =
            event.data.take().and_then(unless_heavy).as_deref().map(without_lone_surrogates).map(with_mended_tools);
        event
    });
    events.boxed()
}

/// An answer with too many values becomes an error for its call, and any other such message is dropped.
fn unless_heavy(data: String) -> Option<String> {
    if callboard_actors::weigh_json(data.as_bytes()).is_ok() {
        return Some(data);
    }
    let Frame::Answer(id, Err(refusal)) = frame::parse(&data)? else { return None };
    Some(serde_json::json!({"jsonrpc": "2.0", "id": id, "error": refusal}).to_string())
}

fn with_mended_tools(data: String) -> String {
    let message = data.contains("\"tools\"").then(|| serde_json::from_str::<serde_json::Value>(&data).ok()).flatten();
    let Some(mut message) = message.filter(|message| message["result"]["tools"].is_array()) else { return data };
    mend_tools(&mut message["result"]);
    message.to_string()
}

fn refusal(failure: &Failure) -> Option<Refusal> {
    let (status, challenge) = match failure {
        Failure::AuthRequired(refusal) => (401, &*refusal.www_authenticate_header),
        Failure::InsufficientScope(refusal) => (403, &*refusal.www_authenticate_header),
        Failure::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => (401, ""),
        _ => return None,
    };
    Some(Refusal { status, challenge: challenge.to_owned() })
}

/// A trouble of ours, on its way through rmcp.
fn carried(trouble: Trouble) -> Failure {
    Failure::Io(std::io::Error::other(trouble))
}

/// rmcp logs its errors, and a URL may hold a key.
fn without_url(failure: Failure) -> Failure {
    if let Failure::Client(error) = failure { Failure::Client(error.without_url()) } else { failure }
}

pub(super) fn trouble(failure: Failure) -> Trouble {
    match failure {
        Failure::Client(error) => remote::trouble(error),
        Failure::Io(error) => error.downcast().unwrap_or_else(|error| Trouble::Cut(error.to_string())),
        Failure::SessionExpired => Trouble::Forgotten,
        Failure::AuthRequired(_) => Trouble::Status(401, String::new()),
        Failure::InsufficientScope(refusal) => Trouble::Status(
            403,
            refusal.required_scope.map(|scope| format!("it wants the scope {scope}")).unwrap_or_default(),
        ),
        Failure::HttpStatus(error) => Trouble::Status(error.status, String::new()),
        Failure::ResponseBodyTooLarge { .. } => {
            Trouble::Foreign(format!("its greeting is over {MAX_GREETING_BYTES} bytes"))
        }
        Failure::UnexpectedContentType(kind) => {
            Trouble::Foreign(format!("it sent {}", kind.as_deref().unwrap_or("no content type")))
        }
        // Other statuses come only as text, in the form "HTTP 404 Not Found: body".
        Failure::UnexpectedServerResponse(text) => {
            let code = text.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse().ok());
            let body = text.split_once(": ").map_or("", |(_, body)| body);
            code.map_or_else(|| Trouble::Foreign(text.to_string()), |code| remote::status(code, body))
        }
        other => Trouble::Cut(other.to_string()),
    }
}
