//! What surrounds a tool call that no model makes: the hooks before it, and its span.

use serde_json::Value;
use tracing::{Instrument, Span};

use super::CallResult;
use crate::{Result, kernel::Hooks, traces::ToolSpan};

/// Makes `call` with the arguments that the hooks leave, unless they refuse it.
pub(crate) async fn call_directly<F: Future<Output = Result<CallResult>>>(
    hooks: &Hooks,
    (server, tool): (&str, &str),
    arguments: Value,
    call: impl FnOnce(Value) -> F,
) -> Result<CallResult> {
    let span = match hooks.turn {
        Some(_) => ToolSpan::begin(Span::current().id(), None, tool, &arguments),
        None => ToolSpan::begin(None, hooks.caller.traceparent.as_deref(), tool, &arguments),
    };
    let calling = async { call(hooks.before_tool_call(Some(server), tool, arguments).await?).await };
    let result = calling.instrument(span.0.clone()).await;
    match &result {
        Ok(result) => span.end(result.is_error, || result.text()),
        Err(error) => span.fail(error),
    }
    result
}
