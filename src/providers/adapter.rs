//! The built-in provider: one call path, with a module for each wire format.

use async_trait::async_trait;
use callboard_actors::{
    JsonObject, Result, StopReason,
    model::{About, Answer, ModelRequest, Provider},
    weigh_json,
};
use dashmap::DashMap;
use reqwest::{Method, header::CONTENT_TYPE};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    ProviderType,
    draft::Draft,
    endpoint::Endpoint,
    fault::Fault,
    formats::{Decoder, anthropic, chat, gemini, ollama, responses},
    frames::{Frames, Framing, Rest},
    http::{Body, Http},
    json::Json,
    refusable::Features,
};

/// Fields that `providerSpecific` may not replace: the turn would report one thing and do another.
const RESERVED: [&str; 5] = ["model", "messages", "input", "contents", "stream"];
/// How many models' refusals are remembered. Callers choose the names, so there must be an end.
const MAX_REMEMBERED: usize = 1024;
/// How many pages of a model list are read.
const MAX_PAGES: usize = 20;

pub(super) struct Adapter {
    http: Http,
    /// What each model has refused, so that it is not asked again.
    refused: DashMap<String, Features>,
    installed: ollama::Installed,
}

impl Adapter {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { http: Http::new(endpoint), refused: DashMap::new(), installed: ollama::Installed::default() }
    }

    fn kind(&self) -> ProviderType {
        self.http.endpoint.kind
    }

    async fn body<'a>(&self, draft: &mut Draft<'a>, options: &'a JsonObject) -> Result<Vec<u8>> {
        let endpoint = &self.http.endpoint;
        let mut body: Json<'a> = match endpoint.kind {
            ProviderType::Openai => chat::body(draft, endpoint.official)?,
            ProviderType::OpenaiResponses => responses::body(draft, endpoint.official)?,
            ProviderType::Anthropic => anthropic::body(draft, &endpoint.headers)?,
            ProviderType::GoogleGemini => gemini::body(draft)?,
            ProviderType::Ollama => self.installed.body(&self.http, draft).await?,
        };
        for (key, value) in options {
            if RESERVED.contains(&key.as_str()) {
                draft.warn(format!("providerSpecific.{key} was left out, because Callboard sets that field itself"));
            } else {
                body.overlay(key, value);
            }
        }
        serde_json::to_vec(&body).map_err(|error| callboard_actors::Error::internal(error.to_string()))
    }

    async fn post(&self, model: &str, body: Vec<u8>, answer: &mut Answer) -> Result<StopReason, Fault> {
        let post = |path| self.http.request(Method::POST, path, &[]);
        let (request, mut decoder): (_, Box<dyn Decoder>) = match self.kind() {
            ProviderType::Openai => (post(&["chat", "completions"]).await?, Box::new(chat::Stream::default())),
            ProviderType::OpenaiResponses => (post(&["responses"]).await?, Box::new(responses::Stream::default())),
            ProviderType::Anthropic => (post(&["messages"]).await?, Box::new(anthropic::Stream::default())),
            ProviderType::Ollama => (post(&["chat"]).await?, Box::new(ollama::Stream::default())),
            ProviderType::GoogleGemini => {
                let (collection, method) = gemini::path(model);
                let request = self.http.request(Method::POST, &[collection, &method], &[("alt", "sse")]).await?;
                (request, Box::new(gemini::Stream::default()))
            }
        };
        let response = self.http.send(request.header(CONTENT_TYPE, "application/json").body(body)).await?;
        let framing = if self.kind() == ProviderType::Ollama { Framing::Lines } else { Framing::Events };
        read(response, framing, &mut *decoder, answer).await
    }

    fn remember(&self, model: &str, features: Features) {
        if self.refused.len() >= MAX_REMEMBERED {
            self.refused.clear();
        }
        self.refused.insert(model.to_owned(), features);
    }
}

