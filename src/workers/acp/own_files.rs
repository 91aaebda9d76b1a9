//! An agent's own settings files: the user's, and those of the repository that it works in.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use crate::workers::Worker;

/// How much of a file is read. A repository can hold anything under these names.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Where an agent keeps its settings.
pub(super) struct Folders {
    /// Names a folder to use in place of `base`.
    pub variable: &'static str,
    /// A folder in the home folder.
    pub base: &'static str,
    /// The user's settings, in that folder.
    pub user: &'static str,
    /// A project's settings, in the working folder or any above it in the repository.
    pub project: &'static [&'static str],
}

/// A kind of setting that lets an agent act unasked.
pub(super) struct Loophole {
    /// Each a file's name, or `FOLDER/*.EXTENSION`.
    pub files: &'static [&'static str],
    pub is_in: fn(&str) -> bool,
}

impl Folders {
    /// The folders that count for work in `cwd`, from the weakest to the strongest.
    pub fn list(&self, worker: &Worker, cwd: &Path) -> Vec<PathBuf> {
        let named = |variable: &str| worker.variable(variable).map(PathBuf::from);
        let home = named("HOME").or_else(std::env::home_dir);
        let base = named(self.variable).or_else(|| Some(home.as_ref()?.join(self.base)));
        let mut above = Vec::new();
        for folder in cwd.ancestors() {
            above.push(folder);
            if folder.join(".git").exists() {
                break;
            }
        }
        let project = above.into_iter().rev().flat_map(|folder| self.project.iter().map(|name| folder.join(name)));
        base.map(|base| base.join(self.user)).into_iter().chain(project).collect()
    }
}

/// The path and text of each of `files` that one of `folders` has.
pub(super) fn read<'a>(folders: &'a [PathBuf], files: &'a [&str]) -> impl Iterator<Item = (PathBuf, String)> + 'a {
    let paths = folders.iter().flat_map(|folder| files.iter().flat_map(|name| expand(folder, name)));
    // Opening a pipe would block.
    paths.filter(|path| path.is_file()).filter_map(|path| {
        let mut bytes = Vec::new();
        fs::File::open(&path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        Some((path, String::from_utf8_lossy(&bytes).into_owned()))
    })
}

fn expand(folder: &Path, name: &str) -> Vec<PathBuf> {
    let Some((inner, extension)) = name.split_once("/*.") else { return vec![folder.join(name)] };
    let paths = fs::read_dir(folder.join(inner)).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}
