//! A specialist's schemas, and the two keywords that tie its output to its input.

use std::collections::HashSet;

use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::{Value, json};

use crate::{Error, JsonObject, Result, Schema};

/// `schema`, saying that it is for an object if it did not.
pub(super) fn of_object(mut schema: Value) -> Value {
    if let Some(fields) = schema.as_object_mut() {
        fields.entry("type").or_insert_with(|| "object".into());
    }
    schema
}

pub(super) fn compile(name: &str, side: &str, schema: &Value) -> Result<Schema> {
    Schema::compile(schema).map_err(|fault| Error::config(format!("specialists.{name}.{side} is {fault}")))
}

/// Each fault's place, such as `.items.0`, and what it is. With `partial`, fields of `value` itself may be missing.
pub(super) fn faults(schema: &Schema, value: &Value, partial: bool) -> Vec<(String, String)> {
    let excused = |fault: &ValidationError<'_>| {
        partial
            && fault.instance_path().as_str().is_empty()
            && matches!(fault.kind(), ValidationErrorKind::Required { .. })
    };
    schema.mismatches_but(value, excused).into_iter().map(|fault| (fault.place.replace('/', "."), fault.what)).collect()
}

pub(super) fn listed(root: &str, faults: &[(String, String)]) -> String {
    faults.iter().map(|(place, fault)| format!("{root}{place}: {fault}")).collect::<Vec<_>>().join("; ")
}

/// `schema` with `choiceOf` and `orderOf` turned into plain JSON Schema, so that a wrong label or a broken order is
/// repaired like any other fault, and a provider can rule it out beforehand.
pub(super) fn for_input(schema: &Value, input: &JsonObject) -> Result<Value> {
    let mut schema = schema.clone();
    bind(&mut schema, input)?;
    Ok(schema)
}

fn bind(schema: &mut Value, input: &JsonObject) -> Result<()> {
    let Some(fields) = schema.as_object_mut() else { return Ok(()) };
    if let Some(Value::String(name)) = fields.shift_remove("choiceOf") {
        fields.extend(one_of(choices(&name, input)?));
    }
    if let Some(Value::String(name)) = fields.shift_remove("orderOf") {
        let ids = choices(&name, input)?;
        if ids.len() < input[&name].as_array().map_or(0, Vec::len) {
            return Err(Error::invalid(format!("input.{name}: two items have the same id; give each its own")));
        }
        let bounds = [("minItems", json!(ids.len())), ("maxItems", json!(ids.len())), ("uniqueItems", json!(true))];
        fields.extend(bounds.map(|(key, value)| (key.to_owned(), value)));
        fields.insert("items".into(), one_of(ids).into());
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        properties.values_mut().try_for_each(|property| bind(property, input))?;
    }
    fields.get_mut("items").map_or(Ok(()), |items| bind(items, input))
}

/// The distinct elements of the list `name`. An object stands for its `id`, or else its `name`.
fn choices(name: &str, input: &JsonObject) -> Result<Vec<Value>> {
    let list = input.get(name).and_then(Value::as_array);
    let list = list.ok_or_else(|| Error::invalid(format!("input.{name} must be a list")))?;
    let choice = |(index, item): (usize, &Value)| match item.get("id").or(item.get("name")).unwrap_or(item) {
        choice @ (Value::String(_) | Value::Number(_)) => Ok(choice.clone()),
        _ => Err(Error::invalid(format!("input.{name}.{index} must be a string, or have one as its id or name"))),
    };
    let (mut all, mut seen) = (list.iter().enumerate().map(choice).collect::<Result<Vec<_>>>()?, HashSet::new());
    all.retain(|choice| seen.insert(choice.to_string()));
    Ok(all)
}

fn one_of(choices: Vec<Value>) -> JsonObject {
    // Some providers enforce only what has a type.
    let kind = choices.iter().all(Value::is_string).then(|| ("type".to_owned(), json!("string")));
    kind.into_iter().chain((!choices.is_empty()).then(|| ("enum".to_owned(), choices.into()))).collect()
}

/// `output` without the fields that a model added of its own accord. They would land beside the result's own.
pub(super) fn declared(schema: &Value, mut output: Value) -> Value {
    let open = ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
    if let (Some(known), Some(fields)) = (schema["properties"].as_object(), output.as_object_mut())
        && open.iter().all(|keyword| schema.get(keyword).is_none())
    {
        fields.retain(|name, _| known.contains_key(name));
    }
    output
}
