//! Private copies of a repository, as far as the runtime knows them. The `callboard` crate makes them with git.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::Serialize;

use crate::{Result, SessionId, rules::Confinement};

/// Keeps one copy for each isolated session. Every process on a machine sees the same ones, and any call may be dropped
/// or killed half-way.
#[async_trait]
pub trait Copies: Send + Sync + 'static {
    /// The folder that holds them all.
    fn root(&self) -> &Path;

    /// The git objects that a sandboxed session's copy borrows, and must not change.
    fn objects(&self, session: &SessionId) -> PathBuf;

    /// The top of the session's copy, whether or not it is there yet.
    fn path(&self, session: &SessionId) -> PathBuf;

    /// Fails unless `folder` is in a repository that can be copied.
    async fn probe(&self, folder: &Path) -> Result<()>;

    /// Makes the session's copy of the repository that holds `folder` and sets it up, unless that has been done. Gives
    /// the place of `folder` in it.
    async fn open(&self, session: &SessionId, folder: &Path) -> Result<PathBuf> {
        self.open_within(session, folder, None).await
    }

    /// As [`Copies::open`], where `confinement` holds the set-up commands.
    async fn open_within(
        &self,
        session: &SessionId,
        folder: &Path,
        confinement: Option<&Confinement>,
    ) -> Result<PathBuf>;

    /// The files under `paths`, or all, that differ from what the copy began with. A session with no copy is `None`.
    async fn files(&self, session: &SessionId, paths: &[String]) -> Result<Option<Vec<ChangedFile>>>;

    /// Those changes as a patch for `git apply`.
    async fn patch(&self, session: &SessionId, paths: &[String]) -> Result<String>;

    /// Merges those changes into the user's tree, or commits them on a new `branch` with `message`. It does all or
    /// nothing, and a repeat gives the same answer.
    async fn apply(
        &self,
        session: &SessionId,
        paths: &[String],
        branch: Option<&str>,
        message: &str,
    ) -> Result<Vec<ChangedFile>>;

    /// Whether the copy holds work that was not applied.
    async fn has_unapplied(&self, session: &SessionId) -> Result<bool>;

    /// Removes the copy unless it has changes that were not applied, and says whether it is gone. The other methods
    /// then still answer as they did.
    async fn release(&self, session: &SessionId) -> Result<bool>;

    /// Removes the copy and all that is known of it.
    async fn discard(&self, session: &SessionId) -> Result<()>;
}

/// A file that is not as it was when the copy was made.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// From the top of the repository.
    pub path: String,
    /// `added`, `modified`, `deleted` or `renamed`.
    pub change: String,
    /// Its earlier path, if it was renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Lines added. A binary file has none.
    pub additions: u64,
    /// Lines removed.
    pub deletions: u64,
}

impl ChangedFile {
    #[doc(hidden)]
    pub fn new(path: String, change: &str, from: Option<String>, (additions, deletions): (u64, u64)) -> Self {
        Self { path, change: change.to_owned(), from, additions, deletions }
    }
}
