//! An issuer's public keys, which are found through its metadata and follow its rotations.

use std::time::Duration;

use callboard_actors::{Latest, headline, weigh_json};
use jsonwebtoken::{
    DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use reqwest::{Url, header::HeaderMap};
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    Error, Reason, Result,
    wire::http::{LazyClient, cause, is_local, read_at_most, web_url},
};

/// How long a key that the issuer has withdrawn may still be believed, and how long while the issuer is down.
const FRESH: Duration = Duration::from_secs(300);
const STALE: Duration = Duration::from_secs(3600);
/// Anybody can send a token with an unknown key, so this is the least time between two fetches.
const GAP: Duration = Duration::from_secs(1);
/// How long stale keys are used without asking again.
const RETRY: Duration = Duration::from_secs(30);
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;

pub(super) struct Keys {
    issuer: String,
    address: Url,
    /// For the metadata and for the keys, which may have another origin.
    clients: [LazyClient; 2],
    known: Latest<Known>,
    /// When the latest fetch began. It is held while one is under way.
    fetching: Mutex<Option<Instant>>,
}

#[derive(Clone, Default)]
struct Known {
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched: Option<Instant>,
    /// When the latest fetch that came to an end began, and why it failed if it did.
    tried: Option<Instant>,
    fault: Option<Error>,
}

impl Known {
    fn fitting(&self, token: &Header) -> Vec<DecodingKey> {
        let fits = |(id, key): &&(Option<String>, DecodingKey)| {
            is_within(self.fetched, STALE)
                && key.family() == token.alg.family()
                && (token.kid.is_none() || *id == token.kid)
        };
        self.keys.iter().filter(fits).map(|(_, key)| key.clone()).collect()
    }
}

fn is_within(time: Option<Instant>, age: Duration) -> bool {
    time.is_some_and(|time| time.elapsed() < age)
}

/// Keys that come over plain HTTP could be anybody's.
fn secure_url(text: &str) -> Result<Url, String> {
    let url = web_url(text).filter(|url| url.scheme() == "https" || is_local(url));
    url.ok_or_else(|| "must be an https:// address, or one on this machine".to_owned())
}

impl Keys {
    pub fn new(issuer: &str) -> Result<Self, String> {
        let (clients, known, fetching) = Default::default();
        Ok(Self { issuer: issuer.to_owned(), address: secure_url(issuer)?, clients, known, fetching })
    }

    /// The keys that may have signed a token. One that is new is fetched, so a rotation refuses nobody.
    pub async fn fitting(&self, token: &Header) -> Result<Vec<DecodingKey>> {
        let (asked, known) = (Instant::now(), self.known.get());
        let fitting = known.fitting(token);
        if !fitting.is_empty() && (is_within(known.fetched, FRESH) || is_within(known.tried, RETRY)) {
            return Ok(fitting);
        }
        let mut began = self.fetching.lock().await;
        if self.known.get().tried.is_none_or(|tried| tried < asked) {
            sleep_until(began.map_or(asked, |began| began + GAP)).await;
            *began = Some(Instant::now());
            let fetched =
                timeout(DEADLINE, self.fetch()).await.unwrap_or_else(|_| Err(format!("it took over {DEADLINE:?}")));
            self.known.set(match fetched {
                Ok(keys) => Known { keys, fetched: *began, tried: *began, fault: None },
                Err(cause) => {
                    let fault =
                        Reason::Unavailable.error(format!("the keys of {} are not to be had: {cause}", self.issuer));
                    tracing::warn!(%fault, "tokens that need a new key are refused");
                    Known { tried: *began, fault: Some(fault), ..Known::clone(&self.known.get()) }
                }
            });
        }
        let known = self.known.get();
        let fitting = known.fitting(token);
        known.fault.clone().filter(|_| fitting.is_empty()).map_or(Ok(fitting), Err)
    }

    async fn fetch(&self) -> Result<Vec<(Option<String>, DecodingKey)>, String> {
        let metadata = self.metadata().await?;
        if metadata["issuer"] != self.issuer {
            let named = headline(&metadata["issuer"].to_string(), 200);
            return Err(format!("it calls itself {named}, which http.oauth.issuer must match to the letter"));
        }
        let address = secure_url(metadata["jwks_uri"].as_str().unwrap_or_default())
            .map_err(|fault| format!("its jwks_uri {fault}"))?;
        let set = get(&self.clients[1], address).await?;
        // A key of a sort that is not known here must not spoil the others.
        let keys = set["keys"]
            .as_array()
            .ok_or("its jwks_uri lists no keys")?
            .iter()
            .filter_map(|key| Jwk::deserialize(key).ok());
        let signing = keys
            .filter(|key| key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature));
        Ok(signing.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))).collect())
    }

    /// From the first of its places that has one which names keys: that of RFC 8414, and then OpenID Connect's two.
    async fn metadata(&self) -> Result<Value, String> {
        let (path, mut fault) = (self.address.path().trim_end_matches('/'), String::new());
        for place in [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ] {
            let mut address = self.address.clone();
            address.set_path(&place);
            fault = match get(&self.clients[0], address).await {
                Ok(metadata) if metadata["jwks_uri"].is_string() => return Ok(metadata),
                Ok(_) => "its metadata has no jwks_uri".to_owned(),
                Err(fault) => fault,
            };
        }
        Err(fault)
    }
}

async fn get(client: &LazyClient, address: Url) -> Result<Value, String> {
    let (path, client) = (address.path().to_owned(), client.get(&address, &HeaderMap::new()).await?);
    let response = client.get(address).send().await.map_err(|error| cause(&error.without_url()))?;
    if !response.status().is_success() {
        return Err(format!("{path} gave {}", response.status()));
    }
    let body = read_at_most(response, MAX_BYTES).await.map_err(|error| cause(&error))?;
    let body = body.filter(|body| weigh_json(body).is_ok()).ok_or_else(|| format!("{path} is too large"))?;
    serde_json::from_slice(&body).map_err(|_| format!("{path} is not JSON"))
}
