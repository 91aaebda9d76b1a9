//! Where a provider is and how to sign in: its config, filled in from the variables that the official SDKs read.

use std::time::Duration;

use callboard_actors::{Error, Result};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName},
};
use secrecy::ExposeSecret;

use super::{ProviderConfig, ProviderType};
use crate::wire::{
    Secrets,
    http::{credentials, sensitive},
};

/// Looks up an environment variable.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The version that Anthropic's SDKs ask for.
pub(super) const ANTHROPIC_VERSION: &str = "2026-10-21";
/// Anything shorter is no secret, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;
/// Longer deadlines would overflow the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Endpoint {
    pub id: String,
    pub kind: ProviderType,
    /// The URL that paths are added to, with its version.
    pub base: Url,
    /// Whether this is the vendor's own service.
    pub official: bool,
    pub headers: HeaderMap,
    /// A call is bound to be refused, so none is made.
    pub lacks_key: bool,
    /// Where the key comes from, for messages.
    pub key_hint: String,
    /// What to do when nothing answers.
    pub start_hint: &'static str,
    pub idle_timeout: Duration,
    pub timeout: Duration,
    pub max_response_bytes: usize,
    pub secrets: Secrets,
}

impl ProviderType {
    /// The variables that may hold the key, in order of preference.
    pub(crate) fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Openai | Self::OpenaiResponses => &["OPENAI_API_KEY"],
            Self::Anthropic => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            Self::GoogleGemini => &["GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_AI_API_KEY"],
            Self::Ollama => &["OLLAMA_API_KEY"],
        }
    }

    /// The variable that may hold the base URL, and the URL without it.
    pub(crate) fn home(self) -> (&'static str, &'static str) {
        match self {
            Self::Openai | Self::OpenaiResponses => ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
            Self::Anthropic => ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
            Self::GoogleGemini => ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
            Self::Ollama => ("OLLAMA_HOST", "http://127.0.0.1:11434"),
        }
    }
}

/// `value` without the white space that a paste adds, unless nothing is left.
fn filled(value: Option<impl AsRef<str>>) -> Option<String> {
    value.map(|value| value.as_ref().trim().to_owned()).filter(|value| !value.is_empty())
}

