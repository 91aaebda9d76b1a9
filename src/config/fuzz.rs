//! What holds for any text in a config file, in every dialect.

use serde_json::{Value, json};

use super::{Config, edit, env_file, expand, files::Files, text};
use crate::{ErrorKind, wire::fuzz::SECRET};

/// Strict JSON means what it always does, and an edit adds its entry and nothing else.
pub(crate) fn jsonc(source: &str) {
    let lenient = text::parse(source);
    match (serde_json::from_str::<Value>(source), &lenient) {
        // One parser keeps the sign of this zero, and the other does not.
        (Ok(_), Ok(_)) if source.contains("-0") => {}
        (Ok(strict), Ok(lenient)) => assert_eq!(*lenient, strict, "{source}"),
        (Ok(_), Err(error)) => assert!(error.message().contains("is given twice"), "{error}\n{source}"),
        (Err(_), _) => {}
    }
    if let Ok(mut value) = lenient
        && value["workers"].get("added").is_none()
        && let Some(edited) = edit::with_entry(source, "workers", "added", &json!({"command": "x"}))
    {
        value["workers"]["added"] = json!({"command": "x"});
        assert_eq!(text::parse(&edited), Ok(value), "{edited}");
    }
}

/// A file is taken or refused as a config error, and nothing that is said of it shows a key.
pub(crate) fn config(source: &str) {
    let keyed = text::parse(source).map(|mut value| {
        put_secrets(&mut value);
        value.to_string()
    });
    let said = load(keyed.as_deref().unwrap_or(source));
    assert!(source.contains(SECRET) || !said.concat().contains(SECRET), "{said:?}");
}

fn put_secrets(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(put_secrets),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::String(text) if ["apiKey", "clientSecret", "Authorization"].contains(&&**key) => {
                        text.insert_str(0, SECRET);
                    }
                    _ => put_secrets(field),
                }
            }
        }
        _ => {}
    }
}

/// The errors and warnings for `source` as our own file, and as another program's in JSON and in TOML.
fn load(source: &str) -> Vec<String> {
    let mut files = Files::with_variables([("SET".to_owned(), Some("a value".to_owned()))].into());
    files.stand_in = Some(source.into());
    let own = Config::from_files("own.json".as_ref(), files.clone()).map(|config| config.warnings);
    let theirs = [".vscode/mcp.json", "config.toml"]
        .map(|name| Config { files: files.clone(), ..Config::default() }.read_mcp_config(name.as_ref()));
    let refused = |error: crate::Error| {
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
        vec![error.to_string()]
    };
    theirs.into_iter().chain([own]).flat_map(|read| read.unwrap_or_else(refused)).collect()
}

/// Any text can be kept from expansion, and any value of an env file can be quoted.
pub(crate) fn variables(source: &str) {
    let mut escaped = json!(expand::literal(source));
    assert_eq!(expand::tree(&mut escaped, &|_| None), Ok(Vec::new()));
    assert_eq!(escaped, source);

    let Ok(variables) = env_file::parse(source) else { return };
    let quoted = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"");
    let written: String = variables.iter().map(|(name, value)| format!("{name}=\"{}\"\n", quoted(value))).collect();
    assert_eq!(env_file::parse(&written), Ok(variables));
}
