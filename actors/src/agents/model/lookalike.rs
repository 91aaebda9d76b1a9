//! Tool calls that a model wrote as plain text, because its server's template or parser does not fit it.
//!
//! They are never run: text may quote a call, and its arguments have passed no parser that knows the model.

/// What families of models write around a call.
const MARKERS: [&str; 8] = [
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<｜tool▁call",
];
const ARGUMENT_KEYS: [&str; 3] = ["\"arguments\"", "\"parameters\"", "\"args\""];

/// Whether `text` seems meant as a call to one of `tools`.
pub(super) fn looks_like_a_call<'a>(text: &str, mut tools: impl Iterator<Item = &'a str>) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let (is_marked, is_json) = (has(&MARKERS), has(&ARGUMENT_KEYS));
    tools.any(|tool| is_marked && text.contains(tool) || is_json && text.contains(&format!("\"{tool}\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_shape_of_a_call_to_an_offered_tool_counts() {
        for (text, expected) in [
            ("<tool_call>\n<function=weather>", true),
            ("[TOOL_CALLS]weather[ARGS]{}", true),
            ("```json\n{\"name\": \"weather\", \"parameters\": {}}\n```", true),
            ("The \"weather\" tool says it is sunny.", false),
            ("Qwen writes <tool_call> before {\"name\": \"x\", \"arguments\": {}}.", false),
        ] {
            assert_eq!(looks_like_a_call(text, ["weather"].into_iter()), expected, "{text}");
        }
    }
}
