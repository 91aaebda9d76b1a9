//! What it takes for a policy to bind each agent that we know.
//!
//! An agent is recognised by the name that it gives in the handshake, so its id and command in the config, and any
//! wrapper around it, make no difference.

use callboard_actors::rules::Policy;
use serde_json::{Value, json};

use super::{
    loopholes,
    own_files::{Folders, Given, Loophole, Place},
};
use crate::JsonObject;

pub(super) struct Known {
    /// Its `agentInfo.name`, without the npm scope.
    names: &'static [&'static str],
    /// The modes in which it asks. It is taken from any other to the first. Empty if modes have no say in that.
    pub asking_modes: &'static [&'static str],
    /// Modes in which it refuses actions by itself, each with the nearest that leaves the decision to us.
    pub judging_modes: &'static [(&'static str, &'static str)],
    /// The `_meta` of a session in which it asks, whatever its own settings say.
    pub session_meta: Option<fn(&Policy) -> Value>,
    /// Whether only a variable makes it ask, so that it has to be started by us.
    pub needs_variable: bool,
    /// Settings of its own that let it act unasked, and that nothing we can send overrides.
    pub loopholes: &'static [Loophole],
    pub given: Option<Given>,
    /// Whether it passes on the messages of Claude's SDK that a session asks for.
    pub relays_sdk: bool,
    /// Whether it adds up a session's cost from its own records, so that a crash does not set it back.
    pub keeps_cost: bool,
    /// Whether its answer to a prompt can overtake the last of its text.
    pub trails: bool,
}

const PLAIN: Known = Known {
    names: &[],
    asking_modes: &[],
    judging_modes: &[],
    session_meta: None,
    needs_variable: false,
    loopholes: &[],
    given: None,
    relays_sdk: false,
    keeps_cost: false,
    trails: false,
};

const CLAUDE: Known = Known {
    names: &["claude-agent-acp", "claude-code-acp"],
    asking_modes: &["default", "plan"],
    judging_modes: &[("auto", "default"), ("dontAsk", "default")],
    session_meta: Some(claude_meta),
    relays_sdk: true,
    ..PLAIN
};

const CODEX_FOLDERS: Folders =
    Folders { variable: "CODEX_HOME", base: ".codex", user: "", project: &[".codex"], last: &[] };
const CODEX: Known = Known {
    names: &["codex-acp"],
    asking_modes: &["read-only"],
    judging_modes: &[("agent", "workspace-write")],
    loopholes: &[
        Loophole { folders: CODEX_FOLDERS, files: &["rules/*.rules"], is_in: loopholes::codex_rules },
        Loophole { folders: CODEX_FOLDERS, files: &["hooks.json"], is_in: loopholes::codex_hooks },
        Loophole { folders: CODEX_FOLDERS, files: &["config.toml"], is_in: loopholes::codex_config },
    ],
    ..PLAIN
};

const GEMINI_FOLDERS: Folders =
    Folders { variable: "GEMINI_CLI_HOME", base: "", user: ".gemini", project: &[".gemini"], last: &[] };
const GEMINI: Known = Known {
    names: &["gemini-cli"],
    asking_modes: &["default", "plan"],
    loopholes: &[
        Loophole { folders: GEMINI_FOLDERS, files: &["policies/*.toml"], is_in: loopholes::gemini_policy },
        Loophole { folders: GEMINI_FOLDERS, files: &["settings.json"], is_in: loopholes::gemini_settings },
    ],
    ..PLAIN
};

/// The rules of one of opencode's own agents come after those of its variable, and the last match wins.
const OPENCODE: Known = Known {
    names: &["opencode"],
    needs_variable: true,
    keeps_cost: true,
    trails: true,
    loopholes: &[
        Loophole { folders: OPENCODE_FOLDERS, files: &OPENCODE_FILES, is_in: loopholes::opencode_config },
        Loophole {
            // A folder `agents` at the top of a project is the project's own.
            folders: Folders { project: &[".opencode"], ..OPENCODE_FOLDERS },
            files: &["agent/**/*.md", "agents/**/*.md", "mode/*.md", "modes/*.md"],
            is_in: loopholes::opencode_agent,
        },
        Loophole {
            folders: Folders { project: &[], last: &[], ..OPENCODE_FOLDERS },
            files: &["config.json"],
            is_in: loopholes::opencode_config,
        },
    ],
    given: Some(Given { path: "OPENCODE_CONFIG", text: "OPENCODE_CONFIG_CONTENT", is_in: loopholes::opencode_config }),
    ..PLAIN
};

