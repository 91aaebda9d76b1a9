//! The MCP tasks extension. A task is a view of a stored turn, so any process on the store can serve it.

use rmcp::model::{
    CallToolResponse, CallToolResult, CreateTaskResult, DetailedTask, GetTaskResult, Task, TaskPayload, TaskStatus,
    UpdateTaskParams,
};

use super::{Context, elicit};
use crate::{Error, Result, Runtime, SessionId, SessionSummary, StatusQuery, StopReason, TurnHandle, TurnView, api};

const POLL_MS: u64 = 1000;

pub(super) fn wanted(context: &Context) -> bool {
    context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks())
}

pub(super) async fn create(runtime: &Runtime, turn: &TurnHandle) -> Result<CallToolResponse> {
    let (session, turn) = look_up(runtime, &format!("{}:{}", turn.session_id(), turn.request_id())).await?;
    // The seed cannot carry a result, so even a turn that has ended is fetched with `tasks/get`.
    Ok(CreateTaskResult::new(task(&session, &turn)).into())
}

pub(super) async fn get(runtime: &Runtime, id: &str, context: &Context) -> Result<GetTaskResult> {
    let (session, turn) = look_up(runtime, id).await?;
    let task = task(&session, &turn);
    let payload = match &turn.permission {
        Some(permission) if elicit::possible(context) => {
            TaskPayload::InputRequired { input_requests: elicit::requests(&turn.agent_id, permission)? }
        }
        _ if !turn.done => TaskPayload::Working,
        _ if turn.stop_reason == StopReason::Cancelled => TaskPayload::Cancelled,
        _ => {
            let result = match &turn.failure {
                Some(error) => CallToolResult::structured_error(api::failure(error, turn.success.is_some())),
                None => CallToolResult::structured(api::turn_result(turn)),
            };
            TaskPayload::Completed { result: rmcp::model::object(api::json(&result)) }
        }
    };
    Ok(GetTaskResult::new(DetailedTask::new(task, payload)))
}

/// Takes the answer to the open question. A task's caller never sees the question, so dismissing it denies.
pub(super) async fn update(runtime: &Runtime, request: &UpdateTaskParams) -> Result<()> {
    let (session, turn) = look_up(runtime, &request.task_id).await?;
    let Some(id) = turn.permission.map(|permission| permission.permission_id) else { return Ok(()) };
    let Some(response) = request.input_responses.get(id.as_str()) else { return Ok(()) };
    let answer = futures::future::ok(Some(elicit::answer(response).unwrap_or(false)));
    runtime.turn(&session.session_id, &turn.request_id).await?.relay(&id, None, answer).await.map(drop)
}

pub(super) async fn cancel(runtime: &Runtime, id: &str) -> Result<()> {
    let (_, turn) = look_up(runtime, id).await?;
    runtime.cancel(&turn.session_id, Some(&turn.request_id)).await.map(drop)
}

async fn look_up(runtime: &Runtime, id: &str) -> Result<(SessionSummary, TurnView)> {
    let unknown = || Error::invalid("there is no task with this taskId");
    let (session, turn) = id.split_once(':').ok_or_else(unknown)?;
    let status = runtime.status(&SessionId::from(session), StatusQuery::default().with_request(turn.into())).await?;
    Ok((status.session, status.turn.ok_or_else(unknown)?))
}

fn task(session: &SessionSummary, turn: &TurnView) -> Task {
    let time =
        |ms: u64| i64::try_from(ms).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok()).unwrap_or_default();
    let id = format!("{}:{}", turn.session_id, turn.request_id);
    let (created, updated) = (time(turn.accepted_at).to_string(), time(session.last_activity_at).to_string());
    let mut task = Task::new(id, TaskStatus::Working, created, updated).with_poll_interval_ms(POLL_MS);
    task.status_message = match &turn.permission {
        Some(permission) => Some(format!("{} {}", permission.title, turn.next.as_deref().unwrap_or_default())),
        None => turn.activity.clone(),
    };
    task
}
