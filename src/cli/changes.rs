//! What an isolated session changed, for a person: its diff, and applying or discarding it.

use std::{
    fmt::Write,
    io::{self, IsTerminal},
};

use console::style;
use serde_json::json;

use super::{
    terminal::{self, one_line, spelled_out},
    wording,
};
use crate::{
    Result, Runtime, SessionId, TurnView,
    workspaces::{Apply, ChangedFile, DiffQuery},
};

pub(super) async fn diff(runtime: &Runtime, id: &SessionId, paths: Vec<String>, json: bool) -> Result<()> {
    let mut query = DiffQuery::default();
    query.paths = paths;
    let diff = runtime.diff(id, query).await?;
    if json {
        return terminal::json(&diff);
    }
    if diff.files.is_empty() {
        terminal::note("nothing was changed");
    }
    // `git apply` needs every byte, as with `git diff`.
    terminal::write(&if io::stdout().is_terminal() { coloured(&legible(&diff.text)) } else { diff.text })
}

/// A patch with what would be invisible spelled out, since it is read to decide.
pub(super) fn legible(patch: &str) -> String {
    spelled_out(&patch.replace("\r\n", "\n").replace('\t', "    "))
}

/// Clean text, in colour if it is a patch.
pub(super) fn coloured(text: &str) -> String {
    let paint = |(sign, line): (Option<char>, &str)| {
        let styled = match sign {
            Some('+') => style(line).green(),
            Some('-') => style(line).red(),
            Some(_) => style(line).bold(),
            None => style(line),
        };
        format!("{styled}\n")
    };
    signed(text).map(paint).collect()
}

/// The lines of `text`. In a patch, each has `+` or `-` if it is added or removed, and `@` if it is a heading.
pub(super) fn signed(text: &str) -> impl Iterator<Item = (Option<char>, &str)> {
    let (is_patch, mut in_hunk) = (text.starts_with("diff --git "), false);
    text.lines().map(move |line| {
        in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff --git "));
        let sign = if in_hunk { line.chars().next().filter(|sign| matches!(sign, '+' | '-' | '@')) } else { Some('@') };
        (sign.filter(|_| is_patch), line)
    })
}

pub(super) async fn apply(runtime: &Runtime, id: &SessionId, how: Apply, json: bool) -> Result<()> {
    let branch = how.branch.clone();
    let files = runtime.apply(id, how).await?;
    if json {
        return terminal::json(&json!({"applied": true, "sessionId": id, "files": files}));
    }
    terminal::print(applied(&files, branch.as_deref()))
}

pub(super) fn applied(files: &[ChangedFile], branch: Option<&str>) -> String {
    let mut text = match branch {
        _ if files.is_empty() => return "there was nothing to apply".to_owned(),
        Some(branch) => format!("committed on the branch {branch}:\n"),
        None => "applied:\n".to_owned(),
    };
    for ChangedFile { path, change, additions, deletions, .. } in files {
        let _ = writeln!(text, "  {change:<8}  {}  +{additions} -{deletions}", one_line(path));
    }
    text
}

pub(super) async fn discard(runtime: &Runtime, id: &SessionId, json: bool) -> Result<()> {
    runtime.discard(id).await?;
    if json {
        return terminal::json(&json!({"discarded": true, "sessionId": id}));
    }
    terminal::note("discarded");
    Ok(())
}

/// Says on stderr why a check failed, and how to get at the turn's changes.
pub(super) fn conclude(turn: &TurnView) {
    let check = turn.receipt.as_ref().map(|receipt| &receipt["check"]).filter(|check| check["passed"] == false);
    if let Some(output) = check.and_then(|check| check["output"].as_str()).filter(|output| !output.is_empty()) {
        terminal::note(output);
    }
    if let Some(workspace) = turn.extra.get("workspace") {
        hint(&turn.session_id, workspace);
    }
}

/// Says what the `workspace` of a result holds, and what to do with it.
pub(super) fn hint(id: &SessionId, workspace: &serde_json::Value) {
    if workspace["files"] == 0 {
        return terminal::note("nothing was changed");
    }
    let size = wording::size(workspace).map_or_else(|| "its changes".to_owned(), |size| format!("{size},"));
    terminal::note(format!("{size} in a private copy"));
    for action in ["diff", "apply", "discard"] {
        terminal::note(format!("  callboard sessions {action} {id}"));
    }
}
