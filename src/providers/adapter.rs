//! The built-in provider: one call path, with a module for each wire format.

use async_trait::async_trait;
use callboard_actors::{
    Error, JsonObject, Result, StopReason,
    model::{About, Answer, ModelRequest, Provider, ToolDefinition},
};
use dashmap::DashMap;
use futures::future::OptionFuture;
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};

use super::{
    MAX_REMEMBERED, ProviderType,
    draft::Draft,
    endpoint::Endpoint,
    fault::Fault,
    formats::{Decoder, anthropic, chat, gemini, ollama, responses},
    frames::Framing,
    http::Http,
    intake::Intake,
    json::Json,
    models::{self, Contexts},
    refusable::{Feature, Features},
    response,
    site::Site,
    tariff::Tariff,
};

/// Fields that `providerSpecific` may not set: the turn would report one thing and do another.
const RESERVED: [&str; 6] = ["model", "messages", "input", "contents", "stream", "n"];
/// A smaller request is not worth asking the service about. The few models that refuse it name their limit.
const LEAST_CONTEXT: u64 = 6000;
/// How many requests one answer may take, where the service hands it over in parts.
const MAX_PARTS: usize = 16;

pub(super) struct Adapter {
    http: Http,
    /// What each model has refused, so that it is not asked again.
    refused: DashMap<String, Features>,
    installed: ollama::Installed,
    contexts: Contexts,
    tariff: Tariff,
}

impl Adapter {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        let (refused, installed, contexts) = Default::default();
        Self { tariff: Tariff::new(&endpoint), http: Http::new(endpoint), refused, installed, contexts }
    }

    fn kind(&self) -> ProviderType {
        self.http.endpoint.kind
    }

    /// The provider's own format, except that some of OpenAI's models take tools, or anything, only on Responses.
    fn format(&self, draft: &mut Draft) -> ProviderType {
        let is_sent_on = self.kind() == ProviderType::Openai
            && !draft.tries(Feature::ChatRoute)
            && draft.tries(Feature::ResponsesRoute);
        if is_sent_on { ProviderType::OpenaiResponses } else { self.kind() }
    }

    async fn body<'a>(&self, format: ProviderType, draft: &mut Draft<'a>) -> Result<Json<'a>> {
        let endpoint = &self.http.endpoint;
        let mut body: Json<'a> = match format {
            ProviderType::Openai => chat::body(draft, endpoint.site)?,
            ProviderType::OpenaiResponses => responses::body(draft, endpoint.site)?,
            ProviderType::Anthropic => anthropic::body(draft, endpoint)?,
            ProviderType::GoogleGemini => gemini::body(draft)?,
            ProviderType::Ollama => self.installed.body(&self.http, draft).await?,
        };
        for (key, value) in draft.options {
            if RESERVED.contains(&key.as_str()) {
                draft.warn(format!("providerSpecific.{key} was left out, because Callboard decides that field itself"));
            } else {
                body.overlay(key, value);
            }
        }
        Ok(body)
    }

    async fn post(&self, format: ProviderType, model: &str) -> Result<RequestBuilder> {
        let post = async |path: &[&str], query: &[(&str, &str)]| self.http.request(Method::POST, path, query).await;
        match format {
            ProviderType::Openai => post(&["chat", "completions"], &[]).await,
            ProviderType::OpenaiResponses => post(&["responses"], &[]).await,
            ProviderType::Anthropic if self.http.endpoint.site == Site::Vertex => {
                post(&["models", &format!("{model}:streamRawPredict")], &[]).await
            }
            ProviderType::Anthropic => post(&["messages"], &[]).await,
            ProviderType::Ollama => post(&["chat"], &[]).await,
            ProviderType::GoogleGemini => {
                let [collection, name] = gemini::path(model);
                post(&[collection, &format!("{name}:streamGenerateContent")], &[("alt", "sse")]).await
            }
        }
    }

    /// Sends the request that `draft` makes, and reads the whole answer.
    async fn exchange(&self, draft: &mut Draft<'_>, answer: &mut Answer) -> Result<StopReason, Fault> {
        let (request, format) = (draft.request, self.format(draft));
        let mut body = self.body(format, draft).await?;
        let tariff = request.needs_cost().then_some(&self.tariff);
        let mut intake = Intake::new(answer, tariff, &self.http.endpoint.secrets, request.model);
        let mut parts = 1..MAX_PARTS;
        loop {
            let bytes = serde_json::to_vec(&body).map_err(|error| Error::internal(error.to_string()))?;
            let post = self.post(format, request.model).await?.header(CONTENT_TYPE, "application/json").body(bytes);
            let priced = OptionFuture::from(tariff.map(|tariff| tariff.prepare(request.model)));
            let (response, _) = tokio::join!(self.http.send(post), priced);
            let mut decoder = decoder(format, request.tools);
            let stop = response::read(response?, framing(format), &mut *decoder, &mut intake).await?;
            match decoder.sequel() {
                Some((key, token))
                    if parts.next().is_some()
                        && intake.go_on() < request.params.max_tokens.map_or(u64::MAX, u64::from) =>
                {
                    body.set(key, token);
                }
                _ => {
                    intake.finish(&stop);
                    return Ok(stop);
                }
            }
        }
    }

    fn remember(&self, model: &str, features: Features) {
        if self.refused.len() >= MAX_REMEMBERED {
            self.refused.clear();
        }
        self.refused.insert(model.to_owned(), features);
    }
}

