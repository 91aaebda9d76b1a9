//! Ollama's own API, which unlike its compatible ones lets a request choose the size of the context.

use std::{borrow::Cow, time::Duration};

use callboard_actors::{
    Detail, JsonObject, Message, Reason, Result, StopReason, ToolCall, Usage,
    model::{Answer, portable_name},
};
use dashmap::DashMap;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{Decoder, Text, chat, stop_reason, text};
use crate::providers::{
    draft::{Draft, arguments, calls_of, says_something, text_of},
    fault::{Fault, Refusal},
    http::Http,
    json::{Json, object},
    media::{Piece, Source, Unfit, result_text},
};

const MIN_CONTEXT: u64 = 4096;
/// Room for the answer when the caller sets no limit.
const ANSWER_TOKENS: u32 = 1024;
/// How long facts about a model are trusted, since it can be replaced under the same name.
const FRESH_FOR: Duration = Duration::from_secs(300);
const SHOW_TIMEOUT: Duration = Duration::from_secs(10);

/// What is known of an installed model.
#[derive(Clone, Default)]
pub struct Model {
    pub max_context: Option<u64>,
    /// Empty when the server does not say.
    capabilities: Vec<String>,
    /// The context size in use. It only grows, because each change makes Ollama load the model again.
    context: u64,
}

impl Model {
    fn can(&self, capability: &str) -> bool {
        self.capabilities.is_empty() || self.capabilities.iter().any(|known| known == capability)
    }

    fn context_for(&self, request: &callboard_actors::model::ModelRequest) -> u64 {
        let answer = u64::from(Draft::max_tokens_or(request, || ANSWER_TOKENS));
        let needed = (request.estimated_tokens() * 4 / 3 + answer).next_power_of_two();
        needed.max(MIN_CONTEXT).max(self.context).min(self.max_context.unwrap_or(u64::MAX))
    }
}

/// The models of one server that have been used.
#[derive(Default)]
pub struct Installed(DashMap<String, (Instant, Model)>);

impl Installed {
    /// The facts about `name`. A server that gives none is left to judge the request itself.
    pub async fn model(&self, http: &Http, name: &str) -> Model {
        if let Some(known) = self.0.get(name).filter(|known| known.0.elapsed() < FRESH_FOR) {
            return known.1.clone();
        }
        let show = async {
            http.json::<Value>(http.request(Method::POST, &["show"], &[]).await?.json(&json!({"model": name}))).await
        };
        let Ok(Ok(shown)) = timeout(SHOW_TIMEOUT, show).await else { return Model::default() };
        let architecture = shown["model_info"]["general.architecture"].as_str().unwrap_or_default();
        let model = Model {
            max_context: shown["model_info"][format!("{architecture}.context_length")]
                .as_u64()
                .filter(|most| *most > 0),
            capabilities: Vec::deserialize(&shown["capabilities"]).unwrap_or_default(),
            context: 0,
        };
        self.0.retain(|_, known| known.0.elapsed() < FRESH_FOR);
        self.0.insert(name.to_owned(), (Instant::now(), model.clone()));
        model
    }

    /// The first of `names` that can chat. Ollama lists the newest first, and embedding models among them.
    pub async fn first_chat_model(&self, http: &Http, names: Vec<String>) -> Result<String> {
        for name in names {
            if self.model(http, &name).await.can("completion") {
                return Ok(name);
            }
        }
        let id = &http.endpoint.id;
        let message = format!("provider {id:?} has no chat model installed; get one with `ollama pull NAME`");
        Err(Reason::NoModel.error(message))
    }

    /// Writes the body of a request, with a context that fits it.
    pub async fn body<'a>(&self, http: &Http, draft: &mut Draft<'a>) -> Result<Json<'a>> {
        let mut model = self.model(http, draft.request.model).await;
        model.context = model.context_for(draft.request);
        if let Some(mut known) = self.0.get_mut(draft.request.model) {
            known.1.context = known.1.context.max(model.context);
        }
        body(draft, &model)
    }

    /// Doubles the context after `refusal`, if the estimate was too low and the model has more.
    pub fn make_room(&self, name: &str, refusal: &Refusal, options: &JsonObject) -> bool {
        let fixed = options.get("options").is_some_and(|options| options.get("num_ctx").is_some());
        let Some(mut known) = self.0.get_mut(name).filter(|_| !fixed) else { return false };
        let model = &mut known.1;
        let grows =
            refusal.class().0 == Reason::ContextOverflow && model.max_context.is_some_and(|most| model.context < most);
        if grows {
            model.context = model.context.max(1).saturating_mul(2);
        }
        grows
    }
}

