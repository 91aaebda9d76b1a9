//! One entry of `providers`.

use std::num::{NonZeroU64, NonZeroUsize};

use callboard_actors::model::ProviderSettings;
use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use crate::{Error, Result, RuntimeParams};

/// A wire format that Callboard speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ProviderType {
    /// OpenAI Chat Completions, and the many servers that are compatible with it.
    Openai,
    /// OpenAI Responses.
    OpenaiResponses,
    /// Anthropic Messages.
    Anthropic,
    /// Google's Gemini API.
    GoogleGemini,
    /// Ollama's own API.
    Ollama,
}

impl ProviderType {
    pub(crate) const ALL: [Self; 5] =
        [Self::Openai, Self::OpenaiResponses, Self::Anthropic, Self::GoogleGemini, Self::Ollama];

    /// Its name in the config.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A built-in provider: one entry of the config's `providers`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderConfig {
    /// The wire format. It defaults to the provider's id.
    #[serde(rename = "type")]
    pub(crate) kind: Option<ProviderType>,
    /// Where the service is. It defaults to the variable that the vendor's SDK reads, then to the vendor's own service.
    pub(crate) base_url: Option<String>,
    /// The key. It defaults to the variable that the vendor's SDK reads.
    #[schemars(with = "Option<String>")]
    pub(crate) api_key: Option<SecretString>,
    /// A program and its arguments, which print the key. It is run again when the key is old or is refused.
    pub(crate) api_key_command: Option<Vec<String>>,
    /// How long a key from `apiKeyCommand` is used.
    pub(crate) api_key_ttl_ms: u64,
    /// More headers for every request. Their values are treated as secrets.
    #[schemars(with = "IndexMap<String, String>")]
    pub(crate) headers: IndexMap<String, SecretString>,
    /// The models that callers are shown. The first is the default.
    pub models: Vec<String>,
    /// The lowest layer of settings.
    pub defaults: RuntimeParams,
    /// Calls under way at once. More wait their turn.
    #[schemars(range(min = 1))]
    pub max_concurrent: usize,
    /// Further attempts after a retryable failure.
    pub max_retries: u32,
    /// The size of its models' context. Otherwise the service, a built-in table or a refusal gives it.
    pub context_tokens: Option<u64>,
    /// How long the service may send nothing.
    pub idle_timeout_ms: NonZeroU64,
    /// How long one request may take in all.
    pub timeout_ms: NonZeroU64,
    /// The size of one response, with its framing.
    pub max_response_bytes: NonZeroUsize,
}

impl Default for ProviderConfig {
    fn default() -> Self {
        let ProviderSettings { models, defaults, max_concurrent, max_retries, context_tokens, .. } = Default::default();
        Self {
            kind: None,
            base_url: None,
            api_key: None,
            api_key_command: None,
            api_key_ttl_ms: 300_000,
            headers: IndexMap::new(),
            models,
            defaults,
            max_concurrent,
            max_retries,
            context_tokens,
            idle_timeout_ms: const { NonZeroU64::new(300_000).unwrap() },
            timeout_ms: const { NonZeroU64::new(3_600_000).unwrap() },
            max_response_bytes: const { NonZeroUsize::new(128 << 20).unwrap() },
        }
    }
}

impl std::fmt::Debug for ProviderConfig {
    /// Leaves out the base URL too, which may hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProviderConfig").field("type", &self.kind).field("models", &self.models).finish_non_exhaustive()
    }
}

impl ProviderConfig {
    /// A provider of this type, whose key and address come from the environment.
    pub fn new(kind: ProviderType) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }

    /// Sets where the service is.
    #[must_use]
    pub fn with_base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sets the key.
    #[must_use]
    pub fn with_api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into().into()), ..self }
    }

    /// Takes the key from what a program prints. `words` are the program and its arguments.
    #[must_use]
    pub fn with_api_key_command(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { api_key_command: Some(words.into_iter().map(Into::into).collect()), ..self }
    }

    /// Adds a header to every request.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into().into());
        self
    }

    /// Lists one more model.
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.models.push(model.into());
        self
    }

    pub(crate) fn kind(&self, id: &str) -> Result<ProviderType> {
        self.kind.or(ProviderType::ALL.into_iter().find(|kind| kind.name() == id)).ok_or_else(|| {
            let kinds = ProviderType::ALL.map(ProviderType::name).join(", ");
            Error::config(format!("providers.{id} needs a \"type\", one of: {kinds}; most other services speak openai"))
        })
    }
}
