//! Single sign-on: Callboard as the OAuth resource server that MCP describes. It only checks access tokens, which are
//! JWTs, and tells a client where to get one.

mod keys;

use std::{path::Path, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{NestedPath, State},
    http::{HeaderValue, header, request::Parts},
    response::{IntoResponse, Response},
};
use callboard_actors::{headline, now_ms};
use jsonwebtoken::{AlgorithmFamily, Validation, crypto::CryptoProvider, errors::ErrorKind};
use serde_json::{Value, json};

use self::keys::Keys;
use super::{
    App,
    holders::{Pass, Standing},
    refusal::{self, Refusal},
};
use crate::{
    Error, JsonObject, Reason, Result,
    config::http::OAuthConfig,
    wire::http::{header, web_url},
};

/// RFC 9728. A client that has seen no challenge asks with the path of the resource after this, and then without.
pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";
/// How far the issuer's clock may be ahead of ours.
const SKEW_SECONDS: u64 = 60;
const MAX_NAME_BYTES: usize = 256;

pub(super) struct SignOn {
    pub config: OAuthConfig,
    keys: Keys,
    standing: Standing,
}

/// Why a request was not let in.
pub(super) enum Denial {
    NoToken,
    Invalid(String),
    Scope,
    /// The issuer's keys are not to be had, which is not the caller's fault.
    NoKeys(Error),
}

impl SignOn {
    pub fn new(config: &OAuthConfig, folder: &Path) -> Result<Self> {
        let refuse = |fault: &str| Error::config(format!("http.oauth.{fault}"));
        if config.audience.trim().is_empty() {
            return Err(refuse("audience is empty; give the value that the issuer puts in a token's aud"));
        }
        if config.resource.as_deref().is_some_and(|resource| web_url(resource).is_none()) {
            return Err(refuse(
                "resource must be the address that clients use, such as https://agents.example.com/mcp",
            ));
        }
        let is_scope = |scope: &String| {
            !scope.is_empty() && scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
        };
        if !config.scopes.iter().all(is_scope) {
            return Err(refuse("scopes must each be one word"));
        }
        // It has none if the host has turned on both of its backends, and would then panic at the first token.
        if CryptoProvider::try_get_default().is_none() {
            return Err(Error::config(
                "http.oauth needs a call of jsonwebtoken's CryptoProvider::install_default first",
            ));
        }
        let keys = Keys::new(&config.issuer).map_err(|fault| refuse(&format!("issuer {fault}")))?;
        let reach = config.reach.clone().starting_at(folder).map_err(|error| refuse(error.message()))?;
        let config = OAuthConfig { reach, ..config.clone() };
        Ok(Self { config, keys, standing: Standing::default() })
    }

    /// Lets in the user of `token`, unless their name `is_taken`.
    pub async fn admit(&self, token: &str, is_taken: impl Fn(&str) -> bool) -> Result<Pass, Denial> {
        let OAuthConfig { name_claim, scopes, .. } = &self.config;
        let (claims, invalid) = (self.verified(token).await?, Denial::Invalid);
        let claim = name_claim.as_deref().unwrap_or("sub");
        let is_name = |name: &&str| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        let name = claims.get(claim).and_then(Value::as_str).filter(is_name);
        let name = name.ok_or_else(|| invalid(format!("it has no name under {claim:?}")))?;
        if is_taken(name) {
            return Err(invalid(format!("the name {name:?} belongs to an entry of http.tokens")));
        }
        // Entra ID and Okta say `scp`, and Okta gives a list.
        let granted = ["scope", "scp"].iter().filter_map(|key| claims.get(*key));
        let granted = granted.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        let granted: Vec<_> = granted.filter_map(Value::as_str).flat_map(|words| words.split(' ')).collect();
        if !scopes.iter().all(|scope| granted.contains(&scope.as_str())) {
            return Err(Denial::Scope);
        }
        let expires_ms = claims.get("exp").and_then(Value::as_f64).unwrap_or_default() * 1000.0;
        // It counts as valid through the whole of its last second.
        let lasts = Duration::from_millis((expires_ms as u64).saturating_add(1000).saturating_sub(now_ms()));
        Ok(self.standing.pass(self.config.caller(name), Some(lasts)))
    }

