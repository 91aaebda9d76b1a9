//! OpenAI Responses. Nothing is stored at OpenAI: every request carries the conversation.

mod stream;

use callboard_actors::{Message, Part, Result, model::portable_name};

pub use self::stream::Stream;
use crate::providers::{
    draft::{Draft, arguments_text, calls_of, is_content},
    json::{Json, object},
    media::{Piece, Unfit, mime_of},
    output_schema::is_strict,
    refusable::Feature,
    site::Site,
};

/// The lowest token limit that the API takes.
const MIN_LIMIT: u32 = 16;

pub fn body<'a>(draft: &mut Draft<'a>, site: Site) -> Result<Json<'a>> {
    let request = draft.request;
    let schema = draft.schema(|schema| (schema["type"] == "object").then_some(schema));
    draft.lacks("topK", request.params.top_k);
    draft.lacks("stopSequences", draft.stop_sequences());
    let limit = draft.max_tokens();
    if limit.is_some_and(|limit| limit < MIN_LIMIT) {
        draft.warn(format!(
            "the token limit was raised to {MIN_LIMIT}, the lowest that provider {:?} takes",
            request.provider
        ));
    }
    Ok(object! {
        "model": request.model,
        "instructions": draft.system(schema.is_some() && site == Site::Official),
        "input": input(draft)?,
        "stream": true,
        "store": false,
        "include": draft.tries(Feature::EncryptedReasoning).then(|| Json::some(["reasoning.encrypted_content"])),
        "max_output_tokens": limit.map(|limit| limit.max(MIN_LIMIT)),
        "temperature": draft.temperature(),
        "top_p": draft.top_p(),
        "reasoning": draft.effort(true).map(|effort| {
            object! {"effort": effort, "summary": draft.tries(Feature::Thinking).then_some("auto")}
        }),
        // Left unset, `strict` would make every optional argument a required one.
        "tools": draft.tools(|name, description, schema| {
            object! {"type": "function", "name": name, "description": description, "parameters": schema, "strict": false}
        }),
        "tool_choice": draft.forbids_calls().then_some("none"),
        "prompt_cache_key": draft.cache_key(),
        "text": schema.map(|schema| object! {
            "format": object! {"type": "json_schema", "name": "output", "schema": schema, "strict": is_strict(schema)},
        }),
    })
}

fn input<'a>(draft: &mut Draft<'a>) -> Result<Vec<Json<'a>>> {
    let (mut items, mut ids) = (Vec::new(), Vec::new());
    for message in draft.messages() {
        match message {
            Message::User(input) => items.push(object! {"role": "user", "content": draft.prompt(input, piece)?}),
            Message::Assistant(parts) => {
                ids = calls_of(parts).map(|call| draft.call_id(call)).collect();
                assistant(draft, parts, &mut items);
            }
            Message::ToolResults(results) => {
                for (result, id) in results.iter().zip(ids.drain(..)) {
                    let mut media = draft.result_media(result, piece);
                    let output = if media.is_empty() {
                        Json::from(&result.text)
                    } else {
                        media.insert(0, object! {"type": "input_text", "text": &result.text});
                        media.into()
                    };
                    items.push(object! {"type": "function_call_output", "call_id": id, "output": output});
                }
            }
            _ => {}
        }
    }
    Ok(items)
}

fn assistant<'a>(draft: &mut Draft<'a>, parts: &'a [Part], items: &mut Vec<Json<'a>>) {
    // Reasoning that nothing follows is refused.
    let end = draft.end_before(parts, &["reasoning"]);
    let mut phase = None;
    for part in &parts[..end] {
        match (part, draft.state(part)) {
            (Part::Text(text), _) if is_content(part) => {
                // llama.cpp does not take the type for granted.
                items.push(object! {"type": "message", "role": "assistant", "content": text, "phase": phase.take()});
            }
            (Part::Call(call), _) => items.push(object! {
                "type": "function_call",
                "call_id": draft.call_id(call),
                "name": portable_name(&call.name),
                "arguments": arguments_text(call),
            }),
            (_, Some(state)) if state["type"].is_string() => items.push(state.into()),
            (_, Some(state)) => phase = state.get("phase"),
            _ => {}
        }
    }
}

fn piece<'a>(draft: &mut Draft<'a>, piece: Piece<'a>) -> Result<Json<'a>, Unfit> {
    Ok(match piece {
        Piece::Text(text) => object! {"type": "input_text", "text": text},
        Piece::Image(source, detail) => {
            object! {"type": "input_image", "image_url": source.url(), "detail": draft.detail(detail).unwrap_or("auto")}
        }
        Piece::Document(data, name) => object! {"type": "input_file", "filename": name, "file_data": data.url()},
        Piece::Uploaded(id, name) if name.and_then(mime_of).is_some_and(|mime| mime.starts_with("image/")) => {
            let detail = draft.detail(draft.request.params.detail).unwrap_or("auto");
            object! {"type": "input_image", "file_id": id, "detail": detail}
        }
        Piece::Uploaded(id, _) => object! {"type": "input_file", "file_id": id},
    })
}
