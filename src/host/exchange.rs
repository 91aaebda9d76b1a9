//! One request to its end, through the questions and the task that it may turn into.
//!
//! Results are read as JSON. rmcp's types refuse a whole result for one block that they do not know.

use std::{collections::HashSet, time::Duration};

use callboard_actors::{link::Fault, tool_server::Asker};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CancelledNotificationParam, ClientRequest, CustomRequest, ErrorCode, ErrorData, RequestId, RequestMetaObject,
        TASKS_EXTENSION_ID,
    },
    service::PeerRequestOptions,
};
use serde_json::{Value, json};

use super::{client::Client, elicit};
use crate::{JsonObject, Reason, wire};

/// How often one request may come back for more input.
const MAX_ROUNDS: usize = 32;
/// The pause before a request is repeated that came back with nothing to answer.
const ROUND_PAUSE: Duration = Duration::from_millis(250);
/// The bounds on a server's wish for how often its task is polled, and the default.
const POLL_MS: (u64, u64, u64) = (50, 10_000, 1000);

/// Work at the server that nobody waits for once this is dropped.
struct Abandoned(Peer<RoleClient>, Option<Work>);

enum Work {
    Request(RequestId),
    Task { id: Value, is_extension: bool },
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        let (Some(work), Ok(tokio)) = (self.1.take(), tokio::runtime::Handle::try_current()) else { return };
        let server = self.0.clone();
        tokio.spawn(async move {
            match work {
                Work::Request(id) => {
                    drop(server.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await)
                }
                Work::Task { id, is_extension } => {
                    let (request, mut options) = request("tasks/cancel", json!({"taskId": id}), is_extension);
                    options.timeout = Some(Duration::from_millis(POLL_MS.1));
                    if let Ok(sent) = server.send_request_with_option(request, options).await {
                        let _ = sent.await_response().await;
                    }
                }
            }
        });
    }
}

/// The tasks extension is declared only `with_tasks`, since a server that sees it may make a task of any call.
fn request(method: &str, params: Value, with_tasks: bool) -> (ClientRequest, PeerRequestOptions) {
    let mut options = PeerRequestOptions::no_options();
    if with_tasks {
        let mut capabilities = elicit::capabilities();
        capabilities.extensions.get_or_insert_default().insert(TASKS_EXTENSION_ID.into(), JsonObject::new());
        options.meta.insert(RequestMetaObject::default()).set_client_capabilities(capabilities);
    }
    if let Some(traceparent) = callboard_actors::traces::traceparent() {
        options.meta.get_or_insert_default().insert("traceparent".into(), traceparent.into());
    }
    (ClientRequest::CustomRequest(CustomRequest::new(method, Some(params))), options)
}

fn wants_tasks(refusal: &ErrorData) -> bool {
    let required = refusal.data.as_ref().map(|data| &data["requiredCapabilities"]["extensions"]);
    refusal.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY
        && required.is_some_and(|extensions| extensions.get(TASKS_EXTENSION_ID).is_some())
}

impl Client {
    /// One request and its result. Dropping the future tells the server to cancel.
    pub async fn send(&self, method: &str, params: Value, with_tasks: bool) -> Result<Value, ServiceError> {
        let (request, options) = request(method, params, with_tasks);
        let sent = self.service.send_request_with_option(request, options).await?;
        let mut unanswered = Abandoned(self.service.peer().clone(), Some(Work::Request(sent.id.clone())));
        let result = sent.await_response().await;
        unanswered.1 = None;
        Ok(wire::json(&result?))
    }