    async fn verified(&self, token: &str) -> Result<JsonObject, Denial> {
        let invalid = |fault: &str| Denial::Invalid(fault.to_owned());
        let head =
            jsonwebtoken::decode_header(token).map_err(|_| invalid("it is neither in http.tokens nor a signed JWT"))?;
        // With a shared secret, whoever knows the public key could sign.
        if head.alg.family() == AlgorithmFamily::Hmac {
            return Err(invalid("it is not signed with a private key"));
        }
        let mut rules = Validation::new(head.alg);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.set_issuer(&[&self.config.issuer]);
        rules.set_audience(&[&self.config.audience]);
        // The last takes the leeway back from `exp`.
        (rules.validate_nbf, rules.leeway, rules.reject_tokens_expiring_in_less_than) =
            (true, SKEW_SECONDS, SKEW_SECONDS);
        let mut fault = "it is not signed with a key of the issuer's".to_owned();
        for key in self.keys.fitting(&head).await.map_err(Denial::NoKeys)? {
            fault = match jsonwebtoken::decode(token, &key, &rules).map_err(|error| error.into_kind()) {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::ExpiredSignature) => "it has expired".to_owned(),
                Err(ErrorKind::ImmatureSignature) => "it is not valid yet".to_owned(),
                Err(ErrorKind::InvalidIssuer) => format!("its issuer is not {:?}", self.config.issuer),
                Err(ErrorKind::InvalidAudience) => format!("its audience is not {:?}", self.config.audience),
                Err(ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim)) => {
                    format!("it has no valid {claim}")
                }
                Err(_) => fault,
            };
        }
        Err(Denial::Invalid(fault))
    }

    /// The address by which clients know this server. They refuse one that is not the one they called.
    fn resource(&self, parts: &Parts) -> String {
        let OAuthConfig { resource, audience, .. } = &self.config;
        resource.clone().or_else(|| web_url(audience).map(|_| audience.clone())).unwrap_or_else(|| {
            let scheme =
                header(&parts.headers, "x-forwarded-proto").filter(|scheme| *scheme == "https").unwrap_or("http");
            let host =
                header(&parts.headers, "host").or(parts.uri.authority().map(|host| host.as_str())).unwrap_or_default();
            let nested = parts.extensions.get::<NestedPath>().map_or("", NestedPath::as_str);
            format!("{scheme}://{host}{}/mcp", nested.trim_end_matches('/'))
        })
    }

    /// The refusal, with the challenge from which a client starts to sign in.
    pub fn refuse(&self, denial: Denial, parts: &Parts) -> Response {
        let scopes = self.config.scopes.join(" ");
        let (error, code) = match denial {
            Denial::NoKeys(error) => return Refusal::from(error).into_response(),
            Denial::NoToken => {
                (Reason::BadToken.error(format!("there is no token; sign in at {}", self.config.issuer)), None)
            }
            Denial::Invalid(fault) => (
                Reason::BadToken.error(format!("the token is refused, since {}", headline(&fault, 400))),
                Some("invalid_token"),
            ),
            Denial::Scope => {
                (Reason::NotAllowed.error(format!("the token needs the scopes {scopes:?}")), Some("insufficient_scope"))
            }
        };
        // Under the server's own path, since what stands before it may serve no other.
        let resource = self.resource(parts);
        let base = resource.trim_end_matches('/');
        let metadata = web_url(&format!("{}{METADATA}", base.strip_suffix("/mcp").unwrap_or(base)));
        let fields = [
            ("realm", Some("callboard")),
            ("error", code),
            ("scope", Some(scopes.as_str()).filter(|scopes| !scopes.is_empty())),
            ("resource_metadata", metadata.as_ref().map(|url| url.as_str())),
        ];
        let fields: Vec<_> =
            fields.iter().filter_map(|(name, value)| Some(format!("{name}=\"{}\"", (*value)?))).collect();
        let mut response = Refusal::from(error).into_response();
        if let Ok(challenge) = HeaderValue::try_from(format!("Bearer {}", fields.join(", "))) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

pub(super) async fn metadata(State(app): State<Arc<App>>, parts: Parts) -> Response {
    let Some(sign_on) = app.guard.door.get().holders.sign_on.clone() else {
        return refusal::no_route().await.into_response();
    };
    let mut metadata = json!({
        "resource": sign_on.resource(&parts),
        "resource_name": "Callboard",
        "authorization_servers": [sign_on.config.issuer],
        "bearer_methods_supported": ["header"],
    });
    if !sign_on.config.scopes.is_empty() {
        metadata["scopes_supported"] = json!(sign_on.config.scopes);
    }
    Json(metadata).into_response()
}
