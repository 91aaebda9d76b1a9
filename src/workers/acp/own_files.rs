//! An agent's own settings files: the user's, and those of the repository that it works in.

use std::{
    fmt::Display,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;

use crate::{Error, Result, config::text, workers::Worker};

/// How many entries are looked at for one pattern. A link in a repository can lead anywhere.
const MAX_ENTRIES: usize = 10_000;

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
    /// Folders that it reads after those.
    pub last: &'static [Place],
}

pub(super) enum Place {
    InHome(&'static str),
    InVariable(&'static str),
}

/// The variables by which an agent is given settings beside those in its folders.
pub(super) struct Given {
    pub path: &'static str,
    pub text: &'static str,
    pub is_in: fn(&str) -> Result<bool>,
}

impl Given {
    /// As [`read`], where the variable that holds text stands for a path.
    pub fn judge(&self, worker: &Worker) -> impl Iterator<Item = Result<(PathBuf, bool)>> + use<> {
        let file = worker.variable(self.path).and_then(|path| read_one(worker.cwd.join(path), self.is_in).transpose());
        let text = worker.variable(self.text).map(|text| match (self.is_in)(&text) {
            Ok(allows) => Ok((self.text.into(), allows)),
            Err(error) => Err(fault(self.text.as_ref(), error)),
        });
        file.into_iter().chain(text)
    }
}

/// A kind of setting that lets an agent act unasked.
pub(super) struct Loophole {
    pub folders: Folders,
    /// Each a file's name, `FOLDER/*.EXTENSION`, or for any depth `FOLDER/**/*.EXTENSION`.
    pub files: &'static [&'static str],
    pub is_in: fn(&str) -> Result<bool>,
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
        let last = self.last.iter().filter_map(|place| match place {
            Place::InHome(name) => Some(home.as_ref()?.join(name)),
            Place::InVariable(variable) => Some(worker.cwd.join(named(variable)?)),
        });
        base.map(|base| base.join(self.user)).into_iter().chain(project).chain(last).collect()
    }
}

/// What `parse` makes of each of `files` that one of `folders` has. An error starts with the path that is at fault.
pub(super) fn read<T>(
    folders: &[PathBuf],
    files: &[&str],
    parse: fn(&str) -> Result<T>,
) -> impl Iterator<Item = Result<(PathBuf, T)>> {
    let paths = folders.iter().flat_map(move |folder| files.iter().flat_map(move |name| expand(folder, name)));
    paths.filter_map(move |path| path.and_then(|path| read_one(path, parse)).transpose())
}

fn read_one<T>(path: PathBuf, parse: fn(&str) -> Result<T>) -> Result<Option<(PathBuf, T)>> {
    match path.metadata() {
        Err(error) if is_absent(&error) => Ok(None),
        // Opening a pipe would block.
        Ok(metadata) if !metadata.is_file() => Err(fault(&path, "it is not an ordinary file")),
        _ => text::read(&path, parse).map(|parsed| Some((path, parsed))),
    }
}

fn expand(folder: &Path, name: &str) -> Vec<Result<PathBuf>> {
    let Some((inner, extension)) = name.split_once("/*.") else { return vec![Ok(folder.join(name))] };
    let (inner, depth) = inner.strip_suffix("/**").map_or((inner, Some(1)), |inner| (inner, None));
    let top = folder.join(inner);
    let mut walk = WalkBuilder::new(&top).standard_filters(false).follow_links(true).max_depth(depth).build();
    let fits = |path: &Path| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension)) && !path.is_dir();
    let found = walk.by_ref().take(MAX_ENTRIES).filter_map(|entry| match entry {
        Ok(entry) => fits(entry.path()).then(|| Ok(entry.into_path())),
        Err(error) => (!error.io_error().is_some_and(is_absent)).then(|| Err(fault(&top, error))),
    });
    let mut found: Vec<_> = found.collect();
    found.extend(walk.next().map(|_| Err(fault(&top, format!("it holds over {MAX_ENTRIES} files")))));
    found
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn fault(path: &Path, cause: impl Display) -> Error {
    Error::config(format!("{}: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last word of each file that is found, or the error, in a folder that has one file at `place`.
    fn found(place: &str, bytes: &[u8], pattern: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(place);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
        let (folders, files) = ([folder.path().join("gone"), folder.path().to_owned()], [pattern]);
        let words = read(&folders, &files, |text| Ok(text.rsplit(' ').next().unwrap().to_owned()));
        words.map(|read| read.map_or_else(|error| error.to_string(), |(_, word)| word)).collect()
    }

    #[test]
    fn a_file_is_read_whole_however_it_was_saved() {
        let wide: Vec<_> = "\u{feff}allow".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let long = " ".repeat(2 << 20) + "allow";
        for bytes in ["\u{feff}allow".as_bytes(), &wide, long.as_bytes()] {
            assert_eq!(found("a.json", bytes, "a.json"), ["allow"]);
        }
    }

    #[test]
    fn what_is_there_and_cannot_be_read_is_an_error() {
        assert!(found("a.json", b"Jos\xe9", "a.json")[0].contains("a.json: the file's encoding"));
        assert!(found("a.json/b", b"", "a.json")[0].contains("a.json: it is not an ordinary file"));
    }

    #[test]
    fn two_stars_reach_any_depth_and_hidden_folders() {
        assert_eq!(found("agent/.team/a.md", b"allow", "agent/**/*.md"), ["allow"]);
        assert_eq!(found("agent/a.md", b"allow", "agent/*.md"), ["allow"]);
        assert_eq!(found("agent/team/a.md", b"allow", "agent/*.md"), [""; 0]);
        assert_eq!(found("agent/a.txt", b"allow", "agent/**/*.md"), [""; 0]);
    }
}
