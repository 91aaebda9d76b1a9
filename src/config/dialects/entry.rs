//! One entry, from another program's keys to Callboard's.

use serde_json::{Value, json};

use crate::{Error, JsonObject, Result, config::text};

type Keys = [(&'static str, &'static [&'static str])];

/// Each of our keys, with its names elsewhere in order of preference.
const KEYS: &Keys = &[
    ("type", &["type", "transport", "transportType"]),
    ("command", &["command", "path"]),
    ("args", &["args"]),
    ("env", &["env", "environment"]),
    ("envFile", &["envFile"]),
    ("cwd", &["cwd"]),
    ("url", &["httpUrl", "url", "serverUrl", "end_point"]),
    ("headers", &["headers", "http_headers"]),
    ("headersHelper", &["headersHelper"]),
    ("prefix_tools", &["prefix_tools", "prefixTools"]),
    ("handshake", &["handshake"]),
    ("startTimeoutMs", &["startTimeoutMs", "startup_timeout_ms"]),
    ("callTimeoutMs", &["callTimeoutMs"]),
];
const OAUTH_KEYS: &Keys = &[
    ("clientId", &["clientId", "client_id"]),
    ("clientSecret", &["clientSecret", "client_secret"]),
    ("clientMetadataUrl", &["clientMetadataUrl"]),
    ("scopes", &["scopes", "scope"]),
    ("redirectUri", &["redirectUri"]),
];
/// Codex gives these in seconds.
const SECONDS: [(&str, &str); 2] = [("startTimeoutMs", "startup_timeout_sec"), ("callTimeoutMs", "tool_timeout_sec")];
const INCLUDING: [&str; 4] = ["includeTools", "enabledTools", "enabled_tools", "tools"];
const EXCLUDING: [&str; 4] = ["excludeTools", "excludedTools", "disabledTools", "disabled_tools"];

/// Keys that are read elsewhere.
const READ_ELSEWHERE: [&str; 6] =
    ["name", "disabled", "enabled", "env_vars", "env_http_headers", "bearer_token_env_var"];
/// Keys that label a server, or tune the other program's own waiting and asking. Any other key draws a warning.
const HARMLESS: [&str; 16] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "description",
    "dev",
    "displayName",
    "gallery",
    "icon",
    "id",
    "note",
    "required",
    "source",
    "supports_parallel_tool_calls",
    "timeout",
    "trust",
    "version",
];
/// Keys that keep a server away from this machine or its files. Without them it would do more than its owner allowed.
const CONFINING: [&str; 3] = ["sandboxEnabled", "environment_id", "experimental_environment"];

pub(super) fn is_disabled(fields: &JsonObject) -> Result<bool> {
    let switch = |key: &str| match fields.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Bool(on)) => Ok(Some(*on)),
        Some(_) => Err(Error::config(format!("{key} must be true or false, with no quotes"))),
    };
    Ok(switch("disabled")? == Some(true) || switch("enabled")? == Some(false))
}

/// The entry under Callboard's keys, and remarks that each start with a key which could not be honoured.
pub(super) fn own_form(fields: &JsonObject) -> Result<(JsonObject, Vec<String>)> {
    let mut rest = flattened(fields);
    if let Some(key) =
        CONFINING.iter().find(|key| rest.shift_remove(**key).is_some_and(|on| is_on(&on) && on != "local"))
    {
        return Err(Error::config(format!("{key} confines the server, which only the other program can do")));
    }
    let mut own = take(&mut rest, KEYS);
    if !own.contains_key("command") && !own.contains_key("url") && rest.contains_key("settings") {
        return Err(Error::config("settings are for an extension of Zed's, which only Zed can start"));
    }
    for (key, theirs) in SECONDS {
        if let Some(seconds) = rest.shift_remove(theirs).and_then(|seconds| seconds.as_f64()) {
            own.insert(key.into(), ((seconds * 1000.0) as u64).into());
        }
    }
    mend_launch(&mut own);
    take_filters(&mut rest, &mut own)?;
    take_oauth(&mut rest, &mut own);

    let is_known = |key: &str| READ_ELSEWHERE.contains(&key) || HARMLESS.contains(&key) || text::is_remark(key);
    let ignored = rest.iter().filter(|(key, value)| is_on(value) && !is_known(key));
    Ok((own, ignored.map(|(key, _)| format!("{key} belongs to another program, and has no effect here")).collect()))
}

/// The fields, with those that some programs nest under `connection`, `transport` or `command`.
fn flattened(fields: &JsonObject) -> JsonObject {
    let mut flat = fields.clone();
    for key in ["connection", "transport", "command"] {
        if let Some(Value::Object(inner)) = fields.get(key) {
            flat.shift_remove(key);
            flat.extend(inner.clone().into_iter().filter(|(_, value)| is_given(value)));
        }
    }
    flat
}

