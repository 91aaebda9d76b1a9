//! Whether the text of an agent's own settings lets it act unasked. A text that cannot be judged is an error.

use serde_json::Value;

use crate::{Error, Result, config::text};

/// Entries of an opencode agent's front matter that grant nothing, and may well hold the words of those that do.
const GRANTING_NOTHING: [&str; 5] = ["description:", "disable:", "hidden:", "name:", "prompt:"];

/// As the agents read it: the later of two equal keys counts.
pub(super) fn jsonc(text: &str) -> Result<Value> {
    text::parse_noting_repeats(text).map(|(value, _)| value)
}

/// Any use of `prefix_rule` but a call that spells out a decision to ask or to refuse. One that names none allows.
pub(super) fn codex_rules(text: &str) -> Result<bool> {
    let mut tokens = starlark_tokens(text)?.into_iter();
    while tokens.any(|token| token == "prefix_rule") {
        let restricts = |(index, argument): (usize, &Vec<&str>)| match (index, &argument[..]) {
            (_, ["decision", "=", word]) | (1, [word]) => {
                matches!(*word, "\"prompt\"" | "'prompt'" | "\"forbidden\"" | "'forbidden'")
            }
            _ => false,
        };
        if !arguments(&mut tokens).is_some_and(|arguments| arguments.iter().enumerate().any(restricts)) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn codex_hooks(text: &str) -> Result<bool> {
    Ok(jsonc(text)?.to_string().contains("PermissionRequest"))
}

pub(super) fn codex_config(text: &str) -> Result<bool> {
    Ok(text::parse_toml(text)?.to_string().contains("PermissionRequest"))
}

pub(super) fn gemini_policy(text: &str) -> Result<bool> {
    Ok(has_leaf(&text::parse_toml(text)?, &|leaf| leaf == "allow"))
}

pub(super) fn gemini_settings(text: &str) -> Result<bool> {
    let settings = jsonc(text)?;
    let lists = [&settings["tools"]["allowed"], &settings["tools"]["core"], &settings["mcp"]["allowed"]];
    let trusts_a_server = members(&settings["mcpServers"]).any(|server| server["trust"] == true);
    Ok(trusts_a_server || lists.iter().any(|list| !list[0].is_null()))
}

pub(super) fn opencode_config(text: &str) -> Result<bool> {
    let config = jsonc(text)?;
    // Not only "allow": opencode fills in `{env:NAME}` and `{file:PATH}`.
    let may_allow = |action: &Value| action.is_string() && action != "ask" && action != "deny";
    let mut agents = members(&config["agent"]).chain(members(&config["mode"]));
    Ok(agents.any(|agent| has_leaf(&agent["permission"], &may_allow) || members(&agent["tools"]).any(|on| on == true)))
}

/// opencode mends front matter that a YAML parser refuses, so this goes by its words, however they are quoted or nested.
pub(super) fn opencode_agent(text: &str) -> Result<bool> {
    let front_matter = text.trim_start().strip_prefix("---").and_then(|rest| rest.split("\n---").next());
    let front_matter = front_matter.unwrap_or_default().to_lowercase();
    let (mut words, mut grants_nothing) = (Vec::new(), false);
    for line in front_matter.split(['\r', '\n']).filter(|line| !line.trim_start().starts_with('#')) {
        if line.starts_with(|first: char| !first.is_whitespace()) {
            grants_nothing = GRANTING_NOTHING.iter().any(|key| line.starts_with(key));
        }
        if !grants_nothing {
            words.extend(line.split(|char: char| !char.is_alphanumeric()));
        }
    }
    let grants = [["permission", "allow"], ["permissions", "allow"], ["tools", "true"]];
    Ok(grants.iter().any(|pair| pair.iter().all(|word| words.contains(word))))
}

fn members(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flat_map(|object| object.values())
}

fn has_leaf(value: &Value, fits: &dyn Fn(&Value) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_leaf(item, fits)),
        Value::Object(fields) => fields.values().any(|field| has_leaf(field, fits)),
        leaf => fits(leaf),
    }
}

/// Names, strings with their quotes, and single signs. Comments are left out.
fn starlark_tokens(text: &str) -> Result<Vec<&str>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find(['\r', '\n']),
            '"' | '\'' => Some(string_length(rest).ok_or_else(|| Error::config("a quote is never closed"))?),
            _ => rest.find(|char: char| !char.is_alphanumeric() && char != '_'),
        };
        let (token, after) = rest.split_at(length.unwrap_or(rest.len()).max(first.len_utf8()));
        tokens.extend((first != '#').then_some(token));
        rest = after.trim_start();
    }
    Ok(tokens)
}

