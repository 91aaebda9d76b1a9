//! Posts the exporter's requests with our own HTTP client, and says when the collector stops and starts taking them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use reqwest::{Url, header::HeaderMap};
use tokio::runtime::{Builder, Runtime};

use crate::wire::http::{LazyClient, cause, read_at_most};

/// A collector's answer is a count and a sentence.
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) struct Collector {
    /// The SDK's thread has no reactor, and the command's own is gone before the last spans are sent.
    tokio: Runtime,
    line: Arc<Line>,
    is_failing: Arc<AtomicBool>,
}

struct Line {
    url: Url,
    timeout: Duration,
    client: LazyClient,
}

impl Collector {
    pub fn new(url: Url, timeout: Duration, is_failing: Arc<AtomicBool>) -> std::io::Result<Self> {
        let tokio = Builder::new_multi_thread().worker_threads(1).thread_name("traces").enable_all().build()?;
        Ok(Self { tokio, line: Arc::new(Line { url, timeout, client: LazyClient::default() }), is_failing })
    }

    /// Only a change is logged, since a collector may be away for days.
    fn note(&self, fault: Option<String>) {
        // The rest of the address may hold a key.
        let collector = self.line.url.origin().ascii_serialization();
        let is_failing = fault.is_some();
        match (self.is_failing.load(Relaxed), fault) {
            (false, Some(error)) => tracing::warn!(collector, error, "spans are lost until the collector takes them"),
            (true, None) => tracing::info!(collector, "the collector takes spans again"),
            _ => {}
        }
        // After the line, since an exit waits for this.
        self.is_failing.store(is_failing, Relaxed);
    }
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let answer = self.tokio.spawn(self.line.clone().post(request)).await?;
        self.note(match &answer {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("it answered {}", response.status())),
            Err(fault) => Some(fault.clone()),
        });
        Ok(answer?)
    }
}

impl Line {
    async fn post(self: Arc<Self>, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let (mut parts, body) = request.into_parts();
        parts.headers.values_mut().for_each(|value| value.set_sensitive(true));
        let client = self.client.get(&self.url, &HeaderMap::new()).await?;
        let explain = |error: reqwest::Error| cause(&error.without_url());
        let request = client.post(self.url.clone()).headers(parts.headers).body(body).timeout(self.timeout);
        let response = request.send().await.map_err(explain)?;
        let mut answer = Response::new(Bytes::new());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        *answer.body_mut() =
            read_at_most(response, MAX_ANSWER_BYTES).await.map_err(explain)?.unwrap_or_default().into();
        Ok(answer)
    }
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}
