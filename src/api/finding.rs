//! The tools for coming back to work that was left: listing sessions, and waiting for several.

use serde_json::json;

use super::{
    Answer, Effect, Operation,
    schemas::{object, text},
};
use crate::WaitQuery;

pub(super) fn list() -> Operation {
    let (string, boolean) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let filters = json!({
        "agentId": string,
        "status": {"type": "string", "enum": ["active", "busy", "idle", "failed", "closed"]},
        "waiting": {"type": "boolean", "description": "Needs a decision."},
        "success": boolean,
        "unapplied": boolean,
        "cwd": string,
        "query": text("In the title."),
        "children": boolean,
        "limit": {"type": "integer", "minimum": 1},
        "cursor": text("A nextCursor."),
    });
    Operation::new(
        ("sessions_list", "List sessions"),
        Effect::Reads,
        "List stored sessions and tasks, newest first, with how each stands. Use it to find earlier work.",
        object([filters], &[]),
        |runtime, arguments| async move { Ok(Answer::Now(super::json(&runtime.list(arguments.get()?).await?))) },
    )
}

pub(super) fn wait() -> Operation {
    let arguments = json!({
        "sessionIds": {"type": "array", "items": {"type": "string"}},
        "until": {"type": "string", "enum": ["any", "all"]},
        "waitMs": {"type": "integer", "minimum": 0},
    });
    Operation::new(
        ("sessions_wait", "Wait for sessions"),
        Effect::Reads,
        "Wait until any (the default) or all of several sessions are done or need a decision.",
        object([arguments], &["sessionIds"]),
        |runtime, arguments| async move {
            let mut query: WaitQuery = arguments.get()?;
            query.wait_ms = query.wait_ms.or(runtime.limits().default_wait_ms);
            Ok(Answer::Now(super::json(&runtime.wait(query).await?)))
        },
    )
}
