//! Takes a model's arguments as they were meant. Models quote numbers, send lists and objects as JSON text, and fill
//! in what they mean to leave out. The tool's schema says what was wanted. A value with no one plain reading is left as
//! it is, for the tool to refuse.

use std::sync::LazyLock;

use serde_json::{Number, Value, json};

use crate::JsonObject;

/// What the schemas leave out or leave open, to keep the list of tools small. It holds wherever the name appears.
static UNLISTED: LazyLock<Value> = LazyLock::new(|| {
    let string = json!({"type": "string"});
    json!({"workerId": string, "runId": string, "runtimeParams": super::schemas::turn_options()["runtimeParams"]})
});

/// The optional arguments for which an empty text is a value of its own.
const MAY_BE_EMPTY: [&str; 2] = ["systemPrompt", "text"];

/// Every whole number up to this is exact as a float.
const EXACT: f64 = (1u64 << 53) as f64;

/// Whose schema it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    /// Ours, where a null or an empty text stands for an argument that is left out.
    Callboard,
    /// A specialist's, where either may be data.
    Specialist,
}

/// Mends the fields of an object that `schema` describes. It goes no deeper than the schema does.
pub(super) fn mend(fields: &mut JsonObject, schema: &JsonObject, author: Author) {
    let Some(properties) = schema.get("properties") else { return };
    let required = schema.get("required").and_then(Value::as_array);
    let is_ours = author == Author::Callboard;
    fields.retain(|name, value| {
        let Some(schema) = UNLISTED.get(name).filter(|_| is_ours).or(properties.get(name)) else { return true };
        let is_blank = value.is_null() || (value == "" && !MAY_BE_EMPTY.contains(&name.as_str()));
        if is_ours && is_blank && !required.is_some_and(|all| all.iter().any(|one| one == name)) {
            return false;
        }
        mend_value(value, schema, author);
        true
    });
}

fn mend_value(value: &mut Value, schema: &Value, author: Author) {
    if let Some(meant) = meant(value, schema, author) {
        *value = meant;
    }
    match (value, schema) {
        (Value::Object(fields), Value::Object(schema)) => mend(fields, schema, author),
        (Value::Array(items), _) => items.iter_mut().for_each(|item| mend_value(item, &schema["items"], author)),
        _ => {}
    }
}

/// What `value` stands for, if it is not what `schema` asks for already.
fn meant(value: &Value, schema: &Value, author: Author) -> Option<Value> {
    // Where a text will do as well, only a list or an object that was sent as its JSON is mended.
    if let Some(text) = value.as_str().filter(|_| author == Author::Callboard && schema["anyOf"].is_array()) {
        let wanted = if schema["anyOf"][0]["type"] == "array" { Value::is_array } else { Value::is_object };
        return callboard_actors::json_in(text).filter(wanted);
    }
    match (schema["type"].as_str()?, value) {
        ("integer", Value::Number(number)) => whole(number),
        ("integer", Value::String(text)) => whole(&text.trim().parse().ok()?),
        ("number", Value::String(text)) => text.trim().parse().ok().map(Value::Number),
        ("boolean", Value::String(text)) => text.trim().to_ascii_lowercase().parse().ok().map(Value::Bool),
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("string", Value::String(text)) => {
            let choices = schema["enum"].as_array().filter(|choices| !choices.contains(value))?;
            choices.iter().find(|choice| choice.as_str().is_some_and(|it| it.eq_ignore_ascii_case(text))).cloned()
        }
        ("object", Value::String(text)) => callboard_actors::json_in(text).filter(Value::is_object),
        ("array", Value::String(text)) if text.trim_start().starts_with('[') => callboard_actors::json_in(text),
        ("array", Value::String(_)) if schema["items"]["type"] == "string" => Some(json!([value])),
        ("array", Value::Object(_)) if schema["items"]["type"] == "object" => Some(json!([value])),
        _ => None,
    }
}

fn whole(number: &Number) -> Option<Value> {
    if !number.is_f64() {
        return Some(number.clone().into());
    }
    number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT).map(|float| (float as i64).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::schemas::{fan_out, new_session, object, turn_options};

    fn mended(mut given: Value, author: Author) -> Value {
        let allow = json!({"allow": {"type": "boolean"}});
        let schema = object([turn_options(), new_session(), fan_out(), allow], &["prompt"]);
        mend(given.as_object_mut().unwrap(), &schema, author);
        given
    }

    #[test]
    fn a_slip_with_one_reading_is_mended() {
        for (given, meant) in [
            (json!({"waitMs": 5000.0, "timeout": " 5e3 "}), json!({"waitMs": 5000, "timeout": 5000})),
            (json!({"allow": "False", "prompt": 42}), json!({"allow": false, "prompt": "42"})),
            (json!({"files": "[\"/a\", \"/b\"]"}), json!({"files": ["/a", "/b"]})),
            (json!({"files": "/a"}), json!({"files": ["/a"]})),
            (json!({"agentId": "", "workerId": "", "files": "", "waitMs": ""}), json!({})),
            (
                json!({"budget": "{\"maxCostUsd\": \"0.5\", \"maxTokens\": null}"}),
                json!({"budget": {"maxCostUsd": 0.5}}),
            ),
            (json!({"runtimeParams": {"model": "", "detail": "Low"}}), json!({"runtimeParams": {"detail": "low"}})),
            (
                json!({"targets": {"agentId": "a", "runtimeParams": {"topK": "3"}}}),
                json!({"targets": [{"agentId": "a", "runtimeParams": {"topK": 3}}]}),
            ),
        ] {
            assert_eq!(mended(given, Author::Callboard), meant);
        }
    }

    #[test]
    fn data_and_what_has_no_one_reading_are_left_alone() {
        for given in [
            json!({"waitMs": 0.5, "timeout": "5s", "budget": {"maxTokens": 1e300, "maxCostUsd": "NaN"}}),
            json!({"allow": "yes", "files": "[\"/a\"", "outputSchema": "{", "targets": "a"}),
            json!({"allow": 1, "prompt": "", "runtimeParams": {"systemPrompt": ""}}),
            json!({"prompt": "[1]", "metadata": {"cwd": "", "waitMs": "5", "none": null}, "unknown": ""}),
            json!({"files": format!("{}{}", "[".repeat(100_000), "]".repeat(100_000))}),
        ] {
            assert_eq!(mended(given.clone(), Author::Callboard), given);
        }
        assert_eq!(mended(json!({"cwd": "", "waitMs": "5"}), Author::Specialist), json!({"cwd": "", "waitMs": 5}));
    }
}
