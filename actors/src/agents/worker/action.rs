//! What a worker wants to do, merged from all that it has sent about one tool call.

use std::{sync::Arc, time::Instant};

use indexmap::IndexSet;
use serde_json::Value;

use super::{Edit, ToolUpdate};
use crate::{
    JsonObject, PermissionRequest,
    agents::receipt::{DIFF_TIME, summary, unified_diff},
    headline,
};

/// Deeper input could not be read back from the store, so it is given as text.
const MAX_DEPTH: usize = 64;

#[derive(Clone)]
pub(super) struct Action {
    pub title: String,
    pub kind: String,
    /// It can be tens of megabytes, which take too long to copy on the thread that answers calls.
    pub input: Arc<Value>,
    is_titled: bool,
    command: Option<String>,
    paths: IndexSet<String>,
    edits: Vec<Edit>,
}

impl Default for Action {
    fn default() -> Self {
        Self {
            title: "an unnamed action".into(),
            kind: "other".into(),
            input: Arc::default(),
            is_titled: false,
            command: None,
            paths: IndexSet::new(),
            edits: Vec::new(),
        }
    }
}

impl Action {
    /// Later news replaces earlier, but nothing is unsaid by being left out or empty.
    pub fn amend(&mut self, update: &ToolUpdate) {
        if let Some(title) = &update.title {
            (self.title, self.is_titled) = (title.clone(), true);
        }
        if let Some(kind) = &update.kind {
            self.kind = headline(kind, 40);
        }
        if let Some(input) = update.input.as_ref().filter(|input| self.input.is_null() || !is_empty(input)) {
            self.input =
                if crate::nests_deeper(input, MAX_DEPTH) { Arc::new(input.to_string().into()) } else { input.clone() };
        }
        if update.command.is_some() {
            self.command.clone_from(&update.command);
        }
        if !update.edits.is_empty() {
            self.edits.clone_from(&update.edits);
        }
        self.paths.extend(update.paths.iter().chain(update.edits.iter().map(|edit| &edit.path)).cloned());
    }

    /// Frees what a call that has ended no longer needs.
    pub fn keep_only(&mut self, title: String) {
        *self = Self { title, kind: std::mem::take(&mut self.kind), ..Self::default() };
    }

    /// An agent that streams a call's input first reports it with an empty one and a stand-in title.
    pub fn is_forming(&self) -> bool {
        is_empty(&self.input)
    }

    pub fn is_command(&self) -> bool {
        self.kind == "execute"
    }

    pub fn summary(&self) -> Value {
        summary(&self.title, &self.kind)
    }

    /// The request for it, with all but the diff.
    pub fn request(&self) -> PermissionRequest {
        // Gemini gives a command nowhere but in the title. Beside an input that has none, a title is only a caption.
        let is_bare = self.input.is_null() || is_empty(&self.input);
        let titled = (self.is_command() && self.is_titled && is_bare).then_some(&self.title);
        let request = PermissionRequest::new(&self.title, &self.kind)
            .with_detail(Value::clone(&self.input))
            .with_paths(self.paths.iter().cloned().collect());
        // The rules need only know that there is one.
        let request = if self.edits.is_empty() { request } else { request.with_diff("") };
        self.command.as_ref().or(titled).into_iter().fold(request, PermissionRequest::with_command)
    }

    /// Gives its `request` the diff, unless that could not be made.
    pub async fn complete(self, request: PermissionRequest) -> Option<PermissionRequest> {
        if self.edits.is_empty() {
            return Some(request);
        }
        Some(request.with_diff(tokio::task::spawn_blocking(move || unified(&self.edits)).await.ok()?))
    }
}

fn is_empty(input: &Value) -> bool {
    input.as_object().is_some_and(JsonObject::is_empty)
}

fn unified(edits: &[Edit]) -> String {
    let deadline = Instant::now() + DIFF_TIME;
    edits.iter().map(|Edit { path, old, new }| unified_diff(path, old.as_deref(), new, deadline)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_gets_a_header_and_its_hunks() {
        let edit = |path: &str, old: Option<&str>, new: &str| Edit {
            path: path.into(),
            old: old.map(Into::into),
            new: new.into(),
        };
        let table = [
            (edit("a", Some("1\n2\n"), "1\n3\n"), "--- a\n+++ a\n@@ -1,2 +1,2 @@\n 1\n-2\n+3\n"),
            (edit("a", None, "1\n"), "--- /dev/null\n+++ a\n@@ -0,0 +1 @@\n+1\n"),
            (edit("a\n+b", None, ""), "--- /dev/null\n+++ \"a\\n+b\"\n"),
        ];
        for (edit, expected) in table {
            assert_eq!(unified(&[edit]), expected);
        }
    }
}
