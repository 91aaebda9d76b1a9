//! The span of one tool call.

use serde_json::Value;
use tracing::{Span, field::Empty, span::Id};

use super::{TARGET, content, end, record_content};
use crate::{Error, Reason, headline};

/// A model can make up a name of any length.
const NAME_CHARS: usize = 128;

pub(crate) struct ToolSpan(pub Span);

impl ToolSpan {
    /// A call that no turn makes has its caller's `traceparent`, and no `parent`.
    pub fn begin(parent: Option<Id>, traceparent: Option<&str>, name: &str, arguments: &Value) -> Self {
        let span = tracing::info_span!(
            target: TARGET,
            parent: parent,
            "execute_tool",
            traceparent,
            otel.name = format!("execute_tool {}", headline(name, NAME_CHARS)),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = headline(name, NAME_CHARS),
            gen_ai.tool.call.id = Empty,
            callboard.tool.kind = Empty,
            gen_ai.tool.call.arguments = Empty,
            gen_ai.tool.call.result = Empty,
            "error.type" = Empty,
            otel.status_description = Empty,
            otel.status_code = Empty,
        );
        record_content(&span, "gen_ai.tool.call.arguments", || content::cut(&arguments.to_string()).into_owned());
        Self(span)
    }

    pub(super) fn identify(&self, id: &str, kind: Option<&str>) {
        self.0.record("gen_ai.tool.call.id", headline(id, NAME_CHARS)).record("callboard.tool.kind", kind);
    }

    /// Ends a call that gave a result.
    pub fn end(self, is_error: bool, text: impl FnOnce() -> String) {
        record_content(&self.0, "gen_ai.tool.call.result", || content::cut(&text()).into_owned());
        end(&self.0, is_error.then(|| Reason::ToolFailed.error("")).as_ref());
    }

    /// Ends one that gave none.
    pub fn fail(self, error: &Error) {
        end(&self.0, Some(error));
    }
}
