//! What callers ask of a session's changes, and get back. The serialized forms are those of the MCP tools.

use serde::{Deserialize, Serialize};

use super::ChangedFile;
use crate::SessionId;

/// Which of a session's changes to show.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DiffQuery {
    /// Files or folders, from the top of the repository. With none, all.
    pub paths: Vec<String>,
    /// A `nextCursor`, for the next page of the patch.
    pub cursor: Option<String>,
}

/// Which of a session's changes to apply, and where.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Apply {
    /// Files or folders, from the top of the repository. With none, all.
    pub paths: Vec<String>,
    /// A new branch to commit them on, in place of the working tree.
    pub branch: Option<String>,
}

/// What an isolated session has changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diff {
    /// The session.
    pub session_id: SessionId,
    /// The files. Where there are pages, only the first has them.
    pub files: Vec<ChangedFile>,
    /// How many more files there are than a page lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_files: Option<usize>,
    /// A patch for `git apply`, or one page of it.
    pub text: String,
    /// Where the next page starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// The call to make next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}
