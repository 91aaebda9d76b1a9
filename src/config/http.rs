//! The `http` section.

#![cfg_attr(not(feature = "http"), allow(dead_code))]

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

/// Settings for `serve --http`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct HttpConfig {
    /// Bearer tokens, by the name of their holder. Each sees only the sessions created under its name.
    pub tokens: IndexMap<String, TokenConfig>,
    /// Names that the `Host` header may have, besides `localhost` and IP addresses. "*" allows any.
    pub allowed_hosts: Vec<String>,
    /// Values that the `Origin` header may have, besides the request's own host, such as "https://example.com".
    pub allowed_origins: Vec<String>,
    /// The size of a request's body. By default, enough for a prompt that has everything at its limit.
    pub max_body_bytes: Option<NonZeroUsize>,
    /// Open connections. The default is 4096.
    pub max_connections: Option<NonZeroU32>,
    /// Open event streams. The default is half of `maxConnections`.
    pub max_event_streams: Option<NonZeroU32>,
    /// How long a client may take to send its headers or its body, or to read more of a response. The default is
    /// 75000.
    pub client_timeout_ms: Option<NonZeroU64>,
    /// How long running turns may go on after SIGTERM. The default is 25000.
    pub drain_ms: Option<u64>,
}

/// A bearer token.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenConfig {
    /// The secret, best given as "${VARIABLE}".
    #[schemars(with = "String")]
    pub token: SecretString,
    /// Whether it sees every session and may restart workers.
    #[serde(default)]
    pub admin: bool,
}

impl HttpConfig {
    pub fn max_connections(&self) -> usize {
        self.max_connections.map_or(4096, |max| max.get().min(1 << 24) as usize)
    }

    pub fn max_event_streams(&self) -> usize {
        self.max_event_streams.map_or(self.max_connections().div_ceil(2), |max| max.get().min(1 << 24) as usize)
    }

    /// The default is above the 60 s for which load balancers commonly keep an idle connection.
    pub fn client_timeout(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.client_timeout_ms.map_or(75_000, |ms| ms.get().min(u32::MAX.into())))
    }
}