pub(super) fn framing(format: ProviderType) -> Framing {
    if format == ProviderType::Ollama { Framing::Lines } else { Framing::Events }
}

pub(super) fn decoder<'a>(format: ProviderType, tools: &'a [&'a ToolDefinition]) -> Box<dyn Decoder + 'a> {
    match format {
        ProviderType::Openai => Box::new(chat::Stream::new(tools)),
        ProviderType::OpenaiResponses => Box::new(responses::Stream::default()),
        ProviderType::Anthropic => Box::new(anthropic::Stream::default()),
        ProviderType::GoogleGemini => Box::new(gemini::Stream::default()),
        ProviderType::Ollama => Box::new(ollama::Stream::default()),
    }
}

#[async_trait]
impl Provider for Adapter {
    type Options = JsonObject;

    fn about(&self) -> About {
        let (name, description) = match self.kind() {
            ProviderType::Openai => ("OpenAI", "Chat Completions, at OpenAI or a compatible server"),
            ProviderType::OpenaiResponses => ("OpenAI Responses", "OpenAI's Responses API"),
            ProviderType::Anthropic => ("Anthropic", "Anthropic's Messages API"),
            ProviderType::GoogleGemini => ("Google Gemini", "Google's Gemini API"),
            ProviderType::Ollama => ("Ollama", "The models installed in Ollama"),
        };
        let about = About::new(self.kind().name()).display_name(name).description(description);
        let about = about.streaming(true).tools(true).vision(true).json_mode(true);
        let about = about.binds_state(self.kind() == ProviderType::Anthropic);
        // Ollama is asked about the model for every request anyway.
        let about = about.least_context(if self.kind() == ProviderType::Ollama { 0 } else { LEAST_CONTEXT });
        match self.kind() {
            // Both formats read the same uploads.
            ProviderType::Openai | ProviderType::OpenaiResponses => {
                about.file_store(self.http.endpoint.base.origin().ascii_serialization())
            }
            _ => about,
        }
    }

    async fn complete(
        &self,
        request: &ModelRequest<'_>,
        options: JsonObject,
        answer: &mut Answer,
    ) -> Result<StopReason> {
        let known = self.refused.get(request.model).map(|known| *known).unwrap_or_default();
        let (mut refused, mut lasting) = (known, known);
        // Each pass gives up one more feature or doubles a bounded context, so the loop ends.
        loop {
            let mut draft = Draft::new(request, &options, refused);
            let result = self.exchange(&mut draft, answer).await;
            if let Err(Fault::Refused(refusal)) = &result
                && answer.start_over()
            {
                if let Some((feature, for_good)) = draft.used.blamed(refusal) {
                    tracing::debug!(provider = request.provider, ?feature, "the model refused a part of the request");
                    refused.add(feature);
                    if feature == Feature::State {
                        answer.state_was_refused();
                    }
                    if for_good {
                        lasting.add(feature);
                    }
                    continue;
                }
                if self.installed.make_room(request.model, refusal, &options) {
                    continue;
                }
            }
            draft.warnings.into_iter().for_each(|warning| answer.warn(warning));
            match &result {
                Ok(_) if lasting != known => self.remember(request.model, lasting),
                Err(Fault::Refused(refusal)) => {
                    refusal.retry_after.into_iter().for_each(|wait| answer.retry_after(wait));
                    refusal.context_tokens().into_iter().for_each(|tokens| answer.context_is(tokens));
                }
                _ => {}
            }
            return result.map_err(|fault| self.http.error(fault));
        }
    }

    async fn models(&self) -> Result<Vec<String>> {
        models::list(&self.http).await
    }

    async fn default_model(&self) -> Result<Option<String>> {
        if self.kind() != ProviderType::Ollama {
            return Ok(None);
        }
        self.installed.first_chat_model(&self.http, self.models().await?).await.map(Some)
    }

    async fn context_tokens(&self, model: &str) -> Option<u64> {
        if self.kind() == ProviderType::Ollama {
            return self.installed.model(&self.http, model).await.max_context;
        }
        match self.contexts.of(&self.http, model).await {
            None => self.tariff.context_tokens(model).await,
            stated => stated,
        }
    }
}
