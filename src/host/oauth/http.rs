//! The requests of discovery, registration and tokens. Their addresses are the server's word, so each is judged first.

use std::time::Duration;

use reqwest::{Url, header::HeaderMap};
use rmcp::transport::auth::{
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientError, OAuthHttpClientFuture, OAuthHttpRequest,
};

use crate::wire::http::{LazyClient, is_local, read_at_most};

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_BODY_BYTES: usize = 1 << 20;

pub(super) struct Client {
    server: Url,
    headers: HeaderMap,
}

impl Client {
    pub fn new(server: &Url, headers: &HeaderMap) -> Self {
        Self { server: server.clone(), headers: headers.clone() }
    }

    async fn send(&self, request: OAuthHttpRequest) -> Result<http::Response<Vec<u8>>, OAuthHttpClientError> {
        let mut request = reqwest::Request::try_from(request.request)?;
        *request.timeout_mut() = Some(DEADLINE);
        let url = request.url();
        if !may_visit(&self.server, url) {
            return Err(format!(
                "{} is not an https address that this server may name",
                url.origin().ascii_serialization()
            )
            .into());
        }
        let headers = if url.origin() == self.server.origin() { self.headers.clone() } else { HeaderMap::new() };
        // Each of our clients is for one origin, and follows no redirect away from it.
        let client = LazyClient::default().get(url, &headers).await?.clone();
        let response = client.execute(request).await.map_err(reqwest::Error::without_url)?;
        let mut answer = http::Response::new(Vec::new());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        *answer.body_mut() = read_at_most(response, MAX_BODY_BYTES).await?.ok_or("the answer is over 1 MiB")?;
        Ok(answer)
    }
}

impl OAuthHttpClient for Client {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(self.send(request))
    }
}

/// Whether codes and tokens may go to `url`, on the word of `server`.
pub(super) fn may_visit(server: &Url, url: &Url) -> bool {
    let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_local(url));
    let is_in_reach = OAuthAddressPolicy::new(server).allows_url(url) && (is_local(server) || !is_local(url));
    url.origin() == server.origin() || (is_private && is_in_reach)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_can_name_only_encrypted_addresses_and_a_remote_one_none_on_this_machine() {
        for (server, named, allowed) in [
            ("https://tools.test/mcp", "https://login.test/token", true),
            ("https://tools.test/mcp", "http://login.test/token", false),
            ("https://tools.test/mcp", "http://localhost:1/token", false),
            ("https://tools.test/mcp", "file:///token", false),
            ("http://tools.test/mcp", "http://tools.test/token", true),
            ("http://localhost:1/mcp", "http://127.0.0.1:2/token", true),
        ] {
            assert_eq!(may_visit(&server.parse().unwrap(), &named.parse().unwrap()), allowed, "{server} {named}");
        }
    }
}
