use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{JsonObject, PermissionId};

/// A question that a turn is waiting on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Permission {
    /// What to pass when answering.
    pub permission_id: PermissionId,
    /// What the agent wants to do.
    pub title: String,
    /// What sort of action it is, such as `edit` or `execute`.
    pub kind: String,
    /// The action's input, such as a command line.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
    /// Whether it waits without a deadline, and outlasts a restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gate: bool,
    /// What a newer Callboard says of it. It is kept, and shown to whoever decides.
    #[serde(flatten)]
    #[schemars(skip)]
    pub(crate) newer: JsonObject,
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
