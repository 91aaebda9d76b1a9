//! Makes a copy's changes one commit on a new branch of the user's repository.

use callboard_actors::workspace::ChangedFile;

use super::{
    copy::PrivateCopy,
    home::{Branch, digest},
    trees::{Change, listed, named, select},
};
use crate::{
    Error, Reason, Result,
    git::{self, fields, joined},
};

impl PrivateCopy {
    pub async fn commit(&mut self, paths: &[String], branch: &str, message: &str) -> Result<Vec<ChangedFile>> {
        let (users, name) = (self.record.source.git(&self.home.withheld), format!("refs/heads/{branch}"));
        let is_odd = branch.starts_with('-') || branch.contains('\0') || matches!(branch, "HEAD" | "@");
        if is_odd || !users.ask(&["check-ref-format", &name]).await?.yes {
            return Err(Error::invalid(format!("{branch:?} cannot be the name of a git branch")));
        }
        let changes = select(self.changes(&self.now().await?).await?, paths, |_| false)?;
        if changes.is_empty() {
            return Err(Error::invalid(format!("the session has no changes to put on the branch {branch:?}")));
        }
        let edits = changes.iter().flat_map(Change::forwards);
        let summary = digest(&joined(edits.map(|(path, new)| [new.mode.as_bytes(), new.id.as_bytes(), path].concat())));

        let taken = || Error::invalid(format!("the branch {branch:?} exists already; name a new one"));
        if users.ask(&["show-ref", "-q", "--verify", &name]).await?.yes {
            let made = self.record.branches.get(branch).filter(|made| made.changes == summary).ok_or_else(taken)?;
            // The user may have gone on from it.
            if !users.ask(&["merge-base", "--is-ancestor", &made.commit, &name]).await.is_ok_and(|it| it.yes) {
                return Err(taken());
            }
        } else if git::line(&users.ask(&["symbolic-ref", "-q", "HEAD"]).await?.output) == name {
            // It has no commit yet, and to give it one would move the user's HEAD.
            return Err(taken());
        } else {
            let commit = self.deliver(&changes, message).await?;
            // Saved first, so that a repeat after a kill knows the branch for its own.
            self.record.branches.insert(branch.to_owned(), Branch { commit: commit.clone(), changes: summary });
            self.home.save(&self.record).await?;
            // The empty value makes git refuse a branch that has appeared since.
            users.run(&["update-ref", "--no-deref", &name, &commit, ""]).await?;
        }
        self.record.committed = self.trees().with(&self.record.committed, &changes).await?;
        self.home.save(&self.record).await?;
        Ok(listed(&changes))
    }

    /// Makes the commit, and puts its objects into the user's repository.
    async fn deliver(&self, changes: &[Change], message: &str) -> Result<String> {
        let (trees, source, base) = (self.trees_with_users(), &self.record.source, &self.record.base);
        let (head, users) = (source.head.as_deref(), source.git(&self.home.withheld));
        self.refuse_filtered(changes).await?;
        let start = match head {
            Some(head) => trees.git.line(&["rev-parse", &format!("{head}^{{tree}}")]).await?,
            None => trees.edit(None, Vec::new()).await?,
        };
        // Seen from the base, the commit undoes the user's uncommitted edits, so a merge with it leaves them out.
        let tree = trees.merge(base, &start, &trees.with(base, changes).await?).await?.map_err(|files| {
            Reason::Conflict.error(format!(
                "no branch was made, because the changes to {} build on uncommitted work or lie in a submodule; leave \
                 those out with \"paths\", or apply without \"branch\"",
                named(&files)
            ))
        })?;
        let commit = trees.commit(&tree, head, message).await?;
        let range = head.map_or_else(|| format!("{commit}\n"), |head| format!("{commit}\n^{head}\n"));
        let pack = trees.git.feed(&["pack-objects", "-q", "--revs", "--stdout"], range.as_bytes()).await?;
        users.feed(&["unpack-objects", "-q"], &pack).await?;
        Ok(commit)
    }

    /// No filter is run, and a commit without one would hold what the filter is there to keep out, such as plain text.
    async fn refuse_filtered(&self, changes: &[Change]) -> Result<()> {
        let written = changes.iter().filter(|change| change.new.exists() && change.new.id != change.old.id);
        let (users, paths) = (self.record.source.git(&self.home.withheld), joined(written.map(|change| &change.path)));
        let attributes = users.feed(&["check-attr", "-z", "--stdin", "filter"], &paths).await?;
        let attributes: Vec<_> = fields(&attributes).collect();
        let filtered = attributes.chunks_exact(3).filter(|record| !matches!(record[2], b"unspecified" | b"unset"));
        let filtered: Vec<_> = filtered.map(|record| record[0].to_vec()).collect();
        if filtered.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "no branch was made, because a git filter such as LFS is set for {}, and Callboard runs none; leave those \
             out with \"paths\", or apply without \"branch\"",
            named(&filtered)
        )))
    }
}
