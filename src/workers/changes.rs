//! Which files of a git work tree a turn changed. An agent's own account misses what its shell commands did.
//!
//! Git says which files differ from the last commit, before and after. Those that differed before are compared by
//! content. Nothing in the repository is written.

use std::{
    collections::BTreeMap,
    fs::File,
    hash::{DefaultHasher, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use callboard_actors::worker::{Change, Disk, FileChange, Snapshot};

const GIT_DEADLINE: Duration = Duration::from_secs(10);
/// How much is read to compare files by content. The rest are compared by size and time.
const HASHED_BYTES: u64 = 32 << 20;
const PATHS_PER_CALL: usize = 100;

pub(super) struct Git;

struct Before {
    root: PathBuf,
    head: Option<String>,
    dirty: BTreeMap<String, Print>,
}

#[derive(Clone, Copy, PartialEq)]
enum Print {
    Missing,
    Content(u64),
    Stamp(u64, Option<SystemTime>),
}

struct Status {
    head: Option<String>,
    /// Each path that differs from the head, and whether the head has it.
    dirty: BTreeMap<String, bool>,
}

#[async_trait]
impl Disk for Git {
    async fn snapshot(&self, cwd: &Path) -> io::Result<Option<Arc<dyn Snapshot>>> {
        let Some(root) = cwd.ancestors().find(|folder| folder.join(".git").exists()) else { return Ok(None) };
        let Status { head, dirty } = status(root).await?;
        let root = root.to_owned();
        let snapshot = tokio::task::spawn_blocking(move || {
            let mut budget = HASHED_BYTES;
            let dirty = dirty.into_keys().map(|path| (Print::of(&root.join(&path), &mut budget), path));
            let dirty = dirty.map(|(print, path)| (path, print)).collect();
            Before { root, head, dirty }
        });
        Ok(Some(Arc::new(snapshot.await?)))
    }
}

#[async_trait]
impl Snapshot for Before {
    async fn changes(self: Arc<Self>) -> io::Result<Vec<FileChange>> {
        let Status { head, dirty: mut suspects } = status(&self.root).await?;
        if let Some(new) = head.as_ref().filter(|_| head != self.head) {
            suspects.extend(committed(&self.root, self.head.as_deref(), new).await?);
        }
        Ok(tokio::task::spawn_blocking(move || self.compare(suspects)).await?)
    }
}

impl Before {
    fn compare(&self, mut suspects: BTreeMap<String, bool>) -> Vec<FileChange> {
        for (path, print) in &self.dirty {
            let mut budget = if matches!(print, Print::Content(_)) { HASHED_BYTES } else { 0 };
            if Print::of(&self.root.join(path), &mut budget) == *print {
                suspects.remove(path);
            } else {
                suspects.insert(path.clone(), *print != Print::Missing);
            }
        }
        let changes = suspects.into_iter().filter_map(|(path, existed)| {
            let change = match (existed, self.root.join(&path).symlink_metadata().is_ok()) {
                (true, true) => Change::Modified,
                (true, false) => Change::Deleted,
                (false, true) => Change::Added,
                (false, false) => return None,
            };
            Some(FileChange { path, change })
        });
        changes.collect()
    }
}

impl Print {
    fn of(path: &Path, budget: &mut u64) -> Self {
        let Ok(metadata) = path.symlink_metadata() else { return Self::Missing };
        let mut content = Vec::new();
        if metadata.is_file()
            && metadata.len() < *budget
            && File::open(path).and_then(|file| file.take(*budget).read_to_end(&mut content)).is_ok()
        {
            *budget -= metadata.len();
            let mut hasher = DefaultHasher::new();
            hasher.write(&content);
            return Self::Content(hasher.finish());
        }
        Self::Stamp(metadata.len(), metadata.modified().ok())
    }
}

async fn status(root: &Path) -> io::Result<Status> {
    let arguments = ["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uall"];
    let mut status = Status { head: None, dirty: BTreeMap::new() };
    let (records, mut doubtful) = (git(root, &arguments).await?, Vec::new());
    for record in records.split('\0') {
        let fields: Vec<_> = record.splitn(if record.starts_with('u') { 11 } else { 9 }, ' ').collect();
        let (path, in_head) = match fields[..] {
            ["?", ..] => (&record[2..], false),
            ["1", letters, _, head_mode, _, _, head_blob, _, path] => {
                // Its index entry differs from both sides, which leaves open whether the file differs from the head.
                if matches!(letters, "MM" | "D.") && root.join(path).is_file() {
                    doubtful.push((path, head_blob));
                }
                (path, head_mode != "000000")
            }
            ["u", .., path] => (path, true),
            ["#", "branch.oid", head] if head != "(initial)" => {
                status.head = Some(head.to_owned());
                continue;
            }
            _ => continue,
        };
        *status.dirty.entry(path.to_owned()).or_default() |= in_head;
    }
    for files in doubtful.chunks(PATHS_PER_CALL) {
        let arguments: Vec<_> = ["hash-object", "--"].into_iter().chain(files.iter().map(|(path, _)| *path)).collect();
        for (blob, (path, head_blob)) in git(root, &arguments).await?.lines().zip(files) {
            if blob == *head_blob {
                status.dirty.remove(*path);
            }
        }
    }
    Ok(status)
}

/// The paths that differ between two commits, and whether the old one has each.
async fn committed(root: &Path, old: Option<&str>, new: &str) -> io::Result<Vec<(String, bool)>> {
    let Some(old) = old else {
        let paths = git(root, &["ls-tree", "-r", "-z", "--name-only", new]).await?;
        return Ok(paths.split_terminator('\0').map(|path| (path.to_owned(), false)).collect());
    };
    let records = git(root, &["diff-tree", "-r", "-z", "--name-status", "--no-renames", old, new]).await?;
    let mut fields = records.split_terminator('\0');
    let pairs = std::iter::from_fn(|| fields.next().zip(fields.next()));
    Ok(pairs.map(|(letter, path)| (path.to_owned(), letter != "A")).collect())
}

async fn git(root: &Path, arguments: &[&str]) -> io::Result<String> {
    let git = crate::git::Git::new(root, &[]).within(GIT_DEADLINE);
    let output = async { git.without_filters().await?.run(arguments).await }.await;
    Ok(crate::git::text(&output.map_err(|error| io::Error::other(error.message()))?))
}
