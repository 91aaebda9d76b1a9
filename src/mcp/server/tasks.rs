//! The MCP tasks extension. A task is a view of a stored turn, so any process on the store can serve it.

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use callboard_actors::lock;
use rmcp::model::{
    CallToolResponse, CallToolResult, CreateTaskResult, DetailedTask, GetTaskResult, Task, TaskPayload, TaskStatus,
    UpdateTaskParams,
};
use tokio::time::Instant;

use super::{
    Context, attend,
    elicit::{self, Reply},
};
use crate::{
    Error, PermissionId, Result, Runtime, SessionId, SessionSummary, StatusQuery, StopReason, TurnHandle, TurnView, api,
};

const POLL_MS: u64 = 1000;
/// Forms that are remembered. The answer to an older one, or to another process's, is taken for a person's.
const MAX_FORMS: usize = 1024;

/// The latest forms that tasks have carried. `tasks/update` echoes no state, so it is kept here.
#[derive(Default)]
pub(super) struct Forms(Mutex<VecDeque<Sent>>);

struct Sent {
    question: PermissionId,
    at: Instant,
    is_unseen: bool,
}

impl Forms {
    /// Notes that the form for `question` goes out, unless the client has turned it down unseen.
    fn offer(&self, question: &PermissionId) -> bool {
        let mut forms = lock(&self.0);
        if let Some(sent) = forms.iter().find(|sent| sent.question == *question) {
            return !sent.is_unseen;
        }
        forms.truncate(MAX_FORMS - 1);
        forms.push_front(Sent { question: question.clone(), at: Instant::now(), is_unseen: false });
        true
    }

    fn read(&self, question: &PermissionId, response: &serde_json::Value) -> Reply {
        let mut forms = lock(&self.0);
        let Some(sent) = forms.iter_mut().find(|sent| sent.question == *question) else {
            return Reply::of(response, Duration::MAX);
        };
        let reply = Reply::of(response, sent.at.elapsed());
        sent.is_unseen = reply == Reply::Unseen;
        reply
    }
}

/// The extension came with 2026-07-28. Under an earlier revision a client would take a task for a broken result.
pub(super) fn wanted(context: &Context) -> bool {
    elicit::is_stateless(context)
        && context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks())
}

pub(super) async fn create(runtime: &Runtime, turn: &TurnHandle) -> Result<CallToolResponse> {
    let (session, turn) = look_up(runtime, &format!("{}:{}", turn.session_id(), turn.request_id())).await?;
    // The seed cannot carry a result, so even a turn that has ended is fetched with `tasks/get`.
    Ok(CreateTaskResult::new(task(&session, &turn)).into())
}

pub(super) async fn get(runtime: &Runtime, forms: &Forms, id: &str, context: &Context) -> Result<GetTaskResult> {
    let (session, mut turn) = look_up(runtime, id).await?;
    let task = task(&session, &turn);
    let completed = |result| TaskPayload::Completed { result: rmcp::model::object(api::json(&result)) };
    let payload = match &turn.permission {
        Some(permission) if elicit::possible(context) && forms.offer(&permission.permission_id) => {
            let handle = runtime.turn(&turn.session_id, &turn.request_id).await?;
            let permission = attend::whole(&handle, permission).await?;
            TaskPayload::InputRequired { input_requests: elicit::requests(&turn.session_id, &permission, context)? }
        }
        // The end of the task is the only way to reach its caller. The turn goes on waiting.
        Some(_) if elicit::possible(context) => {
            turn.outcome.warnings.push(elicit::UNSEEN.to_owned());
            completed(CallToolResult::structured(api::turn_result(turn)))
        }
        _ if !turn.done => TaskPayload::Working,
        _ if turn.stop_reason == StopReason::Cancelled => TaskPayload::Cancelled,
        _ => completed(match (turn.success.is_some(), api::settled(turn)) {
            (reports_success, Err(error)) => CallToolResult::structured_error(api::failure(&error, reports_success)),
            (_, Ok(turn)) => CallToolResult::structured(api::turn_result(turn)),
        }),
    };
    Ok(GetTaskResult::new(DetailedTask::new(task, payload)))
}

/// Takes the answer to the open question. The task goes on after a person's answer, so dismissing the form denies.
pub(super) async fn update(runtime: &Runtime, forms: &Forms, request: &UpdateTaskParams) -> Result<()> {
    let (session, turn) = look_up(runtime, &request.task_id).await?;
    let Some(id) = turn.permission.map(|permission| permission.permission_id) else { return Ok(()) };
    let Some(response) = request.input_responses.get(id.as_str()) else { return Ok(()) };
    let reply = forms.read(&id, response);
    let answer = futures::future::ok((reply != Reply::Unseen).then(|| reply.decision().unwrap_or_default()));
    runtime.turn(&session.session_id, &turn.request_id).await?.relay_decision(&id, None, answer).await.map(drop)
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
