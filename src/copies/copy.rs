//! A copy that exists, or did: what is in it now, and whether it can go.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::{
    create::init_own,
    home::{GIT, HIDDEN, Home, KEPT, Record, TIPS, TREE, absent_is_none},
    scan::Scan,
    trees::{Change, Trees},
};
use crate::{
    Result,
    git::{Git, fields},
};

pub(super) struct PrivateCopy {
    pub home: Home,
    pub record: Record,
}

impl PrivateCopy {
    pub fn is_released(&self) -> bool {
        self.record.last.is_some()
    }

    pub fn trees(&self) -> Trees {
        let folder = self.home.folder.join(if self.is_released() { KEPT } else { GIT });
        Trees { git: self.home.git().env_path("GIT_DIR", folder), scratch: self.home.scratch("") }
    }

    /// The same, with the user's objects in reach. What is written this way may lean on them, so it is not for keeping.
    pub fn trees_with_users(&self) -> Trees {
        let trees = self.trees();
        Trees { git: self.record.source.lend(trees.git), ..trees }
    }

    /// The place in the copy of a folder in the user's tree. It is made if need be, since git has no empty folders.
    pub async fn place_of(&self, folder: &Path) -> Result<PathBuf> {
        let (folder, source, tree) = (folder.to_owned(), self.record.source.clone(), self.home.folder.join(TREE));
        let making = move || {
            let within =
                dunce::canonicalize(&folder).ok().and_then(|it| Some(it.strip_prefix(&source.top).ok()?.to_owned()));
            let place: PathBuf = tree.join(within.unwrap_or(source.place)).components().collect();
            fs::create_dir_all(&place).map(|()| place)
        };
        self.home.blocking(making).await
    }

    /// The tree of the copy's files as they are.
    pub async fn now(&self) -> Result<String> {
        if let Some(last) = &self.record.last {
            return Ok(last.clone());
        }
        // Git works on an index under another name, so a kill leaves no `index.lock` in the next call's way.
        let (own, draft) = (self.home.folder.join(GIT), self.home.scratch("index"));
        let (index, scan) = (own.join("index"), Scan::new(self.trees().git, &self.home.folder.join(TREE), &draft));
        let (from, to) = (index.clone(), draft.clone());
        let borrowing = move || {
            if fs::hard_link(&from, &to).is_err() && absent_is_none(fs::copy(&from, &to))?.is_some() {
                fs::File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)?;
            }
            fs::read(own.join(HIDDEN))
        };
        let hidden = self.home.blocking(borrowing).await?;
        let hidden: BTreeSet<_> = fields(&hidden).collect();
        let agents = self.agents_git();
        let (updated, forced) = tokio::join!(
            scan.update(&self.home, &hidden),
            agents.run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]),
        );
        updated?;
        // An ignored file that the agent has added to git is meant. If it has broken its git, it has added none.
        let forced = forced.unwrap_or_default();
        scan.add(&self.home, fields(&forced).filter(|path| !hidden.contains(path)).map(<[u8]>::to_vec).collect())
            .await?;
        let now = scan.tree().await?;
        self.home.blocking(move || absent_is_none(fs::rename(draft, index))).await?;
        Ok(now)
    }

    pub async fn changes(&self, now: &str) -> Result<Vec<Change>> {
        self.trees().changes(&self.record.base, now).await
    }

    /// For commands that read no file's content, since the config is the agent's.
    fn agents_git(&self) -> Git {
        let tree = self.home.folder.join(TREE);
        self.home.git().in_folder(&tree).env_path("GIT_DIR", tree.join(".git")).env_path("GIT_WORK_TREE", &tree)
    }

    pub async fn has_unapplied(&self, now: &str) -> Result<bool> {
        let (trees, Record { base, applied, committed, unfinished, .. }) = (self.trees(), &self.record);
        let on_branches = trees.differences(base, committed).await?;
        let on_branches: BTreeSet<_> = on_branches.iter().map(|change| (&change.path, &change.new)).collect();
        let pending = trees.differences(applied, now).await?;
        let is_pending = pending.iter().any(|change| !on_branches.contains(&(&change.path, &change.new)));
        Ok(is_pending || unfinished.is_some() || self.has_work_aside(now == base).await?)
    }

    /// Whether the agent has left work that its files do not show: in a stash, or on a branch that it has left.
    /// If it is `idle` otherwise, commits that only the reflog knows count too. Beside real changes they are mostly
    /// the drafts of those.
    async fn has_work_aside(&self, idle: bool) -> Result<bool> {
        if !self.home.folder.join(TREE).join(".git").exists() {
            return Ok(false);
        }
        let (git, tips) = (self.agents_git(), self.home.folder.join(GIT).join(TIPS));
        let tips = self.home.blocking(move || fs::read(tips)).await?;
        let mut aside = vec!["rev-list", "-1", "--ignore-missing", "--all", "--stdin"];
        aside.extend(idle.then_some("--reflog"));
        let aside = git.feed(&aside, &[&tips[..], b"^HEAD\n"].concat()).await;
        Ok(!aside.is_ok_and(|commits| commits.is_empty()))
    }

    pub async fn release(mut self) -> Result<bool> {
        if !self.is_released() {
            let now = self.now().await?;
            if self.has_unapplied(&now).await? {
                return Ok(false);
            }
            self.keep_only_changes(now).await?;
            self.home.save(&self.record).await?;
        }
        self.home.remove_parts(&[TREE, GIT]).await?;
        Ok(true)
    }

    /// Cuts the record's trees down to the files that changed, and puts those in a git folder of their own. Diffs and
    /// merges come out as before, since the files that are left out are the same in all of them.
    async fn keep_only_changes(&mut self, now: String) -> Result<()> {
        let (trees, record) = (self.trees(), &mut self.record);
        let changes = trees.differences(&record.base, &now).await?;
        self.home.remove_parts(&[KEPT]).await?;
        if changes.is_empty() {
            record.last = Some(now);
            return Ok(());
        }
        let base = trees.edit(None, changes.iter().map(Change::backwards).collect()).await?;
        let last = trees.with(&base, &changes).await?;
        let applied = trees.with(&base, &trees.differences(&record.base, &record.applied).await?).await?;
        let folder = self.home.folder.join(KEPT);
        init_own(&self.home, &record.source, &folder).await?;
        let (pack, wanted) = (folder.join("objects/pack/pack"), format!("{base}\n{last}\n{applied}\n"));
        trees.git.feed(&["pack-objects", "-q", "--revs", &pack.to_string_lossy()], wanted.as_bytes()).await?;
        (record.committed, record.base, record.applied, record.last) = (base.clone(), base, applied, Some(last));
        Ok(())
    }
}
