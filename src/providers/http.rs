//! The HTTP connection to one provider: signing in, deadlines, size limits and redirects.

use std::time::Duration;

use bytes::Bytes;
use callboard_actors::{Error, Reason, Result};
use reqwest::{
    Method, RequestBuilder, Response,
    header::{HeaderMap, LOCATION, RETRY_AFTER},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout, timeout_at};

use super::{endpoint::Endpoint, fault::Fault, refusal::Refusal};
use crate::wire::http::{LazyClient, cause, header, proxy_for};

/// How much of an error reply is read, and for how long.
const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Http {
    pub endpoint: Endpoint,
    client: LazyClient,
}

/// A successful response, read under the provider's limits.
pub(super) struct Body<'a> {
    endpoint: &'a Endpoint,
    response: Response,
    deadline: Instant,
    read: usize,
}

impl Http {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, client: LazyClient::default() }
    }

    /// Starts a request to `path` under the base URL. Each segment is escaped, so it stays one segment.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<RequestBuilder> {
        let Endpoint { id, base, headers, key_hint, .. } = &self.endpoint;
        if self.endpoint.lacks_key {
            let message = format!("provider {id:?} has no key; set {key_hint}");
            return Err(Reason::MissingKey.error(message));
        }
        let unready = |cause| Error::config(format!("provider {id:?} cannot set up its connection: {cause}"));
        let client = self.client.get(base, headers).await.map_err(unready)?;
        let mut url = base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(client.request(method, url))
    }

    /// Sends `request` with the key. One that is refused is tried in the service's other header, and then renewed.
    pub(super) async fn send(&self, mut request: RequestBuilder) -> Result<Body<'_>, Fault> {
        let Some(key) = &self.endpoint.key else { return self.exchange(request).await };
        let (mut token, mut is_renewed) = (key.token(None).await?, false);
        let (mut headers, mut first_refusal) = (key.headers(), None);
        loop {
            // An upload is streamed, and cannot be sent twice.
            let spare = request.try_clone();
            let refusal = match self.exchange(token.sign(request, headers[0])).await {
                Err(Fault::Refused(refusal)) if refusal.reason() == Reason::RejectedKey => refusal,
                result => return result.inspect(|_| key.was_accepted_in(headers[0])),
            };
            // The likeliest header's refusal is the one that is about the key.
            let refusal = first_refusal.take().unwrap_or(refusal);
            let Some(spare) = spare else { return Err(Fault::Refused(refusal)) };
            (request, headers) = (spare, &headers[1..]);
            if headers.is_empty() {
                let renewed = if is_renewed { token.clone() } else { key.token(Some(&token)).await? };
                if renewed == token {
                    return Err(Fault::Refused(refusal));
                }
                (token, is_renewed, headers) = (renewed, true, key.headers());
            } else {
                first_refusal = Some(refusal);
            }
        }
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Body<'_>, Fault> {
        let endpoint = &self.endpoint;
        let deadline = Instant::now() + endpoint.timeout;
        let response = match within(endpoint, deadline, "the start of its answer", request.send()).await? {
            Ok(response) => response,
            Err(error) => return Err(self.unreachable(error).into()),
        };
        match response.status() {
            status if status.is_success() => Ok(Body::new(endpoint, response, deadline)),
            status if status.is_redirection() => Err(self.redirected(&response).into()),
            _ => Err(Fault::Refused(Box::new(refusal(response).await))),
        }
    }

    /// Sends `request` and reads one JSON document.
    pub(super) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let read = async {
            let mut body = self.send(request).await?;
            let mut bytes = Vec::new();
            while let Some(chunk) = body.chunk().await? {
                bytes.extend_from_slice(&chunk);
            }
            if !bytes.trim_ascii_start().starts_with(b"{") {
                return Err(Fault::foreign(&bytes));
            }
            callboard_actors::weigh_json(&bytes)?;
            Ok(serde_json::from_slice(&bytes)?)
        };
        read.await.map_err(|fault| self.error(fault))
    }

    /// Puts `fault` into words that hold no secret.
    pub(super) fn error(&self, fault: Fault) -> Error {
        fault.into_error(&self.endpoint.id, &self.endpoint.key_hint, &self.endpoint.secrets)
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let Endpoint { id, base, start_hint, .. } = &self.endpoint;
        let (at, connecting) = (base.origin().ascii_serialization(), error.is_connect());
        let cause = self.endpoint.secrets.mask(&cause(&error.without_url()));
        let message = match proxy_for(base) {
            Some(proxy) => format!(
                "provider {id:?} cannot be reached at {at} through the proxy {proxy}: {cause}; check that proxy, or \
                 change HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY"
            ),
            None if connecting => format!("provider {id:?} cannot be reached at {at}: {cause}; {start_hint}"),
            None => format!("provider {id:?} at {at} gave no answer: {cause}; try again"),
        };
        Reason::ConnectionFailed.error(message)
    }

    fn redirected(&self, response: &Response) -> Error {
        let location = header(response.headers(), LOCATION.as_str()).and_then(|to| response.url().join(to).ok());
        let to = location.map_or("nowhere".into(), |to| format!("{}{}", to.origin().ascii_serialization(), to.path()));
        let (id, to) = (&self.endpoint.id, self.endpoint.secrets.mask(&to));
        let message = format!(
            "provider {id:?} redirects to {to}, which was not followed, so that the key stays where it belongs; \
             if you trust that address, put it in the provider's baseUrl"
        );
        Reason::Redirected.error(message)
    }
}

