//! A server's question, as a request for permission. Allowing it accepts, with the values that come with the decision.

use callboard_actors::{model::ToolSpec, tool_server::Asker};
use rmcp::model::ClientCapabilities;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{JsonObject, PermissionRequest};

pub(super) const METHOD: &str = "elicitation/create";
/// How often a form is put whose answers do not fit it.
const ATTEMPTS: usize = 3;

pub(super) fn capabilities() -> ClientCapabilities {
    serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}})).unwrap_or_default()
}

/// The result for the `params` of an elicitation by `server`.
pub(super) async fn answer(server: &str, params: &Value, asker: Option<&Asker>) -> Value {
    let dismissed = json!({"action": "cancel"});
    let Some(asker) = asker else { return dismissed };
    let message = params["message"].as_str().unwrap_or_default();
    let request = PermissionRequest::new(format!("MCP server {server:?} asks: {message}"), "input");
    if params["mode"] == "url" {
        // The address is only shown. Whoever accepts opens it.
        let decision = asker.ask(request.with_detail(json!({"url": params["url"]}))).await;
        return decision
            .map_or(dismissed, |decision| json!({"action": if decision.allow { "accept" } else { "decline" }}));
    }
    let form = &params["requestedSchema"];
    let (judge, mut detail) = (ToolSpec::new("", "", form.clone()), json!({"form": form}));
    for _ in 0..ATTEMPTS {
        let Some(decision) = asker.ask(request.clone().with_detail(detail.clone())).await else { break };
        if !decision.allow {
            return json!({"action": "decline"});
        }
        let content = with_defaults(decision.values.unwrap_or_default(), form);
        match judge.check(&content) {
            Ok(()) => return json!({"action": "accept", "content": content}),
            Err(error) => detail["problem"] = error.message().replace("arguments", "values").into(),
        }
    }
    dismissed
}

fn with_defaults(mut values: JsonObject, form: &Value) -> Value {
    for (name, field) in form["properties"].as_object().into_iter().flatten() {
        if let Some(default) = field.get("default").filter(|default| !default.is_null()) {
            values.entry(name).or_insert_with(|| default.clone());
        }
    }
    values.into()
}

/// Who made each request that is under way. Before 2026-07-28, a server's question does not say which it belongs to.
#[derive(Default)]
pub(super) struct Callers(watch::Sender<Vec<Option<Asker>>>);

pub(super) struct Caller<'a>(&'a Callers, Option<Asker>);

impl Callers {
    pub fn join(&self, asker: Option<&Asker>) -> Caller<'_> {
        self.0.send_modify(|all| all.push(asker.cloned()));
        Caller(self, asker.cloned())
    }

    /// Asks the one caller that there is, for as long as it waits. With several, one might be shown another's question.
    pub async fn answer(&self, server: &str, params: &Value) -> Value {
        let mut callers = self.0.subscribe();
        let only = {
            let all = callers.borrow_and_update();
            all.first().filter(|first| all.iter().all(|other| other == *first)).cloned().flatten()
        };
        tokio::select! {
            answer = answer(server, params, only.as_ref()) => answer,
            _ = callers.wait_for(|all| !all.contains(&only)) => json!({"action": "cancel"}),
        }
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|all| drop(all.iter().position(|one| *one == self.1).map(|at| all.swap_remove(at))));
    }
}
