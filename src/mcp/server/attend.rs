//! A call that waits on a turn: it reports progress, puts questions to the user, and obeys MCP's cancellation.

use std::time::Duration;

use callboard_actors::{Relayed, millis};
use futures::{FutureExt, future::ok};
use rmcp::model::{CallToolResponse, InputRequiredResult, InputResponses};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Context, elicit, progress::Progress};
use crate::{
    Error, Permission, PermissionId, Reason, Result, Runtime, SessionId, TurnId,
    api::{Pending, Role},
};

/// The official clients give up on a call after ten input-required rounds, and the caller would lose its turn.
const MAX_ROUNDS: u32 = 8;

/// What a stateless client sends back with its answer. It grants nothing that `sessions_permit` does not.
#[derive(Serialize, Deserialize)]
struct Resume {
    session: SessionId,
    turn: TurnId,
    permission: PermissionId,
    role: Role,
    wait_ms: Option<u64>,
    round: u32,
}

pub(super) async fn attend(
    runtime: &Runtime,
    pending: &Pending,
    round: u32,
    context: &Context,
) -> Result<CallToolResponse> {
    let reporting = async {
        match Progress::wanted(context) {
            Some(progress) => Box::pin(progress.report(&pending.turn, pending.role)).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        () = context.ct.cancelled() => {}
        never = reporting => match never {},
        result = wait(runtime, pending, round, context) => return result,
    }
    Box::pin(abandon(pending)).await
}

/// Ends a call that the client cancelled. rmcp drops the result.
pub(super) async fn abandon(pending: &Pending) -> Result<CallToolResponse> {
    if pending.role == Role::Owner {
        pending.turn.cancel().await?;
    }
    Err(Reason::CallCancelled.error("the client cancelled this call"))
}

async fn wait(runtime: &Runtime, pending: &Pending, round: u32, context: &Context) -> Result<CallToolResponse> {
    let started = Instant::now();
    let left = || pending.wait.map(|wait| wait.saturating_sub(started.elapsed()));
    let mut turn = pending.turn.wait(left()).await?;
    while let Some(permission) =
        turn.permission.as_ref().filter(|_| left() != Some(Duration::ZERO) && elicit::possible(context))
    {
        if elicit::is_stateless(context) {
            if round >= MAX_ROUNDS {
                break;
            }
            return Ok(input_required(pending, &turn.agent_id, permission, round)?.into());
        }
        let id = permission.permission_id.clone();
        let asking = elicit::ask(&turn.agent_id, permission, context).map(Ok);
        // A client may never answer at all, so the question has the call's own limit.
        if Box::pin(pending.turn.relay(&id, left(), asking)).await? == Relayed::LeftOpen {
            break;
        }
        turn = pending.turn.wait_past(&id, left()).await?;
    }
    pending.conclude(runtime, turn).await.map(super::success)
}

fn input_required(pending: &Pending, agent: &str, permission: &Permission, round: u32) -> Result<InputRequiredResult> {
    let resume = Resume {
        session: pending.turn.session_id().clone(),
        turn: pending.turn.request_id().clone(),
        permission: permission.permission_id.clone(),
        role: pending.role,
        wait_ms: pending.wait.map(millis),
        round: round + 1,
    };
    Ok(InputRequiredResult::new(
        Some(elicit::requests(agent, permission)?),
        Some(crate::api::json(&resume).to_string()),
    ))
}

/// Goes on with a call that a stateless client repeats with its user's answer. The prompt is not sent again.
pub(super) async fn resume(
    runtime: &Runtime,
    state: &str,
    responses: Option<&InputResponses>,
    context: &Context,
) -> Result<CallToolResponse> {
    let Resume { session, turn, permission, role, wait_ms, round } = serde_json::from_str(state)
        .map_err(|_| Error::invalid("requestState is not one that Callboard gave out; send it back unchanged"))?;
    let turn = runtime.turn(&session, &turn).await?;
    let answer = responses.and_then(|responses| elicit::answer(responses.get(permission.as_str())?));
    if let Some(allow) = answer {
        turn.relay(&permission, None, ok(Some(allow))).await?;
    }
    let pending = Pending { turn, wait: wait_ms.map(Duration::from_millis), role, warnings: Vec::new() };
    // A user who dismissed the question is not asked again: it goes to the caller.
    attend(runtime, &pending, if answer.is_some() { round } else { MAX_ROUNDS }, context).await
}
