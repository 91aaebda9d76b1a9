//! Reading a stream of Anthropic's Messages.

use std::collections::BTreeMap;

use callboard_actors::{StopReason, ToolCall, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::providers::{
    draft::parse_arguments,
    fault::Fault,
    formats::{Decoder, Text, check, count, stop_reason, text},
    intake::Intake,
    tariff::Bill,
};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    index: Option<u32>,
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
    /// This and the next are of a compaction.
    content: Option<Value>,
    encrypted_content: Option<Value>,
    #[serde(borrow)]
    stop_reason: Option<Text<'a>>,
    stop_details: Option<Value>,
}

#[derive(Default)]
pub struct Stream {
    /// Blocks that have not ended, each with the JSON text of its arguments so far.
    open: BTreeMap<u32, (Value, String)>,
    /// The latest of each field of the usage.
    usage: Value,
    stop: Option<StopReason>,
    done: bool,
}

impl Stream {
    fn delta(&mut self, index: u32, delta: Delta, intake: &mut Intake) -> Result<(), Fault> {
        intake.write(text(&delta.text));
        intake.answer.think(text(&delta.thinking));
        let Some((Value::Object(block), arguments)) = self.open.get_mut(&index) else {
            // The call that they were meant for would run without them.
            let lost = || Fault::Malformed("a tool's arguments that belong to no call".into());
            return if text(&delta.partial_json).is_empty() { Ok(()) } else { Err(lost()) };
        };
        arguments.push_str(text(&delta.partial_json));
        for (key, more) in [("thinking", &delta.thinking), ("signature", &delta.signature)] {
            if let Some(more) = more
                && let Value::String(all) = block.entry(key).or_insert_with(|| "".into())
            {
                all.push_str(&more.0);
            }
        }
        let whole = [("content", delta.content), ("encrypted_content", delta.encrypted_content)];
        block.extend(whole.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        Ok(())
    }

    fn count(&mut self, usage: &Value, intake: &mut Intake) {
        let Some(later) = usage.as_object() else { return };
        for (key, value) in later.iter().filter(|(_, value)| !value.is_null()) {
            self.usage[key] = value.clone();
        }
        // A compaction's tokens are not among the others.
        let passes = self.usage["iterations"].as_array().map_or(&[][..], Vec::as_slice);
        let parts = || passes.iter().filter(|pass| pass["type"] == "compaction").chain([&self.usage]);
        let sum = |place: &str| parts().map(|part| count(part, &[place])).fold(0, u64::saturating_add);
        let (read, written) = (sum("/cache_read_input_tokens"), sum("/cache_creation_input_tokens"));
        let input = sum("/input_tokens").saturating_add(read).saturating_add(written);
        intake.bill(Bill {
            usage: Usage::new(input, sum("/output_tokens")).with_cache(read, written),
            hour_writes: sum("/cache_creation/ephemeral_1h_input_tokens"),
            web_searches: sum("/server_tool_use/web_search_requests"),
            charged: self.usage["cost"].as_f64(),
        });
    }

    fn stopped(&mut self, reason: &str, details: &Value, intake: &mut Intake) {
        if matches!(reason, "pause_turn" | "compaction") {
            intake.answer.pause();
        }
        let details = ["category", "explanation"].map(|key| details[key].as_str());
        intake.stopped_because(&details.into_iter().flatten().collect::<Vec<_>>().join(": "));
        self.stop = Some(match reason {
            "" => return,
            "stop_sequence" | "tool_use" => StopReason::EndTurn,
            "model_context_window_exceeded" => StopReason::MaxTokens,
            other => stop_reason(other),
        });
    }
}

fn close(mut block: Value, arguments: &str, intake: &mut Intake) {
    if !arguments.is_empty() {
        block["input"] = parse_arguments(arguments);
    }
    let field = |key: &str| block[key].as_str().unwrap_or_default();
    match field("type") {
        "tool_use" => {
            let input = block.get("input").cloned().unwrap_or_else(|| parse_arguments(""));
            intake.answer.call(ToolCall::new(field("id"), field("name"), input), None);
        }
        "" | "text" => {}
        "thinking" if field("signature").is_empty() => {}
        "thinking" | "redacted_thinking" => intake.answer.keep(block),
        // What the service did by itself, such as a search or a compaction, must go back as it came.
        _ => {
            intake.answer.usage_is_summed();
            intake.answer.keep(block);
        }
    }
}

impl Decoder for Stream {
    fn document(&mut self, json: &[u8], intake: &mut Intake) -> Result<(), Fault> {
        let event: Event = serde_json::from_slice(json)?;
        check(event.error.as_ref())?;
        let index = event.index.unwrap_or(0);
        match (text(&event.kind), event.content_block, event.delta) {
            ("content_block_delta", _, Some(delta)) => self.delta(index, delta, intake)?,
            ("content_block_start", Some(block), _) => {
                intake.write(block["text"].as_str().unwrap_or_default());
                self.open.insert(index, (block, String::new()));
            }
            ("content_block_stop", ..) => {
                if let Some((block, arguments)) = self.open.remove(&index) {
                    close(block, &arguments, intake);
                }
            }
            ("message_start", ..) => {
                let message = event.message.unwrap_or_default();
                intake.served_by(message["model"].as_str().unwrap_or_default());
                self.count(&message["usage"], intake);
            }
            ("message_delta", _, delta) => {
                self.count(&event.usage.unwrap_or_default(), intake);
                if let Some(Delta { stop_reason, stop_details, .. }) = delta {
                    self.stopped(text(&stop_reason), &stop_details.unwrap_or_default(), intake);
                }
            }
            ("message_stop", ..) => self.done = true,
            // A server that does not stream.
            ("message", ..) => {
                let message: Value = serde_json::from_slice(json)?;
                for block in message["content"].as_array().into_iter().flatten() {
                    intake.write(block["text"].as_str().unwrap_or_default());
                    close(block.clone(), "", intake);
                }
                self.count(&message["usage"], intake);
                self.stopped(message["stop_reason"].as_str().unwrap_or_default(), &message["stop_details"], intake);
                self.done = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(&mut self, intake: &mut Intake) -> Option<StopReason> {
        for (block, arguments) in std::mem::take(&mut self.open).into_values().filter(|_| self.done) {
            close(block, &arguments, intake);
        }
        self.done.then(|| self.stop.take().unwrap_or_default())
    }
}
