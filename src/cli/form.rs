//! Filling in a hosted server's form on the terminal, one field to a line.

use serde_json::Value;

use super::terminal;
use crate::{JsonObject, Permission, platform::tty::Keyboard};

/// What the person types for the fields of `permission`, if it has a form. A field that is left blank is left out.
pub(super) async fn fill(permission: &Permission) -> JsonObject {
    let mut values = JsonObject::new();
    let Some((form, mut keyboard)) = permission.form().and_then(|form| Some((form, Keyboard::open()?))) else {
        return values;
    };
    for (name, field) in form["properties"].as_object().into_iter().flatten() {
        terminal::write_stderr(format!("  {}: ", terminal::one_line(&label(name, field))));
        let Some(line) = keyboard.line().await else { break };
        if !line.trim().is_empty() {
            values.insert(name.clone(), value(line.trim(), field));
        }
    }
    values
}

fn label(name: &str, field: &Value) -> String {
    let hint = match field["type"].as_str() {
        Some("boolean") => " (y or n)",
        Some("array") => " (with commas between)",
        _ => "",
    };
    let default = field.get("default").map(|default| format!(" [{default}]")).unwrap_or_default();
    format!("{name}{hint}{default}")
}

/// What does not fit stays text, and the form comes back with the fault.
fn value(typed: &str, field: &Value) -> Value {
    match (field["type"].as_str(), typed.to_lowercase().as_str()) {
        (Some("boolean"), "y" | "yes" | "true") => true.into(),
        (Some("boolean"), "n" | "no" | "false") => false.into(),
        (Some("number" | "integer"), _) => typed.parse().map_or_else(|_| typed.into(), Value::Number),
        (Some("array"), _) => typed.split(',').map(str::trim).collect(),
        _ => typed.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_line_is_read_as_its_fields_type() {
        let typed = [("string", "7"), ("integer", "7"), ("integer", "seven"), ("boolean", "Y"), ("array", "a, b")];
        let values = typed.map(|(kind, line)| value(line, &json!({"type": kind})));
        assert_eq!(json!(values), json!(["7", 7, "seven", true, ["a", "b"]]));
    }
}
