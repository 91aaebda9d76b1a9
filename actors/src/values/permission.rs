use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::PermissionId;

/// A question that a turn is waiting on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Permission {
    /// What to pass when answering.
    pub permission_id: PermissionId,
    /// The agent that asks. In a workflow or a fan-out it is the one that does the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    /// What the agent wants to do.
    pub title: String,
    /// What sort of action it is, such as `edit` or `execute`.
    pub kind: String,
    /// The whole command, if it wants to run one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The files that it wants to touch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The change that it wants to make, as a unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The hosted tool that it wants to call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The action's input.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
    /// Whether it waits without a deadline, and outlasts a restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gate: bool,
    /// Whether only a person may decide it, and not a model that calls the tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reserved: bool,
    /// Set if the request is longer than a page, and was abridged here. The pages from this cursor have it whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// What a newer Callboard says of it. It is kept, and shown to whoever decides.
    #[serde(flatten)]
    #[schemars(skip)]
    pub(crate) newer: BTreeMap<String, Value>,
}

impl Permission {
    pub(crate) fn new(title: &str, kind: &str) -> Self {
        Self {
            permission_id: "".into(),
            agent_id: None,
            // A command must not hide its second line from the person who approves it.
            title: title.trim().replace(['\r', '\n'], " ⏎ "),
            kind: super::headline(kind, 40),
            command: None,
            paths: Vec::new(),
            diff: None,
            tool: None,
            detail: Value::Null,
            gate: false,
            reserved: false,
            next_cursor: None,
            newer: BTreeMap::new(),
        }
    }

    /// The JSON Schema of the [values](Decision::with_values) that it asks for, if it is a hosted server's form.
    pub fn form(&self) -> Option<&Value> {
        self.detail.get("form").filter(|_| self.kind == "input")
    }

    /// What an approval that is remembered would cover, such as `this command`, if the request says enough for that.
    pub fn rememberable(&self) -> Option<&'static str> {
        match (self.kind.as_str(), self.paths.len()) {
            _ if self.gate => None,
            _ if self.tool.is_some() => Some("this tool"),
            ("execute" | "other", _) if self.command.is_some() => Some("this command"),
            ("execute" | "fetch", _) | (_, 0) => None,
            (_, 1) => Some("this for this file"),
            _ => Some("this for these files"),
        }
    }

    /// The whole request as plain text. It is the agent's own, so it may hold control characters.
    pub fn describe(&self) -> String {
        let mut text = format!(
            "{} asks for permission ({}): {}\n",
            self.agent_id.as_deref().unwrap_or("An agent"),
            self.kind,
            self.title.trim_end().replace('\n', "\n  ")
        );
        // Further lines are indented, so that a value cannot pass for another field.
        let mut field = |name: &str, value: &str| {
            let gap = if value.trim_end().contains('\n') { "\n" } else { " " };
            text += &(format!("{name}:{gap}{}", value.trim_end_matches('\n')).replace('\n', "\n  ") + "\n");
        };
        self.command.iter().for_each(|command| field("command", command));
        self.paths.iter().for_each(|path| field("path", path));
        self.diff.iter().for_each(|diff| field("diff", diff));
        let plain = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
        let is_shown = |value: &&String| self.command.as_ref() == Some(value) || self.paths.contains(value);
        let inputs = match &self.detail {
            Value::Null => Vec::new(),
            Value::Object(fields) => fields.iter().map(|(name, value)| (name.as_str(), value)).collect(),
            other => vec![("input", other)],
        };
        for (name, value) in inputs.into_iter().chain(self.newer.iter().map(|(name, value)| (name.as_str(), value))) {
            Some(&plain(value)).filter(|value| !is_shown(value)).inspect(|value| field(name, value));
        }
        text
    }
}

/// The answer to a [`Permission`]. A `bool` converts to one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the action may go ahead.
    pub allow: bool,
    /// Why. With a denial the agent is told it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether an approval holds for the rest of the session: for the same command, the same tool, or the same kind of
    /// action on the same files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remember: bool,
    /// The rule that decided, if nobody was asked.
    #[serde(skip)]
    pub(crate) rule: Option<String>,
    /// What is filled in, when the request is a server's form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<super::JsonObject>,
    /// The caller that decided. The runtime fills it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
    /// The asker stopped waiting for an answer.
    #[serde(skip)]
    pub(crate) withdrawn: bool,
}

impl From<bool> for Decision {
    fn from(allow: bool) -> Self {
        Self { allow, ..Self::default() }
    }
}

/// Who is said to have denied a request when nobody could be asked.
const NOBODY: &str = "nobody";

impl Decision {
    /// Says whether an approval holds for the rest of the session.
    #[must_use]
    pub fn with_remember(self, remember: bool) -> Self {
        Self { remember, ..self }
    }

    /// Fills in a server's form.
    #[must_use]
    pub fn with_values(self, values: super::JsonObject) -> Self {
        Self { values: Some(values).filter(|values| !values.is_empty()), ..self }
    }

    /// The denial of a request that there is nobody to put to.
    #[doc(hidden)]
    pub fn unanswered() -> Self {
        Self { by: Some(NOBODY.to_owned()), ..false.into() }
    }

    /// For a request that was put to the caller: whether the time ran out, or there was nobody to ask.
    pub(crate) fn is_unanswered(&self) -> bool {
        !self.allow && self.by.as_deref().is_none_or(|by| by == NOBODY)
    }

    /// Says why. An empty reason is none.
    #[must_use]
    pub fn with_reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()).filter(|reason| !reason.trim().is_empty()), ..self }
    }
}

/// What happens when an agent wants to act.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PermissionPolicy {
    /// The caller decides each time.
    #[default]
    Ask,
    /// Actions that only read are allowed, and the caller decides the others.
    AllowReads,
    /// Everything is allowed.
    Allow,
    /// Everything is denied.
    Deny,
}

impl PermissionPolicy {
    /// The answer for an action, or `None` when the caller must be asked.
    pub fn decide(self, read_only: bool) -> Option<bool> {
        match (self, read_only) {
            (Self::Allow, _) | (Self::AllowReads, true) => Some(true),
            (Self::Deny, _) => Some(false),
            (Self::Ask, _) | (Self::AllowReads, false) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PermissionPolicy::*;

    #[test]
    fn each_policy_decides_reads_and_writes() {
        let table = [
            (Ask, None, None),
            (AllowReads, Some(true), None),
            (Allow, Some(true), Some(true)),
            (Deny, Some(false), Some(false)),
        ];
        for (policy, read, write) in table {
            assert_eq!((policy.decide(true), policy.decide(false)), (read, write), "{policy:?}");
        }
    }
}
