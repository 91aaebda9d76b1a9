//! Reading a stream of Chat Completions.

use callboard_actors::{
    Error, StopReason, ToolCall,
    model::{MAX_CALLS, ToolDefinition},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::calls::{Calls, Piece};
use crate::providers::{
    draft::{is_portable_id, parse_arguments},
    fault::Fault,
    formats::{Decoder, Text, check, openai_bill, stop_reason, text},
    intake::Intake,
};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    #[serde(borrow)]
    model: Option<Text<'a>>,
    usage: Option<Value>,
    x_groq: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// What a server that does not stream sends.
    #[serde(borrow)]
    message: Option<Box<Delta<'a>>>,
    #[serde(borrow)]
    finish_reason: Option<Text<'a>>,
    /// Azure's verdict for each sort of content.
    #[serde(borrow)]
    content_filter_results: Option<&'a RawValue>,
    /// Where OpenRouter has the cause of the finish reason `error`.
    error: Option<Value>,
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
    index: Option<i64>,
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

pub struct Stream<'a> {
    calls: Calls<'a>,
    /// The reasoning so far, and the name under which this server has it and wants it back.
    reasoning: Option<(&'static str, String)>,
    reasoning_details: Vec<Value>,
    refused: bool,
    stop: Option<StopReason>,
    done: bool,
}

impl<'a> Stream<'a> {
    pub fn new(tools: &'a [&'a ToolDefinition]) -> Self {
        let (reasoning, reasoning_details, refused, stop, done) = Default::default();
        Self { calls: Calls::new(tools), reasoning, reasoning_details, refused, stop, done }
    }

    fn delta(&mut self, choice: i64, delta: Delta, intake: &mut Intake) -> Result<(), Fault> {
        // Some servers give the same text under both names.
        match (&delta.reasoning_content, text(&delta.reasoning)) {
            (Some(Text(thought)), other) if !thought.is_empty() || other.is_empty() => {
                self.think("reasoning_content", thought, intake);
            }
            (_, "") => {}
            (_, thought) => self.think("reasoning", thought, intake),
        }
        delta.reasoning_details.into_iter().flatten().for_each(|detail| self.reasoning_detail(detail));
        match delta.content.map(RawValue::get) {
            Some(string) if string.starts_with('"') => intake.write(&serde_json::from_str::<Text>(string)?.0),
            Some(parts) => {
                for part in serde_json::from_str::<Vec<Value>>(parts)? {
                    for thought in part["thinking"].as_array().into_iter().flatten() {
                        self.think("thinking", thought["text"].as_str().unwrap_or_default(), intake);
                    }
                    intake.write(part["text"].as_str().unwrap_or_default());
                }
            }
            None => {}
        }
        self.refused |= !text(&delta.refusal).is_empty();
        intake.write(text(&delta.refusal));
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.call(choice, call))
    }

    fn think(&mut self, name: &'static str, thought: &str, intake: &mut Intake) {
        intake.answer.think(thought);
        match &mut self.reasoning {
            Some((_, all)) if !all.is_empty() => all.push_str(thought),
            reasoning => *reasoning = Some((name, thought.to_owned())),
        }
    }

    fn call(&mut self, choice: i64, delta: CallDelta) -> Result<(), Fault> {
        if self.calls.count() > MAX_CALLS {
            return Err(Error::too_large(format!("the model made more than {MAX_CALLS} tool calls at once")).into());
        }
        let (name, arguments) = delta.function.map_or((None, None), |function| (function.name, function.arguments));
        let arguments = match arguments.map(RawValue::get) {
            Some(string) if string.starts_with('"') => serde_json::from_str::<Text>(string)?.0,
            whole => whole.unwrap_or_default().into(),
        };
        let (id, name, extra_content) = (text(&delta.id), text(&name), delta.extra_content);
        self.calls.add(Piece { index: (choice, delta.index), id, name, arguments: &arguments, extra_content });
        Ok(())
    }

    /// Only one answer is asked for. A gateway to Claude numbers the blocks of that one as choices.
    fn choice(&mut self, choice: Choice, intake: &mut Intake) -> Result<(), Fault> {
        check(choice.error.as_ref())?;
        let index = choice.index.unwrap_or(0);
        match (choice.delta, choice.message) {
            (Some(delta), _) => self.delta(index, delta, intake)?,
            (None, Some(message)) => {
                self.delta(index, *message, intake)?;
                self.stop.get_or_insert_default();
            }
            (None, None) => {}
        }
        let stop = match text(&choice.finish_reason) {
            "" => return Ok(()),
            "stop" | "tool_calls" | "function_call" | "eos" => StopReason::EndTurn,
            "length" | "model_length" => StopReason::MaxTokens,
            failure @ ("error" | "insufficient_system_resource" | "network_error") => {
                return Err(Fault::in_stream(&format!("the model stopped with {failure}").into()));
            }
            other => stop_reason(other),
        };
        if let Some(verdicts) = choice.content_filter_results.filter(|_| stop == StopReason::ContentFilter) {
            let verdicts: Value = serde_json::from_str(verdicts.get())?;
            let filtered =
                verdicts.as_object().into_iter().flatten().filter(|(_, verdict)| verdict["filtered"] == true);
            intake.stopped_because(&filtered.map(|(sort, _)| sort.as_str()).collect::<Vec<_>>().join(", "));
        }
        // A later `stop` does not make whole what was cut.
        self.stop = self.stop.take().filter(|earlier| *earlier != StopReason::EndTurn).or(Some(stop));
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

impl Decoder for Stream<'_> {
    fn document(&mut self, json: &[u8], intake: &mut Intake) -> Result<(), Fault> {
        let chunk: Chunk = serde_json::from_slice(json)?;
        let groq = chunk.x_groq.unwrap_or_default();
        intake.served_by(text(&chunk.model));
        if let Some(usage) = chunk.usage.as_ref().or(groq.get("usage")).filter(|usage| is_filled(usage)) {
            intake.bill(openai_bill(usage));
        }
        check(chunk.error.as_ref())?;
        check(groq.get("error"))?;
        chunk.choices.into_iter().flatten().try_for_each(|choice| self.choice(choice, intake))
    }

    fn close(&mut self) {
        self.done = true;
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(&mut self, intake: &mut Intake) -> Option<StopReason> {
        // Some servers leave out the finish reason, and some the closing event. One of the two must come.
        let stop = self.stop.take().or(self.done.then_some(StopReason::EndTurn))?;
        let calls = self.calls.finish();
        // Reasoning is needed with the results of its calls. Under DeepSeek's name it is needed later too.
        let is_needed =
            |(name, all): &(&str, String)| !calls.is_empty() || *name == "reasoning_content" && !all.is_empty();
        if !self.reasoning_details.is_empty() {
            intake.answer.keep(json!({"reasoning_details": self.reasoning_details}));
        } else if let Some((name, all)) = self.reasoning.take().filter(is_needed) {
            intake.answer.keep(json!({name: all}));
        }
        for call in calls {
            let state = match call.extra_content {
                Some(extra) => Some(json!({"extra_content": extra})),
                // Marks the id as this provider's own, so that it comes back unchanged.
                None => (!is_portable_id(&call.id)).then(|| json!({})),
            };
            intake.answer.call(ToolCall::new(call.id, call.name, parse_arguments(&call.arguments)), state);
        }
        Some(if self.refused { StopReason::Refusal } else { stop })
    }
}

fn is_filled(usage: &Value) -> bool {
    usage.as_object().is_some_and(|counts| !counts.is_empty())
}
