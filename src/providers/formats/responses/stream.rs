//! Reading a stream of OpenAI's Responses.

use std::collections::HashMap;

use callboard_actors::{StopReason, ToolCall};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::providers::{
    draft::parse_arguments,
    fault::Fault,
    formats::{Decoder, Text, check, openai_bill, stop_reason, text},
    intake::Intake,
};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    /// Text in the events that are read, and an object in some others.
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    item: Option<Value>,
    output_index: Option<usize>,
}

#[derive(Default)]
pub struct Stream {
    /// How many items have ended.
    items: usize,
    /// The open message's text so far.
    streamed: String,
    /// The arguments that have come in deltas, by the place of their call in the output.
    arguments: HashMap<usize, String>,
    /// Whether the open item is commentary: a note on the work in hand, which is no part of the answer.
    in_commentary: bool,
    /// Commentary that has ended. If nothing follows, it is all the answer that there is.
    commentary: Option<String>,
    has_text: bool,
    refused: bool,
    called: bool,
    stop: Option<StopReason>,
}

impl Stream {
    fn write(&mut self, text: &str, intake: &mut Intake) {
        if text.is_empty() {
            return;
        }
        if self.in_commentary {
            intake.answer.think(text);
        } else {
            if std::mem::replace(&mut self.has_text, true) && self.streamed.is_empty() {
                intake.write("\n\n");
            }
            intake.write(text);
        }
        self.streamed.push_str(text);
    }

    fn begin(&mut self, item: &Value, intake: &mut Intake) {
        self.keep_commentary(intake);
        self.in_commentary = item["phase"] == "commentary";
    }

    fn keep_commentary(&mut self, intake: &mut Intake) {
        if let Some(text) = self.commentary.take() {
            intake.answer.keep(json!({"type": "message", "role": "assistant", "content": text, "phase": "commentary"}));
        }
    }

    fn item(&mut self, item: &Value, place: usize, intake: &mut Intake) {
        if self.streamed.is_empty() {
            self.begin(item, intake);
        }
        let field = |key: &str| item[key].as_str().unwrap_or_default();
        match field("type") {
            "function_call" => {
                // Some servers have the arguments only in the deltas, and some have them as an object.
                let arguments = match &item["arguments"] {
                    Value::String(text) if !text.is_empty() => parse_arguments(text),
                    Value::String(_) | Value::Null => {
                        parse_arguments(&self.arguments.remove(&place).unwrap_or_default())
                    }
                    other => other.clone(),
                };
                self.called = true;
                intake.answer.call(ToolCall::new(field("call_id"), field("name"), arguments), None);
            }
            // Without its content, an item is a reference to something that was not stored.
            "reasoning" if field("encrypted_content").is_empty() && item["content"].get(0).is_none() => {}
            "reasoning" => {
                let content = if field("encrypted_content").is_empty() { "content" } else { "encrypted_content" };
                let kept = ["type", "id", "summary", content].map(|key| Some((key, item.get(key)?.clone())));
                intake.answer.keep(kept.into_iter().flatten().collect());
            }
            "message" if self.streamed.is_empty() => {
                for part in item["content"].as_array().into_iter().flatten() {
                    self.refused |= part["refusal"].is_string();
                    self.write(part["text"].as_str().or(part["refusal"].as_str()).unwrap_or_default(), intake);
                }
            }
            "message" | "" => {}
            // What the service did by itself, such as a search or a compaction, must go back as it came.
            _ => {
                intake.answer.usage_is_summed();
                intake.answer.keep(item.clone());
            }
        }
        let streamed = std::mem::take(&mut self.streamed);
        if std::mem::take(&mut self.in_commentary) && !streamed.is_empty() {
            self.commentary = Some(streamed);
        }
        self.items += 1;
    }

    fn end(&mut self, response: &Value, intake: &mut Intake) -> Result<(), Fault> {
        intake.served_by(response["model"].as_str().unwrap_or_default());
        if response["usage"].is_object() {
            intake.bill(openai_bill(&response["usage"]));
        }
        check(response.get("error"))?;
        if response["status"] == "failed" {
            return Err(Fault::in_stream(&"the response failed, with no reason".into()));
        }
        // Items that had no event of their own, as from a server that does not stream.
        for item in response["output"].as_array().into_iter().flatten().skip(self.items) {
            self.item(item, self.items, intake);
        }
        match self.commentary.take_if(|_| !self.has_text && !self.called) {
            Some(only) => intake.write(&only),
            None => self.keep_commentary(intake),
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
    fn document(&mut self, json: &[u8], intake: &mut Intake) -> Result<(), Fault> {
        let event: Event = serde_json::from_slice(json)?;
        let whole = || serde_json::from_slice::<Value>(json);
        let delta = || serde_json::from_str::<Text>(event.delta.map_or("\"\"", RawValue::get)).map(|delta| delta.0);
        let place = event.output_index.unwrap_or(self.items);
        match (text(&event.kind), &event.item) {
            (kind @ ("response.output_text.delta" | "response.refusal.delta"), _) => {
                self.refused |= kind == "response.refusal.delta";
                self.write(&delta()?, intake);
            }
            ("response.function_call_arguments.delta", _) => {
                self.arguments.entry(place).or_default().push_str(&delta()?)
            }
            ("response.reasoning_summary_text.delta" | "response.reasoning_text.delta", _) => {
                intake.answer.think(&delta().unwrap_or_default());
            }
            ("response.output_item.added", Some(item)) => {
                self.begin(item, intake);
                if item["phase"].is_string() && !self.in_commentary {
                    intake.answer.keep(json!({"phase": item["phase"]}));
                }
            }
            ("response.output_item.done", Some(item)) => self.item(item, place, intake),
            ("response.completed" | "response.incomplete", _) => self.end(&whole()?["response"], intake)?,
            ("response.failed", _) => return Err(Fault::in_stream(&whole()?["response"]["error"])),
            ("error", _) => {
                let event = whole()?;
                return Err(Fault::in_stream(event.get("error").unwrap_or(&event)));
            }
            ("", _) => match whole()? {
                response if response["output"].is_array() => self.end(&response, intake)?,
                other => check(other.get("error"))?,
            },
            _ => {}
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
