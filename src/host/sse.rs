//! The HTTP+SSE transport of revision 2024-11-05.
//!
//! One long GET brings every message of the server's. Its first event names the address that ours are posted to.
//! Streamable HTTP makes its own requests with [`authorized`], [`refused`] and [`events`] too.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures::{FutureExt, Stream, StreamExt};
use reqwest::{Client, RequestBuilder, Response, Url, header::ACCEPT};
use rmcp::transport::auth::WWWAuthenticateParams;
use sse_stream::{Sse, SseStream};
use tokio::sync::mpsc;

use super::{
    line::{self, Ending, Line, MAX_MESSAGE_BYTES, Trouble},
    remote::{self, Refusal, Remote},
};
use crate::wire::{http, rpc::frame};

const EVENT_STREAM: &str = "text/event-stream";

pub(super) async fn open(client: Client, remote: &Arc<Remote>, ending: &Ending) -> Result<Line, Trouble> {
    let response = send(remote, || client.get(remote.url.clone()).header(ACCEPT, EVENT_STREAM)).await?;
    let kind = http::header(response.headers(), "content-type").unwrap_or("no content type");
    if !kind.to_ascii_lowercase().starts_with(EVENT_STREAM) {
        return Err(Trouble::Foreign(format!("it sent {kind} in place of an event stream")));
    }
    let base = response.url().clone();
    let mut events = Box::pin(events(response));
    let endpoint = loop {
        let event = events.next().await.ok_or_else(|| Trouble::Foreign("its stream named no endpoint".into()))??;
        if event.event.as_deref() == Some("endpoint") {
            break endpoint(&base, event.data.as_deref().unwrap_or_default())?;
        }
    };

    let remote = remote.clone();
    let post = move |message| {
        let (remote, client, endpoint) = (remote.clone(), client.clone(), endpoint.clone());
        let posting = async move {
            match send(&remote, || client.post(endpoint.clone()).json(&message)).await {
                Err(Trouble::Status(404, _)) => Err(Trouble::Forgotten),
                posted => posted.map(drop),
            }
        };
        posting.boxed()
    };
    let cause = ending.clone();
    let read = |inbox: mpsc::Sender<_>| async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(Sse { event, data: Some(data), .. }) if matches!(event.as_deref(), None | Some("" | "message")) => {
                    if let Some(message) = frame::parse(&data).and_then(line::message) {
                        let _ = inbox.send(message).await;
                    }
                }
                Ok(_) => {}
                Err(trouble) => return cause.explain(trouble),
            }
        }
    };
    Ok(Line::new(post, read, ending.clone()))
}

/// Our headers go with every post, so the server may not send them to another origin.
fn endpoint(base: &Url, named: &str) -> Result<Url, Trouble> {
    let endpoint = base.join(named.trim()).map_err(|_| Trouble::Foreign("its endpoint is no address".into()))?;
    if endpoint.origin() != base.origin() {
        let origin = endpoint.origin().ascii_serialization();
        return Err(Trouble::Foreign(format!("it wants messages sent to another origin, {origin}")));
    }
    Ok(endpoint)
}

async fn send(remote: &Remote, request: impl Fn() -> RequestBuilder) -> Result<Response, Trouble> {
    let response = authorized(remote, request).await?;
    if response.status().is_success() { Ok(response) } else { Err(refused(remote, response).await) }
}

/// The response of any status, after credentials that were refused have been renewed.
pub(super) async fn authorized(remote: &Remote, request: impl Fn() -> RequestBuilder) -> Result<Response, Trouble> {
    let refusal = |sent: &reqwest::Result<Response>| {
        let response = sent.as_ref().ok().filter(|response| matches!(response.status().as_u16(), 401 | 403))?;
        let challenge = http::header(response.headers(), "www-authenticate").unwrap_or_default().to_owned();
        Some(Refusal { status: response.status().as_u16(), challenge })
    };
    let sent = remote.authorized(|credentials| request().headers(credentials).send(), refusal).await?;
    sent.map_err(remote::trouble)
}

pub(super) async fn refused(remote: &Remote, mut response: Response) -> Trouble {
    let status = response.status().as_u16();
    let challenge = http::header(response.headers(), "www-authenticate").filter(|_| status == 403);
    if let Some(scope) = challenge.and_then(|challenge| WWWAuthenticateParams::parse(challenge, &remote.url).scope) {
        return remote::status(status, &format!("it wants the scope {scope}"));
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    remote::status(status, &String::from_utf8_lossy(&body))
}

/// The parser has no limit of its own, so the bytes since the last event are counted on their way in.
pub(super) fn events(response: Response) -> impl Stream<Item = Result<Sse, Trouble>> {
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = pending.clone();
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(remote::trouble)?;
        if counted.fetch_add(chunk.len(), Relaxed) > MAX_MESSAGE_BYTES { Err(Trouble::TooLarge) } else { Ok(chunk) }
    });
    SseStream::from_bytes_stream(bytes).map(move |event| {
        pending.store(0, Relaxed);
        event.map_err(|error| {
            let ours = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<Trouble>());
            ours.cloned().unwrap_or_else(|| Trouble::Cut(http::cause(&error)))
        })
    })
}
