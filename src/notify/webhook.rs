//! An address that each event is posted to, signed as Standard Webhooks specifies.

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use callboard_actors::{Receiver, now_ms};
use reqwest::{
    Url,
    header::{CONTENT_TYPE, HeaderMap},
};
use ring::hmac;
use serde_json::Value;

use super::DEADLINE;
use crate::{
    Reason, Result,
    wire::http::{LazyClient, cause, web_url},
};

pub(super) struct Webhook {
    url: Url,
    key: Option<hmac::Key>,
    client: LazyClient,
}

impl Webhook {
    pub fn new(url: &str, secret: Option<&str>) -> Result<Self, &'static str> {
        let url = web_url(url).ok_or(".url must start with http:// or https://")?;
        let key = |secret: &str| {
            let bytes = BASE64_STANDARD.decode(secret.trim().trim_start_matches("whsec_")).ok();
            let bytes = bytes.filter(|bytes| !bytes.is_empty());
            bytes.map(|bytes| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        };
        let fault = ".secret must be base64, with or without whsec_ before it; `openssl rand -base64 32` makes one";
        Ok(Self { url, key: secret.map(|secret| key(secret).ok_or(fault)).transpose()?, client: LazyClient::default() })
    }

    fn signature(&self, id: &str, seconds: u64, body: &str) -> Option<String> {
        let tag = hmac::sign(self.key.as_ref()?, format!("{id}.{seconds}.{body}").as_bytes());
        Some(format!("v1,{}", BASE64_STANDARD.encode(tag)))
    }
}

#[async_trait]
impl Receiver for Webhook {
    async fn receive(&self, event: &Value) -> Result<()> {
        // A chat service's key is the path of its address, so an error names only the host.
        let failed =
            |how: String| Reason::HttpError.error(format!("{} {how}", self.url.host_str().unwrap_or_default()));
        let unreachable = |cause: String| failed(format!("could not be reached: {cause}"));
        let client = self.client.get(&self.url, &HeaderMap::new()).await.map_err(unreachable)?;
        let (id, seconds, body) = (event["id"].as_str().unwrap_or_default(), now_ms() / 1000, event.to_string());
        let mut request = client.post(self.url.clone()).timeout(DEADLINE).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", id).header("webhook-timestamp", seconds);
        if let Some(signature) = self.signature(id, seconds, &body) {
            request = request.header("webhook-signature", signature);
        }
        let response = request.body(body).send().await.map_err(|error| unreachable(cause(&error.without_url())))?;
        let status = response.status();
        status.is_success().then_some(()).ok_or_else(|| failed(format!("answered {status}")))
    }
}
