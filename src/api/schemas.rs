//! Input schemas. They are written out, not derived: some providers refuse `$ref`, type lists and root combinators,
//! and every byte here is spent from the calling model's context.

use callboard_actors::headline;
use serde_json::{Value, json};

use crate::JsonObject;

/// An object with the properties of all `groups`.
pub(crate) fn object(groups: impl IntoIterator<Item = Value>, required: &[&str]) -> JsonObject {
    let fields = |group: Value| if let Value::Object(fields) = group { fields } else { JsonObject::new() };
    let mut schema = JsonObject::new();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), groups.into_iter().flat_map(fields).collect::<JsonObject>().into());
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}

pub(crate) fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub(crate) fn millis(description: &str) -> Value {
    json!({"type": "integer", "minimum": 0, "description": description})
}

pub(super) fn session_id() -> Value {
    json!({"sessionId": {"type": "string"}})
}

pub(super) fn new_session() -> Value {
    json!({
        "agentId": text("From agents_discover. Omit for the default agent."),
        "metadata": {
            "type": "object", "additionalProperties": true,
            "description": "Handed to the agent. Its provider and runtimeParams are the session's defaults."
        },
        "cwd": text("Absolute path of the folder to work in."),
        "workspace": workspace(),
        "permissions": {"anyOf": word_or_object(), "description": "Narrows the agent's rules: {deny: [\"edit\", \"execute(git push *)\"]}."},
        "sandbox": {"anyOf": word_or_object(), "description": "\"workspace\", or \"read-only\" for a reviewer."},
        "fromSessionId": text("Go on from that session's conversation and workspace, even if closed."),
    })
}

pub(super) fn fan_out() -> Value {
    let (string, open) = (json!({"type": "string"}), open_object());
    let bound = json!({"anyOf": word_or_object()});
    let target = json!({
        "agentId": string, "metadata": open, "runtimeParams": open, "timeout": {"type": "integer"},
        "permissions": bound, "sandbox": bound,
    });
    json!({
        "targets": {"type": "array", "items": object([target], &["agentId"])},
        "judgeAgentId": text("An agent that combines the answers, or picks the best change."),
        "cwd": string,
        "workspace": workspace(),
    })
}

fn word_or_object() -> Value {
    json!([{"type": "object"}, {"type": "string"}])
}

fn workspace() -> Value {
    json!({
        "type": "string", "enum": ["shared", "isolated"],
        "description": "For coding jobs use isolated: a private copy of cwd's git repository, until sessions_apply."
    })
}

/// The options of a turn that is checked, given the `names` in the config.
pub(super) fn checking(names: &[String]) -> Value {
    let named =
        if names.is_empty() { String::new() } else { format!(", or one of: {}", headline(&names.join(", "), 200)) };
    json!({
        "check": {
            "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}],
            "description": format!("Run after the answer, giving receipt.check. A command, as [\"npm\", \"test\"]{named}."),
        },
        "attempts": {"type": "integer", "description": "Tries in all. A failed check goes back to the agent."},
    })
}

pub(super) fn background() -> Value {
    json!({"type": "boolean", "description": "Keep working if this client quits."})
}

pub(super) fn open_object() -> Value {
    json!({"type": "object", "additionalProperties": true})
}

pub(super) fn budget() -> Value {
    json!({"type": "object", "properties": {"maxTokens": {"type": "integer"}, "maxCostUsd": {"type": "number"}}})
}

pub(crate) fn turn_options() -> Value {
    let detail = json!({"type": "string", "enum": ["low", "high", "original", "auto"]});
    let string = json!({"type": "string"});
    let open = open_object();
    json!({
        "prompt": string,
        "runtimeParams": {
            "type": "object",
            "properties": {
                "provider": string,
                "model": string,
                "temperature": {"type": "number", "minimum": 0, "maximum": 2},
                "maxTokens": {"type": "integer", "minimum": 1},
                "topP": {"type": "number", "minimum": 0, "maximum": 1},
                "topK": {"type": "integer", "minimum": 1},
                "effort": {"type": "string", "enum": ["low", "medium", "high", "max"]},
                "stopSequences": {"type": "array", "items": string},
                "systemPrompt": string,
                "detail": detail,
                "providerSpecific": open,
            },
        },
        "timeout": {"type": "integer", "minimum": 1, "description": "Stop the work after this many ms."},
        "waitMs": millis("Return after this many ms; the work goes on."),
        "background": background(),
        "idempotencyKey": text("Unique to this request. A retry with it joins the first run."),
        "files": {"type": "array", "items": string, "description": "Absolute paths of text files, images or PDFs."},
        "attachments": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "type": {"type": "string", "enum": ["text", "image_url", "file"]},
                    "text": string,
                    "image_url": {"type": "object", "properties": {"url": string}},
                    "detail": detail,
                    "file": {"type": "object", "properties": {"file_id": string, "filename": string, "file_data": string}},
                },
                "required": ["type"],
            },
        },
        "outputSchema": {
            "type": "object", "additionalProperties": true,
            "description": "JSON Schema. The result's output is JSON checked against it."
        },
        "budget": budget(),
    })
}
