//! The door: which hosts and origins get in, and how much they may send.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, HeaderValue, Uri, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use callboard_actors::{Latest, Share, headline, weigh_json};
use futures::TryStreamExt;
use secrecy::SecretString;
use tracing::Instrument;

use super::{App, holders::Holders, refusal::Refusal};
use crate::{Caller, Error, Reason, Result, config::http::HttpConfig, wire::http::header};

pub(super) struct Guard {
    pub door: Latest<Door>,
    /// Whether it asks for no token.
    pub open: bool,
    max_body: usize,
    timeout: Duration,
}

/// What a reload can change.
pub(super) struct Door {
    pub holders: Holders,
    hosts: Vec<String>,
    origins: Vec<Origin>,
}

/// A scheme, a host in lower case and a port.
#[derive(PartialEq)]
struct Origin(String, String, u16);

impl Origin {
    fn parse(text: &str) -> Option<Self> {
        let uri = text.parse::<Uri>().ok().filter(|uri| uri.path() == "/")?;
        Some(Self::new(uri.scheme_str()?, uri.authority()?))
    }

    fn new(scheme: &str, authority: &Authority) -> Self {
        let port = authority.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
        Self(scheme.to_owned(), authority.host().to_ascii_lowercase(), port)
    }
}

impl Door {
    pub fn changed_to(&self, settings: &HttpConfig) -> Result<Self> {
        let host = |name: &String| match name.parse::<Authority>() {
            Ok(authority) if name == "*" || !name.contains('*') => Ok(authority.host().to_ascii_lowercase()),
            _ => Err(Error::config(format!("http.allowedHosts: {name:?} is not a name such as \"example.com\""))),
        };
        let origin = |text: &String| {
            let message = format!("http.allowedOrigins: {text:?} is not an origin such as \"https://example.com\"");
            Origin::parse(text).ok_or(Error::config(message))
        };
        let hosts = settings.allowed_hosts.iter().map(host).collect::<Result<_>>()?;
        let origins = settings.allowed_origins.iter().map(origin).collect::<Result<_>>()?;
        Ok(Self { holders: self.holders.changed_to(settings)?, hosts, origins })
    }

    /// Keeps out web pages of other sites, also when their name has been pointed at this machine.
    fn check_site(&self, uri: &Uri, headers: &HeaderMap) -> Result<()> {
        let named = header(headers, "host").or(uri.authority().map(Authority::as_str)).unwrap_or_default();
        let Some(host) = named.parse::<Authority>().ok().filter(|host| self.answers_to(host.host())) else {
            let message =
                format!("this server does not answer to {:?}; add it to http.allowedHosts", headline(named, 80));
            return Err(Reason::HostNotAllowed.error(message));
        };
        let allowed = |origin: Origin| self.origins.contains(&origin) || origin == Origin::new(&origin.0, &host);
        match headers.get(header::ORIGIN).map(|origin| origin.to_str().unwrap_or_default()) {
            Some(origin) if !Origin::parse(origin).is_some_and(allowed) => {
                let origin = headline(origin, 80);
                let message = format!("pages of {origin:?} may not call this server; add it to http.allowedOrigins");
                Err(Reason::OriginNotAllowed.error(message))
            }
            _ => Ok(()),
        }
    }

    /// DNS rebinding needs a name, so an address is always safe.
    fn answers_to(&self, host: &str) -> bool {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.hosts.iter().any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(host))
    }
}

impl Guard {
    pub fn new(settings: &HttpConfig, given: Vec<(SecretString, Caller)>, open: bool, max_body: usize) -> Result<Self> {
        let door =
            Door { holders: Holders::given(given)?, hosts: Vec::new(), origins: Vec::new() }.changed_to(settings)?;
        Ok(Self { door: Latest::new(door), open, max_body, timeout: settings.client_timeout() })
    }

