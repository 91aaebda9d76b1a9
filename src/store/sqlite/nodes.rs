//! Which processes on this file are alive. Each holds an OS lock on a file of its own, which the kernel releases
//! however the process ends, so only a frozen one is waited for. The file's length is the newest format that the process
//! knows, which takes no room on a full disk; those of format 1 leave it empty.

use std::{
    fs::{File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::SystemTime,
};

use callboard_actors::NodeId;

use super::{
    fault::{Fault, Outcome},
    patience,
};
use crate::{
    platform::files::{create_private_folder, private_file},
    store::reserve::Reserve,
};

/// The folder of lock files beside a database.
pub(super) struct Nodes(PathBuf);

/// This process's sign of life.
pub(super) struct Alive {
    path: PathBuf,
    lock: File,
}

impl Alive {
    pub fn beat(&self, now: SystemTime) {
        // On a disk that refuses even this, the others cannot write either.
        let _ = self.lock.set_modified(now);
    }

    pub fn is_there(&self) -> bool {
        self.path.try_exists().unwrap_or(true)
    }
}

impl Drop for Alive {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Nodes {
    pub fn beside(database: &Path) -> Self {
        Self(super::beside(database, "-nodes"))
    }

    pub fn setup_file(&self) -> PathBuf {
        self.0.join("setup")
    }

    pub fn reserve(&self) -> Reserve {
        Reserve(self.0.join("reserve"))
    }

    /// Creates the folders, and keeps other processes from setting the store up. The lock lasts as long as the file.
    pub fn lock_setup(&self) -> Outcome<File> {
        create_private_folder(&self.0)?;
        let file = private_file().create(true).truncate(false).open(self.setup_file())?;
        for _ in 0..patience::TRIES {
            match file.try_lock() {
                // Those who wait see by its time that the lock changes hands.
                Ok(()) => return Ok(file.set_modified(SystemTime::now()).map(|()| file)?),
                Err(TryLockError::WouldBlock) => patience::pause(),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        Err(Fault::Held)
    }

    /// Announces `node`, and clears away the files of dead ones. The caller holds the set-up lock, so no file is
    /// seen between its creation and its locking.
    pub fn join(&self, node: &NodeId, format: usize) -> io::Result<Alive> {
        for path in self.files()?.into_iter().filter(|path| !is_held(path)) {
            let _ = std::fs::remove_file(path);
        }
        let path = self.file(node);
        let lock = private_file().create_new(true).open(&path)?;
        lock.lock()?;
        lock.set_len(format as u64)?;
        Ok(Alive { path, lock })
    }

    /// The newest format that every living process knows, if any lives.
    pub fn common_format(&self) -> io::Result<Option<usize>> {
        let living = self.files()?.into_iter().filter(|path| is_held(path));
        Ok(living.filter_map(|path| path.metadata().ok()).map(|file| file.len().max(1) as usize).min())
    }

    /// How many processes live.
    pub fn living(&self) -> io::Result<usize> {
        Ok(self.files()?.iter().filter(|path| is_held(path)).count())
    }

    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = std::fs::read_dir(&self.0)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|path| path.extension().is_some_and(|extension| extension == "lock"));
        Ok(files)
    }

    /// Whether the process of `node` exists, and has not `lapsed` since its last beat.
    pub fn is_alive(&self, node: &NodeId, lapsed: impl Fn(SystemTime) -> bool) -> bool {
        let path = self.file(node);
        is_held(&path) && !last_beat(&path).is_some_and(lapsed)
    }

    /// How many processes exist and have `lapsed`.
    pub fn frozen(&self, lapsed: impl Fn(SystemTime) -> bool) -> usize {
        self.files().into_iter().flatten().filter(|path| last_beat(path).is_some_and(&lapsed) && is_held(path)).count()
    }

    fn file(&self, node: &NodeId) -> PathBuf {
        self.0.join(format!("{node}.lock"))
    }
}

/// When in doubt, the process is taken to be alive: its turns are not interrupted because we ran out of descriptors.
fn is_held(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

/// A process of format 1 has no pulse.
fn last_beat(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|file| file.len() > 1)?.modified().ok()
}
