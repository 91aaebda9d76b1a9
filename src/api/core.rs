//! The core tools. Each reads its arguments and calls the runtime.

use std::time::Duration;

use callboard_actors::flow::FanOut;
use serde::Deserialize;
use serde_json::json;

use super::{
    Answer, Arguments, Effect, Operation, Pending, Role,
    schemas::{checking, fan_out, millis, new_session, object, session_id, text, turn_options},
    wait,
};
use crate::{Decision, NewSession, PermissionId, Prompt, Result, Runtime, SessionId, StatusQuery, TurnHandle, TurnId};

/// With a slip in one of these, a job would run in the user's tree, unchecked, or with nothing to hold it.
const GUARDED: &[&[&str]] =
    &[&["workspace", "worktree", "isolated", "isolation"], &["check", "checkCommand"], PERMISSIONS, SANDBOX];
pub(super) const PERMISSIONS: &[&str] = &["permissions", "permissionMode", "perms", "deny"];
pub(super) const SANDBOX: &[&str] = &["sandbox", "sandboxed", "sandboxing", "sandboxMode", "readOnly"];

pub(super) fn operations(runtime: &Runtime) -> Vec<Operation> {
    let checking = || checking(&runtime.check_names());
    let delegate = Operation::new(
        ("tasks_delegate", "Delegate a task"),
        Effect::Acts,
        "Give one self-contained task to an agent and get its answer in text. The agent sees none of your \
         conversation. If the result has done:false or nextCursor, make the call that its next field names.",
        object([turn_options(), checking(), new_session()], &["prompt"]),
        delegate,
    );
    let steer = json!({"steer": {"type": "boolean", "description": "Give it to the running turn now."}});
    let mut all = vec![
        Operation::new(
            ("bridge_health", "Check health"),
            Effect::Reads,
            "Show load, and the state and restart count of each provider, worker and MCP server.",
            object([], &[]),
            |runtime, _| async move { now(&runtime.health().await?) },
        ),
        Operation::new(
            ("agents_discover", "List agents"),
            Effect::Reads,
            "List the agents that can take work, with their capabilities, providers and models.",
            object(
                [json!({
                    "capability": text("Only agents with this capability."),
                    "refresh": {"type": "boolean", "description": "Ask the providers for their models."},
                })],
                &[],
            ),
            discover,
        ),
        Operation::new(
            ("sessions_create", "Start a conversation"),
            Effect::Adds,
            "Start a conversation with an agent, for sessions_prompt. For a single task use tasks_delegate.",
            object([new_session()], &[]),
            |runtime, arguments| async move {
                arguments.refuse_slips(GUARDED)?;
                now(&runtime.create_session(arguments.get::<NewSession>()?).await?)
            },
        ),
        Operation::new(
            ("sessions_prompt", "Send a prompt"),
            Effect::Acts,
            "Send a prompt in a session and get the answer in text. The agent remembers earlier prompts; on a busy \
             session it queues. If the result has done:false or nextCursor, make the call that its next field names.",
            object([session_id(), turn_options(), checking(), steer], &["sessionId", "prompt"]),
            prompt,
        ),
        Operation::new(
            ("sessions_status", "Wait for or read a turn"),
            Effect::Reads,
            "Get a session's status and a turn's answer, or its text so far. Wait with waitMs; do not poll.",
            object(
                [
                    session_id(),
                    json!({
                        "requestId": text("Omit for the latest turn."),
                        "waitMs": millis("Wait up to this many ms for the turn to end."),
                        "cursor": text("A nextCursor, for the next page of text."),
                    }),
                ],
                &["sessionId"],
            ),
            status,
        ),
        Operation::new(
            ("sessions_cancel", "Cancel work"),
            Effect::Stops,
            "Stop a session's running and queued turns, or only requestId. The session stays usable.",
            object([session_id(), json!({"requestId": {"type": "string"}})], &["sessionId"]),
            cancel,
        ),
        Operation::new(
            ("sessions_close", "Close a session"),
            Effect::Stops,
            "Cancel a session's work and end it. It stays readable.",
            object([session_id(), json!({"reason": {"type": "string"}})], &["sessionId"]),
            close,
        ),
        Operation { reports_success: true, ..delegate },
        super::finding::list(),
        Operation::new(
            ("sessions_permit", "Answer a permission request"),
            Effect::Acts,
            "Allow or deny what an agent asked to do (stopReason \"permission\"), then wait for the turn.",
            object(
                [
                    session_id(),
                    json!({"permissionId": {"type": "string"}, "allow": {"type": "boolean"}, "reason": text("Told to the agent with a denial."), "remember": {"type": "boolean", "description": "Allow the same for the rest of the session."}, "values": {"type": "object", "description": "For detail.form."}, "waitMs": {"type": "integer", "minimum": 0}}),
                ],
                &["sessionId", "permissionId", "allow"],
            ),
            permit,
        ),
        Operation::new(
            ("tasks_fanout", "Ask several agents"),
            Effect::Acts,
            "Give one task to several agents or models side by side. results has an answer or an error for each \
             target; text lists the answers, or is the judge's. With workspace isolated or a check, best is the index of the \
             result to take.",
            object([turn_options(), checking(), fan_out()], &["prompt", "targets"]),
            fanout,
        ),
    ];
    all.extend(super::changes::operations());
    all.push(super::finding::wait());
    all
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    session_id: SessionId,
    request_id: Option<TurnId>,
    reason: Option<String>,
}

