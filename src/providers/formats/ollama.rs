//! Ollama's own API, which unlike its compatible ones lets a request choose the size of the context.

use std::{borrow::Cow, time::Duration};

use callboard_actors::{
    Detail, JsonObject, Message, Reason, Result, StopReason, ToolCall, Usage, model::portable_name,
};
use dashmap::DashMap;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{Decoder, Text, chat, check, stop_reason, text};
use crate::providers::{
    draft::{Draft, arguments, calls_of, says_something, text_of},
    fault::Fault,
    http::Http,
    intake::Intake,
    json::{Json, object},
    media::{Piece, RESULT_IMAGES, Source, Unfit},
    refusal::Refusal,
    tariff::Bill,
};

const MIN_CONTEXT: u64 = 4096;
/// Room for the answer when the caller sets no limit, and for that of a model which thinks first.
const ANSWER_TOKENS: u32 = 2048;
const THOUGHTFUL_ANSWER_TOKENS: u32 = 8192;
/// How long facts about a model are trusted, since it can be replaced under the same name.
const FRESH_FOR: Duration = Duration::from_secs(300);
const SHOW_TIMEOUT: Duration = Duration::from_secs(10);

/// What is known of an installed model.
#[derive(Clone, Default)]
pub struct Model {
    pub max_context: Option<u64>,
    /// Empty when the server does not say.
    capabilities: Vec<String>,
    /// The context size in use, at first the Modelfile's. It only grows, because each change loads the model again.
    context: u64,
}

impl Model {
    fn can(&self, capability: &str) -> bool {
        self.capabilities.is_empty() || self.capabilities.iter().any(|known| known == capability)
    }

    fn context_for(&self, request: &callboard_actors::model::ModelRequest) -> u64 {
        let thinks = self.capabilities.iter().any(|known| known == "thinking");
        let answer =
            u64::from(Draft::max_tokens_or(request, || if thinks { THOUGHTFUL_ANSWER_TOKENS } else { ANSWER_TOKENS }));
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
        let parameters = shown["parameters"].as_str().unwrap_or_default().lines();
        let own_context = parameters.filter_map(|line| line.trim().strip_prefix("num_ctx")?.trim().parse().ok()).max();
        let model = Model {
            max_context: shown["model_info"][format!("{architecture}.context_length")]
                .as_u64()
                .filter(|most| *most > 0),
            capabilities: Vec::deserialize(&shown["capabilities"]).unwrap_or_default(),
            context: own_context.unwrap_or(0),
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
            refusal.reason() == Reason::ContextOverflow && model.max_context.is_some_and(|most| model.context < most);
        if grows {
            model.context = model.context.max(1).saturating_mul(2);
        }
        grows
    }
}

fn body<'a>(draft: &mut Draft<'a>, model: &Model) -> Result<Json<'a>> {
    // There is no way to forbid a call but to offer no tools.
    let tools = if draft.request.may_call_tools() { draft.tools(chat::function) } else { None };
    let effort = match model.can("thinking") {
        true => draft.effort(true),
        false => {
            draft.lacks("effort", draft.request.params.effort);
            None
        }
    };
    // The format constrains every token, so it would rule out a tool call.
    let schema = draft.schema(|schema| (tools.is_none() && schema.is_object()).then_some(schema));
    Ok(object! {
        "model": draft.request.model,
        "messages": messages(draft, model)?,
        "stream": true,
        // Otherwise a prompt or an answer that does not fit pushes out the start, and nobody is told.
        "truncate": false,
        "shift": false,
        "tools": tools,
        "format": schema,
        "think": effort,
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
    for message in draft.messages() {
        match message {
            Message::User(input) => messages.push(user(draft.prompt(input, |draft, next| piece(draft, next, model))?)),
            Message::Assistant(parts) if says_something(parts) => {
                let calls = calls_of(parts).map(|call| {
                    object! {"function": object! {"name": portable_name(&call.name), "arguments": arguments(call)}}
                });
                messages.push(object! {
                    "role": "assistant",
                    "content": text_of(parts),
                    "thinking": parts.iter().find_map(|part| draft.state(part)?.get("thinking")),
                    "tool_calls": Json::some(calls),
                });
            }
            Message::ToolResults(results) => {
                let mut shown = Vec::new();
                for result in results {
                    let text = draft.result_text(result, &mut shown, |draft, next| piece(draft, next, model));
                    messages.push(object! {"role": "tool", "tool_name": portable_name(&result.name), "content": text});
                }
                // Few templates show the images of a tool's own message.
                if !shown.is_empty() {
                    shown.insert(0, Content::Text(RESULT_IMAGES.into()));
                    messages.push(user(shown));
                }
            }
            _ => {}
        }
    }
    Ok(messages)
}

fn user(contents: Vec<Content<'_>>) -> Json<'_> {
    let (mut all, mut images) = (Cow::from(""), Vec::new());
    for content in contents {
        match content {
            Content::Text(text) if all.is_empty() => all = text,
            Content::Text(text) => all = all + "\n\n" + text,
            Content::Image(image) => images.push(image),
        }
    }
    object! {"role": "user", "content": all, "images": Json::some(images)}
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
    /// The reasoning that goes back with the results of the calls that follow it.
    thinking: String,
    stop: Option<StopReason>,
}

impl Decoder for Stream {
    fn document(&mut self, json: &[u8], intake: &mut Intake) -> Result<(), Fault> {
        let line: Line = serde_json::from_slice(json)?;
        check(line.error.as_ref())?;
        if let Some(said) = line.message {
            self.thinking.push_str(text(&said.thinking));
            intake.answer.think(text(&said.thinking));
            intake.write(text(&said.content));
            for Call { id, function } in said.tool_calls.into_iter().flatten() {
                if !self.thinking.is_empty() {
                    intake.answer.keep(json!({"thinking": std::mem::take(&mut self.thinking)}));
                }
                let arguments = function.arguments.unwrap_or_else(|| json!({}));
                intake.answer.call(ToolCall::new(id.unwrap_or_default(), function.name, arguments), None);
            }
        }
        if line.prompt_eval_count.or(line.eval_count).is_some() {
            let usage = Usage::new(line.prompt_eval_count.unwrap_or(0), line.eval_count.unwrap_or(0));
            intake.bill(Bill { usage, ..Bill::default() });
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

    fn finish(&mut self, _: &mut Intake) -> Option<StopReason> {
        self.stop.take()
    }
}