impl Endpoint {
    pub(super) fn new(id: &str, config: &ProviderConfig, env: Env) -> Result<Self> {
        let env = &|name: &str| filled(env(name));
        let kind = config.kind(id)?;
        let (url_variable, home) = kind.home();
        let given = filled(config.base_url.as_ref());
        let place = if given.is_some() { format!("providers.{id}.baseUrl") } else { url_variable.to_owned() };
        let typed = given.clone().or_else(|| env(url_variable));
        let base = base_url(kind, typed.as_deref().unwrap_or(home), env).ok_or_else(|| {
            Error::config(format!("{place} is not an http:// or https:// URL; it should look like {home}"))
        })?;
        let official =
            kind != ProviderType::Ollama && Url::parse(home).is_ok_and(|home| home.origin() == base.origin());

        // The vendor's key must not travel to some other service just because that speaks the same format.
        let inherits = given.is_none() || official || id == kind.name();
        let variables = if inherits { kind.key_variables() } else { &[] };
        let key = filled(config.api_key.as_ref().map(ExposeSecret::expose_secret));
        let key = key.or_else(|| variables.iter().find_map(|name| env(name)));
        let key_hint = variables.iter().take(2).map(|name| format!("{name} or ")).collect::<String>();
        let key_hint = format!("{key_hint}providers.{id}.apiKey");

        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str, place: &str| {
            let bad = || Error::config(format!("{place} has a character that an HTTP header cannot hold; retype it"));
            headers.insert(HeaderName::try_from(name).map_err(|_| bad())?, sensitive(value).ok_or_else(bad)?);
            Ok::<(), Error>(())
        };
        match (kind, &key) {
            (_, None) => {}
            (ProviderType::GoogleGemini, Some(key)) => set("x-goog-api-key", key, &key_hint)?,
            (_, Some(key)) => set("authorization", &format!("Bearer {key}"), &key_hint)?,
        }
        match kind {
            ProviderType::Anthropic => {
                set("anthropic-version", ANTHROPIC_VERSION, "")?;
                // Compatible servers and the older API version know the key by its older header.
                let older =
                    !official || config.headers.keys().any(|name| name.eq_ignore_ascii_case("anthropic-version"));
                if let Some(key) = key.as_ref().filter(|key| older && env("ANTHROPIC_AUTH_TOKEN").as_ref() != Some(key))
                {
                    set("x-api-key", key, &key_hint)?;
                }
            }
            ProviderType::Openai | ProviderType::OpenaiResponses if inherits => {
                for (name, variable) in
                    [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")]
                {
                    env(variable).map_or(Ok(()), |value| set(name, &value, variable))?;
                }
            }
            _ => {}
        }
        for (name, value) in &config.headers {
            set(name, value.expose_secret(), &format!("providers.{id}.headers.{name}"))?;
        }

        let in_headers = config.headers.values().map(|value| value.expose_secret().to_owned());
        let secrets = Secrets::new(in_headers.chain(key).chain(credentials(&base)), MIN_SECRET_BYTES);

        let signed = ["authorization", "x-api-key", "x-goog-api-key"].iter().any(|name| headers.contains_key(*name));
        Ok(Self {
            id: id.to_owned(),
            kind,
            base,
            official,
            headers,
            lacks_key: official && !signed,
            key_hint,
            start_hint: match kind {
                ProviderType::Ollama => {
                    "start it with `ollama serve`, or set OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY to use \
                     a hosted model"
                }
                _ => "check its baseUrl and the network",
            },
            idle_timeout: Duration::from_millis(config.idle_timeout_ms.get()).min(MAX_TIMEOUT),
            timeout: Duration::from_millis(config.timeout_ms.get()).min(MAX_TIMEOUT),
            max_response_bytes: config.max_response_bytes.get(),
            secrets,
        })
    }
}

/// The URL that paths are added to. People write a base URL with or without its version, so both are taken.
fn base_url(kind: ProviderType, typed: &str, env: Env) -> Option<Url> {
    let mut url = if kind == ProviderType::Ollama { ollama_url(typed)? } else { Url::parse(typed).ok()? };
    let path = url.path().trim_end_matches('/');
    let without = |suffix| path.strip_suffix(suffix).unwrap_or(path);
    let path = match kind {
        ProviderType::Openai => without("/chat/completions").to_owned(),
        ProviderType::OpenaiResponses => without("/responses").to_owned(),
        ProviderType::Anthropic => format!("{}/v1", without("/v1")),
        ProviderType::Ollama => format!("{}/api", path.strip_suffix("/v1").unwrap_or(without("/api"))),
        ProviderType::GoogleGemini if ["/v1", "/v1beta", "/v1alpha"].iter().any(|v| path.ends_with(v)) => {
            path.to_owned()
        }
        // Previews and the `-latest` aliases exist only under v1beta.
        ProviderType::GoogleGemini => match env("GOOGLE_GENAI_API_VERSION").as_deref() {
            None | Some("beta") => format!("{path}/v1beta"),
            Some(version) => format!("{path}/{version}"),
        },
    };
    url.set_path(&path);
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// `OLLAMA_HOST` may be a bare host, a bare port, or the address that the server listens on.
fn ollama_url(typed: &str) -> Option<Url> {
    let mut url = if typed.contains("://") {
        Url::parse(typed).ok()?
    } else {
        let host = if typed.starts_with(':') { "127.0.0.1" } else { "" };
        // Under a scheme with no default port, a port of 80 is not mistaken for none.
        let has_port = Url::parse(&format!("bare://{host}{typed}")).ok()?.port().is_some();
        let mut url = Url::parse(&format!("http://{host}{typed}")).ok()?;
        if !has_port {
            url.set_port(Some(11434)).ok()?;
        }
        url
    };
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    Some(url)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn endpoint(id: &str, config: Value, variables: &[(&str, &str)]) -> Result<Endpoint> {
        let env = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
        Endpoint::new(id, &serde_json::from_value(config).unwrap(), &env)
    }

    #[test]
    fn base_urls_are_read_as_people_write_them() {
        let cases = [
            ("openai", "OPENAI_BASE_URL", " ", "https://api.openai.com/v1"),
            ("openai", "OPENAI_BASE_URL", "http://h/v1/chat/completions?v=1\n", "http://h/v1?v=1"),
            ("anthropic", "ANTHROPIC_BASE_URL", "http://h/", "http://h/v1"),
            ("anthropic", "ANTHROPIC_BASE_URL", "http://h/v1", "http://h/v1"),
            ("google-gemini", "GOOGLE_GEMINI_BASE_URL", "http://h", "http://h/v1beta"),
            ("google-gemini", "GOOGLE_GEMINI_BASE_URL", "http://h/v1/", "http://h/v1"),
            ("google-gemini", "GOOGLE_GENAI_API_VERSION", "v1", "https://generativelanguage.googleapis.com/v1"),
            ("ollama", "OLLAMA_HOST", "box", "http://box:11434/api"),
            ("ollama", "OLLAMA_HOST", "box:80", "http://box/api"),
            ("ollama", "OLLAMA_HOST", ":5000", "http://127.0.0.1:5000/api"),
            ("ollama", "OLLAMA_HOST", "0.0.0.0", "http://127.0.0.1:11434/api"),
            ("ollama", "OLLAMA_HOST", "https://box/v1", "https://box/api"),
        ];
        for (id, variable, value, expected) in cases {
            assert_eq!(endpoint(id, json!({}), &[(variable, value)]).unwrap().base.as_str(), expected);
        }
        let error = endpoint("openai", json!({"baseUrl": "localhost:8080"}), &[]).err().unwrap();
        assert!(error.message().contains("providers.openai.baseUrl"), "{error}");
    }

    #[test]
    fn a_vendors_key_is_not_lent_to_another_service() {
        let env = [("OPENAI_API_KEY", "sk-vendor\n")];
        let elsewhere = json!({"type": "openai", "baseUrl": "http://h/v1"});
        assert_eq!(endpoint("openai", elsewhere.clone(), &env).unwrap().headers["authorization"], "Bearer sk-vendor");
        assert!(endpoint("other", elsewhere, &env).unwrap().headers.is_empty());
        assert!(!endpoint("other", json!({"type": "openai"}), &env).unwrap().lacks_key);
        assert!(endpoint("openai", json!({}), &[]).unwrap().lacks_key);
    }

    #[test]
    fn every_kind_of_secret_is_hidden() {
        let config =
            json!({"apiKey": "key-1", "headers": {"x-auth": "Token tok-2"}, "baseUrl": "http://u:pw-3@h?k=qs-4"});
        let text = endpoint("openai", config, &[]).unwrap().secrets.mask("key-1 tok-2 pw-3 qs-4 rest");
        assert_eq!(text, "[secret] [secret] [secret] [secret] rest");
    }
}
