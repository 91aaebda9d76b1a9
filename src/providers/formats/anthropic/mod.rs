//! Anthropic Messages.

mod cache;
mod stream;

use callboard_actors::{Detail, Message, Part, Result, model::portable_name};

use self::cache::Marks;
pub use self::stream::Stream;
use crate::providers::{
    draft::{Draft, arguments, calls_of, is_content},
    endpoint::{ANTHROPIC_VERSION, Endpoint},
    json::{Json, object},
    media::{Piece, Source, Unfit, is_common_image, mime_of},
    output_schema::closed,
    refusable::Feature,
    site::Site,
};
use crate::wire::http::header;

/// The least that a model can be given to think with.
const MIN_THINKING: u32 = 1024;
/// The API demands a token limit. The first leaves room for thinking, and every model takes the second.
const ROOMY_LIMIT: u32 = 16_000;
const SAFE_LIMIT: u32 = 4_096;

pub fn body<'a>(draft: &mut Draft<'a>, endpoint: &Endpoint) -> Result<Json<'a>> {
    let request = draft.request;
    let params = request.params;
    // The current API version has no sampling parameters. A config that names an older one gets them back.
    let version = header(&endpoint.headers, "anthropic-version").unwrap_or(ANTHROPIC_VERSION);
    let (temperature, top_p, top_k) = if version < ANTHROPIC_VERSION || version.starts_with("vertex-") {
        (draft.temperature(), draft.top_p(), draft.top_k())
    } else {
        draft.lacks("temperature", params.temperature);
        draft.lacks("topP", params.top_p);
        draft.lacks("topK", params.top_k);
        (None, None, None)
    };
    let limit =
        Draft::max_tokens_or(request, || if draft.tries(Feature::RoomyLimit) { ROOMY_LIMIT } else { SAFE_LIMIT });
    let schema = draft.schema(closed);
    let (thinking, effort) = thinking(draft, limit);
    let mut system = Json::from(draft.system(schema.is_some()));
    let mut tools = Json::from(draft.tools(|name, description, schema| {
        object! {"name": name, "description": description, "input_schema": schema}
    }));
    let mut messages = messages(draft)?;
    let cache_control = Marks::new(draft).and_then(|marks| marks.place(&mut tools, &mut system, &mut messages));
    let messages = messages.into_iter().map(|(role, content)| object! {"role": role, "content": content});
    // Vertex has the model in the path, and the version in the body.
    let at_vertex = endpoint.site == Site::Vertex;
    Ok(object! {
        "model": (!at_vertex).then_some(request.model),
        "anthropic_version": at_vertex.then(|| version.to_owned()),
        "max_tokens": limit,
        "system": system,
        "messages": messages.collect::<Vec<_>>(),
        "stream": true,
        "cache_control": cache_control,
        "temperature": temperature,
        "top_p": top_p,
        "top_k": top_k,
        "stop_sequences": draft.stop(),
        "tools": tools,
        "tool_choice": draft.forbids_calls().then(|| object! {"type": "none"}),
        "thinking": thinking,
        "output_config": object! {
            "effort": effort,
            "format": schema.map(|schema| object! {"type": "json_schema", "schema": schema}),
        }.or_absent(),
    })
}

/// The request's `thinking` and its effort. A model that cannot pace its own thinking gets a part of `limit` for it.
fn thinking<'a>(draft: &mut Draft<'a>, limit: u32) -> (Option<Json<'a>>, Option<&'static str>) {
    let Some(budget) = draft.thinking_budget().map(|budget| budget.min(limit / 2)) else { return (None, None) };
    if draft.tries(Feature::Thinking) {
        (Some(object! {"type": "adaptive"}), draft.effort(true))
    } else if budget >= MIN_THINKING && draft.tries(Feature::ThinkingBudget) {
        (Some(object! {"type": "enabled", "budget_tokens": budget}), None)
    } else {
        (None, draft.effort(true))
    }
}

/// Each message's role and blocks.
fn messages<'a>(draft: &mut Draft<'a>) -> Result<Vec<(&'static str, Vec<Json<'a>>)>> {
    let (mut messages, mut ids) = (Vec::new(), Vec::new());
    for message in draft.messages() {
        let (role, content) = match message {
            Message::User(input) => ("user", draft.prompt(input, piece)?),
            Message::Assistant(parts) => {
                ids = calls_of(parts).map(|call| draft.call_id(call)).collect();
                // A message may not end in thinking.
                let end = draft.end_before(parts, &["thinking", "redacted_thinking"]);
                ("assistant", parts[..end].iter().filter_map(|part| block(draft, part)).collect())
            }
            Message::ToolResults(results) => {
                let blocks = results.iter().zip(ids.drain(..)).map(|(result, id)| {
                    let text = (!result.text.trim().is_empty()).then(|| object! {"type": "text", "text": &result.text});
                    object! {
                        "type": "tool_result",
                        "tool_use_id": id,
                        "content": Json::some(text.into_iter().chain(draft.result_media(result, piece))),
                        "is_error": result.is_error.then_some(true),
                    }
                });
                ("user", blocks.collect())
            }
            _ => continue,
        };
        if !content.is_empty() {
            messages.push((role, content));
        }
    }
    Ok(messages)
}

fn block<'a>(draft: &mut Draft<'a>, part: &'a Part) -> Option<Json<'a>> {
    match part {
        Part::Text(text) => is_content(part).then(|| object! {"type": "text", "text": text}),
        Part::Call(call) => Some(object! {
            "type": "tool_use",
            "id": draft.call_id(call),
            "name": portable_name(&call.name),
            "input": arguments(call),
        }),
        _ => draft.state(part).map(Json::from),
    }
}

fn piece<'a>(draft: &mut Draft<'a>, piece: Piece<'a>) -> Result<Json<'a>, Unfit> {
    let (kind, source, title) = match piece {
        Piece::Text(text) => return Ok(object! {"type": "text", "text": text}),
        Piece::Image(source, detail) => {
            draft.lacks("detail", detail.filter(|detail| *detail != Detail::Auto));
            let source = match source {
                Source::Url(url) => object! {"type": "url", "url": url},
                Source::Inline(image) if is_common_image(image.mime) => {
                    object! {"type": "base64", "media_type": image.mime, "data": image.base64}
                }
                Source::Inline(_) => return Err("an image that is not a JPEG, PNG, GIF or WebP; convert it"),
            };
            ("image", source, None)
        }
        Piece::Document(data, name) if data.mime == "application/pdf" => {
            ("document", object! {"type": "base64", "media_type": data.mime, "data": data.base64}, Some(name))
        }
        Piece::Document(..) => return Err("a document that is not a PDF or text; convert it"),
        Piece::Uploaded(id, name) => {
            let image = name.and_then(mime_of).is_some_and(is_common_image);
            (if image { "image" } else { "document" }, object! {"type": "file", "file_id": id}, None)
        }
    };
    Ok(object! {"type": kind, "source": source, "title": title})
}
