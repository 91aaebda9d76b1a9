//! One `session/prompt`: the turn's journal goes out as updates, and its questions as requests.

use futures::{FutureExt, TryStreamExt, future::Fuse};
use serde_json::{Value, json};

use super::{Answer, Server, content};
use crate::{Error, Event, Outcome, Permission, Prompt, SessionId, StopReason, ToolCall, TurnHandle};

pub(super) async fn run(
    server: &Server,
    session: &SessionId,
    prompt: Prompt,
    stop: impl Future<Output = ()>,
) -> Answer {
    let turn = server.runtime.submit(session, prompt).await?;
    let mut entries = turn.events();
    let mut cancelling = std::pin::pin!(stop.then(|()| turn.cancel()).fuse());
    let mut asking = std::pin::pin!(Fuse::terminated());
    let mut open_calls: Vec<ToolCall> = Vec::new();
    loop {
        let entry = tokio::select! {
            entry = entries.try_next() => entry?.ok_or_else(Error::shutting_down)?,
            _ = &mut cancelling => continue,
            () = &mut asking => continue,
        };
        if let Some(update) = content::update(&entry.event) {
            server.update(session, update).await;
        }
        match entry.event {
            Event::ToolCall(call) => open_calls.push(call),
            Event::ToolResult(result) => open_calls.retain(|call| call.id != result.id),
            Event::PermissionAsked(permission) => {
                let call = open_calls.iter().find(|call| call.name == permission.title).map(|call| call.id.clone());
                asking.set(ask(server, &turn, permission, call).fuse());
            }
            Event::Finished(outcome) => return ending(&outcome),
            _ => {}
        }
    }
}

async fn ask(server: &Server, turn: &TurnHandle, permission: Permission, call: Option<String>) {
    let id = &permission.permission_id;
    let request = json!({
        "sessionId": turn.session_id(),
        "toolCall": content::asked_call(call.as_deref().unwrap_or(id.as_str()), &permission, &server.agent),
        "options": [
            {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
            {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
        ],
    });
    let asking = async {
        let answer = server.peer.call_or_withdraw("session/request_permission", request).await.unwrap_or_default();
        Ok(Some(answer["outcome"]["outcome"] == "selected" && answer["outcome"]["optionId"] == "allow"))
    };
    // Whatever comes of it, the journal says how the turn goes on.
    let _ = turn.relay(id, None, asking).await;
}

fn ending(outcome: &Outcome) -> Answer {
    if let Some(failure) = &outcome.failure {
        return Err(failure.clone().into());
    }
    let stop_reason = match outcome.stop_reason {
        StopReason::MaxTokens | StopReason::Budget => "max_tokens",
        StopReason::MaxTurns => "max_turn_requests",
        StopReason::Refusal | StopReason::ContentFilter => "refusal",
        StopReason::Cancelled => "cancelled",
        _ => "end_turn",
    };
    let mut answer = json!({"stopReason": stop_reason});
    if let Some(usage) = outcome.usage {
        answer["usage"] = json!(usage);
        answer["usage"]["totalTokens"] = Value::from(usage.input_tokens.saturating_add(usage.output_tokens));
    }
    Ok(answer)
}