    /// A whole body, if it comes in time and is not too large. It counts against `memory` for as long as it is kept.
    pub async fn read(&self, body: Body, memory: Share) -> Result<Bytes> {
        let limit = self.max_body;
        let too_large = || Error::too_large(format!("the body is over {limit} bytes (http.maxBodyBytes); send less"));
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let chunks = body.into_data_stream().map_err(|error| Error::invalid(format!("the body was cut off: {error}")));
        let reading = chunks.try_fold(Upload { bytes: Vec::new(), memory }, async |mut upload, chunk| {
            if upload.bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            // Twice, since the buffer doubles as it grows, and parsing copies it.
            upload.memory.grow(2 * chunk.len())?;
            upload.bytes.extend_from_slice(&chunk);
            Ok(upload)
        });
        let slow = |_| {
            let message = format!("the body did not arrive within {:?} (http.clientTimeoutMs)", self.timeout);
            Reason::SlowRequest.error(message)
        };
        let upload = tokio::time::timeout(self.timeout, reading).await.map_err(slow)??;
        weigh_json(&upload.bytes)?;
        Ok(Bytes::from_owner(upload))
    }
}

struct Upload {
    bytes: Vec<u8>,
    memory: Share,
}

impl AsRef<[u8]> for Upload {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Stands before every route.
pub(super) async fn screen(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    let traceparent = header(request.headers(), "traceparent");
    let span = tracing::info_span!("http", method = %request.method(), route, traceparent);
    // A request that kept the door would keep revoked tokens standing.
    let site = app.guard.door.get().check_site(request.uri(), request.headers());
    let mut response = match site {
        Ok(()) => next.run(request).instrument(span.clone()).await,
        Err(error) => Refusal::from(error).into_response(),
    };
    tracing::debug!(parent: &span, status = response.status().as_u16(), "answered");
    app.metrics.count_response(&response);
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn guard(settings: serde_json::Value) -> Result<Guard> {
        Guard::new(&serde_json::from_value(settings).unwrap(), Vec::new(), false, 0)
    }

    #[test]
    fn hosts_and_origins_are_matched_whole() {
        let settings = json!({"allowedHosts": ["Board.test:8443"], "allowedOrigins": ["https://front.test/"]});
        let guard = guard(settings).unwrap();
        for (host, origin, refused) in [
            ("localhost:80", None, None),
            ("[::1]:7", Some("http://[::1]:7"), None),
            ("board.TEST", Some("https://board.test"), None),
            ("board.test:443", Some("https://board.test"), None),
            ("127.0.0.1:7", Some("https://front.test:443"), None),
            ("", None, Some("host_not_allowed")),
            ("localhost.other.test", None, Some("host_not_allowed")),
            ("other.test", Some("http://other.test"), Some("host_not_allowed")),
            ("localhost:7", Some("http://localhost:8"), Some("origin_not_allowed")),
            ("localhost:7", Some("http://front.test"), Some("origin_not_allowed")),
            ("localhost:7", Some("null"), Some("origin_not_allowed")),
        ] {
            let mut headers = HeaderMap::from_iter([(header::HOST, HeaderValue::from_static(host))]);
            headers.extend(origin.map(|origin| (header::ORIGIN, HeaderValue::from_static(origin))));
            let error = guard.door.get().check_site(&Uri::from_static("/"), &headers).err();
            assert_eq!(error.as_ref().map(Error::reason), refused, "{host} {origin:?}");
        }
    }

    #[test]
    fn a_bad_setting_is_named_without_its_secret() {
        for (settings, place) in [
            (json!({"tokens": {"a": {"token": " "}}}), "http.tokens.a must"),
            (json!({"tokens": {"a": {"token": "s3 cret"}}}), "http.tokens.a must"),
            (json!({"tokens": {"a": {"token": "s3"}, "b": {"token": "s3\n"}}}), "http.tokens.b is the same"),
            (json!({"allowedHosts": ["https://a.test"]}), "http.allowedHosts"),
            (json!({"allowedHosts": ["*.a.test"]}), "http.allowedHosts"),
            (json!({"allowedOrigins": ["a.test"]}), "http.allowedOrigins"),
        ] {
            let message = guard(settings).err().unwrap().to_string();
            assert!(message.starts_with(place) && !message.contains("s3"), "{message}");
        }
    }
}
