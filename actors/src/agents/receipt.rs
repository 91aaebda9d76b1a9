//! The account that an agent gives of a turn in a folder: its calls, its requests, and the files that changed.

use std::{io, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;
use tokio::time::Instant;

use crate::{JsonObject, Turn, headline, millis, rules::Confinement};

/// A receipt rides on a tool result, so its lists are short. What is left out is counted under `omitted`.
const LISTED_ACTIONS: usize = 50;
const LISTED_FILES: usize = 200;
const TITLE_CHARS: usize = 120;
/// The time for finding the smallest diffs of a request. After it they are longer, and still whole.
pub const DIFF_TIME: Duration = Duration::from_secs(1);

/// Finds the files that change in a folder.
#[async_trait]
pub trait Disk: Send + Sync + 'static {
    /// The state of the files now, or `None` for a folder where changes cannot be known.
    async fn snapshot(&self, cwd: &Path, held: Option<&Confinement>) -> io::Result<Option<Arc<dyn Snapshot>>>;
}

/// The state of a folder before a turn.
#[async_trait]
pub trait Snapshot: Send + Sync + 'static {
    /// What is different now.
    async fn changes(self: Arc<Self>) -> io::Result<Vec<FileChange>>;
}

/// A file that is not as it was.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileChange {
    /// From the top of the work tree.
    pub path: String,
    /// How it differs.
    pub change: Change,
    /// Lines added, where they could be counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additions: Option<u64>,
    /// Lines removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletions: Option<u64>,
}

/// How a file differs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

/// All of a receipt but the files. Each entry of its lists starts as a [`summary`].
pub(crate) struct Account {
    started: Instant,
    pub calls: Vec<Value>,
    pub granted: Vec<Value>,
    pub denied: Vec<Value>,
    /// Requests that got no decision, since the agent took them back or the turn ended first.
    pub withdrawn: Vec<Value>,
    /// Further fields, of which those that are null are left out.
    pub more: Vec<(&'static str, Value)>,
}

impl Account {
    pub fn since(started: Instant) -> Self {
        let (calls, granted, denied, withdrawn, more) = Default::default();
        Self { started, calls, granted, denied, withdrawn, more }
    }

    /// Sets the turn's receipt, with what has changed since `before`.
    pub async fn issue(self, turn: &Turn, before: Option<Arc<dyn Snapshot>>) {
        // Looking at the disk can outlast a cancelled turn, which then has the rest at least.
        turn.set_receipt(self.render(None));
        if let Some(before) = before {
            let files = or_warn(turn, before.changes().await);
            turn.set_receipt(self.render(files.map(|files| files.iter().map(|file| json!(file)).collect())));
        }
    }

    fn render(&self, files: Option<Vec<Value>>) -> Value {
        let mut omitted = JsonObject::new();
        let mut list = |name: &str, most: usize, items: &[Value]| {
            let (listed, rest) = items.split_at(most.min(items.len()));
            omitted.extend((!rest.is_empty()).then(|| (name.to_owned(), rest.len().into())));
            Value::from(listed)
        };
        let mut permissions = json!({
            "granted": list("granted", LISTED_ACTIONS, &self.granted),
            "denied": list("denied", LISTED_ACTIONS, &self.denied),
        });
        if !self.withdrawn.is_empty() {
            permissions["withdrawn"] = list("withdrawn", LISTED_ACTIONS, &self.withdrawn);
        }
        let mut fields = vec![
            ("durationMs", millis(self.started.elapsed()).into()),
            ("toolCalls", list("toolCalls", LISTED_ACTIONS, &self.calls)),
            ("permissions", permissions),
            ("filesChanged", files.map(|files| list("filesChanged", LISTED_FILES, &files)).into()),
        ];
        fields.extend(self.more.iter().cloned());
        fields.push(("omitted", (!omitted.is_empty()).then_some(omitted).into()));
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

/// An action as a receipt lists it.
pub(crate) fn summary(title: &str, kind: &str) -> Value {
    json!({"title": headline(&title.replace(['\r', '\n'], " ⏎ "), TITLE_CHARS), "kind": kind})
}

/// The state of a turn's folder before it, where that can be known.
pub(crate) async fn snapshot(turn: &Turn, disk: Option<&dyn Disk>) -> Option<Arc<dyn Snapshot>> {
    or_warn(turn, disk?.snapshot(&turn.policy().folder, turn.confinement()).await).flatten()
}

fn or_warn<T>(turn: &Turn, result: io::Result<T>) -> Option<T> {
    result.map_err(|error| turn.warn(format!("the receipt does not list changed files: {error}"))).ok()
}

/// A change to one file as a request shows it. A file that is created has no `old` text. It blocks, up to `deadline`.
pub fn unified_diff(path: &str, old: Option<&str>, new: &str, deadline: std::time::Instant) -> String {
    // A line break in a name must not pass for a line of the diff.
    let path = if path.contains(char::is_control) { format!("{path:?}") } else { path.to_owned() };
    let lines = TextDiff::configure().deadline(deadline).diff_lines(old.unwrap_or(""), new);
    format!("--- {}\n+++ {path}\n{}", if old.is_some() { &path } else { "/dev/null" }, lines.unified_diff())
}
