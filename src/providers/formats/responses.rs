//! OpenAI Responses. Nothing is stored at OpenAI: every request carries the conversation.

use callboard_actors::{
    Message, Part, Result, StopReason, ToolCall, Usage,
    model::{Answer, portable_name},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Decoder, Text, stop_reason, text};
use crate::providers::{
    draft::{Draft, arguments_text, calls_of, is_content, parse_arguments},
    fault::Fault,
    json::{Json, object},
    media::{Piece, Unfit, mime_of},
    output_schema::is_strict,
    refusable::Feature,
};

/// The lowest token limit that the API takes.
const MIN_LIMIT: u32 = 16;

pub fn body<'a>(draft: &mut Draft<'a>, official: bool) -> Result<Json<'a>> {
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
        "instructions": draft.system(schema.is_some() && official),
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
        "text": schema.map(|schema| object! {
            "format": object! {"type": "json_schema", "name": "output", "schema": schema, "strict": is_strict(schema)},
        }),
    })
}

fn input<'a>(draft: &mut Draft<'a>) -> Result<Vec<Json<'a>>> {
    let (mut items, mut ids) = (Vec::new(), Vec::new());
    for message in draft.request.messages {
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
    let end = parts.iter().rposition(is_content).map_or(0, |last| last + 1);
    let mut phase = None;
    for part in &parts[..end] {
        match (part, draft.state(part)) {
            (Part::Text(text), _) if is_content(part) => {
                items.push(object! {"role": "assistant", "content": text, "phase": phase.take()});
            }
            (Part::Call(call), _) => items.push(object! {
                "type": "function_call",
                "call_id": draft.call_id(call),
                "name": portable_name(&call.name),
                "arguments": arguments_text(call),
            }),
            (_, Some(state)) if state["type"] == "reasoning" => items.push(state.into()),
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

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(borrow)]
    delta: Option<Text<'a>>,
    item: Option<Value>,
}

#[derive(Default)]
pub struct Stream {
    /// How many items have ended.
    items: usize,
    /// Whether the open item's text came in deltas.
    streamed: bool,
    refused: bool,
    called: bool,
    stop: Option<StopReason>,
}

impl Stream {
    fn item(&mut self, item: &Value, answer: &mut Answer) {
        let field = |key: &str| item[key].as_str().unwrap_or_default();
        match field("type") {
            "function_call" => {
                self.called = true;
                answer.call(ToolCall::new(field("call_id"), field("name"), parse_arguments(field("arguments"))), None);
            }
            // Without its content, an item is a reference to something that was not stored.
            "reasoning" if !field("encrypted_content").is_empty() => {
                let kept = ["type", "id", "summary", "encrypted_content"];
                answer.keep(kept.into_iter().filter_map(|key| Some((key, item.get(key)?.clone()))).collect());
            }
            "message" if !self.streamed => {
                for part in item["content"].as_array().into_iter().flatten() {
                    self.refused |= part["refusal"].is_string();
                    answer.write(part["text"].as_str().or(part["refusal"].as_str()).unwrap_or_default());
                }
            }
            _ => {}
        }
        (self.items, self.streamed) = (self.items + 1, false);
    }

    fn end(&mut self, response: &Value, answer: &mut Answer) -> Result<(), Fault> {
        if let Some(usage) = response.get("usage").filter(|usage| usage.is_object()) {
            let count = |key: &str| usage[key].as_u64().unwrap_or(0);
            answer.usage(Usage::new(count("input_tokens"), count("output_tokens")));
        }
        if response["status"] == "failed" || !response["error"].is_null() {
            return Err(Fault::in_stream(&response["error"]));
        }
        // Items that had no event of their own, as from a server that does not stream.
        for item in response["output"].as_array().into_iter().flatten().skip(self.items) {
            self.item(item, answer);
        }
        // Ollama calls an answer completed even when the limit has cut it. A call that arrived is whole.
        let tokens = response["usage"]["output_tokens"].as_u64().zip(response["max_output_tokens"].as_u64());
        let at_limit = !self.called && tokens.is_some_and(|(used, limit)| limit > 0 && used >= limit);
        self.stop = Some(match response["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens") => StopReason::MaxTokens,
            Some(other) => stop_reason(other),
            None if response["status"] == "incomplete" => "incomplete".into(),
            None if self.refused => StopReason::Refusal,
            None if at_limit => StopReason::MaxTokens,
            None => StopReason::EndTurn,
        });
        Ok(())
    }
}

impl Decoder for Stream {
    fn document(&mut self, json: &[u8], answer: &mut Answer) -> Result<(), Fault> {
        if json == b"[DONE]" {
            return Ok(());
        }
        let event: Event = serde_json::from_slice(json)?;
        let whole = || serde_json::from_slice::<Value>(json);
        match (text(&event.kind), &event.item) {
            (kind @ ("response.output_text.delta" | "response.refusal.delta"), _) => {
                self.streamed = true;
                self.refused |= kind == "response.refusal.delta";
                answer.write(text(&event.delta));
            }
            ("response.reasoning_summary_text.delta" | "response.reasoning_text.delta", _) => {
                answer.think(text(&event.delta));
            }
            ("response.output_item.added", Some(item)) if item["phase"].is_string() => {
                answer.keep(json!({"phase": item["phase"]}));
            }
            ("response.output_item.done", Some(item)) => self.item(item, answer),
            ("response.completed" | "response.incomplete", _) => self.end(&whole()?["response"], answer)?,
            ("response.failed", _) => return Err(Fault::in_stream(&whole()?["response"]["error"])),
            ("error", _) => {
                let event = whole()?;
                return Err(Fault::in_stream(event.get("error").unwrap_or(&event)));
            }
            ("", _) => match whole()? {
                response if response["output"].is_array() || !response["error"].is_null() => {
                    self.end(&response, answer)?
                }
                _ => {}
            },
            _ => {}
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
