//! A call that waits on a turn: it reports progress, puts questions to the user, and obeys MCP's cancellation.

use std::time::Duration;

use callboard_actors::{Relayed, millis, now_ms};
use futures::future::ok;
use rmcp::model::{CallToolRequestParams, CallToolResponse, InputRequiredResult};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Context,
    elicit::{self, Reply},
    progress::Progress,
};
use crate::{
    Error, Permission, PermissionId, Reason, Result, Runtime, SessionId, TurnHandle, TurnId, TurnView,
    api::{Effect, Operation, Pending, Role},
};

/// The official clients give up on a call after ten input-required rounds, and the caller would lose its turn.
const MAX_ROUNDS: u32 = 8;

/// One of the times that a stateless client makes the same call.
#[derive(Clone, Copy, Default)]
pub(super) struct Round {
    /// A digest of the tool's name and arguments.
    call: u64,
    number: u32,
}

impl Round {
    pub fn first(request: &CallToolRequestParams, context: &Context) -> Self {
        let may_have_more = elicit::is_stateless(context) && elicit::possible(context);
        if may_have_more { Self { call: digest(request), number: 0 } } else { Self::default() }
    }
}

fn digest(request: &CallToolRequestParams) -> u64 {
    let mut call = serde_json::json!([request.name, request.arguments.clone().unwrap_or_default()]);
    call.sort_all_objects();
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, call.to_string().as_bytes()).as_u64_pair().1
}

/// What a stateless client sends back with its answer. Any process must be able to take it, so it has no signature, and
/// it is honoured only where the call itself could have brought up the form.
#[derive(Serialize, Deserialize)]
struct Resume {
    session: SessionId,
    turn: TurnId,
    permission: PermissionId,
    role: Role,
    wait_ms: Option<u64>,
    round: u32,
    call: u64,
    /// When the form went out.
    #[serde(default)]
    asked_at: u64,
}

pub(super) async fn attend(
    runtime: &Runtime,
    pending: &Pending,
    round: Round,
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
    Err(cancelled())
}

pub(super) fn cancelled() -> Error {
    Reason::CallCancelled.error("the client cancelled this call")
}

async fn wait(runtime: &Runtime, pending: &Pending, round: Round, context: &Context) -> Result<CallToolResponse> {
    let started = Instant::now();
    match pending.turn.wait(pending.wait).await? {
        turn if turn.permission.is_some() => {
            Box::pin(put_questions(runtime, pending, turn, started, round, context)).await
        }
        turn => pending.conclude(runtime, turn).await.map(super::success),
    }
}

/// Goes on with a call that `started` waiting and has found a question in its `turn`.
async fn put_questions(
    runtime: &Runtime,
    pending: &Pending,
    mut turn: TurnView,
    started: Instant,
    round: Round,
    context: &Context,
) -> Result<CallToolResponse> {
    let left = || pending.wait.map(|wait| wait.saturating_sub(started.elapsed()));
    while let Some(permission) =
        turn.permission.as_ref().filter(|_| left() != Some(Duration::ZERO) && elicit::possible(context))
    {
        let permission = whole(&pending.turn, permission).await?;
        if elicit::is_stateless(context) {
            if round.number >= MAX_ROUNDS {
                break;
            }
            return Ok(input_required(pending, &permission, round, context)?.into());
        }
        let mut reply = None;
        let asking = async {
            reply = elicit::ask(&turn.session_id, &permission, context).await;
            Ok(reply.clone().and_then(Reply::decision))
        };
        // A client may never answer at all, so the question has the call's own limit.
        if pending.turn.relay_decision(&permission.permission_id, left(), asking).await? == Relayed::LeftOpen {
            turn.outcome.warnings.extend((reply == Some(Reply::Unseen)).then(|| elicit::UNSEEN.to_owned()));
            break;
        }
        turn = pending.turn.wait_past(&permission.permission_id, left()).await?;
    }
    pending.conclude(runtime, turn).await.map(super::success)
}

/// The question that a result shows as `seen`. A result abridges a long one, and a form must not.
pub(super) async fn whole(turn: &TurnHandle, seen: &Permission) -> Result<Permission> {
    let open = if seen.next_cursor.is_some() { Box::pin(turn.question()).await? } else { None };
    // If it has closed meanwhile, no answer to it counts.
    Ok(open.filter(|open| open.permission_id == seen.permission_id).unwrap_or_else(|| seen.clone()))
}

fn input_required(
    pending: &Pending,
    permission: &Permission,
    round: Round,
    context: &Context,
) -> Result<InputRequiredResult> {
    let resume = Resume {
        session: pending.turn.session_id().clone(),
        turn: pending.turn.request_id().clone(),
        permission: permission.permission_id.clone(),
        role: pending.role,
        wait_ms: pending.wait.map(millis),
        round: round.number + 1,
        call: round.call,
        asked_at: now_ms(),
    };
    Ok(InputRequiredResult::new(
        Some(elicit::requests(&resume.session, permission, context)?),
        Some(crate::api::json(&resume).to_string()),
    ))
}

/// Goes on with a call that a stateless client repeats with its user's answer. The prompt is not sent again.
pub(super) async fn resume(
    runtime: &Runtime,
    operation: &Operation,
    request: &CallToolRequestParams,
    context: &Context,
) -> Result<CallToolResponse> {
    let is_this_calls = |state: &Resume| {
        let named = request.arguments.as_ref().and_then(|arguments| arguments.get("sessionId"));
        let watches_it = operation.name == "sessions_status" && named.is_some_and(|id| id == state.session.as_str());
        state.call == digest(request) && (operation.effect == Effect::Acts || watches_it)
    };
    let state = request.request_state.as_ref().and_then(|state| serde_json::from_str(state).ok()).filter(is_this_calls);
    let Resume { session, turn, permission, role, wait_ms, round, call, asked_at } = state.ok_or_else(|| {
        Error::invalid("requestState is not one that Callboard gave out for this call; send both back unchanged")
    })?;
    let responses = request.input_responses.as_ref();
    let turn = runtime.turn(&session, &turn).await?;
    let elapsed = Duration::from_millis(now_ms().saturating_sub(asked_at));
    let reply = responses.and_then(|responses| Some(Reply::of(responses.get(permission.as_str())?, elapsed)));
    let answer = reply.clone().and_then(Reply::decision);
    if answer.is_some() {
        turn.relay_decision(&permission, None, ok(answer.clone())).await?;
    }
    let warnings = Vec::from_iter((reply == Some(Reply::Unseen)).then(|| elicit::UNSEEN.to_owned()));
    let pending = Pending { turn, wait: wait_ms.map(Duration::from_millis), role, warnings };
    // A user who dismissed the question is not asked again: it goes to the caller.
    attend(runtime, &pending, Round { call, number: if answer.is_some() { round } else { MAX_ROUNDS } }, context).await
}