impl<'a> Body<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, response: Response, deadline: Instant) -> Self {
        Self { endpoint, response, deadline, read: 0 }
    }

    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let chunk = within(self.endpoint, self.deadline, "the rest of its answer", self.response.chunk()).await?;
        let chunk = chunk.map_err(|error| Fault::Cut(cause(&error.without_url())))?;
        self.read += chunk.as_ref().map_or(0, Bytes::len);
        let Endpoint { id, max_response_bytes: most, .. } = self.endpoint;
        if self.read > *most {
            let remedy = "set maxTokens, or raise the provider's maxResponseBytes";
            return Err(Error::too_large(format!("provider {id:?} sent more than {most} bytes; {remedy}")).into());
        }
        Ok(chunk)
    }

    /// Reads what follows a finished answer, since only a connection that was read to its end is used again.
    pub(super) async fn release(mut self) {
        let drain = async { while let Ok(Some(_)) = self.chunk().await {} };
        let _ = timeout(Duration::from_millis(100), drain).await;
    }
}

/// Waits for `step` until the provider has been silent, or busy, for too long.
async fn within<T>(endpoint: &Endpoint, deadline: Instant, stage: &str, step: impl Future<Output = T>) -> Result<T> {
    let now = Instant::now();
    let silence = now + endpoint.idle_timeout;
    if now < deadline
        && let Ok(done) = timeout_at(silence.min(deadline), step).await
    {
        return Ok(done);
    }
    let (what, limit, key) = if silence < deadline {
        ("was silent for", endpoint.idle_timeout, "idleTimeoutMs")
    } else {
        ("had not finished after", endpoint.timeout, "timeoutMs")
    };
    let id = &endpoint.id;
    let message =
        format!("provider {id:?} {what} {limit:?}, while we waited for {stage}; try again, or raise its {key}");
    Err(Reason::ProviderTimeout.error(message))
}

async fn refusal(mut response: Response) -> Refusal {
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    // The status says enough if the body never comes.
    let _ = timeout(ERROR_TIMEOUT, read).await;
    let mut refusal = Refusal::from_body(response.status().as_u16(), &body);
    let headers = response.headers();
    refusal.retry_after = retry_after(headers).or(refusal.retry_after);
    refusal.should_retry = header(headers, "x-should-retry").and_then(|verdict| verdict.parse().ok());
    refusal.request_id = header(headers, "x-request-id").or(header(headers, "request-id")).map(str::to_owned);
    refusal
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    header(headers, "retry-after-ms").and_then(seconds).map(|wait| wait / 1000).or_else(|| {
        let text = header(headers, RETRY_AFTER.as_str())?;
        seconds(text)
            .or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(std::time::SystemTime::now()).ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_as_milliseconds_seconds_or_a_date() {
        let wait = |pairs: &[(&str, &str)]| {
            retry_after(&pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect())
        };
        assert_eq!(wait(&[("retry-after-ms", "250"), ("retry-after", "9")]), Some(Duration::from_millis(250)));
        assert_eq!(wait(&[("retry-after", "1.5")]), Some(Duration::from_millis(1500)));
        let date = httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(3600));
        assert!((3000..=3600).contains(&wait(&[("retry-after", &date)]).unwrap().as_secs()));
        for nonsense in ["-1", "NaN", "1e99", "soon"] {
            assert_eq!(wait(&[("retry-after", nonsense)]), None);
        }
    }
}
