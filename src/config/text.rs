//! From a file as people save it to typed values, with errors that give the place.

use std::{collections::HashSet, io::Read, path::Path};

use jsonc_parser::{ParseOptions, ast, errors::ParseError};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// What `parse` makes of a file's text. An error starts with the file's path.
pub(crate) fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let parsed = text_of(path).and_then(|text| parse(&text));
    parsed.map_err(|error| in_file(path, error))
}

pub(super) fn in_file(path: &Path, error: Error) -> Error {
    error.map_message(|cause| format!("{}: {cause}", path.display()))
}

pub(super) fn text_of(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::config(format!("cannot read the file: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::config(format!("the file is over {} MiB, so it is no config file", MAX_FILE_BYTES >> 20)));
    }
    callboard_actors::decode_text(&bytes).ok_or_else(|| {
        Error::config("the file's encoding is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8")
    })
}

/// A file for a parser of bytes, as UTF-8 with no mark. Such a parser copes with other bytes, so those stay as they are.
pub(crate) fn bytes_of(path: &Path) -> std::io::Result<Vec<u8>> {
    let bytes = std::fs::read(path)?;
    Ok(callboard_actors::decode_text(&bytes).map_or(bytes, String::into_bytes))
}

/// JSON with comments and trailing commas. An empty file is an empty object.
pub(crate) fn parse(text: &str) -> Result<Value> {
    match parse_noting_repeats(text)? {
        (_, Some(repeated)) => Err(Error::config(format!("{repeated}; merge or rename the two"))),
        (value, None) => Ok(value),
    }
}

/// As [`parse`], where the later of two equal keys counts, and the first such pair is described.
pub(crate) fn parse_noting_repeats(text: &str) -> Result<(Value, Option<String>)> {
    // JSON5's escapes would silently take the backslashes out of a Windows path.
    let options =
        ParseOptions { allow_extended_string_escapes: false, allow_non_finite_numbers: false, ..Default::default() };
    let invalid = |error: ParseError| {
        let hint = match text.get(error.range().start..).and_then(|rest| rest.chars().next()) {
            _ if error.to_string().contains("escape") => "; in a Windows path, write each backslash twice",
            Some('`') => "; remove the ``` lines of the Markdown that it was copied from",
            Some('“' | '”' | '‘' | '’') => "; use straight quotes, not curly ones",
            _ => "",
        };
        Error::config(format!("not valid JSON: {error}{hint}"))
    };
    let tree = jsonc_parser::parse_to_ast(text, &Default::default(), &options).map_err(invalid)?.value;
    let repeated = tree.as_ref().and_then(repeated_key).map(|again| {
        format!("line {}: {:?} is given twice in one object", line_at(text, again.range.start), again.name.as_str())
    });
    // The parser gives the same for `null`, which is what a script writes that found nothing, as for no value at all.
    let value: Option<Value> = jsonc_parser::parse_to_serde_value(text, &options).map_err(invalid)?;
    Ok((if tree.is_some() { value.unwrap_or_default() } else { Value::Object(Default::default()) }, repeated))
}

/// TOML, as the JSON that says the same.
pub(crate) fn parse_toml(text: &str) -> Result<Value> {
    // The error's own `Display` quotes the line, which may hold a key.
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        Error::config(format!("not valid TOML: {} on line {line}", error.message()))
    })
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// Pasting a snippet into a file easily repeats a key, and the first value would be lost without a word.
fn repeated_key<'a>(value: &'a ast::Value<'a>) -> Option<&'a ast::ObjectProp<'a>> {
    match value {
        ast::Value::Array(array) => array.elements.iter().find_map(repeated_key),
        ast::Value::Object(object) => {
            let mut seen = HashSet::new();
            object.properties.iter().find_map(|property| match property.name.as_str() {
                key if !seen.insert(key) && !is_remark(key) => Some(property),
                _ => repeated_key(&property.value),
            })
        }
        _ => None,
    }
}

/// Where comments are not allowed, people write them as keys.
pub(super) fn is_remark(key: &str) -> bool {
    key.starts_with("//") || matches!(key, "_comment" | "$comment")
}

/// Reads `value` as a `T`. An unknown key is reported with the nearest known one.
pub(crate) fn typed<T: DeserializeOwned>(value: &Value) -> Result<T> {
    if !value.is_object() {
        return Err(Error::config("the file must hold one JSON object, between { and }"));
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let place = error.path().to_string();
        Error::config(format!("{place}: {}", explain(&error.into_inner().to_string())))
    })
}

/// Rewords serde's message. A misplaced string may be a key, so it is never repeated.
fn explain(message: &str) -> String {
    if let Some(rest) = message.strip_prefix("unknown field ") {
        let mut names = rest.split('`').skip(1).step_by(2);
        let written = names.next().unwrap_or_default();
        let typed = written.to_lowercase();
        let nearest = names.min_by_key(|known| strsim::damerau_levenshtein(&typed, &known.to_lowercase()));
        // For a struct with flattened fields, serde gives neither the known keys nor a place that ends in this one.
        return nearest.map_or(format!("unknown key {written:?}"), |known| {
            format!("unknown key; the nearest known one is {known:?}")
        });
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    // serde would take a list for a struct, if it had every field in order.
    if found.starts_with("invalid length") && expected.starts_with("struct ") {
        return "found a list, expected an object between { and }".to_owned();
    }
    let found = if found.starts_with("invalid type: string") { "found text in quotes" } else { found };
    let expected = match expected {
        "u16" => "a whole number up to 65535, with no point",
        "u32" | "u64" | "usize" => "a whole number from 0, with no point",
        "a nonzero u32" | "a nonzero u64" | "a nonzero usize" => "a whole number from 1, with no point",
        "f64" => "a number",
        other => other,
    };
    format!("{found}, expected {expected}")
}

#[cfg(test)]
mod tests {
    use crate::Config;

    #[test]
    fn a_slip_of_the_hand_or_the_clipboard_is_named() {
        for (file, cause) in [
            ("```json\n{}\n```", "remove the ``` lines"),
            (r#"{"checks": {"test": ["make"]}}"#, "checks.test: found a list, expected an object"),
            ("{“store”: “memory”}", "use straight quotes"),
            ("null\n", "must hold one JSON object"),
            (r#"{"limits": {"maxDepth": "2"}}"#, "limits.maxDepth: found text in quotes, expected a whole number"),
            (r#"{"limits": {"maxDepth": 2.0}}"#, "`2.0`, expected a whole number from 0, with no point"),
        ] {
            let error = file.parse::<Config>().unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
    }
}
