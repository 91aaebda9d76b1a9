//! Where a provider is and how to sign in: its config, filled in from the variables that the official SDKs read.

use std::time::Duration;

use callboard_actors::{Error, Result};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName},
};
use secrecy::ExposeSecret;

use super::{
    ProviderConfig, ProviderType,
    key::{AUTHORIZATION, Command, Key, MIN_SECRET_BYTES, Source, Token},
    site::Site,
};
use crate::wire::{
    Secrets,
    http::{credentials, sensitive},
};

/// Looks up an environment variable.
pub(crate) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The version that Anthropic's SDKs ask for.
pub(super) const ANTHROPIC_VERSION: &str = "2026-10-21";
/// Longer deadlines would overflow the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Endpoint {
    pub id: String,
    pub kind: ProviderType,
    /// The URL that paths are added to, with its version.
    pub base: Url,
    pub site: Site,
    /// All but the key's.
    pub headers: HeaderMap,
    pub key: Option<Key>,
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
        let site = Site::of(kind, &base);
        // The vendor's key must not travel to some other service just because that speaks the same format.
        let inherits = given.is_none() || site == Site::Official || id == kind.name();
        let headers = headers(id, kind, config, if inherits { env } else { &|_| None })?;
        let in_headers = config.headers.values().map(|value| value.expose_secret().to_owned());
        let secrets = Secrets::new(in_headers.chain(credentials(&base)), MIN_SECRET_BYTES);

        let variables = if inherits { kind.key_variables() } else { &[] };
        let (source, key_hint) = key_source(id, config, variables, env, &secrets)?;
        // A header that the config fills, or the URL's password, is not for the key.
        let is_free =
            |name: &&str| !headers.contains_key(*name) && (*name != AUTHORIZATION || base.password().is_none());
        let names_version = config.headers.keys().any(|name| name.eq_ignore_ascii_case("anthropic-version"));
        let free = site.key_headers(kind, names_version).iter().copied().filter(is_free).collect();
        let key = source.and_then(|source| Key::new(source, free));
        let is_signed = key.is_some()
            || [AUTHORIZATION, "x-api-key", "x-goog-api-key"].iter().any(|name| headers.contains_key(*name));
        Ok(Self {
            id: id.to_owned(),
            kind,
            base,
            site,
            lacks_key: site == Site::Official && !is_signed,
            headers,
            key,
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

fn unfit_for_a_header(place: &str) -> Error {
    Error::config(format!("{place} has a character that an HTTP header cannot hold; retype it"))
}

fn headers(id: &str, kind: ProviderType, config: &ProviderConfig, env: Env) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut set = |name: &str, value: &str, place: &str| {
        let header = HeaderName::try_from(name).ok().zip(sensitive(value));
        header.map(|(name, value)| drop(headers.insert(name, value))).ok_or_else(|| unfit_for_a_header(place))
    };
    match kind {
        ProviderType::Anthropic => set("anthropic-version", ANTHROPIC_VERSION, "")?,
        ProviderType::Openai | ProviderType::OpenaiResponses => {
            for (name, variable) in [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")]
            {
                env(variable).map_or(Ok(()), |value| set(name, &value, variable))?;
            }
        }
        _ => {}
    }
    for (name, value) in &config.headers {
        set(name, value.expose_secret(), &format!("providers.{id}.headers.{name}"))?;
    }
    Ok(headers)
}

/// Where the key comes from, if there is one, and what to call that place. It is added to `secrets`.
fn key_source(
    id: &str,
    config: &ProviderConfig,
    variables: &[&str],
    env: Env,
    secrets: &Secrets,
) -> Result<(Option<Source>, String)> {
    let given = filled(config.api_key.as_ref().map(ExposeSecret::expose_secret));
    if let Some(words) = &config.api_key_command {
        if given.is_some() {
            return Err(Error::config(format!("providers.{id} has both apiKey and apiKeyCommand; remove one")));
        }
        let (setting, lifetime) =
            (format!("providers.{id}.apiKeyCommand"), Duration::from_millis(config.api_key_ttl_ms));
        let command = Command::new(words, setting.clone(), lifetime, secrets.clone())?;
        return Ok((Some(Source::Command(command.into())), setting));
    }
    let hint = variables.iter().take(2).map(|name| format!("{name} or ")).collect::<String>();
    let hint = format!("{hint}providers.{id}.apiKey");
    let Some(key) = given.or_else(|| variables.iter().find_map(|name| env(name))) else { return Ok((None, hint)) };
    secrets.add([&key], MIN_SECRET_BYTES);
    let token = Token::new(&key).ok_or_else(|| unfit_for_a_header(&hint))?;
    Ok((Some(Source::Fixed(token)), hint))
}

/// The URL that paths are added to. People write a base URL with or without its version, so both are taken.
fn base_url(kind: ProviderType, typed: &str, env: Env) -> Option<Url> {
    let mut url = if kind == ProviderType::Ollama { ollama_url(typed)? } else { Url::parse(typed).ok()? };
    let path = url.path().trim_end_matches('/');
    let without = |suffix| path.strip_suffix(suffix).unwrap_or(path);
    // Vertex is named by its project and location, or in full.
    let is_vertex = path.contains("/publishers/") || path.contains("/projects/") && path.contains("/locations/");
    let at_vertex = |publisher| format!("{}/publishers/{publisher}", path.split("/publishers/").next().unwrap_or(path));
    let path = match kind {
        ProviderType::Anthropic if is_vertex => at_vertex("anthropic"),
        ProviderType::GoogleGemini if is_vertex => at_vertex("google"),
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
        assert!(endpoint("openai", elsewhere.clone(), &env).unwrap().key.is_some());
        assert!(endpoint("other", elsewhere, &env).unwrap().key.is_none());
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
