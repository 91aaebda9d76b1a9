//! Reads a folder of files into a tree.
//!
//! Git takes a folder with a `.git` in it for one opaque entry, which would hide every edit there. Here the files of a
//! submodule or an inner clone are files like any other.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    home::Home,
    source::Source,
    trees::{Name, is_under},
};
use crate::{
    Reason, Result,
    git::{Git, fields, joined},
    platform::files::path_from,
};

/// How many repositories may lie inside one another.
const MAX_NESTING: usize = 16;

/// A folder, and an index of Callboard's own for it.
pub(super) struct Scan {
    pub git: Git,
    top: PathBuf,
}

/// What the user's index has, but a tree of the user's files has not.
#[derive(Default)]
pub(super) struct LeftOut {
    pub submodules: Vec<Name>,
    /// The files outside a sparse checkout.
    pub sparse: Vec<Name>,
}

impl Scan {
    pub fn new(own: Git, top: &Path, index: &Path) -> Self {
        // With the index its own, `git status` may save what it learns.
        let git = own.env_path("GIT_WORK_TREE", top).env_path("GIT_INDEX_FILE", index).env("GIT_OPTIONAL_LOCKS", "1");
        Self { git: git.in_folder(top), top: top.to_owned() }
    }

    /// Reads the user's files as they are now, and those in `also` even if they are ignored.
    pub async fn of_user(home: &Home, own: Git, source: &Source, also: Vec<Name>) -> Result<(Self, LeftOut)> {
        let (index, copied) = (home.scratch("users-index"), source.clone());
        let scan = Self::new(own, &source.top, &index);
        home.blocking(move || copied.copy_index(&index)).await?;
        // For a file with a filter, such as LFS or git-crypt, the index has the stored form and not what the user sees.
        let (entries, filtered) = tokio::try_join!(
            scan.git.run(&["ls-files", "-z", "--stage", "-v"]),
            scan.git.run(&["ls-files", "-z", "--", ":(exclude,attr:!filter)"]),
        )?;
        let (mut left_out, mut doubtful) = (LeftOut::default(), Vec::from_iter(fields(&filtered).map(<[u8]>::to_vec)));
        for entry in fields(&entries) {
            let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { continue };
            let (tag, is_submodule, path) = (entry[0], entry[2..].starts_with(b"160000"), &entry[tab + 1..]);
            if is_submodule {
                left_out.submodules.push(path.to_vec());
            } else if tag.eq_ignore_ascii_case(&b'S') && !is_file(&source.top, path) {
                left_out.sparse.push(path.to_vec());
            }
            // Any other tag marks a conflict, or a file that git was told not to look at.
            if is_submodule || tag != b'H' {
                doubtful.push(path.to_vec());
            }
        }
        scan.remove(&doubtful).await?;
        if !left_out.submodules.is_empty() {
            // The ignore rules above a submodule do not hold for the files that it tracks.
            let tracked = source.git(&home.withheld).run(&["ls-files", "-z", "--recurse-submodules"]).await?;
            let inner = fields(&tracked).filter(|path| left_out.submodules.iter().any(|top| is_under(path, top)));
            doubtful.extend(inner.map(<[u8]>::to_vec));
        }
        scan.add(home, doubtful.into_iter().chain(also).collect()).await?;
        scan.update(home, &BTreeSet::new()).await?;
        Ok((scan, left_out))
    }

    /// Brings the index up to date with every file that is neither ignored nor `hidden`.
    pub async fn update(&self, home: &Home, hidden: &BTreeSet<&[u8]>) -> Result<()> {
        for _ in 0..MAX_NESTING {
            let status = ["status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty"];
            let status = self.git.run(&status).await?;
            let (mut gone, mut written, mut inner) = (Vec::new(), Vec::new(), Vec::new());
            for entry in fields(&status) {
                match entry {
                    [_, b' ', ..] => {}
                    [b'?', _, _, folder @ .., b'/'] => inner.push(folder),
                    [b'?', _, _, path @ ..] if hidden.contains(path) => {}
                    [_, b'T', _, path @ ..] if !is_file(&self.top, path) => {
                        gone.push(path.to_vec());
                        inner.push(path);
                    }
                    [_, b'D', _, path @ ..] => {
                        gone.push(path.to_vec());
                        // Git does not list a repository that has taken the place of a file.
                        let is_stand_in = path.ends_with(STAND_IN);
                        inner.extend(
                            (!is_stand_in && self.top.join(path_from(path)).join(".git").exists()).then_some(path),
                        );
                    }
                    [_, _, _, path @ ..] => written.push(path.to_vec()),
                    _ => {}
                }
            }
            self.remove(&gone).await?;
            self.add(home, written).await?;
            inner.retain(|folder| !self.top.join(path_from(folder)).is_symlink());
            if inner.is_empty() {
                return Ok(());
            }
            self.enter(&inner).await?;
        }
        Err(Reason::GitFailed.error(format!("{} has repositories more than {MAX_NESTING} deep", self.top.display())))
    }

    /// Git looks into any folder that has an entry in the index. The next round finds this one gone, and removes it.
    async fn enter(&self, folders: &[&[u8]]) -> Result<()> {
        let empty = self.git.line(&["hash-object", "-w", "--stdin"]).await?;
        let entries = folders.iter().map(|folder| [format!("100644 {empty}\t").as_bytes(), folder, STAND_IN].concat());
        self.git.feed(&["update-index", "-z", "--index-info"], &joined(entries)).await.map(drop)
    }

    /// Adds those of `paths` that are files or links.
    pub async fn add(&self, home: &Home, mut paths: Vec<Name>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let top = self.top.clone();
        let present = move || {
            paths.retain(|path| is_file(&top, path));
            Ok(joined(paths))
        };
        let paths = home.blocking(present).await?;
        self.git.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &paths).await.map(drop)
    }

    async fn remove(&self, paths: &[Name]) -> Result<()> {
        if !paths.is_empty() {
            self.git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &joined(paths)).await?;
        }
        Ok(())
    }

    pub async fn tree(&self) -> Result<String> {
        // Without the option, git looks up every file's object.
        self.git.line(&["write-tree", "--missing-ok"]).await
    }
}

const STAND_IN: &[u8] = b"/.callboard-stand-in";

/// Whether `path` is a file or a link, with no link on the way to it.
fn is_file(top: &Path, path: &[u8]) -> bool {
    let path = path_from(path);
    top.join(&path).symlink_metadata().is_ok_and(|metadata| metadata.is_file() || metadata.is_symlink())
        && !path.ancestors().skip(1).any(|folder| folder != Path::new("") && top.join(folder).is_symlink())
}
