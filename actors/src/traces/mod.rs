//! Spans for turns, model requests and tool calls, named as OpenTelemetry's GenAI conventions name them.
//!
//! They are plain `tracing` spans, so with no subscriber for them each costs one comparison. None has text from a user,
//! a model or a tool, an error's message included, unless the subscriber is an [`Exporter`] that wants it.

mod chat;
mod content;
mod tool;
mod turn;

use tracing::{Dispatch, Span, span::Id};

pub(crate) use self::{chat::ChatSpan, tool::ToolSpan, turn::TurnSpans};
use crate::{Error, Usage};

/// The target of these spans, and of nothing else.
pub const TARGET: &str = "callboard::traces";
/// The last field that a span is given. The span ends there, even if some task that began inside it lives on.
pub const STATUS: &str = "otel.status_code";

/// What a subscriber that exports spans can be downcast to. Ids are its business, so the library asks it for them.
#[derive(Debug)]
pub struct Exporter {
    /// The W3C `traceparent` of a span, or of the nearest one above it that is exported.
    pub traceparent: fn(&Dispatch, &Id) -> Option<String>,
    /// Whether spans are to have prompts, answers, arguments, results and the messages of errors.
    pub wants_content: bool,
}

/// The `traceparent` under which work that is started now belongs, if spans are being exported.
pub fn traceparent() -> Option<String> {
    let ask = |(id, dispatch): (&Id, &Dispatch)| (dispatch.downcast_ref::<Exporter>()?.traceparent)(dispatch, id);
    Span::current().with_subscriber(ask)?
}

fn wants_content(span: &Span) -> bool {
    let ask = |(_, dispatch): (&Id, &Dispatch)| dispatch.downcast_ref::<Exporter>().map(|it| it.wants_content);
    span.with_subscriber(ask).flatten().unwrap_or(false)
}

fn record_content(span: &Span, field: &str, content: impl FnOnce() -> String) {
    if wants_content(span) {
        span.record(field, content());
    }
}

fn record_usage(span: &Span, usage: Option<Usage>) {
    let Some(usage) = usage else { return };
    let if_any = |tokens: u64| (tokens > 0).then_some(tokens);
    span.record("gen_ai.usage.input_tokens", usage.input_tokens);
    span.record("gen_ai.usage.output_tokens", usage.output_tokens);
    span.record("gen_ai.usage.cache_read.input_tokens", if_any(usage.cached_input_tokens));
    span.record("gen_ai.usage.cache_creation.input_tokens", if_any(usage.cache_write_tokens));
}

fn end(span: &Span, failure: Option<&Error>) {
    if let Some(error) = failure {
        span.record("error.type", error.reason());
        // Providers and tools quote what they were sent.
        record_content(span, "otel.status_description", || content::cut(error.message()).into_owned());
    }
    span.record(STATUS, if failure.is_some() { "error" } else { "unset" });
}