fn now(result: &impl serde::Serialize) -> Result<Answer> {
    Ok(Answer::Now(super::json(result)))
}

async fn discover(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Discover {
        capability: Option<String>,
        refresh: bool,
    }
    let Discover { capability, refresh } = arguments.get()?;
    let capability = capability.filter(|capability| !capability.is_empty());
    Ok(Answer::Now(discovered(&runtime.agents(capability.as_deref(), refresh).await?)))
}

/// The result of `agents_discover`. As in mcp-agentic, a provider's `kind` is `llm` there, so its format is `type`.
pub(crate) fn discovered(agents: &[crate::AgentInfo]) -> serde_json::Value {
    let mut agents = json!(agents);
    let lists = agents.as_array_mut().into_iter().flatten().filter_map(|agent| agent.get_mut("providers"));
    for provider in lists.filter_map(|list| list.as_array_mut()).flatten() {
        provider["type"] = std::mem::replace(&mut provider["kind"], "llm".into());
    }
    json!({"agents": agents})
}

/// Reads the turn options, and waits on the turn that `submit` starts with them.
pub(crate) async fn start_turn<F>(
    runtime: &Runtime,
    arguments: Arguments,
    submit: impl FnOnce(Prompt) -> F,
) -> Result<Answer>
where
    F: Future<Output = Result<TurnHandle>>,
{
    arguments.refuse_slips(GUARDED)?;
    let (prompt, warnings) = (arguments.get::<Prompt>()?, arguments.warnings());
    drop(arguments);
    let (keyed, wait_ms) = (prompt.idempotency_key.is_some(), prompt.wait_ms);
    Ok(Pending::started(runtime, submit(prompt).await?, keyed, wait_ms, warnings))
}

async fn prompt(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    let Target { session_id, .. } = arguments.get()?;
    start_turn(&runtime, arguments, |prompt| runtime.submit(&session_id, prompt)).await
}

async fn delegate(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    let session: NewSession = arguments.get()?;
    start_turn(&runtime, arguments, |prompt| runtime.submit_task(session, prompt)).await
}

async fn fanout(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    let fan_out: FanOut = arguments.get()?;
    start_turn(&runtime, arguments, |prompt| runtime.submit_fanout(fan_out, prompt)).await
}

async fn status(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    let (Target { session_id, .. }, query): (_, StatusQuery) = (arguments.get()?, arguments.get()?);
    if query.wait_ms == 0 || query.cursor.is_some() {
        return now(&runtime.status(&session_id, query).await?);
    }
    let wait = Some(Duration::from_millis(query.wait_ms));
    let status = runtime.status(&session_id, query.with_wait(Duration::ZERO)).await?;
    match status.turn.as_ref().filter(|turn| !turn.done && turn.permission.is_none()) {
        Some(turn) => {
            let turn = runtime.turn(&session_id, &turn.request_id).await?;
            Ok(Answer::Later(Pending { turn, wait, role: Role::Watcher, warnings: Vec::new() }))
        }
        None => now(&status),
    }
}

async fn cancel(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    let Target { session_id, request_id, .. } = arguments.get()?;
    let cancelled = runtime.cancel(&session_id, request_id.as_ref()).await?;
    Ok(Answer::Now(json!({"cancelled": cancelled, "sessionId": session_id})))
}

async fn close(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    let Target { session_id, reason, .. } = arguments.get()?;
    runtime.close(&session_id, reason.as_deref()).await?;
    Ok(Answer::Now(json!({"closed": true, "sessionId": session_id})))
}

async fn permit(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Permit {
        session_id: SessionId,
        permission_id: PermissionId,
        allow: bool,
        #[serde(default)]
        reason: String,
        #[serde(default)]
        remember: bool,
        #[serde(default)]
        values: crate::JsonObject,
        wait_ms: Option<u64>,
    }
    let Permit { session_id, permission_id, allow, reason, remember, values, wait_ms } = arguments.get()?;
    let decision = Decision::from(allow).with_reason(reason).with_remember(remember).with_values(values);
    let turn = runtime.decide(&session_id, &permission_id, decision).await?;
    Ok(Answer::Later(Pending {
        turn,
        wait: wait(&runtime, wait_ms),
        role: Role::Decider,
        warnings: arguments.warnings(),
    }))
}
