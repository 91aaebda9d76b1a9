//! What a service says of its models: which there are, and how much each can read.

use std::time::Duration;

use callboard_actors::Result;
use dashmap::DashMap;
use reqwest::Method;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{MAX_REMEMBERED, ProviderType, formats::gemini, http::Http, site::Site};

/// How many pages of a model list are read.
const MAX_PAGES: usize = 20;
/// Where Anthropic, Gemini, vLLM, OpenRouter, Groq, Mistral and llama.cpp have the size of a model's context.
const CONTEXT_PLACES: [&str; 7] = [
    "/max_input_tokens",
    "/inputTokenLimit",
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/meta/n_ctx",
];
/// A turn waits for the answer, and can do without it.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an answer is trusted, or the lack of one. A local server may be started again with another size.
const FRESH_FOR: Duration = Duration::from_secs(600);

pub(super) async fn list(http: &Http) -> Result<Vec<String>> {
    let kind = http.endpoint.kind;
    let (path, list, name, size, cursor) = match kind {
        ProviderType::Openai | ProviderType::OpenaiResponses => ("models", "data", "id", None, ("", "")),
        ProviderType::Anthropic => ("models", "data", "id", Some("limit"), ("last_id", "after_id")),
        ProviderType::GoogleGemini => ("models", "models", "name", Some("pageSize"), ("nextPageToken", "pageToken")),
        ProviderType::Ollama => ("tags", "models", "name", None, ("", "")),
    };
    let (mut models, mut next) = (Vec::new(), None::<String>);
    for _ in 0..MAX_PAGES {
        let query = size.map(|size| (size, "1000")).into_iter().chain(next.as_deref().map(|at| (cursor.1, at)));
        let request = http.request(Method::GET, &[path], &query.collect::<Vec<_>>()).await?;
        let page: Value = http.json(request).await?;
        let chats = |model: &&Value| {
            let methods = model["supportedGenerationMethods"].as_array();
            methods.is_none_or(|methods| methods.iter().any(|method| method == "generateContent"))
        };
        let names = page[list].as_array().into_iter().flatten().filter(chats).filter_map(|model| model[name].as_str());
        let prefix = if kind == ProviderType::GoogleGemini { "models/" } else { "" };
        models.extend(names.map(|name| name.strip_prefix(prefix).unwrap_or(name).to_owned()));
        next = page[cursor.0].as_str().filter(|at| !at.is_empty() && page["has_more"] != false).map(str::to_owned);
        if next.is_none() {
            break;
        }
    }
    Ok(models)
}

/// The sizes of context that one service has stated.
#[derive(Default)]
pub(super) struct Contexts(DashMap<String, (Instant, Option<u64>)>);

impl Contexts {
    pub(super) async fn of(&self, http: &Http, model: &str) -> Option<u64> {
        if let Some(known) = self.0.get(model).filter(|known| known.0.elapsed() < FRESH_FOR) {
            return known.1;
        }
        let facts = timeout(LOOKUP_TIMEOUT, describe(http, model)).await.ok().flatten().unwrap_or_default();
        let size = CONTEXT_PLACES.iter().find_map(|place| facts.pointer(place)?.as_u64().filter(|size| *size > 0));
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        self.0.insert(model.to_owned(), (Instant::now(), size));
        size
    }
}

async fn describe(http: &Http, model: &str) -> Option<Value> {
    let get = async |path: &[&str]| http.json::<Value>(http.request(Method::GET, path, &[]).await.ok()?).await.ok();
    match (http.endpoint.kind, http.endpoint.site) {
        (_, Site::Vertex | Site::Azure) => None,
        (ProviderType::Anthropic, _) => get(&["models", model]).await,
        (ProviderType::GoogleGemini, _) => get(&gemini::path(model)).await,
        // OpenAI's own list has only names.
        (_, Site::Official) => None,
        _ => match get(&["models"]).await?.get_mut("data")?.as_array_mut()?.as_mut_slice() {
            // llama.cpp answers to any name with the model that it has.
            [only] => Some(only.take()),
            all => all.iter_mut().find(|listed| listed["id"] == model).map(Value::take),
        },
    }
}
