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
    Client, Url,
    header::{HeaderName, HeaderValue},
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
    line::{Ending, Line, MAX_MESSAGE_BYTES, Trouble},
    remote,
};
use crate::wire::{http::cause, rpc::frame::without_lone_surrogates};

/// Attempts to resume a stream that broke.
const RESUMES: usize = 4;

type Failure = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

pub(super) fn open(client: Client, url: &Url, ending: &Ending) -> Line {
    // A lost session ends the connection instead, so that it is counted, and the tools are listed again.
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).reinit_on_expired_session(false);
    // The server's own limit on calls applies before this.
    config.max_concurrent_requests = usize::from(u16::MAX);
    let mut resume = ExponentialBackoff::default();
    resume.max_times = Some(RESUMES);
    config.retry_config = Arc::new(resume);
    let client = Streamable { client, ending: ending.clone(), has_streamed: Arc::default() };
    Line::streamable(StreamableHttpClientTransport::with_client(client, config), ending.clone())
}

#[derive(Clone)]
pub(super) struct Streamable {
    client: Client,
    ending: Ending,
    has_streamed: Arc<AtomicBool>,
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
        let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let (in_session, mut limits) = (session.is_some(), StreamableHttpResponseLimits::default());
        (limits.max_sse_event_size, limits.max_json_response_size) = (MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
        let posted = self.client.post_message_with_response_limits(uri, message, session, auth, headers, limits);
        match posted.await.map_err(without_url)? {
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
        let opened =
            self.client.get_stream_with_max_sse_event_size(uri, session, last_event, auth, headers, MAX_MESSAGE_BYTES);
        let opened = opened.await.map_err(without_url);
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
        let _ = self.client.delete_session(uri, session, auth, headers).await;
        Ok(())
    }
}

/// rmcp skips an event that it cannot parse.
fn repaired(events: Events) -> Events {
    let events = events.map_ok(|mut event| {
        event.data = event.data.as_deref().map(without_lone_surrogates);
        event
    });
    events.boxed()
}

/// rmcp logs its errors, and a URL may hold a key.
fn without_url(failure: Failure) -> Failure {
    if let Failure::Client(error) = failure { Failure::Client(error.without_url()) } else { failure }
}

pub(super) fn trouble(failure: Failure) -> Trouble {
    match failure {
        Failure::Client(error) => remote::trouble(error),
        Failure::SessionExpired => Trouble::Forgotten,
        Failure::AuthRequired(_) => Trouble::Status(401, String::new()),
        Failure::InsufficientScope(_) => Trouble::Status(403, String::new()),
        Failure::HttpStatus(error) => Trouble::Status(error.status, String::new()),
        Failure::ResponseBodyTooLarge { .. } => Trouble::TooLarge,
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
