//! A session's folder: its name, its lock and its record.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::source::Source;
use crate::{
    Error, Reason, Result, SessionId,
    git::Git,
    platform::files::{create_private_folder, private_file, remove_folder},
};

pub(super) const TREE: &str = "tree";
pub(super) const GIT: &str = "git";
pub(super) const KEPT: &str = "kept";
pub(super) const RECORD: &str = "record.json";
/// In `GIT`: the ignored files that the copy began with.
pub(super) const HIDDEN: &str = "hidden";
/// In `GIT`: the commits that the clone's refs began at, as arguments that exclude them.
pub(super) const TIPS: &str = "tips";
/// In `GIT`: there once the clone borrows its objects from that folder.
pub(super) const LENT: &str = "lent";
const SCRATCH: &str = "scratch";
const LOCK: &str = "lock";

/// A wait for a file lock cannot be cancelled, so it is tried again and again.
const LOCK_RETRY: Duration = Duration::from_millis(15);

/// All that is known of a copy. The states of its files are ids of trees.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub session: SessionId,
    pub source: Source,
    /// The files that the agent was given.
    pub base: String,
    /// `base` with the changes that have gone into the user's tree.
    pub applied: String,
    /// `base` with the changes that have gone onto branches.
    pub committed: String,
    /// The files at the release, if there was one.
    pub last: Option<String>,
    pub unfinished: Option<Unfinished>,
    pub branches: BTreeMap<String, Branch>,
    /// The `paths` of earlier applies. One that undid a change matches none when it is repeated.
    pub named: BTreeSet<String>,
}

/// An apply that has begun to turn the user's files from one tree into another.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Unfinished {
    pub from: String,
    pub to: String,
}

/// A branch that an apply has made, or was about to.
#[derive(Serialize, Deserialize)]
pub(super) struct Branch {
    pub commit: String,
    /// A digest of the changes in it.
    pub changes: String,
}

/// A session's folder, locked against other calls in any process.
pub(super) struct Home {
    pub folder: PathBuf,
    pub withheld: Vec<String>,
    /// This call's alone, because the git of a call that was dropped lives for a moment more.
    scratch: PathBuf,
    lock: Arc<File>,
}

/// An id comes from a caller. One that might be a path, or equal another where case is ignored, gets a digest.
pub(super) fn folder(root: &Path, session: &SessionId) -> PathBuf {
    let id = session.to_string();
    let plain = (1..=64).contains(&id.len()) && id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    root.join(if plain { id } else { format!("_{}", digest(id.as_bytes())) })
}

pub(super) fn digest(bytes: &[u8]) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, bytes).to_string()
}

/// The sessions that have a record.
pub(super) async fn sessions(root: &Path) -> Result<Vec<SessionId>> {
    let root = root.to_owned();
    let listing = move || {
        let folders = absent_is_none(root.read_dir())?.into_iter().flatten().flatten();
        let folders: BTreeSet<_> = folders.map(|entry| entry.path()).collect();
        Ok(folders.iter().filter_map(|folder| Some(read_record(folder).ok()??.session)).collect())
    };
    blocking(listing).await
}

impl Home {
    pub async fn lock(folder: PathBuf, withheld: &[String]) -> Result<Self> {
        let lock = loop {
            let folder = folder.clone();
            match blocking(move || try_lock(&folder)).await? {
                Some(lock) => break Arc::new(lock),
                None => tokio::time::sleep(LOCK_RETRY).await,
            }
        };
        let scratch = folder.join(SCRATCH).join(Uuid::new_v4().simple().to_string());
        let home = Self { folder, withheld: withheld.to_vec(), scratch: scratch.clone(), lock };
        let all = home.folder.join(SCRATCH);
        home.blocking(move || {
            let _ = remove_folder(&all);
            create_private_folder(&scratch)
        })
        .await?;
        Ok(home)
    }