/// Of the string that `text` starts with.
fn string_length(text: &str) -> Option<usize> {
    let quote = &text[..if text.starts_with("\"\"\"") || text.starts_with("'''") { 3 } else { 1 }];
    let mut chars = text.char_indices().skip(quote.len());
    loop {
        match chars.next()? {
            (_, '\\') => _ = chars.next(),
            (at, _) if text[at..].starts_with(quote) => return Some(at + quote.len()),
            _ => {}
        }
    }
}

/// Takes a call's brackets from `tokens`, and gives the tokens of each argument, unless there is a rule among them.
fn arguments<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Option<Vec<Vec<&'a str>>> {
    tokens.next().filter(|token| *token == "(")?;
    let (mut arguments, mut depth) = (vec![Vec::new()], 0);
    loop {
        match tokens.next()? {
            "prefix_rule" => return None,
            ")" if depth == 0 => return Some(arguments),
            "," if depth == 0 => arguments.push(Vec::new()),
            token => {
                depth += i32::from(matches!(token, "(" | "[" | "{")) - i32::from(matches!(token, ")" | "]" | "}"));
                arguments.last_mut()?.push(token);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(is_in: fn(&str) -> Result<bool>, allowing: &[&str], harmless: &[&str], unclear: &[&str]) {
        for (texts, expected) in [(allowing, Some(true)), (harmless, Some(false)), (unclear, None)] {
            texts.iter().for_each(|text| assert_eq!(is_in(text).ok(), expected, "{text}"));
        }
    }

    #[test]
    fn a_rule_of_codex_allows_unless_its_own_decision_restricts() {
        let allowing = [
            r#"prefix_rule(pattern=["git"], decision="allow") # was "prompt""#,
            r#"prefix_rule(pattern=["rm"], decision="forbidden") prefix_rule(pattern=["ls"])"#,
            r#"prefix_rule(pattern=["llm", "prompt"], justification="forbidden")"#,
            "prefix_rule(pattern=['a'],\n # decision='prompt',\n)",
            r#"prefix_rule(pattern=["a"], justification='decision="prompt"')"#,
            r#"prefix_rule(pattern=["a"], decision="prompt" if False else "allow")"#,
            r#"rule = prefix_rule"#,
        ];
        let harmless = [
            "",
            r##"prefix_rule(pattern=["rm", ["#", "\")"]], decision="prompt")"##,
            "# It's not prefix_rule(['é'])\r\nprefix_rule(\r\n  ['rm'],\r\n  'forbidden',\r\n)",
            r#"prefix_rule(pattern = ["a"], justification = """one " and prefix_rule""", decision = 'prompt')"#,
        ];
        check(codex_rules, &allowing, &harmless, &["prefix_rule(pattern=['a])"]);
    }

    #[test]
    fn json_and_toml_are_judged_as_the_agents_read_them() {
        check(codex_hooks, &[r#"{"hooks": {"PermissionRequest": []}}"#], &["{}"], &["{"]);
        check(codex_config, &["[[hooks.PermissionRequest]]"], &["", "a.b = 1 # PermissionRequest"], &["a ="]);
        check(gemini_policy, &["[[rule]]\ndecision = 'allow'"], &["[[rule]]\ndecision = 'deny' # 'allow'"], &["[["]);
        let allowing = [
            r#"{"tools": {"allowed": ["write_file"]}} // mine"#,
            r#"{"mcpServers": {"db": {"trust": true}}}"#,
            r#"{"tools": {}, "tools": {"core": ["write_file"]}}"#,
        ];
        let harmless = [r#"{"tools": {"allowed": []}, "mcpServers": {"db": {}}}"#, r#"{"ui": 1, "ui": 2}"#];
        check(gemini_settings, &allowing, &harmless, &[r#"{"tools": "#]);
        let allowing = [
            r#"{"agent": {"build": {"permission": {"bash": "allow"}}}}"#,
            r#"{"mode": {"build": {"permission": {"bash": "{env:BASH}"}}}}"#,
        ];
        let harmless = [r#"{"permission": "allow", "agent": {"a": {"tools": {"bash": false}, "permission": "ask"}}}"#];
        check(opencode_config, &allowing, &harmless, &["{]"]);
    }

    #[test]
    fn front_matter_allows_in_any_spelling() {
        let allowing = [
            "---\npermission:\n  edit: allow\n---\n",
            "---\r\ndescription: a\r\n\"permission\" : {edit: 'allow'}\r\n---\r\n",
            "---\ntools:\n  bash: True\n---\n",
            "---\n{\"description\": \"a\", \"tools\": {\"bash\": true}}\n---\n",
        ];
        let harmless = [
            "---\npermission:\n  # edit: allow\n  edit: deny\n---\nNever allow it.",
            "---\ntools:\n  bash: false\npermission: ask\nhidden: true\ndescription: >\n  Use: to allow\n---\n",
            "Has no permission: allow nothing.",
        ];
        check(opencode_agent, &allowing, &harmless, &[]);
    }
}
