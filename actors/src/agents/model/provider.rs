//! The trait that a model provider implements, and what it is asked.

use std::borrow::Cow;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Answer, history::size, short_digest};
use crate::{Message, Opaque, Result, RuntimeParams, StopReason, TurnInput};

/// The [reason](crate::Error::reason) that says a request was too long for the model. The history is then
/// shortened and the request made again.
pub const CONTEXT_OVERFLOW: &str = "context_overflow";

/// A service that runs models.
///
/// It makes one attempt at one request. The runtime adds the concurrency limit, retries, the circuit breaker,
/// fallback, history and the tool loop.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// What callers may put in `providerSpecific`. `agents_discover` shows its JSON Schema, and a prompt whose
    /// options do not fit is refused. Use [`JsonObject`](crate::JsonObject) to take anything.
    type Options: DeserializeOwned + JsonSchema + Send;

    /// What it is and what it can do. Asked once.
    fn about(&self) -> About;

    /// Answers `request` into `answer`. When the model calls tools, the reason is [`StopReason::EndTurn`].
    ///
    /// On a cancel this future is dropped. A retryable error is tried again unless text was already written.
    async fn complete(
        &self,
        request: &ModelRequest<'_>,
        options: Self::Options,
        answer: &mut Answer,
    ) -> Result<StopReason>;

    /// Asks the service which models it has.
    async fn models(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The model to use when neither the prompt nor the configuration names one.
    async fn default_model(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// How many tokens fit in the context of `model`, if that is known.
    async fn context_tokens(&self, _model: &str) -> Option<u64> {
        None
    }
}

/// What a provider says of itself. Every capability starts out false.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct About {
    pub(super) kind: String,
    pub(super) display_name: String,
    pub(super) description: String,
    pub(super) streaming: bool,
    pub(super) tools: bool,
    pub(super) vision: bool,
    pub(super) json_mode: bool,
    pub(super) file_store: Option<String>,
    pub(super) binds_state: bool,
    pub(super) least_context: u64,
}

impl About {
    /// A provider of the sort `kind`, such as `openai`. Stored state is tagged with it, so keep it fixed.
    pub fn new(kind: impl Into<String>) -> Self {
        let kind = kind.into();
        Self { display_name: kind.clone(), kind, ..Self::default() }
    }

    /// Its name for people.
    pub fn display_name(self, name: impl Into<String>) -> Self {
        Self { display_name: name.into(), ..self }
    }

    /// What it is, in a sentence.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Whether it writes the answer piece by piece.
    pub fn streaming(self, streaming: bool) -> Self {
        Self { streaming, ..self }
    }

    /// Whether it calls tools. If not, it is offered none.
    pub fn tools(self, tools: bool) -> Self {
        Self { tools, ..self }
    }

    /// Whether it takes images and documents. If not, a prompt that has one is refused.
    pub fn vision(self, vision: bool) -> Self {
        Self { vision, ..self }
    }

    /// Whether it handles [`ModelRequest::output_schema`]. If not, the schema is put in the system prompt.
    pub fn json_mode(self, json_mode: bool) -> Self {
        Self { json_mode, ..self }
    }

    /// Names the place that holds its uploaded files, when several providers can read the same ones.
    pub fn file_store(self, name: impl Into<String>) -> Self {
        Self { file_store: Some(name.into()), ..self }
    }

    /// Whether the state that it keeps is signed against all before it, and is refused once that has changed.
    #[doc(hidden)]
    pub fn binds_state(self, binds_state: bool) -> Self {
        Self { binds_state, ..self }
    }

    /// A request of fewer `tokens` fits any of its models, so [`Provider::context_tokens`] is not asked for it.
    #[doc(hidden)]
    pub fn least_context(self, tokens: u64) -> Self {
        Self { least_context: tokens, ..self }
    }
}

/// One request to a model.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The id under which the provider was added.
    pub provider: &'a str,
    /// The model's name, as it was typed.
    pub model: &'a str,
    /// The system prompt.
    pub system: Option<&'a str>,
    /// The conversation, with the prompt being answered and this turn's tool calls so far. Calls bear the tools'
    /// own names; [`portable_name`](super::portable_name) gives the names in `tools`.
    pub messages: &'a [&'a Message],
    /// The prompt being answered, which is also in `messages`.
    pub input: &'a TurnInput,
    /// The tools that the model may call.
    pub tools: &'a [&'a ToolDefinition],
    /// The merged settings. `providerSpecific` arrives as [`Provider::Options`] instead.
    pub params: &'a RuntimeParams,
    /// The JSON Schema that the answer must match.
    pub output_schema: Option<&'a Value>,
    pub(super) origin: &'a str,
    /// None for a question of Callboard's own, which no later request repeats.
    pub(super) session: Option<&'a str>,
    /// Ids in `messages` of files that were uploaded somewhere else.
    pub(super) foreign_files: &'a [String],
    pub(super) limit_is_budget: bool,
    pub(super) may_call_tools: bool,
    pub(super) needs_cost: bool,
}

impl<'a> ModelRequest<'a> {
    /// What `state` holds, if this provider [kept](Answer::keep) it. Another provider's state is not for sending.
    pub fn own_state<'s>(&self, state: &'s Opaque) -> Option<&'s Value> {
        (state.origin == self.origin).then_some(&state.data)
    }

    /// Whether the file `id` may be sent here. One that an earlier prompt gave to another provider may not.
    pub fn owns_file(&self, id: &str) -> bool {
        self.foreign_files.iter().all(|foreign| foreign != id)
    }

    /// Whether `params.max_tokens` is only what the turn's budget has left. Nobody asked for so long an answer, so
    /// a lower limit of the model's own may take its place.
    pub fn limit_is_budget(&self) -> bool {
        self.limit_is_budget
    }

    /// Whether the model may call `tools`. In a turn's last request it may not, and any call is dropped.
    pub fn may_call_tools(&self) -> bool {
        self.may_call_tools
    }

    /// Whether an [`Answer::cost`] would be used. It is not where the config has the model's price.
    pub fn needs_cost(&self) -> bool {
        self.needs_cost
    }

    /// A word that is the same in all of a session's requests, for a service that routes them to one cache by it. It
    /// is not the session's id. A request that is not worth caching has none.
    pub fn cache_key(&self) -> Option<String> {
        self.session.map(short_digest)
    }

    /// The system prompt with the output schema spelled out, for a model that is not shown it any other way.
    pub fn instructions(&self) -> Option<Cow<'a, str>> {
        instructions(self.system, self.output_schema)
    }

    /// A rough size of the request: a token for every four bytes of text.
    pub fn estimated_tokens(&self) -> u64 {
        size::fixed_tokens(self) + self.messages.iter().map(|message| size::tokens(message)).sum::<u64>()
    }
}

pub(super) fn instructions<'a>(system: Option<&'a str>, schema: Option<&Value>) -> Option<Cow<'a, str>> {
    let Some(schema) = schema else { return system.map(Cow::from) };
    let system = system.map(|system| format!("{system}\n\n")).unwrap_or_default();
    Some(format!("{system}Your final answer must be nothing but JSON that matches this JSON Schema:\n{schema}").into())
}

/// A tool as a model is shown it, in a form that every provider accepts.
#[derive(Debug)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// At most 64 letters, digits, `_` and `-`.
    pub name: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema with a plain object at its root and no references.
    pub input_schema: Value,
}
