//! The HTTP client of providers, hosted MCP servers and specialists.

use std::{sync::Arc, time::Duration};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{
    Client, Url,
    header::{HeaderMap, HeaderValue},
    redirect::Policy,
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// A client for one origin, built on first use.
#[derive(Default)]
pub(crate) struct LazyClient(OnceCell<Client>);

impl LazyClient {
    /// The client, which sends `headers` with every request, and so follows no redirect away from `base`'s origin.
    pub async fn get(&self, base: &Url, headers: &HeaderMap) -> Result<&Client, String> {
        let building = async || {
            let (base, headers) = (base.clone(), headers.clone());
            // Loading the system's root certificates reads many files.
            let built = tokio::task::spawn_blocking(move || build(&base, headers).map_err(|error| cause(&*error)));
            built.await.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.0.get_or_try_init(building).await
    }
}

fn build(base: &Url, headers: HeaderMap) -> Result<Client, Box<dyn std::error::Error>> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other backend doubles a clean build")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    // Plain HTTP has no use for the system's certificates, which are slow to load and may be missing.
    let mut tls = match base.scheme() {
        "http" => tls.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth(),
        _ => tls.with_platform_verifier()?.with_no_client_auth(),
    };
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let home = base.origin();
    // Only 307 and 308 keep the method and the body.
    let redirects = Policy::custom(move |attempt| {
        let same = matches!(attempt.status().as_u16(), 307 | 308) && attempt.url().origin() == home;
        if same && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("callboard/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirects);
    Ok(if is_local(base) { builder.no_proxy() } else { builder }.build()?)
}

pub(crate) fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(|host| is_loopback(host.trim_matches(['[', ']'])))
}

/// The proxy that a client for `base` goes through, without its password.
pub(crate) fn proxy_for(base: &Url) -> Option<String> {
    let origin = base.origin().ascii_serialization().parse().ok().filter(|_| !is_local(base))?;
    let proxy = Matcher::from_system().intercept(&origin)?;
    Some(proxy.uri().to_string().trim_end_matches('/').to_owned())
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// `text` as a URL, if it starts with `http://` or `https://`.
pub(crate) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// The parts of `url` that may be a key: its password, and each value of its query both as sent and decoded.
pub(crate) fn credentials(url: &Url) -> impl Iterator<Item = String> {
    let sent = url.query().unwrap_or_default().split('&').filter_map(|pair| Some(pair.split_once('=')?.1));
    sent.chain(url.password()).map(str::to_owned).chain(url.query_pairs().map(|(_, value)| value.into()))
}

/// A header's value that is kept out of logs, unless `text` has a character that a header cannot hold.
pub(crate) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The body of `response`, unless it is longer than `max_bytes`.
pub(crate) async fn read_at_most(
    mut response: reqwest::Response,
    max_bytes: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The innermost cause, which is the one that says something.
pub(crate) fn cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
