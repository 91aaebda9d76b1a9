//! Moves staged files into the user's tree: each in one step, and all of them or none.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::trees::{Change, Name};
use crate::platform::files::{copy_as_it_is, path_from};

/// The folder in the stage that has the files to move.
pub(super) const NEW: &str = "new";

pub(super) struct Failure {
    pub cause: String,
    /// Whether the tree is as it was.
    pub undone: bool,
}

/// The writes that would destroy something which the merge did not see, such as an ignored file, or would go through a
/// link or into `.git`.
pub(super) fn obstacles(top: &Path, writes: &[Change]) -> io::Result<Vec<Name>> {
    let removed = writes.iter().filter(|write| !write.new.exists());
    let removed: BTreeSet<_> = removed.map(|write| top.join(path_from(&write.path))).collect();
    let mut obstacles = Vec::new();
    for write in writes {
        let path = path_from(&write.path);
        let in_git = path.iter().any(|part| part.eq_ignore_ascii_case(".git") || part == "..");
        if in_git || is_blocked(top, &path, write.old.exists(), &removed)? {
            obstacles.push(write.path.clone());
        }
    }
    Ok(obstacles)
}

fn is_blocked(top: &Path, path: &Path, expected: bool, removed: &BTreeSet<PathBuf>) -> io::Result<bool> {
    let (mut place, whole) = (top.to_owned(), top.join(path));
    for part in path {
        place.push(part);
        let Ok(metadata) = place.symlink_metadata() else { return Ok(false) };
        if !metadata.is_dir() {
            // Where case is ignored, a file whose name changes only in case seems to be in its own way.
            let goes = || removed.iter().any(|gone| gone.as_os_str().eq_ignore_ascii_case(&place));
            return Ok(!(expected && place == whole || removed.contains(&place) || goes() && !is_listed(&place)));
        }
    }
    // A folder gives way to a file only if all that is in it goes.
    let mut folders = vec![whole];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if !removed.contains(&entry.path()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether its folder has a file of exactly this name.
fn is_listed(path: &Path) -> bool {
    path.with_file_name("").read_dir().into_iter().flatten().flatten().any(|entry| entry.path() == path)
}

pub(super) fn all(top: &Path, stage: &Path, writes: &[Change]) -> Result<(), Failure> {
    let (set, removed): (Vec<_>, Vec<_>) = writes.iter().partition(|write| write.new.exists());
    let mut done: Vec<(PathBuf, Option<PathBuf>)> = Vec::new();
    // Removals go first, since a file may give way to a folder of its name.
    for write in removed.iter().chain(&set) {
        let (path, backup) = (path_from(&write.path), stage.join(done.len().to_string()));
        let place = top.join(&path);
        if let Err(error) = swap(write, &stage.join(NEW).join(&path), &place, &backup) {
            let undone = done.iter().rev().filter(|(place, backup)| undo(top, place, backup.as_deref()).is_err());
            return Err(Failure {
                undone: undone.count() == 0,
                cause: format!("{path:?} could not be written: {error}"),
            });
        }
        done.push((place, write.old.exists().then_some(backup)));
    }
    removed.iter().for_each(|write| prune(top, &top.join(path_from(&write.path))));
    Ok(())
}

fn swap(write: &Change, new: &Path, place: &Path, backup: &Path) -> io::Result<()> {
    if !write.new.exists() {
        return fs::rename(place, backup);
    }
    if write.old.exists() {
        // The old file stays in its place until the new one takes it.
        fs::hard_link(place, backup).or_else(|_| copy_as_it_is(place, backup))?;
        let old = place.symlink_metadata()?;
        // Git knows only whether a file is executable, and a private one is to stay private.
        if write.old.mode == write.new.mode && old.is_file() && !new.is_symlink() {
            fs::set_permissions(new, old.permissions())?;
        }
    }
    put(new, place)
}

fn put(file: &Path, place: &Path) -> io::Result<()> {
    if place.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        remove_empty(place)?;
    }
    fs::create_dir_all(place.with_file_name(""))?;
    fs::rename(file, place)
}

fn undo(top: &Path, place: &Path, backup: Option<&Path>) -> io::Result<()> {
    match backup {
        Some(backup) => put(backup, place),
        None => fs::remove_file(place).map(|()| prune(top, place)),
    }
}

/// Removes a folder that holds nothing but such folders.
fn remove_empty(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove_empty(&entry.path())?;
    }
    fs::remove_dir(folder)
}

/// Removes the folders that a file has left empty, as git does.
fn prune(top: &Path, file: &Path) {
    let folders = || file.ancestors().skip(1).take_while(|folder| *folder != top);
    // A link may have taken the place of one of them.
    if !folders().any(Path::is_symlink) {
        let _ = folders().try_for_each(fs::remove_dir);
    }
}
