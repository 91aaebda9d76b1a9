//! Merges a copy's changes into the user's working tree.
//!
//! The merge is made among trees, so a clash is known before any file is touched. Its base is what was applied last,
//! which lets a later turn build on an earlier one, or undo it.

use std::{collections::BTreeSet, fs};

use callboard_actors::workspace::ChangedFile;

use super::{
    copy::PrivateCopy,
    home::{Record, Unfinished},
    scan::Scan,
    swap,
    trees::{Change, Name, Trees, listed, named, select},
};
use crate::{
    Error, Reason, Result,
    git::joined,
    platform::files::{create_private_folder, remove_folder},
};

impl PrivateCopy {
    pub async fn apply(&mut self, paths: &[String]) -> Result<Vec<ChangedFile>> {
        self.forget_reverted().await?;
        let (trees, now) = (self.trees(), self.now().await?);
        let (changes, mut pending) = tokio::try_join!(self.changes(&now), trees.changes(&self.record.applied, &now))?;
        let undoes =
            |path: &str| self.record.named.contains(path) || pending.iter().any(|change| change.is_under(path));
        let changes = select(changes, paths, undoes)?;
        let chosen: BTreeSet<_> = changes.iter().flat_map(Change::paths).collect();
        pending.retain(|change| {
            paths.is_empty()
                || paths.iter().any(|path| change.is_under(path))
                || change.paths().any(|path| chosen.contains(path))
        });
        if pending.is_empty() && self.record.unfinished.is_none() {
            return Ok(listed(&changes));
        }
        let wanted = if paths.is_empty() { now } else { trees.with(&self.record.applied, &pending).await? };
        self.merge_in(&wanted, &pending).await?;
        (self.record.applied, self.record.unfinished) = (wanted, None);
        self.record.named.extend(paths.iter().cloned());
        self.home.save(&self.record).await?;
        Ok(listed(&changes))
    }

    /// A file that the user has put back as it was, say by a checkout, no longer counts as applied. Otherwise a repeat
    /// would report it and write nothing.
    async fn forget_reverted(&mut self) -> Result<()> {
        let (trees, Record { source, base, applied, unfinished, .. }) = (self.trees_with_users(), &self.record);
        let mut earlier = trees.differences(base, applied).await?;
        if earlier.is_empty() || unfinished.is_some() {
            return Ok(());
        }
        let touched = earlier.iter().map(|change| change.path.clone()).collect();
        let present = Scan::of_user(&self.home, trees.git.clone(), source, touched).await?.0.tree().await?;
        let differing = trees.differences(base, &present).await?;
        let differing: BTreeSet<_> = differing.iter().map(|change| &change.path).collect();
        earlier.retain(|change| !differing.contains(&change.path));
        self.record.applied = self.trees().edit(Some(applied), earlier.iter().map(Change::backwards).collect()).await?;
        Ok(())
    }

    async fn merge_in(&mut self, wanted: &str, pending: &[Change]) -> Result<()> {
        let (trees, source) = (self.trees_with_users(), &self.record.source);
        let stage = self.home.stage_in(&source.top);
        let stale = stage.clone();
        self.home.blocking(move || remove_folder(&stale)).await?;
        let begun = match &self.record.unfinished {
            Some(Unfinished { from, to }) => trees.differences(from, to).await?,
            None => Vec::new(),
        };
        let touched = pending.iter().chain(&begun).flat_map(Change::paths).cloned().collect();
        let present = Scan::of_user(&self.home, trees.git.clone(), source, touched).await?.0.tree().await?;
        let users = self.without_begun(&trees, &present, &begun).await?;
        let merged = trees.merge(&self.record.applied, &users, wanted).await?.map_err(|files| clash(&files))?;

        let (top, writes) = (source.top.clone(), trees.differences(&present, &merged).await?);
        let (top, writes, obstacles) = {
            let looking = move || swap::obstacles(&top, &writes).map(|obstacles| (top, writes, obstacles));
            self.home.blocking(looking).await?
        };
        if !obstacles.is_empty() {
            return Err(clash(&obstacles));
        }
        let earlier = self.record.unfinished.replace(Unfinished { from: users, to: merged.clone() });
        self.home.save(&self.record).await?;
        let written = async {
            let folder = stage.clone();
            self.home
                .blocking(move || create_private_folder(&folder).and(fs::write(folder.join(".gitignore"), "*\n")))
                .await?;
            // Git writes the files, so that they get the line ends which the user's settings ask for.
            let git = trees.indexed(Some(&merged)).await?.in_folder(&top).env_path("GIT_WORK_TREE", &top);
            let prefix = format!("--prefix={}/", stage.join(swap::NEW).display());
            let files = joined(writes.iter().filter(|write| write.new.exists()).map(|write| &write.path));
            git.feed(&["checkout-index", &prefix, "-z", "--stdin"], &files).await?;
            let stage = stage.clone();
            self.home.blocking(move || Ok(swap::all(&top, &stage, &writes))).await
        };
        let written = written.await;
        let _ = self.home.blocking(move || remove_folder(&stage)).await;
        let error = match written {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(swap::Failure { cause, undone: false })) => {
                return Err(Reason::WriteFailed.error(format!("{cause}; some files were written, so apply again")));
            }
            Ok(Err(swap::Failure { cause, .. })) => Reason::WriteFailed.error(format!("{cause}; nothing was applied")),
            Err(error) => error,
        };
        self.record.unfinished = earlier;
        self.home.save(&self.record).await?;
        Err(error)
    }

    /// The user's files without what an apply wrote before it was killed, which is not the user's own work.
    async fn without_begun(&self, trees: &Trees, present: &str, begun: &[Change]) -> Result<String> {
        let Some(Unfinished { to, .. }) = &self.record.unfinished else { return Ok(present.to_owned()) };
        let unwritten = trees.differences(to, present).await?;
        let unwritten: BTreeSet<_> = unwritten.iter().map(|change| &change.path).collect();
        let written = begun.iter().filter(|write| !unwritten.contains(&write.path));
        trees.edit(Some(present), written.map(Change::backwards).collect()).await
    }
}

fn clash(files: &[Name]) -> Error {
    Reason::Conflict.error(format!(
        "nothing was applied, because the changes clash with the working tree in {}; leave those out with \"paths\", or \
         apply to a \"branch\" and merge that",
        named(files)
    ))
}