    /// The final result of a request, which errors call `what`.
    pub async fn exchange(
        &self,
        what: &str,
        method: &str,
        params: Value,
        asker: Option<&Asker>,
    ) -> Result<Value, Fault> {
        if self.peer.ending.has_come() {
            return Err(Fault::Unsent);
        }
        let _listening = self.service.service().callers.join(asker);
        let (mut next, mut with_tasks) = (params.clone(), false);
        for round in 0..MAX_ROUNDS {
            let mut result = match self.send(method, next.clone(), with_tasks).await {
                Err(ServiceError::McpError(refusal)) if !with_tasks && wants_tasks(&refusal) => {
                    with_tasks = true;
                    continue;
                }
                Err(error) if round == 0 => return Err(self.fault(what, error)),
                result => result.map_err(|error| self.late_fault(what, error))?,
            };
            match result["resultType"].as_str() {
                Some("input_required") => {}
                Some("task") => return self.poll_task(what, result["taskId"].take(), asker).await,
                _ if params.get("task").is_some() && result["task"]["taskId"].is_string() => {
                    return self.await_task(what, result["task"]["taskId"].take()).await;
                }
                _ => return Ok(result),
            }
            next = params.clone();
            if let Some(state) = result.get("requestState").filter(|state| state.is_string()) {
                next["requestState"] = state.clone();
            }
            match self.answers(&result, &mut HashSet::new(), asker).await? {
                answers if answers.is_empty() => tokio::time::sleep(ROUND_PAUSE).await,
                answers => next["inputResponses"] = answers.into(),
            }
        }
        Err(self.nonsense(format!("asked for input {MAX_ROUNDS} times during {what}, and gave no result")))
    }

    /// The work has begun by now, so it must not pass for a request that was never sent.
    fn late_fault(&self, what: &str, error: ServiceError) -> Fault {
        match self.fault(what, error) {
            Fault::Unsent => Fault::Gone,
            fault => fault,
        }
    }

    /// The answers to those `inputRequests` of `result` that are not `answered` yet.
    async fn answers(
        &self,
        result: &Value,
        answered: &mut HashSet<String>,
        asker: Option<&Asker>,
    ) -> Result<JsonObject, Fault> {
        let mut answers = JsonObject::new();
        for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
            if request["method"] != elicit::METHOD {
                return Err(self.nonsense(format!("asked for {}, which Callboard does not offer", request["method"])));
            }
            if answered.insert(key.clone()) {
                answers.insert(key.clone(), elicit::answer(&self.peer.id, &request["params"], asker).await);
            }
        }
        Ok(answers)
    }

    /// A task of revision 2025-11-25, whose result is one request that waits for its end.
    async fn await_task(&self, what: &str, id: Value) -> Result<Value, Fault> {
        let params = json!({"taskId": id});
        let mut running = Abandoned(self.service.peer().clone(), Some(Work::Task { id, is_extension: false }));
        let result = self.send("tasks/result", params, false).await;
        running.1 = None;
        result.map_err(|error| self.late_fault(what, error))
    }

    /// A task of the extension that replaced those.
    async fn poll_task(&self, what: &str, id: Value, asker: Option<&Asker>) -> Result<Value, Fault> {
        let work = Work::Task { id: id.clone(), is_extension: true };
        let (mut running, mut answered) = (Abandoned(self.service.peer().clone(), Some(work)), HashSet::new());
        let late = |error| self.late_fault(what, error);
        loop {
            let mut task = self.send("tasks/get", json!({"taskId": id}), true).await.map_err(late)?;
            let status = task["status"].as_str().unwrap_or_default().to_owned();
            if !matches!(&*status, "working" | "input_required") {
                running.1 = None;
                if let Some(result) = task.get_mut("result").filter(|_| status == "completed") {
                    return Ok(result.take());
                }
                let cause = task["error"]["message"].as_str().or(task["statusMessage"].as_str()).unwrap_or_default();
                let words = format!("ended the task for {what} as {status:?} {cause}");
                return Err(Fault::Failed(Reason::ServerError.error(self.peer.says(words))));
            }
            let answers = self.answers(&task, &mut answered, asker).await?;
            if !answers.is_empty() {
                self.send("tasks/update", json!({"taskId": id, "inputResponses": answers}), true)
                    .await
                    .map_err(late)?;
            }
            let (least, most, default) = POLL_MS;
            let pause = task["pollIntervalMs"].as_u64().unwrap_or(default).clamp(least, most);
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }
}