async fn read(
    mut body: Body<'_>,
    framing: Framing,
    decoder: &mut dyn Decoder,
    answer: &mut Answer,
) -> Result<StopReason, Fault> {
    let cut = |cause: &str| Fault::Cut(cause.into());
    let mut frames = Frames::new(framing);
    let ending = loop {
        match body.chunk().await {
            Ok(Some(chunk)) => frames.push(&chunk, |document| match decoder.is_done() {
                true => Ok(()),
                false => weigh_json(document).map_err(Fault::from).and_then(|()| decoder.document(document, answer)),
            })?,
            Ok(None) => break Ok(()),
            Err(fault) => break Err(fault),
        }
        if decoder.is_done() {
            body.release().await;
            return decoder.finish(answer).ok_or_else(|| cut("it gave no stop reason"));
        }
    };
    // Even a broken connection may have brought the last event, or an error that says why it broke.
    let Rest { event, bare } = frames.finish();
    let is_whole = |rest: &[u8]| rest == b"[DONE]" || serde_json::from_slice::<IgnoredAny>(rest).is_ok();
    let (event, bare) = (event.trim_ascii(), bare.trim_ascii());
    for rest in [event, bare] {
        if !decoder.is_done() && is_whole(rest) {
            weigh_json(rest)?;
            decoder.document(rest, answer)?;
        }
    }
    if !decoder.is_done() {
        ending?;
        if !event.is_empty() && !is_whole(event) {
            return Err(cut("it ended in the middle of an event"));
        }
    }
    decoder.finish(answer).ok_or_else(|| {
        let is_ours = bare.is_empty() || bare.starts_with(b"{") && (framing == Framing::Lines || !is_whole(bare));
        if is_ours { cut("it ended without its closing event") } else { Fault::foreign(bare) }
    })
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
            let mut draft = Draft::new(request, refused);
            let body = self.body(&mut draft, &options).await?;
            let result = self.post(request.model, body, answer).await;
            if let Err(Fault::Refused(refusal)) = &result
                && answer.start_over()
            {
                if let Some((feature, for_good)) = draft.used.blamed(refusal) {
                    tracing::debug!(provider = request.provider, ?feature, "the model refused a part of the request");
                    refused.add(feature);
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
                    refusal.retry_after.into_iter().for_each(|wait| answer.retry_after(wait))
                }
                _ => {}
            }
            return result.map_err(|fault| self.http.error(fault));
        }
    }

    async fn models(&self) -> Result<Vec<String>> {
        let (path, list, name, size, cursor) = match self.kind() {
            ProviderType::Openai | ProviderType::OpenaiResponses => ("models", "data", "id", None, ("", "")),
            ProviderType::Anthropic => ("models", "data", "id", Some("limit"), ("last_id", "after_id")),
            ProviderType::GoogleGemini => {
                ("models", "models", "name", Some("pageSize"), ("nextPageToken", "pageToken"))
            }
            ProviderType::Ollama => ("tags", "models", "name", None, ("", "")),
        };
        let (mut models, mut next) = (Vec::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let query = size.map(|size| (size, "1000")).into_iter().chain(next.as_deref().map(|at| (cursor.1, at)));
            let request = self.http.request(Method::GET, &[path], &query.collect::<Vec<_>>()).await?;
            let page: Value = self.http.json(request).await?;
            let chats = |model: &&Value| {
                let methods = model["supportedGenerationMethods"].as_array();
                methods.is_none_or(|methods| methods.iter().any(|method| method == "generateContent"))
            };
            let names =
                page[list].as_array().into_iter().flatten().filter(chats).filter_map(|model| model[name].as_str());
            let prefix = if self.kind() == ProviderType::GoogleGemini { "models/" } else { "" };
            models.extend(names.map(|name| name.strip_prefix(prefix).unwrap_or(name).to_owned()));
            next = page[cursor.0].as_str().filter(|at| !at.is_empty() && page["has_more"] != false).map(str::to_owned);
            if next.is_none() {
                break;
            }
        }
        Ok(models)
    }

    async fn default_model(&self) -> Result<Option<String>> {
        if self.kind() != ProviderType::Ollama {
            return Ok(None);
        }
        self.installed.first_chat_model(&self.http, self.models().await?).await.map(Some)
    }

    async fn context_tokens(&self, model: &str) -> Option<u64> {
        if self.kind() != ProviderType::Ollama {
            return None;
        }
        self.installed.model(&self.http, model).await.max_context
    }
}
