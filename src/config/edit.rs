//! Adding to a config file, with its comments and layout left as they are.

use jsonc_parser::ast::Object;
use serde_json::{Value, json};

/// `text` with `key` as the last entry of its top-level `section`, since the order of entries decides the default.
pub(crate) fn with_entry(text: &str, section: &str, key: &str, value: &Value) -> Option<String> {
    let tree = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default()).ok()?.value;
    let Some(tree) = tree else {
        let root = format!("\n{:#}\n", json!({section: {key: value}}));
        return Some(text.to_owned() + &root.replace('\n', line_end(text)));
    };
    let root = tree.as_object()?;
    Some(match root.get(section) {
        Some(found) => append(text, found.value.as_object()?, key, value, "    "),
        None => append(text, root, section, &json!({key: value}), "  "),
    })
}

fn append(text: &str, object: &Object, key: &str, value: &Value, indent: &str) -> String {
    let (place, comma) = object.properties.last().map_or((object.range.start + 1, ""), |last| (last.range.end, ","));
    let entry = format!("\n{}: {value:#}", json!(key)).replace('\n', &format!("{}{indent}", line_end(text)));
    format!("{}{comma}{entry}{}", &text[..place], &text[place..])
}

fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::text::parse;

    #[test]
    fn new_lines_end_as_those_of_the_file_do() {
        for text in ["// none yet\r\n", "{\r\n}\r\n", "{\"workers\": {\r\n\"a\": {}\r\n}}"] {
            let edited = with_entry(text, "workers", "new", &json!({"args": ["x"]})).unwrap();
            assert!(!edited.replace("\r\n", "").contains(['\r', '\n']), "{edited:?}");
        }
    }

    #[test]
    fn an_entry_goes_last_and_comments_stay() {
        for text in [
            "// é",
            "{} // é",
            r#"{/* é */ "store": "memory",}"#,
            "{\"workers\": { // é\n}}",
            "{\"workers\": {\"a\": {} // é\n}}",
            "{\"workers\": {\"a\": {}, // é\n}}",
        ] {
            let edited = with_entry(text, "workers", "new", &json!({"args": ["x"]})).unwrap();
            let mut expected = parse(text).unwrap();
            expected["workers"]["new"] = json!({"args": ["x"]});
            assert_eq!((parse(&edited).unwrap().to_string(), edited.contains('é')), (expected.to_string(), true));
        }
    }
}
