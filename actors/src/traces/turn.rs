//! The span of a running turn, and those of the tool calls in its journal that have no result yet.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tracing::{Span, field::Empty};

use super::{TARGET, ToolSpan, chat::finish_reason, content, end, record_content, record_usage};
use crate::{Error, Message, Outcome, Reason, SessionInfo, ToolCall, ToolResult, TurnId, TurnInput, lock};

/// Calls that are open at once. Further ones get no span.
const MAX_OPEN_CALLS: usize = 4096;

/// Empty unless the turn is running and a subscriber wants its span.
#[derive(Default)]
pub(crate) struct TurnSpans(Mutex<Option<Box<Open>>>);

struct Open {
    turn: Span,
    calls: HashMap<String, ToolSpan>,
}

impl TurnSpans {
    /// The turn of a flow only directs others, which the conventions call a workflow.
    pub fn begin(
        &self,
        session: &SessionInfo,
        id: &TurnId,
        input: &Arc<TurnInput>,
        is_flow: bool,
        parent: Option<&Self>,
    ) -> Span {
        let operation = if is_flow { "invoke_workflow" } else { "invoke_agent" };
        let span = tracing::info_span!(
            target: TARGET,
            parent: parent.and_then(|parent| lock(&parent.0).as_ref()?.turn.id()),
            "invoke_agent",
            traceparent = input.traceparent.as_deref(),
            otel.name = format!("{operation} {}", session.agent_id),
            gen_ai.operation.name = operation,
            gen_ai.agent.name = session.agent_id,
            gen_ai.conversation.id = session.id.as_str(),
            callboard.turn.id = id.as_str(),
            user.id = session.principal.as_deref(),
            gen_ai.response.model = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            callboard.cost_usd = Empty,
            callboard.stop_reason = Empty,
            gen_ai.input.messages = Empty,
            gen_ai.output.messages = Empty,
            "error.type" = Empty,
            otel.status_description = Empty,
            otel.status_code = Empty,
        );
        if !span.is_disabled() {
            record_content(&span, "gen_ai.input.messages", || content::input(&[&Message::User(input.clone())]));
            *lock(&self.0) = Some(Box::new(Open { turn: span.clone(), calls: HashMap::new() }));
        }
        span
    }

    /// Opens a span for `call`, under this `name`.
    pub fn call(&self, call: &ToolCall, name: &str) {
        if let Some(open) = lock(&self.0).as_mut().filter(|open| open.calls.len() < MAX_OPEN_CALLS) {
            let span = ToolSpan::begin(open.turn.id(), None, name, &call.arguments);
            span.identify(&call.id, call.kind.as_deref());
            open.calls.insert(call.id.clone(), span);
        }
    }

    /// The span of the open call `id`, to do its work in.
    pub fn of_call(&self, id: &str) -> Span {
        lock(&self.0).as_ref().and_then(|open| open.calls.get(id)).map_or_else(Span::none, |call| call.0.clone())
    }

    pub fn result(&self, result: &ToolResult) {
        let call = lock(&self.0).as_mut().and_then(|open| open.calls.remove(&result.id));
        call.into_iter().for_each(|call| call.end(result.is_error, || result.text.clone()));
    }

    /// Ends a turn that has this `outcome` and `text`, or with none, one that went back into the store.
    pub fn end(&self, outcome: Option<&Outcome>, text: impl FnOnce() -> String) {
        let Some(span) = self.close_calls() else { return };
        let Some(outcome) = outcome else {
            return end(span.record("callboard.stop_reason", "suspended"), None);
        };
        span.record("callboard.stop_reason", outcome.stop_reason.to_string());
        span.record("gen_ai.response.model", outcome.model.as_deref()).record("callboard.cost_usd", outcome.cost_usd);
        record_usage(&span, outcome.usage);
        let answer = || content::output([content::text(&text())], &finish_reason(&outcome.stop_reason));
        record_content(&span, "gen_ai.output.messages", answer);
        end(&span, outcome.failure.as_ref());
    }

    /// Ends a turn whose outcome this process did not commit. It does nothing after [`TurnSpans::end`].
    pub fn abandon(&self) {
        if let Some(span) = self.close_calls() {
            end(&span, Some(&Error::interrupted("this process lost it")));
        }
    }

    fn close_calls(&self) -> Option<Span> {
        let Open { turn, calls } = *lock(&self.0).take()?;
        calls.into_values().for_each(|call| call.fail(&Reason::Cancelled.error("the turn ended before the call")));
        Some(turn)
    }
}
