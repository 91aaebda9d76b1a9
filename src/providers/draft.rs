//! What the five formats share in writing a request.

use std::{borrow::Cow, sync::LazyLock};

use callboard_actors::{
    Detail, Effort, JsonObject, Message, Part, ToolCall, headline,
    model::{ModelRequest, short_digest},
};
use serde_json::Value;

use super::{
    json::{Json, object},
    refusable::{Feature, Features},
};

/// The longest call id that OpenAI takes.
const MAX_CALL_ID: usize = 40;

/// What stands for an answer that the model never gave, between two messages from the user's side.
pub(super) const NO_ANSWER: &str = "(no answer yet)";

/// One attempt at writing a request.
pub(super) struct Draft<'a> {
    pub request: &'a ModelRequest<'a>,
    /// The caller's `providerSpecific`.
    pub options: &'a JsonObject,
    /// What the model has refused.
    refused: Features,
    /// What this attempt uses.
    pub used: Features,
    pub warnings: Vec<String>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(request: &'a ModelRequest<'a>, options: &'a JsonObject, refused: Features) -> Self {
        Self { request, options, refused, used: Features::default(), warnings: Vec::new() }
    }

    /// The conversation with its roles alternating, which many chat templates demand. A cancel, an empty answer or a
    /// prompt in mid-turn leaves two messages from the user's side in a row.
    pub(super) fn messages(&self) -> Vec<&'a Message> {
        static UNANSWERED: LazyLock<Message> = LazyLock::new(|| Message::Assistant(vec![Part::Text(NO_ANSWER.into())]));
        let all = self.request.messages;
        let mut shown: Vec<&Message> = Vec::with_capacity(all.len());
        for (at, message) in all.iter().enumerate() {
            match (shown.last(), message) {
                // The last may be a paused answer, which goes on from its state alone.
                (_, Message::Assistant(parts)) if !says_something(parts) && at + 1 < all.len() => continue,
                (Some(Message::User(_) | Message::ToolResults(_)), Message::User(_)) => shown.push(&UNANSWERED),
                _ => {}
            }
            shown.push(message);
        }
        shown
    }

    /// Whether to use `feature`.
    pub(super) fn tries(&mut self, feature: Feature) -> bool {
        let tries = !self.refused.has(feature);
        if tries {
            self.used.add(feature);
        }
        tries
    }

    /// `value`, unless the model refuses it. Then it is left out with a warning.
    pub(super) fn offer<T>(&mut self, feature: Feature, name: &str, value: Option<T>) -> Option<T> {
        let value = value?;
        if !self.tries(feature) {
            let model = headline(self.request.model, 200);
            self.warn(format!("{name} was left out, because the model {model:?} refuses it"));
            return None;
        }
        Some(value)
    }

    /// Warns if the caller set a parameter that the format does not have.
    pub(super) fn lacks<T>(&mut self, name: &str, value: Option<T>) {
        if value.is_some() {
            self.warn(format!("{name} was left out, because provider {:?} does not take it", self.request.provider));
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The token limit. One that only the budget set is left out if it is more than the model can write.
    pub(super) fn max_tokens(&mut self) -> Option<u32> {
        self.request.params.max_tokens.filter(|_| !self.request.limit_is_budget() || self.tries(Feature::BudgetLimit))
    }

    /// The token limit where one is needed. A budget can lower `otherwise`, and never raises it.
    pub(super) fn max_tokens_or(request: &ModelRequest, otherwise: impl FnOnce() -> u32) -> u32 {
        match request.params.max_tokens {
            Some(left) if request.limit_is_budget() => left.min(otherwise()),
            asked => asked.unwrap_or_else(otherwise),
        }
    }

    pub(super) fn temperature(&mut self) -> Option<f64> {
        self.offer(Feature::Temperature, "temperature", self.request.params.temperature)
    }

    pub(super) fn top_p(&mut self) -> Option<f64> {
        self.offer(Feature::TopP, "topP", self.request.params.top_p)
    }

    pub(super) fn top_k(&mut self) -> Option<u32> {
        self.offer(Feature::TopK, "topK", self.request.params.top_k)
    }

    /// The word for the effort. Where the format or the model has no `max`, the most is `high`.
    pub(super) fn effort(&mut self, has_max: bool) -> Option<&'static str> {
        let effort = self.offer(Feature::Effort, "effort", self.request.params.effort)?;
        let lowered = effort == Effort::Max && !(has_max && self.tries(Feature::MaxEffort));
        Some(if lowered { Effort::High } else { effort }.as_str())
    }

    /// The effort as a number of tokens to think for, which is all that older models know.
    pub(super) fn thinking_budget(&self) -> Option<u32> {
        Some(match self.request.params.effort? {
            Effort::Low => 1024,
            Effort::Medium => 4096,
            Effort::Max => 24_576,
            _ => 8192,
        })
    }

    /// The name of the session's cache, for a service that routes requests by it.
    pub(super) fn cache_key(&mut self) -> Option<String> {
        self.request.cache_key().filter(|_| self.tries(Feature::CacheKey))
    }

    pub(super) fn stop_sequences(&self) -> Option<&'a [String]> {
        self.request.params.stop_sequences.as_deref().filter(|stops| !stops.is_empty())
    }

    pub(super) fn stop(&mut self) -> Option<Json<'a>> {
        self.offer(Feature::Stop, "stopSequences", self.stop_sequences()).map(Json::some)
    }

    pub(super) fn detail(&mut self, detail: Option<Detail>) -> Option<&'static str> {
        let word = match detail? {
            Detail::Low => "low",
            Detail::High => "high",
            Detail::Original => "original",
            _ => return Some("auto"),
        };
        self.offer(Feature::Detail, "detail", Some(word))
    }

    /// The tools, each written by `write` from its name, description and schema.
    pub(super) fn tools(&mut self, write: impl Fn(&'a str, &'a str, &'a Value) -> Json<'a>) -> Option<Json<'a>> {
        let tools = Some(self.request.tools).filter(|tools| !tools.is_empty());
        let tools = self.offer(Feature::Tools, "the list of tools", tools)?;
        Some(Json::some(tools.iter().map(|tool| write(&tool.name, &tool.description, &tool.input_schema))))
    }

    /// Whether to forbid calls to the [tools](Self::tools). Leaving those out instead would change the cached prefix.
    pub(super) fn forbids_calls(&mut self) -> bool {
        !self.request.may_call_tools() && self.used.has(Feature::Tools) && self.tries(Feature::ToolChoice)
    }

    /// The output schema in the format's own terms, if `adapt` can put it so and the model takes it.
    pub(super) fn schema<T>(&mut self, adapt: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        self.request.output_schema.and_then(adapt).filter(|_| self.tries(Feature::Schema))
    }

    /// The system prompt. Unless the service shows the model the output schema, this does.
    pub(super) fn system(&self, schema_is_shown: bool) -> Option<Cow<'a, str>> {
        if schema_is_shown { self.request.system.map(Cow::from) } else { self.request.instructions() }
    }

    /// The state in `part`, if this provider made it and still takes it.
    pub(super) fn state(&mut self, part: &'a Part) -> Option<&'a Value> {
        let opaque = match part {
            Part::Opaque(opaque) => opaque,
            Part::Call(call) => call.opaque.as_ref()?,
            _ => return None,
        };
        self.offer(Feature::State, "the model's earlier reasoning", self.request.own_state(opaque))
    }

    /// Where `parts` end, without the state at their end that has no type or one of `types`.
    pub(super) fn end_before(&self, parts: &[Part], types: &[&str]) -> usize {
        let may_end = |part: &Part| match part {
            Part::Opaque(state) => (self.request.own_state(state).and_then(|state| state["type"].as_str()))
                .is_some_and(|kind| !types.contains(&kind) && !self.refused.has(Feature::State)),
            part => is_content(part),
        };
        parts.iter().rposition(may_end).map_or(0, |last| last + 1)
    }

    /// The id to send for `call`. One that this provider made, or that every provider takes, is kept.
    pub(super) fn call_id(&mut self, call: &'a ToolCall) -> Cow<'a, str> {
        let own = call.opaque.as_ref().is_some_and(|opaque| self.request.own_state(opaque).is_some());
        let keep = (own || is_portable_id(&call.id)) && self.tries(Feature::FreeIds);
        if keep { Cow::from(&call.id) } else { short_digest(&call.id).into() }
    }
}

pub(super) fn is_portable_id(id: &str) -> bool {
    id.len() <= MAX_CALL_ID && id.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_' || c == b'-')
}

/// Whether a message holds anything but state and white space. Services refuse one that does not.
pub(super) fn says_something(parts: &[Part]) -> bool {
    parts.iter().any(is_content)
}

pub(super) fn is_content(part: &Part) -> bool {
    matches!(part, Part::Call(_)) || matches!(part, Part::Text(text) if !text.trim().is_empty())
}

/// All the text of an assistant's message.
pub(super) fn text_of(parts: &[Part]) -> Cow<'_, str> {
    let mut texts =
        parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None });
    let first = Cow::from(texts.next().unwrap_or_default());
    texts.fold(first, |all, more| all + more)
}

pub(super) fn calls_of(parts: &[Part]) -> impl Iterator<Item = &ToolCall> {
    parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
}

/// The arguments of `call` as an object. Broken ones would get the whole request refused; the result quotes them.
pub(super) fn arguments(call: &ToolCall) -> Json<'_> {
    if call.arguments.is_object() {
        Json::from(&call.arguments)
    } else {
        object! {}
    }
}

/// The arguments of `call` as JSON text.
pub(super) fn arguments_text(call: &ToolCall) -> String {
    if call.arguments.is_object() { call.arguments.to_string() } else { "{}".into() }
}

/// Arguments that arrived as text. What is not JSON stays text, for the tool loop to send back.
pub(super) fn parse_arguments(text: &str) -> Value {
    if text.trim().is_empty() {
        return Value::Object(Default::default());
    }
    callboard_actors::json_in(text).unwrap_or_else(|| text.into())
}
