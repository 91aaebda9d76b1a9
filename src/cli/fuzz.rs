//! What holds for any line that a person types.

use serde_json::json;

#[cfg(feature = "tui")]
pub(crate) use super::tui::fuzz::screen;
use super::{prompts, slash::Line};

pub(crate) fn typed(line: &str) {
    match Line::parse(line) {
        Line::Prompt(prompt) => assert!(prompt == line || line.strip_prefix('/') == Some(prompt), "{prompt:?}"),
        Line::Hosted(typed) => {
            let prompt = json!({"arguments": [{"name": "topic", "required": true}, {"name": "tone"}]});
            let given = prompts::arguments(&serde_json::from_value(prompt).expect("a prompt"), typed);
            assert!(given.ok().is_none_or(|given| given.contains_key("topic") && given.len() <= 2));
        }
        Line::Command(name, _) => assert_eq!(Line::parse(&format!("/{line}")) == Line::Prompt(line), name != "/"),
        Line::Quit => assert!(line.starts_with('/')),
    }
}
