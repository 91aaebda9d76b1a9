//! The rules and the sandbox that `init` and `agents add` give a new worker.

use serde_json::{Value, json};

use super::terminal::one_line;
use crate::sandbox::{self, Home};

const READING: [&str; 3] = ["read", "search", "think"];
/// Allowed only in a sandbox. Each row is a line of the config.
const WORKING: [&[&str]; 3] = [
    &["edit(**)", "execute(cd *)", "execute(ls *)", "execute(cat *)", "execute(grep *)", "execute(rg *)"],
    &["execute(git status *)", "execute(git diff *)", "execute(git log *)", "execute(git show *)"],
    &["execute(cargo test *)", "execute(npm test *)", "execute(pytest *)", "execute(go test *)"],
];
const DENIED: [&str; 2] = ["execute(git push *)", "execute(sudo *)"];

pub(super) struct Starter {
    /// Why no sandbox works here, if none does.
    no_sandbox: Option<String>,
}

impl Starter {
    pub async fn for_this_machine() -> Self {
        Self { no_sandbox: sandbox::abilities().await.err().map(|error| one_line(error.message())) }
    }

    /// Why the preset `id` cannot have its sandbox turned on.
    fn obstacle(&self, id: &str) -> Option<&str> {
        let unknown = "add the folder of this agent's state to \"write\" first";
        self.no_sandbox.as_deref().or((!Home::is_known(id)).then_some(unknown))
    }

    /// Adds them to the `entry` of the preset `id`.
    pub fn add_to(&self, entry: &mut Value, id: &str) {
        let mut allow = READING.to_vec();
        if self.obstacle(id).is_none() {
            allow.extend(WORKING.concat());
            entry["sandbox"] = "workspace".into();
        }
        entry["permissions"] = json!({"default": "ask", "allow": allow, "deny": DENIED});
    }

    /// The same as lines of that entry, with comments.
    pub fn commented(&self, id: &str) -> String {
        let (off, remark) = match self.obstacle(id) {
            Some(obstacle) => ("// ", format!("Off: {obstacle}")),
            None => {
                ("", "It writes only in the session's folder, sees no credentials, and inherits few variables.".into())
            }
        };
        let row = |rules: &[&str]| Vec::from_iter(rules.iter().map(|rule| format!("{rule:?}"))).join(", ");
        let (reading, denied) = (row(&READING), row(&DENIED));
        let working = WORKING.map(|rules| format!("          {off}{},\n", row(rules))).concat();
        format!(
            r#"      "permissions": {{
        "default": "ask",
        "allow": [
          {reading},
          // An agent that edits files and runs tests can run anything, so these belong with the sandbox.
{working}        ],
        "deny": [{denied}],
      }},
      // {remark}
      {off}"sandbox": {{ "mode": "workspace", "write": [], "hide": [] }},
"#
        )
    }
}
