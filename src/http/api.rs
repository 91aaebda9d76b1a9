//! The web API. A route gathers a tool's arguments from its path, query and body, and calls the tool.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{FromRequestParts, Path, Query, Request, State},
    http::{Method, header, request::Parts},
    routing::{MethodFilter, get, on, post},
};
use callboard_actors::supervision::catch_panic;
use serde_json::{Value, json};

use super::{App, events, openapi, refusal::Refusal, views};
use crate::{
    Caller, Error, JsonObject, Result, Runtime,
    api::{self, Answer, Operation, ToolSet},
};

/// The tools that have a route of their own. Any other is at `POST /api/tools/NAME`.
const PLACES: [(&str, Method, &str); 14] = [
    ("bridge_health", Method::GET, "/api/health"),
    ("agents_discover", Method::GET, "/api/agents"),
    ("sessions_list", Method::GET, "/api/sessions"),
    ("sessions_create", Method::POST, "/api/sessions"),
    ("sessions_status", Method::GET, "/api/sessions/{id}"),
    ("sessions_close", Method::DELETE, "/api/sessions/{id}"),
    ("sessions_prompt", Method::POST, "/api/sessions/{id}/prompts"),
    ("sessions_cancel", Method::POST, "/api/sessions/{id}/cancel"),
    ("sessions_permit", Method::POST, "/api/sessions/{id}/permit"),
    ("sessions_diff", Method::GET, "/api/sessions/{id}/diff"),
    ("sessions_apply", Method::POST, "/api/sessions/{id}/apply"),
    ("sessions_discard", Method::POST, "/api/sessions/{id}/discard"),
    ("tasks_delegate", Method::POST, "/api/tasks"),
    ("sessions_wait", Method::POST, "/api/wait"),
];

pub(super) const EVENTS: &str = "/api/sessions/{id}/events";
pub(super) const RESTART: &str = "/api/workers/{id}/restart";

/// A tool, and where it is served.
pub(super) struct Route {
    pub operation: Operation,
    pub method: Method,
    pub path: String,
}

pub(super) fn routes(runtime: &Runtime, mut sets: Vec<ToolSet>) -> Router<Arc<App>> {
    if !sets.contains(&ToolSet::Core) {
        sets.push(ToolSet::Core);
    }
    let routes: Vec<_> = api::operations(runtime, &sets).into_iter().map(Route::new).collect();
    let document = bytes::Bytes::from(openapi::document(&routes).to_string());
    let router = super::upkeep::routes()
        .merge(views::routes())
        .route("/api/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
        .route(EVENTS, get(events::open))
        .route(RESTART, post(restart_worker));
    routes.into_iter().map(Arc::new).fold(router, |router, route| {
        let method = MethodFilter::try_from(route.method.clone()).unwrap_or(MethodFilter::POST);
        let path = route.path.clone();
        router.route(&path, on(method, move |State(app), Extension(caller), request| route.serve(app, caller, request)))
    })
}

impl Route {
    fn new(operation: Operation) -> Self {
        let (method, path) = match PLACES.iter().find(|(name, ..)| *name == operation.name) {
            Some((_, method, path)) => (method.clone(), (*path).to_owned()),
            None => (Method::POST, format!("/api/tools/{}", operation.name)),
        };
        Self { operation, method, path }
    }

    pub fn names_session(&self) -> bool {
        self.path.contains("{id}")
    }

    async fn serve(self: Arc<Self>, app: Arc<App>, caller: Caller, request: Request) -> Result<Json<Value>, Refusal> {
        let runtime = app.runtime.as_caller(caller);
        let calling = async {
            match self.operation.start(&runtime, self.arguments(&app, request).await?).await? {
                Answer::Now(result) => Ok(result),
                Answer::Later(pending) => pending.conclude(&runtime, pending.turn.wait(pending.wait).await?).await,
            }
        };
        let result = catch_panic("the call", calling).await;
        result.map(Json).map_err(|error| Refusal { error, reports_success: self.operation.reports_success })
    }

    async fn arguments(&self, app: &App, request: Request) -> Result<JsonObject> {
        let (mut parts, body) = request.into_parts();
        let mut arguments: JsonObject = query(&parts)?.into_iter().map(|(name, text)| self.typed(name, text)).collect();
        let body = app.guard.read(body, app.runtime.memory()).await?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii();
        if !body.is_empty() {
            let invalid = |error| Error::invalid(format!("the body is not a JSON object: {}", cause(&error)));
            arguments.extend(serde_json::from_slice::<JsonObject>(body).map_err(invalid)?);
        }
        if self.names_session() {
            arguments.insert("sessionId".into(), id(&mut parts).await?.into());
        }
        Ok(arguments)
    }

    /// A query parameter as the type that the tool wants. One that does not parse is left for the tool to refuse.
    fn typed(&self, name: String, text: String) -> (String, Value) {
        let wanted = self.operation.input_schema.get("properties").and_then(|all| all[&name]["type"].as_str());
        let parsed = wanted.filter(|wanted| *wanted != "string").and_then(|_| text.parse().ok());
        (name, parsed.unwrap_or(Value::String(text)))
    }
}

/// serde quotes a string that it did not expect, however long.
fn cause(error: &serde_json::Error) -> String {
    callboard_actors::headline(&error.to_string(), 200)
}

pub(super) fn query(parts: &Parts) -> Result<Vec<(String, String)>> {
    Query::try_from_uri(&parts.uri).map(|Query(pairs)| pairs).map_err(|error| Error::invalid(error.body_text()))
}

/// The query's parameter `name`, if it is there.
pub(super) fn number<N: std::str::FromStr>(parts: &Parts, name: &str) -> Result<Option<N>> {
    let given = query(parts)?.into_iter().find(|(key, _)| key == name);
    given
        .map(|(_, text)| text.parse())
        .transpose()
        .map_err(|_| Error::invalid(format!("{name} must be a whole number")))
}

/// The `{id}` of the route. A host's own path may have parameters too, which come first.
pub(super) async fn id(parts: &mut Parts) -> Result<String> {
    let found = Path::<Vec<(String, String)>>::from_request_parts(parts, &()).await;
    let Path(mut all) = found.map_err(|error| Error::invalid(error.body_text()))?;
    all.pop().map(|(_, id)| id).ok_or_else(|| Error::internal("the route has no id"))
}

/// A restart ends other callers' turns, so it is for admins.
async fn restart_worker(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    mut parts: Parts,
) -> Result<Json<Value>, Refusal> {
    caller.check_admin("restart a worker")?;
    let id = id(&mut parts).await?;
    match number(&parts, "instance")? {
        Some(instance) => app.runtime.restart_worker_instance(&id, instance).await?,
        None => app.runtime.restart_worker(&id).await?,
    }
    Ok(Json(json!({"restarted": true, "workerId": id})))
}