fn body<'a>(draft: &mut Draft<'a>, model: &Model) -> Result<Json<'a>> {
    let tools = draft.tools(chat::function);
    // The format constrains every token, so it would rule out a tool call.
    let schema = draft.schema(|schema| (tools.is_none() && schema.is_object()).then_some(schema));
    Ok(object! {
        "model": draft.request.model,
        "messages": messages(draft, model)?,
        "stream": true,
        // Otherwise a prompt that does not fit loses its start, and nobody is told.
        "truncate": false,
        "tools": tools,
        "format": schema,
        "think": draft.effort(true),
        "options": object! {
            "num_ctx": model.context,
            "num_predict": draft.request.params.max_tokens,
            "temperature": draft.temperature(),
            "top_p": draft.top_p(),
            "top_k": draft.top_k(),
            "stop": draft.stop(),
        },
    })
}

enum Content<'a> {
    Text(Cow<'a, str>),
    Image(&'a str),
}

fn messages<'a>(draft: &mut Draft<'a>, model: &Model) -> Result<Vec<Json<'a>>> {
    // Ollama enforces a format without showing it to the model.
    let mut messages = Vec::from_iter(draft.system(false).map(|system| object! {"role": "system", "content": system}));
    for message in draft.request.messages {
        match message {
            Message::User(input) => {
                let (mut all, mut images) = (Cow::from(""), Vec::new());
                for content in draft.prompt(input, |draft, next| piece(draft, next, model))? {
                    match content {
                        Content::Text(text) if all.is_empty() => all = text,
                        Content::Text(text) => all = all + "\n\n" + text,
                        Content::Image(image) => images.push(image),
                    }
                }
                messages.push(object! {"role": "user", "content": all, "images": Json::some(images)});
            }
            Message::Assistant(parts) if says_something(parts) => {
                let calls = calls_of(parts).map(|call| {
                    object! {"function": object! {"name": portable_name(&call.name), "arguments": arguments(call)}}
                });
                messages
                    .push(object! {"role": "assistant", "content": text_of(parts), "tool_calls": Json::some(calls)});
            }
            Message::ToolResults(results) => messages.extend(results.iter().map(|result| {
                object! {"role": "tool", "tool_name": portable_name(&result.name), "content": result_text(result)}
            })),
            _ => {}
        }
    }
    Ok(messages)
}

fn piece<'a>(draft: &mut Draft<'a>, piece: Piece<'a>, model: &Model) -> Result<Content<'a>, Unfit> {
    match piece {
        Piece::Text(text) => Ok(Content::Text(text)),
        // Ollama would answer as if there were no image.
        Piece::Image(..) if !model.can("vision") => Err("an image for a model without vision; choose another model"),
        Piece::Image(Source::Url(_), _) => Err("an image by its address; send it as a data: URL or in files"),
        Piece::Image(Source::Inline(image), detail) => {
            draft.lacks("detail", detail.filter(|detail| *detail != Detail::Auto));
            Ok(Content::Image(image.base64))
        }
        Piece::Document(..) | Piece::Uploaded(..) => Err("a document; send its text, or use another provider"),
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    message: Option<Said<'a>>,
    #[serde(default)]
    done: bool,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Said<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Option<Value>,
}

#[derive(Default)]
pub struct Stream {
    stop: Option<StopReason>,
}

impl Decoder for Stream {
    fn document(&mut self, json: &[u8], answer: &mut Answer) -> Result<(), Fault> {
        let line: Line = serde_json::from_slice(json)?;
        if let Some(error) = &line.error {
            return Err(Fault::in_stream(error));
        }
        if line.message.is_none() && !line.done {
            return Err(Fault::foreign(json));
        }
        if let Some(said) = line.message {
            answer.think(text(&said.thinking));
            answer.write(text(&said.content));
            for Call { id, function } in said.tool_calls.into_iter().flatten() {
                let arguments = function.arguments.unwrap_or_else(|| json!({}));
                answer.call(ToolCall::new(id.unwrap_or_default(), function.name, arguments), None);
            }
        }
        if line.prompt_eval_count.or(line.eval_count).is_some() {
            answer.usage(Usage::new(line.prompt_eval_count.unwrap_or(0), line.eval_count.unwrap_or(0)));
        }
        if line.done {
            self.stop = Some(match line.done_reason.as_deref() {
                None | Some("stop" | "") => StopReason::EndTurn,
                Some("length") => StopReason::MaxTokens,
                Some(other) => stop_reason(other),
            });
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.stop.is_some()
    }

    fn finish(&mut self, _: &mut Answer) -> Option<StopReason> {
        self.stop.take()
    }
}
