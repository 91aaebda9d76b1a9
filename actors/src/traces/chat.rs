//! The span of one request to a model.

use serde_json::json;
use tracing::{Span, field::Empty};

use super::{TARGET, content, end, record_content, record_usage};
use crate::{Message, Part, Result, RuntimeParams, SessionId, StopReason, Usage};

pub(crate) struct ChatSpan(Span);

impl ChatSpan {
    /// A request to a provider of this `kind`, which `params` name along with the model.
    pub fn begin(kind: &str, session: &SessionId, params: &RuntimeParams) -> Self {
        let model = params.model.as_deref().unwrap_or_default();
        Self(tracing::info_span!(
            target: TARGET,
            "chat",
            otel.name = format!("chat {model}"),
            otel.kind = "client",
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider_name(kind),
            gen_ai.conversation.id = session.as_str(),
            gen_ai.request.model = model,
            gen_ai.request.max_tokens = params.max_tokens,
            gen_ai.request.temperature = params.temperature,
            gen_ai.request.top_p = params.top_p,
            callboard.provider = params.provider.as_deref(),
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.system_instructions = Empty,
            gen_ai.input.messages = Empty,
            gen_ai.output.messages = Empty,
            "error.type" = Empty,
            otel.status_description = Empty,
            otel.status_code = Empty,
        ))
    }

    pub fn asked(&self, system: Option<&str>, messages: &[&Message]) {
        if let Some(system) = system {
            record_content(&self.0, "gen_ai.system_instructions", || json!([content::text(system)]).to_string());
        }
        record_content(&self.0, "gen_ai.input.messages", || content::input(messages));
    }

    pub fn end<'a>(
        self,
        result: &Result<StopReason>,
        usage: Option<Usage>,
        said: impl Iterator<Item = &'a Part> + Clone,
    ) {
        let span = &self.0;
        if span.is_disabled() {
            return;
        }
        let reason = match result {
            Ok(StopReason::EndTurn) if said.clone().any(|part| matches!(part, Part::Call(_))) => "tool_call".to_owned(),
            result => finish_reason(result.as_ref().unwrap_or(&StopReason::Error)),
        };
        span.record("gen_ai.response.finish_reasons", &reason);
        record_usage(span, usage);
        record_content(span, "gen_ai.output.messages", || content::output(said.filter_map(content::part), &reason));
        end(span, result.as_ref().err());
    }
}

/// The conventions' word, where they have one.
pub(super) fn finish_reason(stop: &StopReason) -> String {
    match stop {
        StopReason::EndTurn => "stop".to_owned(),
        StopReason::MaxTokens => "length".to_owned(),
        other => other.to_string(),
    }
}

fn provider_name(kind: &str) -> &str {
    match kind {
        "openai-responses" => "openai",
        "google-gemini" => "gcp.gemini",
        other => other,
    }
}
