//! `${VAR}`, `${env:VAR}` and `${VAR:-default}` in the strings of a config file.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Error, Result};

/// Keys whose values are secrets, at any depth below them.
const SECRET_KEYS: [&str; 7] = ["apiKey", "clientSecret", "headers", "notify", "store", "token", "tokens"];

/// The settings that are paths, besides those that other programs' configs have too. `*` is each entry or item.
const PATHS: [&str; 7] = [
    "roots/*",
    "http/tokens/*/roots/*",
    "http/oauth/roots/*",
    "schedules/*/cwd",
    "workers/*/command",
    "workers/*/cwd",
    "workflows/*",
];

pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Expands every string in `value`, and returns the variables that went into secrets.
pub(crate) fn tree(value: &mut Value, lookup: Lookup) -> Result<Vec<String>> {
    let mut secret = Vec::new();
    walk(value, "", false, lookup, &mut secret)?;
    PATHS.iter().for_each(|keys| homes(value, keys));
    Ok(secret)
}

fn walk(value: &mut Value, place: &str, is_secret: bool, lookup: Lookup, secret: &mut Vec<String>) -> Result<()> {
    match value {
        Value::String(text) => {
            let (expanded, used) = string(text, lookup).map_err(|cause| Error::config(format!("{place}: {cause}")))?;
            secret.extend(used.into_iter().filter(|_| is_secret));
            *text = expanded;
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(item, &format!("{place}[{index}]"), is_secret, lookup, secret)?;
            }
        }
        // What is switched off may name variables that are not set.
        Value::Object(fields) if fields.get("disabled") == Some(&Value::Bool(true)) => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                let place = if place.is_empty() { key.clone() } else { format!("{place}.{key}") };
                walk(field, &place, is_secret || SECRET_KEYS.contains(&key.as_str()), lookup, secret)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The expanded text, and the variables it named. `$${` stands for a literal `${`.
fn string(mut rest: &str, lookup: Lookup) -> Result<(String, Vec<String>), String> {
    let (mut out, mut used) = (String::new(), Vec::new());
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let reference;
        (reference, rest) = after.split_once('}').ok_or("a \"${\" is never closed; write \"$${\" for a literal one")?;
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        if name.starts_with("input:") {
            return Err(format!(
                "${{{name}}} is a question that only the editor can ask; put the value in an environment variable, \
                 and write ${{env:NAME}}"
            ));
        }
        if !is_name(name) {
            return Err(format!(
                "${{{name}}} is not an environment variable; use ${{NAME}}, or \"$${{\" for a literal \"${{\""
            ));
        }
        let value = lookup(name).filter(|value| !value.is_empty() || default.is_none()).or(default.map(str::to_owned));
        let unset = || format!("the environment variable {name} is not set; set it, or write ${{{name}:-default}}");
        out.extend([before, &value.ok_or_else(unset)?]);
        used.push(name.to_owned());
    }
    Ok((out + rest, used))
}

/// What expands to `text` itself.
pub(crate) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// `path`, with the home folder in place of a leading `~`.
pub(crate) fn home(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

/// Applies [`home`] to the strings that `keys` lead to.
fn homes(value: &mut Value, keys: &str) {
    let (key, rest) = keys.split_once('/').unwrap_or((keys, ""));
    match value {
        Value::String(path) if keys.is_empty() => *path = home(path.as_ref()).to_string_lossy().into_owned(),
        Value::Array(items) if key == "*" => items.iter_mut().for_each(|item| homes(item, rest)),
        Value::Object(fields) if !keys.is_empty() => {
            fields.iter_mut().filter(|(name, _)| key == "*" || key == *name).for_each(|(_, field)| homes(field, rest))
        }
        _ => {}
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tilde_is_the_home_folder_in_a_path_and_nowhere_else() {
        let config = |path: &Path| {
            json!({
                "roots": [path, "~kim"],
                "workers": {"w": {"cwd": path, "args": ["~/a"]}},
                "workflows": {"file": path, "whole": {"name": "~/a"}},
            })
        };
        let mut value = config("~/a".as_ref());
        tree(&mut value, &lookup).unwrap();
        assert_eq!(value, config(&std::env::home_dir().unwrap().join("a")));
    }

    fn lookup(name: &str) -> Option<String> {
        [("SET", "x${SET}"), ("EMPTY", "")].iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
    }

    #[test]
    fn references_expand_once() {
        for (text, expanded) in [
            ("a${SET}b${env:SET}", "ax${SET}bx${SET}"),
            ("${UNSET:-http://d:1}", "http://d:1"),
            ("${EMPTY:-d}|${EMPTY}|${UNSET:-}", "d||"),
            ("$5 $SET $${SET}", "$5 $SET ${SET}"),
        ] {
            assert_eq!(string(text, &lookup).unwrap().0, expanded);
        }
    }

    #[test]
    fn a_bad_reference_is_reported_with_its_place() {
        for (text, cause) in [
            ("${UNSET}", "UNSET is not set"),
            ("${input:key}", "${input:key} is a question"),
            ("${SET", "never closed"),
        ] {
            let message = tree(&mut json!({"a": {"args": ["", text]}}), &lookup).unwrap_err().to_string();
            assert!(message.starts_with("a.args[1]: ") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn variables_in_secret_places_are_reported() {
        let mut config = json!({"p": {"baseUrl": "${EMPTY}", "headers": {"x-key": "${SET}"}}});
        assert_eq!(tree(&mut config, &lookup).unwrap(), ["SET"]);
    }
}
