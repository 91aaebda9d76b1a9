//! Private copies of git repositories, one for each isolated session.
//!
//! ```text
//! <root>/<session>/
//! ├ tree/         the agent's clone, whose `.git` is the agent's to break
//! ├ git/          Callboard's own objects and index for the files in `tree`
//! ├ kept/         in place of both after a release: only the files that changed
//! ├ record.json   written last, so whatever is here without it is rubbish
//! ├ scratch/      what a call needs while it runs
//! └ lock
//! ```
//!
//! Every state of the files, the user's too, is read into a tree in `git/`. A diff compares two trees and an apply
//! merges three. The content of files is thus read and written only under a config that Callboard wrote.

mod apply;
mod branch;
mod copy;
mod create;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod home;
mod patch;
mod scan;
mod source;
mod swap;
mod trees;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use callboard_actors::{
    rules::Confinement,
    workspace::{ChangedFile, Copies},
};

use self::{copy::PrivateCopy, create::Recipe, home::Home, source::Source};
use crate::{Reason, Result, SessionId};

/// Keeps copies in a folder, which several processes may share.
pub struct GitCopies {
    root: PathBuf,
    recipe: Recipe,
    withheld: Vec<String>,
}

/// What one copy takes up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CopyUsage {
    /// Whose it is.
    pub session: SessionId,
    /// The size of its files, without the objects that it shares with the user's repository.
    pub bytes: u64,
    /// Whether it holds work that is nowhere else, or may.
    pub unapplied: bool,
}

impl GitCopies {
    /// A new copy gets the ignored files that match `include`, and then the commands in `setup` run in it. No child
    /// inherits the variables in `withheld`.
    pub fn new(root: PathBuf, include: Vec<String>, setup: Vec<Vec<String>>, withheld: Vec<String>) -> Self {
        Self { root: std::path::absolute(&root).unwrap_or(root), recipe: Recipe { include, setup }, withheld }
    }

    /// The copies that have not been released.
    pub async fn usage(&self) -> Result<Vec<CopyUsage>> {
        let mut all = Vec::new();
        for session in home::sessions(&self.root).await? {
            let Some(copy) = self.find(&session).await?.filter(|copy| !copy.is_released()) else { continue };
            let unapplied = async { copy.has_unapplied(&copy.now().await?).await }.await.unwrap_or(true);
            all.push(CopyUsage { session, bytes: copy.home.bytes().await?, unapplied });
        }
        Ok(all)
    }

    async fn find(&self, session: &SessionId) -> Result<Option<PrivateCopy>> {
        let folder = home::folder(&self.root, session);
        // Looking first makes no folder for a stranger's id, and does not wait for a setup that is running.
        if !folder.join(home::RECORD).exists() {
            return Ok(None);
        }
        let home = Home::lock(folder, &self.withheld).await?;
        Ok(home.record().await?.map(|record| PrivateCopy { home, record }))
    }

    async fn require(&self, session: &SessionId) -> Result<PrivateCopy> {
        let missing = || Reason::NoWorkspace.error(format!("session {session} has no workspace on this machine"));
        self.find(session).await?.ok_or_else(missing)
    }
}

#[async_trait]
impl Copies for GitCopies {
    fn root(&self) -> &Path {
        &self.root
    }

    fn objects(&self, session: &SessionId) -> PathBuf {
        home::folder(&self.root, session).join(home::GIT).join("objects")
    }

    fn path(&self, session: &SessionId) -> PathBuf {
        home::folder(&self.root, session).join(home::TREE)
    }

    async fn probe(&self, folder: &Path) -> Result<()> {
        Source::holding(folder, &self.withheld).await.map(drop)
    }

    async fn open_within(&self, session: &SessionId, folder: &Path, held: Option<&Confinement>) -> Result<PathBuf> {
        if let Some(copy) = self.find(session).await?.filter(|copy| !copy.is_released()) {
            create::borrow_objects(&copy.home, held).await?;
            return copy.place_of(folder).await;
        }
        let source = Source::holding(folder, &self.withheld).await?;
        let home = Home::lock(home::folder(&self.root, session), &self.withheld).await?;
        // Another process may have made it in the meantime.
        let record = match home.record().await?.filter(|record| record.last.is_none()) {
            Some(record) => record,
            None => self.recipe.create(&home, session, source, held).await?,
        };
        create::borrow_objects(&home, held).await?;
        PrivateCopy { home, record }.place_of(folder).await
    }

    async fn files(&self, session: &SessionId, paths: &[String]) -> Result<Option<Vec<ChangedFile>>> {
        let Some(copy) = self.find(session).await? else { return Ok(None) };
        let changes = copy.changes(&copy.now().await?).await?;
        Ok(Some(trees::listed(&trees::select(changes, paths, |_| false)?)))
    }

    async fn patch(&self, session: &SessionId, paths: &[String]) -> Result<String> {
        self.require(session).await?.patch(paths).await
    }

    async fn apply(
        &self,
        session: &SessionId,
        paths: &[String],
        branch: Option<&str>,
        message: &str,
    ) -> Result<Vec<ChangedFile>> {
        let mut copy = self.require(session).await?;
        match branch {
            Some(branch) => copy.commit(paths, branch, message).await,
            None => copy.apply(paths).await,
        }
    }

    async fn has_unapplied(&self, session: &SessionId) -> Result<bool> {
        match self.find(session).await?.filter(|copy| !copy.is_released()) {
            Some(copy) => copy.has_unapplied(&copy.now().await?).await,
            None => Ok(false),
        }
    }

    async fn release(&self, session: &SessionId) -> Result<bool> {
        let folder = home::folder(&self.root, session);
        if !folder.exists() {
            return Ok(true);
        }
        let home = Home::lock(folder, &self.withheld).await?;
        match home.record().await? {
            Some(record) => PrivateCopy { home, record }.release().await,
            None => home.remove().await.map(|()| true),
        }
    }

    async fn discard(&self, session: &SessionId) -> Result<()> {
        let folder = home::folder(&self.root, session);
        if !folder.exists() {
            return Ok(());
        }
        let home = Home::lock(folder, &self.withheld).await?;
        if let Ok(Some(record)) = home.record().await {
            let stage = home.stage_in(&record.source.top);
            let _ = home.blocking(move || crate::platform::files::remove_folder(&stage)).await;
        }
        home.remove().await
    }
}
