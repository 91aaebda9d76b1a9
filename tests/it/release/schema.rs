//! Whether one JSON Schema takes all that another did.

use serde_json::{Value, json};

/// Each way in which `today` refuses or forgets something that `released` described.
pub fn narrowings(released: &Value, today: &Value, place: &str) -> Vec<String> {
    Roots { released, today }.compare(released, today, place)
}

/// The schema without its wording, which may change.
pub fn without_wording(schema: &Value) -> Value {
    // A property may be named `description` too, but then it holds a schema.
    let is_wording = |key: &str, value: &Value| matches!(key, "description" | "title") && value.is_string();
    match schema {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, value)| !is_wording(key, value));
            kept.map(|(key, value)| (key.clone(), without_wording(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_wording).collect(),
        other => other.clone(),
    }
}

/// The two documents that references point into.
struct Roots<'a> {
    released: &'a Value,
    today: &'a Value,
}

impl Roots<'_> {
    fn compare(&self, released: &Value, today: &Value, place: &str) -> Vec<String> {
        let offered = alternatives(today, self.today);
        let faults = |old: Value| {
            let candidates = offered.iter().filter(|new| covers(new, &old));
            let closest = candidates.map(|new| self.compare_alternative(&old, new, place)).min_by_key(Vec::len);
            closest.unwrap_or_else(|| {
                vec![format!("{place} no longer takes {}", old.get("const").unwrap_or(&old["type"]))]
            })
        };
        alternatives(released, self.released).into_iter().flat_map(faults).collect()
    }

    fn compare_alternative(&self, old: &Value, new: &Value, place: &str) -> Vec<String> {
        let mut faults = Vec::new();
        for (name, property) in old["properties"].as_object().into_iter().flatten() {
            match new["properties"].get(name) {
                Some(now) => faults.extend(self.compare(property, now, &format!("{place}.{name}"))),
                None => faults.push(format!("{place}.{name} is gone")),
            }
        }
        let added = list(&new["required"]).iter().filter(|name| !list(&old["required"]).contains(name));
        faults.extend(added.map(|name| format!("{place} now requires {name}")));
        for key in ["items", "additionalProperties"] {
            // An absent one takes anything.
            if let Some(now) = new.get(key) {
                faults.extend(self.compare(old.get(key).unwrap_or(&json!(true)), now, &format!("{place}.*")));
            }
        }
        let lower = ["minimum", "exclusiveMinimum", "minItems", "minLength"].map(|key| (key, 1.0));
        let upper = ["maximum", "exclusiveMaximum", "maxItems", "maxLength"].map(|key| (key, -1.0));
        for (key, inward) in lower.into_iter().chain(upper) {
            if let Some(now) = new[key].as_f64()
                && old[key].as_f64().is_none_or(|before| (now - before) * inward > 0.0)
            {
                faults.push(format!("{place} has a tighter {key}"));
            }
        }
        faults
    }
}

/// A schema as a choice of schemas, each with at most one type and one value.
fn alternatives(schema: &Value, root: &Value) -> Vec<Value> {
    if let Value::Bool(takes_all) = schema {
        return takes_all.then(|| json!({})).into_iter().collect();
    }
    if let Some(reference) = schema["$ref"].as_str() {
        return alternatives(root.pointer(&reference[1..]).unwrap(), root);
    }
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return choices.iter().flat_map(|choice| alternatives(choice, root)).collect();
    }
    for (many, one) in [("enum", "const"), ("type", "type")] {
        let Some(choices) = schema[many].as_array() else { continue };
        let chosen = |choice: &Value| {
            let mut schema = schema.clone();
            schema.as_object_mut().unwrap().remove(many);
            schema[one] = choice.clone();
            alternatives(&schema, root)
        };
        return choices.iter().flat_map(chosen).collect();
    }
    vec![schema.clone()]
}

fn covers(new: &Value, old: &Value) -> bool {
    let widened = old["type"] == "integer" && new["type"] == "number";
    let same = |key: &str| new.get(key).is_none_or(|wanted| old.get(key) == Some(wanted));
    (same("type") || widened) && same("const")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn a_schema_may_widen_and_may_not_narrow() {
    let narrow_and_wide = [
        (json!({"type": "integer"}), json!({"type": "number"})),
        (json!({"type": "string"}), json!({"type": ["string", "null"]})),
        (json!({"enum": ["a"]}), json!({"oneOf": [{"const": "a"}, {"const": "b"}]})),
        (json!({"type": "string", "enum": ["a"]}), json!({"type": "string"})),
        (json!({"properties": {"a": {}}}), json!({"properties": {"a": {}, "b": {}}})),
        (json!({"required": ["a"]}), json!({})),
        (json!({"minimum": 1}), json!({"minimum": 0})),
        (json!({"maxItems": 1}), json!({})),
        (json!({"additionalProperties": false}), json!({})),
        (json!({"items": {"$ref": "#/$defs/A"}, "$defs": {"A": {"type": "string"}}}), json!({"items": true})),
    ];
    for (narrow, wide) in narrow_and_wide {
        assert_eq!(narrowings(&narrow, &wide, ""), [""; 0], "{narrow} to {wide}");
        assert_eq!(narrowings(&wide, &narrow, "").len(), 1, "{wide} to {narrow}");
    }
}
