//! A JSON API on the web: its address and token, its rate limits, and the words for its failures.

use std::time::Duration;

use callboard_actors::now_ms;
use reqwest::{
    Client, Response, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap},
};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Error, ErrorKind, Reason, Result, Turn,
    wire::{
        Secrets,
        http::{self, LazyClient, header},
    },
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 32 << 20;
/// Redirects, waits and retries of one request, together.
const MAX_REPEATS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// The longest that a rate limit is waited out, and the wait for one that names none.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Site {
    pub name: &'static str,
    /// Its place in the config.
    pub key: &'static str,
    pub base: String,
    pub token: Option<SecretString>,
    /// Whether the config can give it a token.
    pub takes_token: bool,
    /// Sent with every request.
    pub headers: &'static [(&'static str, &'static str)],
    pub client: LazyClient,
}

impl Site {
    /// The address of `path`. Each segment is escaped, so it stays one segment.
    pub fn url(&self, path: &[&str]) -> Result<Url> {
        let bad =
            || Error::config(format!("{}.baseUrl must be an address that starts with http:// or https://", self.key));
        let mut url = http::web_url(&self.base).ok_or_else(bad)?;
        url.path_segments_mut().map_err(|()| bad())?.pop_if_empty().extend(path);
        Ok(url)
    }

    /// Gets `url`, or posts `body` to it. A post is sent again only after a reply which says that nothing was done.
    pub async fn send<T: DeserializeOwned>(
        &self,
        turn: &Turn,
        mut url: Url,
        body: Option<&Value>,
    ) -> Result<(T, HeaderMap)> {
        let (client, mut repeats) = (self.client().await?, 0);
        loop {
            if url.origin() != self.url(&[])?.origin() {
                let (name, to) = (self.name, url.origin().ascii_serialization());
                let message = format!("{name} points to {to}, which was not followed; check {}.baseUrl", self.key);
                return Err(Reason::Redirected.error(message));
            }
            let request = body.map_or_else(|| client.get(url.clone()), |body| client.post(url.clone()).json(body));
            let (may_repeat, only_reads) = (repeats < MAX_REPEATS, body.is_none());
            repeats += 1;
            let failure = match self.read(request.timeout(REQUEST_TIMEOUT).send().await).await {
                Ok((status, headers, bytes)) if status.is_success() => return Ok((self.parse(&bytes)?, headers)),
                Ok((status, headers, bytes)) => {
                    let moved = header(&headers, "location").and_then(|to| url.join(to).ok());
                    if let Some(to) = moved.filter(|_| status.is_redirection() && only_reads && may_repeat) {
                        url = to;
                        continue;
                    }
                    let said = self.said(&bytes);
                    match rate_limit(status, &headers, &said) {
                        Some(wait) if wait <= MAX_WAIT && may_repeat => {
                            turn.set_activity(format!("waiting {} s for {}'s rate limit", wait.as_secs(), self.name));
                            tokio::time::sleep(wait).await;
                            continue;
                        }
                        Some(wait) => return Err(self.limited(wait)),
                        None => self.refused(status, &url, &said),
                    }
                }
                Err(error) => error,
            };
            match failure.is_retryable() {
                true if only_reads && may_repeat => tokio::time::sleep(RETRY_PAUSE * repeats).await,
                true if !only_reads => {
                    return Err(failure
                        .retryable(false)
                        .map_message(|cause| format!("{cause}; it may have been done all the same, so look first")));
                }
                _ => return Err(failure),
            }
        }
    }

    async fn client(&self) -> Result<&Client> {
        let mut headers: HeaderMap =
            self.headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect();
        if let Some(token) = &self.token {
            let bad = || Error::config(format!("{}.token holds a control character", self.key));
            headers
                .insert(AUTHORIZATION, http::sensitive(&format!("Bearer {}", token.expose_secret())).ok_or_else(bad)?);
        }
        let built = self.client.get(&self.url(&[])?, &headers).await;
        built.map_err(|cause| Error::config(format!("the connection to {} cannot be set up: {cause}", self.name)))
    }