    /// Work on files goes on when its caller is dropped, so it holds the lock too.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let lock = self.lock.clone();
        blocking(move || {
            let _held = lock;
            work()
        })
        .await
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.join(name)
    }

    /// Where files wait on their way into the user's tree. A rename does not cross file systems, so it is in that tree.
    pub fn stage_in(&self, top: &Path) -> PathBuf {
        top.join(format!(".callboard-{}", self.folder.file_name().unwrap_or_default().display()))
    }

    /// Git with no repository yet, and no config from outside.
    pub fn git(&self) -> Git {
        Git::new(&self.folder, &self.withheld).apart()
    }

    /// The record, unless it tells of a copy that someone has deleted.
    pub async fn record(&self) -> Result<Option<Record>> {
        let folder = self.folder.clone();
        self.blocking(move || Ok(read_record(&folder)?.filter(|it| it.last.is_some() || folder.join(TREE).exists())))
            .await
    }

    pub async fn save(&self, record: &Record) -> Result<()> {
        let json = serde_json::to_vec(record).map_err(|error| Error::internal(error.to_string()))?;
        let (draft, path) = (self.scratch(RECORD), self.folder.join(RECORD));
        self.blocking(move || {
            let mut file = File::create(&draft)?;
            file.write_all(&json)?;
            file.sync_data()?;
            fs::rename(draft, path)
        })
        .await
    }

    pub async fn remove_parts(&self, parts: &'static [&'static str]) -> Result<()> {
        let folder = self.folder.clone();
        self.blocking(move || parts.iter().try_for_each(|part| remove_folder(&folder.join(part)))).await
    }

    /// Removes the record, and then what it tells of.
    pub async fn clear(&self) -> Result<()> {
        let record = self.folder.join(RECORD);
        self.blocking(move || absent_is_none(fs::remove_file(record))).await?;
        self.remove_parts(&[TREE, GIT, KEPT]).await
    }

    pub async fn remove(self) -> Result<()> {
        self.clear().await?;
        self.remove_parts(&[SCRATCH]).await?;
        let (folder, lock) = (self.folder.clone(), self.lock.clone());
        self.blocking(move || {
            let _ = fs::remove_file(folder.join(".gitignore"));
            fs::remove_file(folder.join(LOCK))?;
            // Whoever has this file open must not take it for the lock.
            lock.set_len(1)?;
            // The next call may have moved in already.
            let _ = fs::remove_dir(folder);
            Ok(())
        })
        .await
    }

    pub async fn bytes(&self) -> Result<u64> {
        let shared = [self.folder.join(GIT).join("objects"), self.folder.join(TREE).join(".git/objects")];
        let mut folders = vec![self.folder.clone()];
        self.blocking(move || {
            let mut bytes = 0;
            while let Some(folder) = folders.pop() {
                let in_objects = shared.iter().any(|objects| folder.starts_with(objects));
                for entry in folder.read_dir().into_iter().flatten().flatten() {
                    match entry.metadata() {
                        Ok(metadata) if metadata.is_dir() => folders.push(entry.path()),
                        // Two of the links to an object are the copy's own.
                        Ok(metadata) if in_objects && crate::platform::files::links(&metadata) > 2 => {}
                        Ok(metadata) => bytes += metadata.len(),
                        Err(_) => {}
                    }
                }
            }
            Ok(bytes)
        })
        .await
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // Only files, which are few. The folders of a creation that was dropped are left to the next call.
        for entry in self.scratch.read_dir().into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path());
        }
        let _ = fs::remove_dir(&self.scratch);
    }
}

fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    create_private_folder(folder)?;
    let Some(file) = absent_is_none(private_file().create(true).open(folder.join(LOCK)))? else { return Ok(None) };
    match file.try_lock() {
        Ok(()) => Ok((file.metadata()?.len() == 0).then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn read_record(folder: &Path) -> io::Result<Option<Record>> {
    let json = absent_is_none(fs::read(folder.join(RECORD)))?;
    Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?)
}

pub(super) fn absent_is_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| Reason::WriteFailed.error(format!("the workspace's files could not be used: {error}")))
}
