//! `checks` and `workspaces`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// A command that tells whether a turn's work is right, by exiting with 0.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CheckConfig {
    /// The program: a name on `PATH`, or a path from the session's folder.
    pub command: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables to set for it. Provider keys reach it only if they are named here.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Milliseconds after which it is stopped, and has failed. Ten minutes by default.
    #[schemars(range(min = 1))]
    pub timeout_ms: Option<u64>,
}

/// How an isolated workspace is made.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct WorkspacesConfig {
    /// Commands to run in each new copy, each a list of words.
    pub setup: Vec<Vec<String>>,
    /// Ignored files to copy too, as `.gitignore` patterns. `.worktreeinclude` adds to them.
    pub include: Vec<String>,
}
