//! Whose service an address belongs to, and what follows from that.

use reqwest::Url;

use super::{ProviderType, key::AUTHORIZATION};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Site {
    /// The format's own vendor.
    Official,
    Azure,
    Vertex,
    /// Ollama, in any format, on a machine of the user's.
    OwnOllama,
    /// It takes OpenAI's name for a cache.
    KeyedCache,
    Other,
}

/// What gives a site away in `host:port/path/`. A company's gateway keeps the path of the cloud behind it.
const SIGNS: [(&str, Site); 7] = [
    (".azure.com:", Site::Azure),
    (".azure-api.net:", Site::Azure),
    ("/openai/deployments/", Site::Azure),
    ("/publishers/", Site::Vertex),
    (":11434/", Site::OwnOllama),
    ("api.mistral.ai:", Site::KeyedCache),
    ("openrouter.ai:", Site::KeyedCache),
];

impl Site {
    pub(super) fn of(kind: ProviderType, base: &Url) -> Self {
        let host = base.host_str().unwrap_or_default();
        let address = format!("{host}:{}{}/", base.port_or_known_default().unwrap_or_default(), base.path());
        match kind {
            ProviderType::Ollama if host == "ollama.com" => Self::Other,
            ProviderType::Ollama => Self::OwnOllama,
            _ if Url::parse(kind.home().1).is_ok_and(|home| home.origin() == base.origin()) => Self::Official,
            _ => SIGNS.iter().find(|(sign, _)| address.contains(sign)).map_or(Self::Other, |(_, site)| *site),
        }
    }

    /// The headers that may carry the key, the likeliest first. `names_version` is whether the config asks for a
    /// version of Anthropic's API, whose older ones know only their own header.
    pub(super) fn key_headers(self, kind: ProviderType, names_version: bool) -> &'static [&'static str] {
        use ProviderType::{Anthropic, GoogleGemini};
        match (kind, self) {
            (GoogleGemini, Self::Vertex) => &[AUTHORIZATION, "x-goog-api-key"],
            (GoogleGemini, _) => &["x-goog-api-key"],
            (Anthropic, Self::Vertex) => &[AUTHORIZATION],
            (Anthropic, _) if names_version => &["x-api-key", AUTHORIZATION],
            (Anthropic, Self::Official) => &[AUTHORIZATION],
            (Anthropic, _) => &[AUTHORIZATION, "x-api-key"],
            (_, Self::Azure) => &[AUTHORIZATION, "api-key"],
            _ => &[AUTHORIZATION],
        }
    }

    /// Whether Chat Completions takes `prompt_cache_key` for `model`. A strict server refuses a field it does not know.
    pub(super) fn takes_cache_key(self, model: &str) -> bool {
        let is_openais = model.contains("gpt-") && !model.contains("gpt-oss");
        matches!(self, Self::Official | Self::Azure | Self::KeyedCache) || is_openais
    }

    /// Whether `model` runs on the user's own machine. Ollama passes some names on to its cloud.
    pub(super) fn is_free(self, model: &str) -> bool {
        self == Self::OwnOllama && !model.ends_with("-cloud") && !model.ends_with(":cloud")
    }
}