/// Moves the values of `keys` out of `fields`, under our names.
fn take(fields: &mut JsonObject, keys: &Keys) -> JsonObject {
    let mut own = JsonObject::new();
    for (key, names) in keys {
        for value in names.iter().filter_map(|name| fields.shift_remove(*name)).filter(is_given) {
            own.entry(*key).or_insert(value);
        }
    }
    own
}

fn mend_launch(own: &mut JsonObject) {
    // opencode gives the program and its arguments as one list.
    if let Some(Value::Array(words)) = own.get("command").cloned() {
        let mut words = words.into_iter().chain(own.get("args").and_then(Value::as_array).cloned().unwrap_or_default());
        own.insert("command".into(), words.next().unwrap_or_default());
        own.insert("args".into(), words.collect());
    }
    if let Some(Value::String(kind)) = own.get_mut("type") {
        *kind = match kind.trim().to_lowercase().as_str() {
            "local" => "stdio".to_owned(),
            "remote" => "http".to_owned(),
            other => other.to_owned(),
        };
        let unused = if kind == "stdio" { "url" } else { "command" };
        own.shift_remove(unused);
    }
    if let Some(Value::Array(args)) = own.get_mut("args") {
        args.iter_mut().for_each(as_text);
    }
    for key in ["env", "headers"] {
        if let Some(Value::Object(values)) = own.get_mut(key) {
            values.retain(|_, value| !value.is_null());
            values.values_mut().for_each(as_text);
        }
    }
}

/// A filter that cannot be read is an error, since the server would offer more than its owner meant.
fn take_filters(fields: &mut JsonObject, own: &mut JsonObject) -> Result<()> {
    // Other programs keep each tool's approval under `tools`, which then draws a warning.
    let lists_names = fields.get("tools").and_then(Value::as_array).is_some_and(|all| all.iter().all(Value::is_string));
    let mut names = |key: &str| -> Result<Option<Vec<String>>> {
        let Some(list) = fields.shift_remove(key).filter(|list| !list.is_null()) else { return Ok(None) };
        let names: Vec<String> =
            serde_json::from_value(list).map_err(|_| Error::config(format!("{key} must be a list of tools' names")))?;
        // Gemini CLI allows `name(arguments)`, and goes by the name alone.
        Ok(Some(names.iter().map(|name| name.split('(').next().unwrap_or(name).to_owned()).collect()))
    };
    for key in INCLUDING.into_iter().filter(|key| *key != "tools" || lists_names) {
        // An empty list is not filler here: it means no tool.
        if let Some(included) = names(key)? {
            own.entry("includeTools").or_insert(included.into());
        }
    }
    let excluded: Vec<_> = EXCLUDING.into_iter().map(names).collect::<Result<_>>()?;
    own.insert("excludeTools".into(), excluded.into_iter().flatten().flatten().collect());
    Ok(())
}

/// What is not taken stays in `fields`, as `oauth.KEY`.
fn take_oauth(fields: &mut JsonObject, own: &mut JsonObject) {
    let mut theirs = fields.shift_remove("oauth").and_then(|oauth| oauth.as_object().cloned()).unwrap_or_default();
    theirs.extend(fields.shift_remove_entry("scopes"));
    theirs.shift_remove("enabled");
    let mut oauth = take(&mut theirs, OAUTH_KEYS);
    if let Some(Value::String(scopes)) = oauth.get("scopes") {
        oauth.insert("scopes".into(), scopes.split_whitespace().collect());
    }
    // Claude Code's address, which the client was registered with.
    if let Some(port) = theirs.shift_remove("callbackPort").filter(Value::is_u64) {
        oauth.entry("redirectUri").or_insert(json!(format!("http://localhost:{port}/callback")));
    }
    own.insert("oauth".into(), oauth.into());
    fields.extend(theirs.into_iter().map(|(key, value)| (format!("oauth.{key}"), value)));
}

/// Programs that write these files fill unused keys with nulls and empty values.
fn is_given(value: &Value) -> bool {
    !value.is_null() && value != "" && value.as_array().is_none_or(|items| !items.is_empty())
}

fn is_on(value: &Value) -> bool {
    is_given(value) && value != false && value.as_object().is_none_or(|fields| !fields.is_empty())
}

/// A port or a switch is often written without quotes.
fn as_text(value: &mut Value) {
    if value.is_number() || value.is_boolean() {
        *value = value.to_string().into();
    }
}
