//! Which processes on this file are alive. Each holds an OS lock on a file of its own, which the kernel releases
//! however the process ends, so nobody waits for a lease. The file's length is the newest format that the process
//! knows, which takes no room on a full disk; those of format 1 leave it empty.

use std::{
    fs::File,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use callboard_actors::NodeId;

use crate::platform::files::{create_private_folder, private_file};

/// The folder of lock files beside a database.
pub(super) struct Nodes(PathBuf);

/// This process's sign of life.
pub(super) struct Alive {
    path: PathBuf,
    _lock: File,
}

impl Drop for Alive {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Nodes {
    pub fn beside(database: &Path) -> Self {
        let mut folder = database.as_os_str().to_owned();
        folder.push("-nodes");
        Self(folder.into())
    }

    /// Creates the folders, and waits until no other process is setting the store up. The lock lasts as long as the file.
    pub fn lock_setup(&self) -> io::Result<File> {
        create_private_folder(&self.0)?;
        let file = private_file().create(true).truncate(false).open(self.0.join("setup"))?;
        file.lock()?;
        Ok(file)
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
        Ok(Alive { path, _lock: lock })
    }

    /// The newest format that every living process knows, if any lives.
    pub fn common_format(&self) -> io::Result<Option<usize>> {
        let living = self.files()?.into_iter().filter(|path| is_held(path));
        Ok(living.filter_map(|path| path.metadata().ok()).map(|file| file.len().max(1) as usize).min())
    }

    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = std::fs::read_dir(&self.0)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|path| path.extension().is_some_and(|extension| extension == "lock"));
        Ok(files)
    }

    pub fn is_alive(&self, node: &NodeId) -> bool {
        is_held(&self.file(node))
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
