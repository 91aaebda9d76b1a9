//! Anthropic Messages.

use std::collections::BTreeMap;

use callboard_actors::{
    Detail, Message, Part, Result, StopReason, ToolCall, Usage,
    model::{Answer, portable_name},
};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Decoder, Text, stop_reason, text};
use crate::providers::{
    draft::{Draft, arguments, calls_of, is_content, parse_arguments},
    endpoint::ANTHROPIC_VERSION,
    fault::Fault,
    json::{Json, object},
    media::{Piece, Source, Unfit, is_common_image, mime_of},
    output_schema::closed,
    refusable::Feature,
};

/// The API demands a token limit. The first leaves room for thinking, and every model takes the second.
const ROOMY_LIMIT: u32 = 16_000;
const SAFE_LIMIT: u32 = 4_096;

pub fn body<'a>(draft: &mut Draft<'a>, headers: &HeaderMap) -> Result<Json<'a>> {
    let request = draft.request;
    let params = request.params;
    // The current API version has no sampling parameters. A config that names an older one gets them back.
    let samples = headers.get("anthropic-version").is_some_and(|version| version < ANTHROPIC_VERSION);
    let (temperature, top_p, top_k) = if samples {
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
    let effort = draft.effort(true);
    Ok(object! {
        "model": request.model,
        "max_tokens": limit,
        "system": draft.system(schema.is_some()),
        "messages": messages(draft)?,
        "stream": true,
        "temperature": temperature,
        "top_p": top_p,
        "top_k": top_k,
        "stop_sequences": draft.stop(),
        "tools": draft.tools(|name, description, schema| {
            object! {"name": name, "description": description, "input_schema": schema}
        }),
        "thinking": (effort.is_some() && draft.tries(Feature::Thinking)).then(|| object! {"type": "adaptive"}),
        "output_config": object! {
            "effort": effort,
            "format": schema.map(|schema| object! {"type": "json_schema", "schema": schema}),
        }.or_absent(),
    })
}

fn messages<'a>(draft: &mut Draft<'a>) -> Result<Vec<Json<'a>>> {
    let (mut messages, mut ids) = (Vec::new(), Vec::new());
    for message in draft.request.messages {
        let (role, content) = match message {
            Message::User(input) => ("user", draft.prompt(input, piece)?),
            Message::Assistant(parts) => {
                ids = calls_of(parts).map(|call| draft.call_id(call)).collect();
                // A message may not end in thinking.
                let end = parts.iter().rposition(is_content).map_or(0, |last| last + 1);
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
            messages.push(object! {"role": role, "content": content});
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

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(default)]
    index: u32,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    content_block: Option<Value>,
    message: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
    #[serde(borrow)]
    signature: Option<Text<'a>>,
    #[serde(borrow)]
    partial_json: Option<Text<'a>>,
    #[serde(borrow)]
    stop_reason: Option<Text<'a>>,
}

const COUNTS: [&str; 4] = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];

#[derive(Default)]
pub struct Stream {
    /// Blocks that have not ended, each with the JSON text of its arguments so far.
    open: BTreeMap<u32, (Value, String)>,
    counts: [u64; COUNTS.len()],
    stop: Option<StopReason>,
    done: bool,
}

impl Stream {
    fn delta(&mut self, index: u32, delta: &Delta, answer: &mut Answer) {
        answer.write(text(&delta.text));
        answer.think(text(&delta.thinking));
        let Some((Value::Object(block), arguments)) = self.open.get_mut(&index) else { return };
        arguments.push_str(text(&delta.partial_json));
        for (key, more) in [("thinking", &delta.thinking), ("signature", &delta.signature)] {
            if let Some(more) = more
                && let Value::String(all) = block.entry(key).or_insert_with(|| "".into())
            {
                all.push_str(&more.0);
            }
        }
    }

    /// Later counts replace earlier ones.
    fn count(&mut self, usage: &Value, answer: &mut Answer) {
        if usage.is_object() {
            for (count, key) in self.counts.iter_mut().zip(COUNTS) {
                *count = usage[key].as_u64().unwrap_or(*count);
            }
            let [fresh, written, read, output] = self.counts;
            answer.usage(Usage::new(fresh.saturating_add(written).saturating_add(read), output));
        }
    }

    fn stopped(&mut self, reason: &str) {
        self.stop = Some(match reason {
            "" => return,
            "stop_sequence" | "tool_use" => StopReason::EndTurn,
            "model_context_window_exceeded" => StopReason::MaxTokens,
            other => stop_reason(other),
        });
    }
}

fn close(block: Value, arguments: &str, answer: &mut Answer) {
    let field = |key: &str| block[key].as_str().unwrap_or_default();
    match field("type") {
        "tool_use" => {
            let input = block.get("input").filter(|_| arguments.is_empty()).cloned();
            let input = input.unwrap_or_else(|| parse_arguments(arguments));
            answer.call(ToolCall::new(field("id"), field("name"), input), None);
        }
        "thinking" if !field("signature").is_empty() => answer.keep(block),
        "redacted_thinking" => answer.keep(block),
        _ => {}
    }
}

impl Decoder for Stream {
    fn document(&mut self, json: &[u8], answer: &mut Answer) -> Result<(), Fault> {
        let event: Event = serde_json::from_slice(json)?;
        if let Some(error) = &event.error {
            return Err(Fault::in_stream(error));
        }
        match (text(&event.kind), event.content_block, &event.delta) {
            ("content_block_delta", _, Some(delta)) => self.delta(event.index, delta, answer),
            ("content_block_start", Some(block), _) => {
                answer.write(block["text"].as_str().unwrap_or_default());
                self.open.insert(event.index, (block, String::new()));
            }
            ("content_block_stop", ..) => {
                if let Some((block, arguments)) = self.open.remove(&event.index) {
                    close(block, &arguments, answer);
                }
            }
            ("message_start", ..) => self.count(&event.message.unwrap_or_default()["usage"], answer),
            ("message_delta", _, delta) => {
                self.count(&event.usage.unwrap_or_default(), answer);
                self.stopped(delta.as_ref().map_or("", |delta| text(&delta.stop_reason)));
            }
            ("message_stop", ..) => self.done = true,
            // A server that does not stream.
            ("message", ..) => {
                let message: Value = serde_json::from_slice(json)?;
                for block in message["content"].as_array().into_iter().flatten() {
                    answer.write(block["text"].as_str().unwrap_or_default());
                    close(block.clone(), "", answer);
                }
                self.count(&message["usage"], answer);
                self.stopped(message["stop_reason"].as_str().unwrap_or_default());
                self.done = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(&mut self, answer: &mut Answer) -> Option<StopReason> {
        for (block, arguments) in std::mem::take(&mut self.open).into_values().filter(|_| self.done) {
            close(block, &arguments, answer);
        }
        self.done.then(|| self.stop.take().unwrap_or_default())
    }
}
