//! OpenAI Chat Completions, with the ways in which compatible servers differ.

use callboard_actors::{
    Error, Message, Part, Result, StopReason, ToolCall, Usage,
    model::{Answer, MAX_CALLS, portable_name},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Decoder, Text, stop_reason, text};
use crate::providers::{
    draft::{Draft, arguments_text, calls_of, is_portable_id, parse_arguments, says_something, text_of},
    fault::Fault,
    json::{Json, object},
    media::{Piece, Unfit, result_text},
    output_schema::is_strict,
    refusable::Feature,
};

pub fn body<'a>(draft: &mut Draft<'a>, official: bool) -> Result<Json<'a>> {
    let request = draft.request;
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
    let (mut ids, mut after_results) = (Vec::new(), false);
    for message in draft.request.messages {
        match message {
            Message::User(input) => {
                if after_results && !draft.tries(Feature::PromptAfterResults) {
                    messages.push(object! {"role": "assistant", "content": "(stopped)"});
                }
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
            Message::ToolResults(results) => messages.extend(results.iter().zip(ids.drain(..)).map(|(result, id)| {
                object! {"role": "tool", "tool_call_id": id, "content": result_text(result)}
            })),
            _ => continue,
        }
        after_results = matches!(message, Message::ToolResults(_));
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
    let text = text_of(parts);
    object! {
        "role": "assistant",
        "content": if text.trim().is_empty() { Json::from(Value::Null) } else { text.into() },
        "tool_calls": Json::some(calls),
        "reasoning_content": state.and_then(|state| state.get("reasoning_content")),
        "reasoning_details": state.and_then(|state| state.get("reasoning_details")),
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

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Tokens>,
    x_groq: Option<Groq>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// What a server that does not stream sends.
    #[serde(borrow)]
    message: Option<Box<Delta<'a>>>,
    #[serde(borrow)]
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    /// A string or, from Mistral, a list of parts.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    refusal: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning: Option<Text<'a>>,
    reasoning_details: Option<Vec<Value>>,
    #[serde(borrow)]
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    #[serde(borrow)]
    function: Option<FunctionDelta<'a>>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct FunctionDelta<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    /// A piece of JSON text or, from some servers, the whole object.
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Tokens>,
}

#[derive(Default)]
struct OpenCall {
    index: Option<u32>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
}

#[derive(Default)]
pub struct Stream {
    calls: Vec<OpenCall>,
    reasoning: String,
    reasoning_details: Vec<Value>,
    refused: bool,
    stop: Option<StopReason>,
    done: bool,
}

impl Stream {
    fn delta(&mut self, delta: Delta, answer: &mut Answer) -> Result<(), Fault> {
        self.reasoning.push_str(text(&delta.reasoning_content));
        answer.think(text(&delta.reasoning_content.or(delta.reasoning)));
        delta.reasoning_details.into_iter().flatten().for_each(|detail| self.reasoning_detail(detail));
        match delta.content.map(RawValue::get) {
            Some(string) if string.starts_with('"') => answer.write(&serde_json::from_str::<Text>(string)?.0),
            Some(parts) => {
                for part in serde_json::from_str::<Vec<Value>>(parts)? {
                    let thoughts = part["thinking"].as_array().into_iter().flatten();
                    thoughts.filter_map(|thought| thought["text"].as_str()).for_each(|thought| answer.think(thought));
                    answer.write(part["text"].as_str().unwrap_or_default());
                }
            }
            None => {}
        }
        self.refused |= !text(&delta.refusal).is_empty();
        answer.write(text(&delta.refusal));
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.call(call))
    }

    fn call(&mut self, delta: CallDelta) -> Result<(), Fault> {
        if self.calls.len() > MAX_CALLS {
            return Err(Error::too_large(format!("the model made more than {MAX_CALLS} tool calls at once")).into());
        }
        let id = text(&delta.id);
        let name = delta.function.as_ref().map_or("", |function| text(&function.name));
        // Some servers give no index, or 0 for every call. Then a new id starts a new call, or else a new name does.
        let open = self.calls.iter().rposition(|call| call.index == delta.index || delta.index.is_none());
        let continues = |at: &usize| match (id, &self.calls[*at]) {
            ("", call) => name.is_empty() || call.name.is_empty() || delta.index.is_some(),
            (id, call) => call.id == id || call.id.is_empty(),
        };
        let at = open.filter(continues).unwrap_or_else(|| {
            self.calls.push(OpenCall { index: delta.index, ..OpenCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if call.id.is_empty() {
            call.id.push_str(id);
        }
        if call.name != name {
            call.name.push_str(name);
        }
        call.extra_content = delta.extra_content.or(call.extra_content.take());
        match delta.function.and_then(|function| function.arguments).map(RawValue::get) {
            Some(string) if string.starts_with('"') => {
                call.arguments.push_str(&serde_json::from_str::<Text>(string)?.0)
            }
            whole => call.arguments.push_str(whole.unwrap_or_default()),
        }
        Ok(())
    }

    /// OpenRouter streams one detail in pieces, and wants it back whole.
    fn reasoning_detail(&mut self, detail: Value) {
        let same = |last: &&mut Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && detail.get("data").is_none()
        };
        let last = self.reasoning_details.last_mut().filter(same).and_then(Value::as_object_mut);
        match (last, detail) {
            (Some(last), Value::Object(detail)) => {
                for (key, value) in detail.into_iter().filter(|(_, value)| !value.is_null() && value != "") {
                    match (last.get_mut(&key), value) {
                        (Some(Value::String(all)), Value::String(more)) if key == "text" || key == "summary" => {
                            all.push_str(&more);
                        }
                        (_, value) => drop(last.insert(key, value)),
                    }
                }
            }
            (_, detail) => self.reasoning_details.push(detail),
        }
    }
}

impl Decoder for Stream {
    fn document(&mut self, json: &[u8], answer: &mut Answer) -> Result<(), Fault> {
        if json == b"[DONE]" {
            self.done = true;
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_slice(json)?;
        if let Some(error) = chunk.error {
            return Err(Fault::in_stream(&error));
        }
        if let Some(tokens) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage)) {
            answer.usage(Usage::new(tokens.prompt_tokens.unwrap_or(0), tokens.completion_tokens.unwrap_or(0)));
        }
        for choice in chunk.choices.into_iter().flatten().filter(|choice| choice.index.unwrap_or(0) == 0) {
            match (choice.delta, choice.message) {
                (Some(delta), _) => self.delta(delta, answer)?,
                (None, Some(message)) => {
                    self.delta(*message, answer)?;
                    self.stop.get_or_insert_default();
                }
                (None, None) => {}
            }
            self.stop = Some(match text(&choice.finish_reason) {
                "" => continue,
                "stop" | "tool_calls" | "function_call" | "eos" => StopReason::EndTurn,
                "length" | "model_length" => StopReason::MaxTokens,
                "error" => return Err(Fault::in_stream(&"the model stopped with an error".into())),
                other => stop_reason(other),
            });
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(&mut self, answer: &mut Answer) -> Option<StopReason> {
        // Some servers leave out the finish reason, and some the closing event. One of the two must come.
        let stop = self.stop.take().or(self.done.then_some(StopReason::EndTurn))?;
        if !self.reasoning_details.is_empty() {
            answer.keep(json!({"reasoning_details": self.reasoning_details}));
        } else if !self.reasoning.is_empty() {
            answer.keep(json!({"reasoning_content": self.reasoning}));
        }
        for call in self.calls.drain(..) {
            let state = match call.extra_content {
                Some(extra) => Some(json!({"extra_content": extra})),
                // Marks the id as this provider's own, so that it comes back unchanged.
                None => (!is_portable_id(&call.id)).then(|| json!({})),
            };
            answer.call(ToolCall::new(call.id, call.name, parse_arguments(&call.arguments)), state);
        }
        Some(if self.refused { StopReason::Refusal } else { stop })
    }
}