pub(super) const OPENCODE_FOLDERS: Folders = Folders {
    variable: "XDG_CONFIG_HOME",
    base: ".config",
    user: "opencode",
    project: &["", ".opencode"],
    last: &[Place::InHome(".opencode"), Place::InVariable("OPENCODE_CONFIG_DIR")],
};
pub(super) const OPENCODE_FILES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
pub(super) const OPENCODE_VARIABLE: &str = "OPENCODE_PERMISSION";

/// The agent that gave this answer to `initialize`.
pub(super) fn recognise(greeting: &Value) -> Option<&'static Known> {
    let name = greeting["agentInfo"]["name"].as_str()?.rsplit('/').next()?.to_lowercase();
    [&CLAUDE, &CODEX, &GEMINI, &OPENCODE].into_iter().find(|known| known.names.contains(&name.as_str()))
}

/// Claude's `ask` rules win over its `allow` rules, and leave its `deny` rules in force. A hook could still answer in
/// our place, so none runs. Claude searches with the shell, which now asks, unless its tools for that are named;
/// their pattern keeps it asking about a search outside its folder.
fn claude_meta(policy: &Policy) -> Value {
    let ask = [
        "Bash",
        "PowerShell",
        "Monitor",
        "Edit",
        "Write",
        "NotebookEdit",
        "EnterWorktree",
        "WebFetch",
        "WebSearch",
        "mcp__*",
    ];
    let (mut ask, mut deny) = (ask.map(str::to_owned).to_vec(), Vec::new());
    // It reads unasked, unless a rule of its own names the file. Only a denial keeps the file out of its searches too.
    for (rule, denies) in policy.restricting("read") {
        let list = if denies { &mut deny } else { &mut ask };
        match rule.argument().filter(|pattern| !pattern.contains('{')) {
            // To it, one slash starts at the file of settings.
            Some(pattern) if pattern.starts_with('/') => list.push(format!("Read(/{pattern})")),
            Some(pattern) => list.push(format!("Read({pattern})")),
            None => ask.extend(["Read", "Glob", "Grep"].map(str::to_owned)),
        }
    }
    ask.extend(policy.restricting("search").take(1).flat_map(|_| ["Glob", "Grep"].map(str::to_owned)));
    let settings = json!({"permissions": {"ask": ask, "deny": deny}, "disableAllHooks": true, "sandbox": {"autoAllowBashIfSandboxed": false}});
    json!({"claudeCode": {"options": {"settings": settings, "allowedTools": ["Glob(./**)", "Grep(./**)"]}}})
}

/// Rules that make opencode ask, and still refuse what the `permission` settings in `own` refuse.
pub(super) fn opencode_rules(own: &[Value]) -> JsonObject {
    // `*_*` is the tools of MCP servers. It also matches the next key, whose refusals must survive it.
    let rules = ["*_*", "external_directory", "bash", "edit", "webfetch", "websearch"].map(|tool| {
        let mut patterns = JsonObject::from_iter([("*".to_owned(), "ask".into())]);
        // One word in place of the whole setting stands for every tool.
        for rule in own.iter().flat_map(|own| [if own.is_string() { own } else { &own["*"] }, &own[tool]]) {
            let listed = match rule {
                Value::Object(listed) => listed.iter().map(|(key, action)| (key.as_str(), action)).collect(),
                Value::String(_) => vec![("*", rule)],
                _ => Vec::new(),
            };
            for (pattern, action) in listed {
                patterns.insert(pattern.to_owned(), if action == "deny" { "deny" } else { "ask" }.into());
            }
        }
        // A key that the user's settings have too would keep its place among them. A new one comes last, and wins.
        (format!("{tool}**"), Value::Object(patterns))
    });
    rules.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opencode_asks_about_what_it_allowed_and_still_refuses_the_rest() {
        let rules = opencode_rules(&[json!("allow"), json!({"edit": "deny", "bash": {"ls": "allow", "rm *": "deny"}})]);
        assert_eq!(rules["bash**"].to_string(), r#"{"*":"ask","ls":"ask","rm *":"deny"}"#);
        assert_eq!((&rules["edit**"], &rules["webfetch**"]), (&json!({"*": "deny"}), &json!({"*": "ask"})));
        let repeated = loopholes::jsonc(r#"{"edit": "ask", "edit": "deny"}"#).unwrap();
        assert_eq!(opencode_rules(&[repeated])["edit**"], json!({"*": "deny"}));
    }
}
