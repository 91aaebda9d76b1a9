//! The OpenAPI document, made from the routes, the tools' input schemas and the types of their results.

use axum::http::Method;
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    api::{EVENTS, RESTART, Route},
    upkeep::{REMOVE, USAGE},
};
use crate::{AgentInfo, Error, Health, JsonObject, SessionPage, SessionSummary, SessionView, TurnView, UsageReport};

pub(super) fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut types = settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator();
    let failure = json!({
        "description": "A failure. With 429 and 503, Retry-After says when to try again.",
        "content": {"application/json": {"schema": types.subschema_for::<Error>()}},
    });
    let mut paths = json!({EVENTS: {"get": events()}, RESTART: {"post": restart()}});
    (paths[USAGE]["get"], paths[REMOVE]["post"]) = (usage(&mut types), remove());
    paths[super::reload::PATH]["post"] = reload(&mut types);
    super::views::describe(&mut paths, &mut types);
    for route in routes {
        paths[&route.path][route.method.as_str().to_ascii_lowercase()] = tool(route, &mut types);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Callboard", "version": env!("CARGO_PKG_VERSION")},
        // Relative to the document, so that it holds wherever the router is nested.
        "servers": [{"url": ".."}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": types.take_definitions(true),
            "responses": {"Failure": failure},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn tool(route: &Route, types: &mut SchemaGenerator) -> Value {
    let Route { operation, method, .. } = route;
    let mut input = Value::from(JsonObject::clone(&operation.input_schema));
    let mut parameters = Vec::new();
    if route.names_session() {
        parameters.push(path_id("The session."));
        input["properties"].as_object_mut().map(|properties| properties.shift_remove("sessionId"));
        input["required"].as_array_mut().into_iter().for_each(|names| names.retain(|name| name != "sessionId"));
    }
    let mut described = json!({
        "operationId": operation.name,
        "summary": operation.title,
        "description": operation.description,
        "responses": responses("application/json", result(&operation.name, types)),
    });
    if method == Method::POST {
        let required = input["required"].get(0).is_some();
        described["requestBody"] = json!({"required": required, "content": {"application/json": {"schema": input}}});
    } else {
        let properties = input["properties"].as_object().into_iter().flatten();
        parameters.extend(properties.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})));
    }
    described["parameters"] = parameters.into();
    described
}

fn result(tool: &str, types: &mut SchemaGenerator) -> Value {
    match tool {
        "bridge_health" => types.subschema_for::<Health>().into(),
        "agents_discover" => {
            json!({"type": "object", "required": ["agents"], "properties": {"agents": types.subschema_for::<Vec<AgentInfo>>()}})
        }
        "sessions_list" => types.subschema_for::<SessionPage>().into(),
        "sessions_create" => types.subschema_for::<SessionSummary>().into(),
        "sessions_status" => types.subschema_for::<SessionView>().into(),
        "sessions_cancel" => receipt("cancelled", "sessionId"),
        "sessions_apply" => receipt("applied", "sessionId"),
        "sessions_discard" => receipt("discarded", "sessionId"),
        "sessions_close" => receipt("closed", "sessionId"),
        "sessions_prompt" | "sessions_permit" | "tasks_delegate" | "tasks_fanout" | "workflow_run"
        | "compose_and_run" => types.subschema_for::<TurnView>().into(),
        _ => json!({"type": "object"}),
    }
}

fn receipt(flag: &str, id: &str) -> Value {
    json!({"type": "object", "required": [flag, id], "properties": {flag: {"type": "boolean"}, id: {"type": "string"}}})
}

pub(super) fn path_id(description: &str) -> Value {
    json!({"name": "id", "in": "path", "required": true, "description": description, "schema": {"type": "string"}})
}

pub(super) fn responses(media: &str, schema: Value) -> Value {
    json!({
        "200": {"description": "The result.", "content": {media: {"schema": schema}}},
        "default": {"$ref": "#/components/responses/Failure"},
    })
}

fn events() -> Value {
    let seq = json!({"type": "integer", "minimum": 0});
    let mut responses = responses("text/event-stream", json!({"type": "string"}));
    responses["204"] = json!({"description": "The session is closed, and nothing follows the given entry."});
    json!({
        "operationId": "sessions_events",
        "summary": "Follow a session",
        "description": "The session's journal as server-sent events, and then each new entry. An event's data is \
                        {seq, at, requestId?, event: {type, ...}}, and its id is seq.",
        "parameters": [
            path_id("The session."),
            {"name": "Last-Event-ID", "in": "header", "description": "Start after this entry.", "schema": seq},
            {"name": "after", "in": "query", "description": "The same, if there is no such header.", "schema": seq},
        ],
        "responses": responses,
    })
}

fn usage(types: &mut SchemaGenerator) -> Value {
    let by = json!({"type": "string", "enum": ["agent", "model", "caller", "day"], "default": "agent"});
    let since = "An age such as 7d, a date such as 2026-03-01 in UTC, or a time in milliseconds.";
    json!({
        "operationId": "usage",
        "summary": "Show spending",
        "description": "The turns, tokens and dollars of this caller, or for an admin of all. Removed sessions count.",
        "parameters": [
            {"name": "by", "in": "query", "description": "What each row stands for.", "schema": by},
            {"name": "since", "in": "query", "description": since, "schema": {"type": "string"}},
        ],
        "responses": responses("application/json", types.subschema_for::<UsageReport>().into()),
    })
}

fn remove() -> Value {
    json!({
        "operationId": "sessions_remove",
        "summary": "Remove a session",
        "description": "Stop and delete a session and those that it started. It is refused while they have changes that \
                        were not applied.",
        "parameters": [path_id("The session.")],
        "responses": responses("application/json", receipt("removed", "sessionId")),
    })
}

fn restart() -> Value {
    json!({
        "operationId": "workers_restart",
        "summary": "Restart a worker",
        "description": "Replace a worker's processes. Turns that run on them fail. It needs an admin token.",
        "parameters": [
            path_id("The worker."),
            {"name": "instance", "in": "query", "description": "Only this one of its processes.", "schema": {"type": "integer", "minimum": 0}},
        ],
        "responses": responses("application/json", receipt("restarted", "workerId")),
    })
}

fn reload(types: &mut SchemaGenerator) -> Value {
    json!({
        "operationId": "config_reload",
        "summary": "Reload the config",
        "description": "Apply the config file to this node, or none of it if it has a fault. It needs an admin token.",
        "responses": responses("application/json", types.subschema_for::<crate::setup::reload::Reloaded>().into()),
    })
}
