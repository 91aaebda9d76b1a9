//! The `http` section.

use std::{
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::expand;
use crate::{Caller, Error, Quota, Reach, Result};

/// Settings for `serve --http`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct HttpConfig {
    /// Bearer tokens, by the name of their holder. Each sees only the sessions created under its name.
    pub tokens: IndexMap<String, TokenConfig>,
    /// An issuer whose access tokens are accepted too.
    pub oauth: Option<OAuthConfig>,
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
    /// Why a token was left out. It is an error only for a server.
    #[serde(skip)]
    pub unset: Option<Error>,
    /// Where relative roots start.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// A bearer token.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenConfig {
    /// The secret, best given as "${VARIABLE}".
    #[schemars(with = "String")]
    pub token: SecretString,
    /// Whether it sees every session, and may restart workers and reload the config.
    #[serde(default)]
    pub admin: bool,
    #[serde(flatten)]
    pub reach: Reach,
    #[serde(flatten)]
    pub quota: Quota,
}

/// Single sign-on. The bounds hold for each of its users.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "SignOnConfig")]
pub(crate) struct OAuthConfig {
    /// The authorization server, exactly as a token's `iss` has it.
    pub issuer: String,
    /// What a token's `aud` must have. Best is the address of this server's `/mcp`.
    pub audience: String,
    /// The address of this server's `/mcp`, if the audience is some other address.
    pub resource: Option<String>,
    /// The scopes that a token must have.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The claim that names the user. The default is "sub".
    pub name_claim: Option<String>,
    /// The names of the users who are admins.
    #[serde(default)]
    pub admins: Vec<String>,
    #[serde(flatten)]
    pub reach: Reach,
    #[serde(flatten)]
    pub quota: Quota,
}

impl TokenConfig {
    /// Its holder, whose relative roots start at `folder`.
    pub fn caller(&self, name: &str, folder: &Path) -> Result<Caller> {
        let caller = Caller::named(name).with_quota(self.quota).within(self.reach.clone().starting_at(folder)?);
        Ok(if self.admin { caller.admin() } else { caller })
    }
}

impl OAuthConfig {
    pub fn caller(&self, name: &str) -> Caller {
        let caller = Caller::named(name).with_quota(self.quota).within(self.reach.clone());
        if self.admins.iter().any(|admin| admin == name) { caller.admin() } else { caller }
    }
}

/// Takes out of a config the tokens whose variables are not set, and says why for the first. Whoever only lists
/// sessions should not need their colleagues' tokens.
pub(super) fn take_unset(config: &mut Value, lookup: expand::Lookup) -> Option<Error> {
    let mut first = None;
    config.pointer_mut("/http/tokens")?.as_object_mut()?.retain(|name, entry| {
        let expanded = expand::tree(&mut json!({"http": {"tokens": {name: entry}}}), lookup);
        expanded.map_err(|fault| _ = first.get_or_insert(fault)).is_ok()
    });
    first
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
