//! An `outputSchema` in the subset of JSON Schema that a service can enforce.
//!
//! What is sent may allow more than the caller's schema does, never less. The answer is always checked against the
//! caller's schema afterwards.

use serde_json::{Map, Value};

/// Whether OpenAI's strict mode takes `schema`: it wants closed objects whose properties are all required.
pub(super) fn is_strict(schema: &Value) -> bool {
    let Some(schema) = schema.as_object() else { return false };
    let all = |members: &Value| members.as_object().is_some_and(|members| members.values().all(is_strict));
    let known = schema.iter().all(|(key, value)| match key.as_str() {
        "properties" | "$defs" => all(value),
        "items" => is_strict(value),
        "anyOf" => value.as_array().is_some_and(|choices| choices.iter().all(is_strict)),
        "type" | "description" | "title" | "enum" | "const" | "required" | "additionalProperties" => true,
        "minimum" | "maximum" | "minItems" | "maxItems" => true,
        "$ref" => schema.len() == 1,
        _ => false,
    });
    let closed = || {
        let required = schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let properties = schema.get("properties").and_then(Value::as_object);
        schema.get("additionalProperties") == Some(&Value::Bool(false))
            && properties.is_some_and(|all| all.keys().all(|name| required.iter().any(|known| known == name)))
    };
    known
        && ["type", "anyOf", "$ref"].iter().any(|key| schema.contains_key(*key))
        && (!has_type(schema, "object") || closed())
        && (!has_type(schema, "array") || schema.contains_key("items"))
}

/// `schema` for Anthropic, which wants a type everywhere, closed objects and no bounds. Bounds move into the
/// description, where the model still sees them. `None` when closing an object would forbid its content.
pub(super) fn closed(schema: &Value) -> Option<Value> {
    let schema = schema.as_object()?;
    let mut out = Map::new();
    let mut rest = Map::new();
    for (key, value) in schema {
        let (key, value) = match key.as_str() {
            "properties" | "$defs" | "definitions" => {
                let members = value.as_object()?.iter().map(|(name, schema)| Some((name.clone(), closed(schema)?)));
                (key.as_str(), members.collect::<Option<Value>>()?)
            }
            "anyOf" | "oneOf" => ("anyOf", value.as_array()?.iter().map(closed).collect::<Option<Value>>()?),
            "items" => ("items", closed(value)?),
            "type" | "description" | "title" | "enum" | "const" | "required" | "$ref" => (key.as_str(), value.clone()),
            "additionalProperties" if *value == Value::Bool(false) => continue,
            "additionalProperties" | "patternProperties" | "allOf" | "prefixItems" => return None,
            "$schema" | "$id" => continue,
            _ => {
                rest.insert(key.clone(), value.clone());
                continue;
            }
        };
        out.insert(key.to_owned(), value);
    }
    if has_type(schema, "object") {
        let properties = out.get("properties")?;
        let required = schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        required.iter().try_for_each(|name| properties.get(name.as_str()?).map(drop))?;
        out.insert("additionalProperties".into(), false.into());
    }
    describe(&mut out, rest);
    ["type", "anyOf", "$ref", "enum", "const"].iter().any(|key| out.contains_key(*key)).then(|| out.into())
}

fn describe(schema: &mut Map<String, Value>, rest: Map<String, Value>) {
    if !rest.is_empty() {
        let described = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{described} Also: {}", Value::Object(rest));
        schema.insert("description".into(), description.trim_start().into());
    }
}

fn has_type(schema: &Map<String, Value>, wanted: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|kind| kind == wanted),
        kind => kind.is_some_and(|kind| kind == wanted),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strict_mode_is_asked_for_only_where_it_is_accepted() {
        let object = |a: Value, required: Value| json!({"type": "object", "properties": {"a": a}, "required": required, "additionalProperties": false});
        assert!(is_strict(&object(json!({"type": "string"}), json!(["a"]))));
        assert!(!is_strict(&object(json!({"type": "string"}), json!([]))));
        assert!(!is_strict(&object(json!({"type": "object"}), json!(["a"]))));
        assert!(!is_strict(&object(json!({"type": "string", "not": {}}), json!(["a"]))));
    }

    #[test]
    fn closing_keeps_bounds_in_sight_and_gives_up_on_open_content() {
        let schema = json!({"type": "object", "properties": {"n": {"oneOf": [{"type": "number", "minimum": 0}]}}});
        let expected = json!({"type": "object", "additionalProperties": false,
            "properties": {"n": {"anyOf": [{"type": "number", "description": "Also: {\"minimum\":0}"}]}}});
        assert_eq!(closed(&schema), Some(expected));
        assert_eq!(closed(&json!({"type": "object"})), None);
        assert_eq!(closed(&json!({"type": "object", "properties": {"any": {}}})), None);
    }
}
