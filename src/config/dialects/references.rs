//! Each program's way to name a variable, rewritten as `${NAME}` and then expanded.

use std::path::Path;

use serde_json::Value;

use super::{
    file::{Dialect, File},
    places::project_of,
};
use crate::{
    Error, JsonObject, Result,
    config::{
        expand::{self, Lookup, literal},
        files::Files,
    },
};

/// Expands `own`, which was made from the entry `theirs`, and gives the variables that went into secrets.
pub(super) fn expand(
    own: &mut JsonObject,
    theirs: &JsonObject,
    dialect: Dialect,
    file: &File,
    files: &Files,
    remarks: &mut Vec<String>,
) -> Result<Vec<String>> {
    let lookup = |name: &str| editor_variable(name, file).or_else(|| files.variable(name));
    match dialect {
        Dialect::Dollars => from_dollars(own, &lookup, remarks),
        Dialect::Codex => from_codex(own, theirs, &lookup),
        Dialect::Opencode => from_opencode(own, file.folder(), files)?,
    }
    let mut entry = Value::Object(std::mem::take(own));
    let secrets = expand::tree(&mut entry, &lookup)?;
    *own = entry.as_object_mut().map(std::mem::take).unwrap_or_default();
    Ok(secrets)
}

/// Each string in the entry, with its place.
fn strings(own: &mut JsonObject) -> Vec<(String, &mut String)> {
    fn under(place: String, value: &mut Value) -> Vec<(String, &mut String)> {
        match value {
            Value::String(text) => vec![(place, text)],
            Value::Array(items) => items
                .iter_mut()
                .enumerate()
                .flat_map(|(index, item)| under(format!("{place}[{index}]"), item))
                .collect(),
            Value::Object(fields) => {
                fields.iter_mut().flat_map(|(key, field)| under(format!("{place}.{key}"), field)).collect()
            }
            _ => Vec::new(),
        }
    }
    own.iter_mut().flat_map(|(key, value)| under(key.clone(), value)).collect()
}

fn from_dollars(own: &mut JsonObject, lookup: Lookup, remarks: &mut Vec<String>) {
    let own_variables: Vec<String> =
        own.get("env").and_then(Value::as_object).into_iter().flat_map(JsonObject::keys).cloned().collect();
    let mut follows_shell_flag = false;
    for (place, text) in strings(own) {
        let is_argument = place.starts_with("args[");
        // A shell expands its script by itself, and would run a value that was pasted into it.
        let is_script = (is_argument && follows_shell_flag) || place == "headersHelper";
        follows_shell_flag = is_argument && matches!(text.as_str(), "-c" | "-lc" | "-ic");
        // So do programs such as mcp-remote, with a variable that the entry sets for them.
        let is_theirs = |name: &str| is_argument && own_variables.iter().any(|own| own == name);
        for name in own_variables.iter().filter(|name| is_argument && lookup(name).is_none()) {
            *text = text.replace(&format!("${{{name}}}"), &format!("$${{{name}}}"));
        }
        *text = text.replace("${/}", "${pathSeparator}");
        if !is_script && brace_variables(text, &|name| is_theirs(name), lookup) {
            remarks.push(format!("{place} has a $NAME whose variable is not set, so it stays as it is written"));
        }
    }
}

/// Rewrites each `$NAME` that is set, as Gemini CLI expands it, and says whether one was not. A password may hold a `$`
/// too, so a name that is not in capitals counts only as a whole last word.
fn brace_variables(text: &mut String, is_theirs: &dyn Fn(&str) -> bool, lookup: Lookup) -> bool {
    let mut pieces = text.split('$');
    let (mut braced, mut has_unset) = (pieces.next().unwrap_or_default().to_owned(), false);
    for piece in pieces {
        let end = piece.find(|char: char| !char.is_ascii_alphanumeric() && char != '_').unwrap_or(piece.len());
        let (name, rest) = piece.split_at(end);
        let is_capitals = name.starts_with(|char: char| char.is_ascii_uppercase()) && name == name.to_ascii_uppercase();
        let is_last_word = !name.is_empty() && rest.is_empty() && (braced.is_empty() || braced.ends_with(' '));
        let is_ours = (is_capitals || is_last_word) && !is_theirs(name) && !braced.ends_with('$');
        if is_ours && lookup(name).is_some() {
            braced += &format!("${{{name}}}{rest}");
        } else {
            has_unset |= is_ours && is_capitals;
            braced += &format!("${piece}");
        }
    }
    *text = braced;
    has_unset
}

/// Codex expands nothing. It has keys that name variables, and skips those that are not set, except for a token.
fn from_codex(own: &mut JsonObject, theirs: &JsonObject, lookup: Lookup) {
    strings(own).into_iter().for_each(|(_, text)| *text = literal(text));
    let mut set = |key: &str, name: &str, value: String| {
        if let Value::Object(values) = own.entry(key).or_insert(JsonObject::new().into()) {
            values.entry(name).or_insert(value.into());
        }
    };
    let passed = theirs.get("env_vars").and_then(Value::as_array).into_iter().flatten();
    for name in passed.filter_map(|each| each.as_str().or(each["name"].as_str())).filter(|name| lookup(name).is_some())
    {
        set("env", name, format!("${{{name}}}"));
    }
    for (header, name) in theirs.get("env_http_headers").and_then(Value::as_object).into_iter().flatten() {
        if let Some(name) = name.as_str().filter(|name| lookup(name).is_some()) {
            set("headers", header, format!("${{{name}}}"));
        }
    }
    if let Some(name) = theirs.get("bearer_token_env_var").and_then(Value::as_str) {
        set("headers", "Authorization", format!("Bearer ${{{name}}}"));
    }
}

fn from_opencode(own: &mut JsonObject, folder: &Path, files: &Files) -> Result<()> {
    for (place, text) in strings(own) {
        let braced = literal(text).replace("{env:", "${env:");
        let mut pieces = braced.split("{file:");
        *text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let unclosed = || Error::config(format!("{place}: a \"{{file:\" is never closed"));
            let (path, rest) = piece.split_once('}').ok_or_else(unclosed)?;
            let content = files.read(&folder.join(expand::home(path.as_ref())), |content| Ok(literal(content.trim())));
            text.extend([&*content.map_err(|error| error.map_message(|cause| format!("{place}: {cause}")))?, rest]);
        }
    }
    Ok(())
}

/// The variables that VS Code, Cursor and Claude Code define.
fn editor_variable(name: &str, file: &File) -> Option<String> {
    let workspace = || project_of(file.path).or_else(|| std::env::current_dir().ok());
    let path = match name {
        "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => workspace()?,
        "workspaceFolderBasename" => workspace()?.file_name()?.into(),
        "CLAUDE_PLUGIN_ROOT" => std::path::absolute(file.path).ok()?.parent()?.to_owned(),
        "userHome" => std::env::home_dir()?,
        "pathSeparator" => std::path::MAIN_SEPARATOR_STR.into(),
        _ => return None,
    };
    path.into_os_string().into_string().ok()
}