    async fn read(&self, response: reqwest::Result<Response>) -> Result<(StatusCode, HeaderMap, Vec<u8>)> {
        let failed = |error: reqwest::Error| {
            let kind = if error.is_timeout() { ErrorKind::Timeout } else { ErrorKind::Transport };
            let (name, cause) = (self.name, http::cause(&error.without_url()));
            Error::new(
                kind,
                Reason::ConnectionFailed,
                format!("{name} did not answer: {cause}; check the network and {}.baseUrl", self.key),
            )
        };
        let mut response = response.map_err(failed)?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let too_large =
            || Error::too_large(format!("{} sent over {} MiB in one reply", self.name, MAX_REPLY_BYTES >> 20));
        let bytes = http::read_at_most(response, MAX_REPLY_BYTES).await.map_err(failed)?.ok_or_else(too_large)?;
        callboard_actors::weigh_json(&bytes)?;
        Ok((status, headers, bytes))
    }

    fn parse<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|error| {
            let (name, cause) = (self.name, self.masked(&error.to_string()));
            Reason::BadReply
                .error(format!("the reply is not that of {name}'s API ({cause}); check {}.baseUrl", self.key))
        })
    }

    /// The message in an error reply, if it has one.
    fn said(&self, bytes: &[u8]) -> String {
        let reply: Value = serde_json::from_slice(bytes).unwrap_or_default();
        self.masked(reply["message"].as_str().or(reply["error"].as_str()).unwrap_or_default())
    }

    fn masked(&self, text: &str) -> String {
        Secrets::new(self.token.iter().map(ExposeSecret::expose_secret), 1).quote(text, 300)
    }

    fn limited(&self, wait: Duration) -> Error {
        let raise = if self.token.is_none() && self.takes_token {
            format!(", or set {}.token", self.key)
        } else {
            String::new()
        };
        let message = format!("{}'s rate limit is used up; try again in {} s{raise}", self.name, wait.as_secs());
        Reason::RateLimited.error(message).retryable(true)
    }

    fn refused(&self, status: StatusCode, url: &Url, said: &str) -> Error {
        let Self { name, key, .. } = self;
        let (reason, remedy) = match status.as_u16() {
            401 | 403 if self.takes_token => (Reason::Unauthorized, format!("; check {key}.token and what it may do")),
            404 | 410 if self.takes_token => {
                (Reason::NotFound, format!("; check the name and, if it is private, {key}.token"))
            }
            _ => (Reason::HttpError, String::new()),
        };
        let said = if said.is_empty() { String::new() } else { format!(": {said}") };
        let message = format!("{name} answered {} for {}{said}{remedy}", status.as_u16(), url.path());
        reason.error(message).retryable(status.is_server_error())
    }
}

/// How long to wait, if the reply is a rate limit. GitHub reports one with 403 as well as with 429.
fn rate_limit(status: StatusCode, headers: &HeaderMap, said: &str) -> Option<Duration> {
    if !matches!(status.as_u16(), 403 | 429) {
        return None;
    }
    let number = |name: &str| header(headers, name)?.trim().parse::<u64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let named = number("retry-after").or(reset.map(|at| at.saturating_sub(now_ms() / 1000).max(1)));
    named.map(Duration::from_secs).or((status == 429 || said.contains("rate limit")).then_some(MAX_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_told_from_a_refusal() {
        let wait = |status: u16, pairs: &[(&str, &str)], said: &str| {
            let headers = pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            rate_limit(StatusCode::from_u16(status).unwrap(), &headers, said).map(|wait| wait.as_secs())
        };
        assert_eq!(wait(403, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(wait(403, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "5")], ""), Some(1));
        assert_eq!(wait(403, &[], "You have exceeded a secondary rate limit"), Some(60));
        assert_eq!(wait(429, &[], ""), Some(60));
        assert_eq!(wait(403, &[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "5")], "Forbidden"), None);
        assert_eq!(wait(404, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "5")], ""), None);
    }
}
