//! What a page in a browser needs of the web API, and no tool gives.

mod identity;
mod journal;
mod markdown;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

#[cfg(any(test, fuzzing))]
pub(crate) use self::markdown::fuzz;
use super::{
    App,
    openapi::{path_id, responses},
};

const ME: &str = "/api/me";
const JOURNAL: &str = "/api/sessions/{id}/journal";
const CHILDREN: &str = "/api/sessions/{id}/children";
const MARKDOWN: &str = "/api/markdown";

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route(ME, get(identity::show))
        .route(JOURNAL, get(journal::entries))
        .route(CHILDREN, get(journal::children))
        .route(MARKDOWN, post(markdown::parse))
}

/// Adds the routes to the `paths` of the OpenAPI document.
pub(super) fn describe(paths: &mut Value, types: &mut SchemaGenerator) {
    let result = |schema: schemars::Schema| responses("application/json", schema.into());
    let after = json!({
        "name": "after", "in": "query", "description": "How many to pass over.",
        "schema": {"type": "integer", "minimum": 0},
    });
    paths[ME]["get"] = json!({
        "operationId": "caller_show",
        "summary": "Say who is calling",
        "responses": result(types.subschema_for::<identity::Identity>()),
    });
    paths[JOURNAL]["get"] = json!({
        "operationId": "sessions_journal",
        "summary": "Read a session's journal",
        "description": "The entries of the event stream, a page at a time. It never waits, so it holds no connection.",
        "parameters": [path_id("The session."), after],
        "responses": result(types.subschema_for::<journal::JournalPage>()),
    });
    paths[CHILDREN]["get"] = json!({
        "operationId": "sessions_children",
        "summary": "List the sessions that one started",
        "parameters": [path_id("The session."), after],
        "responses": result(types.subschema_for::<journal::ChildPage>()),
    });
    paths[MARKDOWN]["post"] = json!({
        "operationId": "markdown_parse",
        "summary": "Parse Markdown",
        "description": "Each text as a list of nodes. A node is a string or {tag, children}, and never holds markup.",
        "requestBody": {"required": true, "content": {"application/json": {"schema": types.subschema_for::<markdown::Texts>()}}},
        "responses": result(types.subschema_for::<markdown::Documents>()),
    });
}
