//! The tools that read, apply and discard what an isolated session changed.

use serde::Deserialize;
use serde_json::json;

use super::{
    Answer, Arguments, Effect, Operation,
    schemas::{object, session_id, text},
};
use crate::{Result, Runtime, SessionId};

pub(super) fn operations() -> [Operation; 3] {
    let paths = json!({"type": "array", "items": {"type": "string"}, "description": "Only these files or folders."});
    [
        Operation::new(
            ("sessions_diff", "Read a session's changes"),
            Effect::Reads,
            "Get what a session with workspace \"isolated\" changed: files, and a patch in text.",
            object([session_id(), json!({"paths": paths, "cursor": text("A nextCursor.")})], &["sessionId"]),
            |runtime, arguments| async move {
                Ok(Answer::Now(super::json(&runtime.diff(&session(&arguments)?, arguments.get()?).await?)))
            },
        ),
        Operation::new(
            ("sessions_apply", "Apply a session's changes"),
            Effect::Acts,
            "Merge an isolated session's changes into the user's working tree, all or nothing.",
            object(
                [session_id(), json!({"paths": paths, "branch": text("Commit them on this new branch instead.")})],
                &["sessionId"],
            ),
            apply,
        ),
        Operation::new(
            ("sessions_discard", "Discard a session's changes"),
            Effect::Stops,
            "Delete an isolated session's copy, with any changes that were not applied.",
            object([session_id()], &["sessionId"]),
            |runtime, arguments| async move {
                let id = session(&arguments)?;
                runtime.discard(&id).await?;
                Ok(Answer::Now(json!({"discarded": true, "sessionId": id})))
            },
        ),
    ]
}

fn session(arguments: &Arguments) -> Result<SessionId> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Target {
        session_id: SessionId,
    }
    arguments.get().map(|Target { session_id }| session_id)
}

async fn apply(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    // With a slip in `paths` or `branch`, more would reach the user's tree than was meant to.
    arguments.refuse_slips(&[&["paths", "files"], &["branch", "branchName"]])?;
    let id = session(&arguments)?;
    let files = runtime.apply(&id, arguments.get()?).await?;
    Ok(Answer::Now(json!({"applied": true, "sessionId": id, "files": files})))
}
