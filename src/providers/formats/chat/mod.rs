//! OpenAI Chat Completions, with the ways in which compatible servers differ.

mod calls;
mod stream;

use callboard_actors::{Message, Part, Result, model::portable_name};
use serde_json::Value;

pub use self::stream::Stream;
use crate::providers::{
    draft::{Draft, NO_ANSWER, arguments_text, calls_of, says_something, text_of},
    json::{Json, object},
    media::{Piece, RESULT_IMAGES, Unfit},
    output_schema::is_strict,
    refusable::Feature,
    site::Site,
};

pub fn body<'a>(draft: &mut Draft<'a>, site: Site) -> Result<Json<'a>> {
    let (request, official) = (draft.request, site == Site::Official);
    let schema = draft.schema(|schema| (schema["type"] == "object").then_some(schema));
    // A compatible server may enforce the schema without showing it to the model, or ignore it.
    let system = draft.system(schema.is_some() && official);
    let tools = draft.tools(function);
    let limit = draft.max_tokens();
    // OpenAI's newer models refuse the old name, and many other servers do not know the new one.
    let new_name = limit.is_some() && official == draft.tries(Feature::TokenField);
    let no_reasoning = tools.is_some() && !draft.tries(Feature::ReasoningWithTools);
    if no_reasoning {
        draft.warn(
            "reasoning was turned off, because the model takes tools here only without it; \
                    the provider type openai-responses allows both"
                .into(),
        );
    }
    draft.lacks("topK", request.params.top_k);
    // Claude caches only when it is asked, behind a router too.
    let asks_to_cache =
        request.model.contains("claude") && request.cache_key().is_some() && draft.tries(Feature::Cache);
    Ok(object! {
        "model": request.model,
        "messages": messages(draft, system.map(|system| object! {"role": "system", "content": system}))?,
        "stream": true,
        "stream_options": draft.tries(Feature::StreamOptions).then(|| object! {"include_usage": true}),
        "max_completion_tokens": limit.filter(|_| new_name),
        "max_tokens": limit.filter(|_| !new_name),
        "temperature": draft.temperature(),
        "top_p": draft.top_p(),
        "stop": draft.stop(),
        "tools": tools,
        "tool_choice": draft.forbids_calls().then_some("none"),
        "prompt_cache_key": if site.takes_cache_key(request.model) { draft.cache_key() } else { None },
        "cache_control": asks_to_cache.then(|| object! {"type": "ephemeral"}),
        "reasoning_effort": if no_reasoning { Some("none") } else { draft.effort(true) },
        "response_format": schema.map(|schema| object! {
            "type": "json_schema",
            "json_schema": object! {"name": "output", "schema": schema, "strict": is_strict(schema)},
        }),
    })
}

pub fn function<'a>(name: &'a str, description: &'a str, schema: &'a Value) -> Json<'a> {
    object! {"type": "function", "function": object! {"name": name, "description": description, "parameters": schema}}
}

fn messages<'a>(draft: &mut Draft<'a>, system: Option<Json<'a>>) -> Result<Vec<Json<'a>>> {
    let mut messages = Vec::with_capacity(draft.request.messages.len() + 1);
    messages.extend(system);
    let mut ids = Vec::new();
    for message in draft.messages() {
        match message {
            Message::User(input) => {
                let content = if input.attachments.is_empty() {
                    Json::from(&input.prompt)
                } else {
                    draft.prompt(input, piece)?.into()
                };
                messages.push(object! {"role": "user", "content": content});
            }
            Message::Assistant(parts) if says_something(parts) => {
                ids = calls_of(parts).map(|call| draft.call_id(call)).collect();
                messages.push(assistant(draft, parts));
            }
            Message::ToolResults(results) => {
                let mut images = Vec::new();
                for (result, id) in results.iter().zip(ids.drain(..)) {
                    let text = draft.result_text(result, &mut images, piece);
                    messages.push(object! {"role": "tool", "tool_call_id": id, "content": text});
                }
                if !images.is_empty() {
                    // Only where it is demanded, since a model that saw this in every round might take to saying it.
                    if !draft.tries(Feature::ImagesAfterResults) {
                        messages.push(object! {"role": "assistant", "content": NO_ANSWER});
                    }
                    images.insert(0, object! {"type": "text", "text": RESULT_IMAGES});
                    messages.push(object! {"role": "user", "content": images});
                }
            }
            _ => {}
        }
    }
    Ok(messages)
}

fn assistant<'a>(draft: &mut Draft<'a>, parts: &'a [Part]) -> Json<'a> {
    let (mut calls, mut state) = (Vec::new(), None);
    for part in parts {
        match part {
            Part::Call(call) => calls.push(object! {
                "id": draft.call_id(call),
                "type": "function",
                "function": object! {"name": portable_name(&call.name), "arguments": arguments_text(call)},
                "extra_content": draft.state(part).and_then(|state| state.get("extra_content")),
            }),
            _ => state = draft.state(part).or(state),
        }
    }
    let kept = |key: &str| state.and_then(|state: &'a Value| state.get(key));
    let text = Some(text_of(parts)).filter(|text| !text.trim().is_empty());
    let content = match (kept("thinking"), text) {
        (Some(thinking), text) => {
            let thinking = object! {"type": "thinking", "thinking": vec![object! {"type": "text", "text": thinking}]};
            Json::some([thinking].into_iter().chain(text.map(|text| object! {"type": "text", "text": text})))
        }
        (None, text) => text.map_or(Value::Null.into(), Json::from),
    };
    // DeepSeek wants reasoning beside every call, even one that another model made.
    let reasoning_content = match kept("reasoning_content") {
        None if !calls.is_empty() && !draft.tries(Feature::BareCalls) => Json::from(""),
        reasoning => reasoning.into(),
    };
    object! {
        "role": "assistant",
        "content": content,
        "tool_calls": Json::some(calls),
        "reasoning_content": reasoning_content,
        "reasoning": kept("reasoning"),
        "reasoning_details": kept("reasoning_details"),
    }
}

fn piece<'a>(draft: &mut Draft<'a>, piece: Piece<'a>) -> Result<Json<'a>, Unfit> {
    Ok(match piece {
        Piece::Text(text) => object! {"type": "text", "text": text},
        Piece::Image(source, detail) => {
            object! {"type": "image_url", "image_url": object! {"url": source.url(), "detail": draft.detail(detail)}}
        }
        Piece::Document(data, name) => {
            object! {"type": "file", "file": object! {"filename": name, "file_data": data.url()}}
        }
        Piece::Uploaded(id, _) => object! {"type": "file", "file": object! {"file_id": id}},
    })
}
