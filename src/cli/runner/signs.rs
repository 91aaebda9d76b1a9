//! What runners leave in the state folder: one log, and for each that lives a locked file named by its process id.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{
    Reason, Result, RunnerStatus,
    platform::files::{create_private_folder, private_file},
    store::state_dir,
};

/// A log of this size takes the place of the one before it, so the two hold at most about twice as much.
const LOG_BYTES: u64 = 1 << 20;

/// A runner's sign of life. The operating system releases the lock however the process ends.
pub(super) struct Alive {
    path: PathBuf,
    _lock: File,
}

impl Alive {
    pub fn announce() -> Result<Self> {
        let folder = folder()?;
        let announce = || {
            create_private_folder(&folder)?;
            // Held while the dead are cleared away, so that no file is seen between its creation and its locking.
            let tidying = private_file().create(true).truncate(false).open(folder.join("setup"))?;
            tidying.lock()?;
            signs(&folder).filter(|(path, _)| !is_held(path)).for_each(|(path, _)| drop(fs::remove_file(path)));
            let path = folder.join(std::process::id().to_string());
            let lock = private_file().create(true).truncate(false).open(&path)?;
            lock.lock()?;
            Ok(Self { path, _lock: lock })
        };
        announce().map_err(|error: io::Error| Reason::WriteFailed.error(format!("{}: {error}", folder.display())))
    }
}

impl Drop for Alive {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// This user's runners.
pub(in crate::cli) fn living() -> Vec<RunnerStatus> {
    let (Ok(folder), Ok(log)) = (folder(), log()) else { return Vec::new() };
    signs(&folder).filter(|(path, _)| is_held(path)).map(|(_, pid)| RunnerStatus::new(pid, log.clone())).collect()
}

pub(super) fn log() -> Result<PathBuf> {
    Ok(state_dir()?.join("runner.log"))
}

/// Where the next line goes. The file is opened for each, since any runner may have moved it aside.
pub(super) fn open_log() -> Box<dyn Write> {
    match log().map(|path| open_bounded(&path)) {
        Ok(Ok(file)) => Box::new(file),
        _ => Box::new(io::sink()),
    }
}

fn open_bounded(path: &Path) -> io::Result<File> {
    if fs::metadata(path).is_ok_and(|log| log.len() >= LOG_BYTES) {
        fs::rename(path, path.with_extension("log.old"))?;
    }
    private_file().create(true).append(true).open(path)
}

fn folder() -> Result<PathBuf> {
    Ok(state_dir()?.join("runners"))
}

fn signs(folder: &Path) -> impl Iterator<Item = (PathBuf, u32)> {
    let files = folder.read_dir().into_iter().flatten().flatten();
    files.filter_map(|file| Some((file.path(), file.file_name().to_str()?.parse().ok()?)))
}

fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_its_end_within_a_bound() {
        let folder = tempfile::tempdir().unwrap();
        let (path, line) = (folder.path().join("runner.log"), "x".repeat(100_000));
        (0..50).for_each(|number| write!(open_bounded(&path).unwrap(), "{line}{number}").unwrap());
        let sizes = folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert!(sizes.sum::<u64>() < 2 * LOG_BYTES + 200_100 && fs::read_to_string(path).unwrap().ends_with("49"));
    }
}
