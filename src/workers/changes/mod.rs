//! Which files of a git work tree a turn changed. An agent's own account misses what its shell commands did.
//!
//! Git says which files differ from the last commit, before and after. Those that differed before are compared by
//! content. A submodule or an inner clone is asked by itself. Nothing in any repository is written.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod lines;
mod status;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    hash::{DefaultHasher, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use callboard_actors::{
    receipt::{Change, Disk, FileChange, Snapshot},
    rules::Confinement,
};

use self::status::{Name, Repository, is_repository};
use crate::{
    Error, Result,
    git::{Git, text},
    platform::files::path_from,
};

const GIT_DEADLINE: Duration = Duration::from_secs(10);
/// How much is read to compare files by content. The rest are compared by size and time.
const HASHED_BYTES: u64 = 32 << 20;
/// How much of that is held through the turn, to count lines against.
const HELD_BYTES: usize = 4 << 20;
/// Lines are counted in as many files as a receipt lists, if they are no larger than this.
const COUNTED_FILES: usize = 200;
const COUNTED_BYTES: u64 = 1 << 20;
const MAX_REPOSITORIES: usize = 256;

pub(crate) struct GitDisk {
    pub withheld: Vec<String>,
}

struct Before {
    git: Git,
    root: PathBuf,
    /// The head of each repository, by its folder. The outermost one's is the empty name.
    heads: BTreeMap<Name, Option<String>>,
    /// Submodules that are not checked out.
    vacant: Vec<Name>,
    dirty: BTreeMap<Name, Print>,
    held: BTreeMap<Name, Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Print {
    Missing,
    Content(u64),
    Stamp(u64, Option<SystemTime>),
}

/// What was at a path before the turn.
enum Was {
    Nothing,
    /// An object of the repository in that folder.
    Committed(Name, String),
    Uncommitted,
}

struct Found {
    path: Name,
    change: Change,
    was: Was,
    /// Added and removed.
    lines: Option<(u64, u64)>,
}

#[async_trait]
impl Disk for GitDisk {
    async fn snapshot(&self, cwd: &Path, held: Option<&Confinement>) -> io::Result<Option<Arc<dyn Snapshot>>> {
        let Some(root) = cwd.ancestors().find(|folder| is_repository(folder)) else { return Ok(None) };
        let mut git = Git::new(cwd, &self.withheld).within(GIT_DEADLINE);
        if let Some(confinement) = held.filter(|held| held.sandbox.is_on()) {
            git = git.held_by(crate::sandbox::for_looking(confinement).await.map_err(for_warning)?);
        }
        Ok(Some(Arc::new(Before::take(git, root, cwd).await.map_err(for_warning)?)))
    }
}

#[async_trait]
impl Snapshot for Before {
    async fn changes(self: Arc<Self>) -> io::Result<Vec<FileChange>> {
        let file = |Found { path, change, lines, .. }| {
            let (additions, deletions) = lines.unzip();
            FileChange { path: text(&path), change, additions, deletions }
        };
        Ok(self.find().await.map_err(for_warning)?.into_iter().map(file).collect())
    }
}

impl Before {
    async fn take(git: Git, root: &Path, cwd: &Path) -> Result<Self> {
        if cwd != root && git.ask(&["check-ignore", "-q", "."]).await?.yes {
            return Err(Error::invalid(format!("git ignores the folder {}", cwd.display())));
        }
        let (mut heads, mut vacant, mut dirty) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut folders = BTreeSet::from([Name::new()]);
        while let Some(folder) = folders.pop_first() {
            let Some(repository) = Repository::at(&git, root, &folder).await? else {
                vacant.push(folder);
                continue;
            };
            let (status, submodules) = tokio::try_join!(repository.status(), repository.submodules())?;
            folders.extend(status.inner.into_iter().chain(submodules));
            dirty.extend(status.files.into_keys());
            heads.insert(folder, status.head);
            within_limit(heads.len())?;
        }
        let mut before =
            Self { git, root: root.to_owned(), heads, vacant, dirty: BTreeMap::new(), held: BTreeMap::new() };
        blocking(move || {
            let (mut budget, mut room) = (HASHED_BYTES, HELD_BYTES);
            for path in dirty {
                let (print, content) = Print::of(&before.place(&path), &mut budget);
                if let Some(content) = content.filter(|content| content.len() <= room.min(COUNTED_BYTES as usize)) {
                    room -= content.len();
                    before.held.insert(path.clone(), content);
                }
                before.dirty.insert(path, print);
            }
            before
        })
        .await
    }

    async fn find(self: Arc<Self>) -> Result<Vec<Found>> {
        let mut folders: BTreeSet<_> = self.heads.keys().chain(&self.vacant).cloned().collect();
        let (mut suspects, mut repositories) = (BTreeMap::new(), BTreeMap::new());
        // A folder sorts before those in it, so none comes up twice.
        while let Some(folder) = folders.pop_first() {
            let old = self.heads.get(&folder);
            let Some(repository) = Repository::at(&self.git, &self.root, &folder).await? else {
                if folder.is_empty() {
                    return Err(Error::invalid(format!("{} is no longer a git repository", self.root.display())));
                }
                // What a repository held cannot be asked once it is gone, so its folder stands for it.
                suspects.extend(old.map(|_| (folder, Was::Uncommitted)));
                continue;
            };
            let status = repository.status_since(old.and_then(Option::as_deref)).await?;
            folders.extend(status.inner);
            let was = |blob: Option<String>| blob.map_or(Was::Nothing, |blob| Was::Committed(folder.clone(), blob));
            suspects.extend(status.files.into_iter().map(|(path, blob)| (path, was(blob))));
            repositories.insert(folder, repository);
            within_limit(repositories.len())?;
        }
        let before = self.clone();
        let mut found = blocking(move || before.compare(suspects)).await?;

        let mut blobs = BTreeMap::new();
        for (folder, repository) in &repositories {
            let wanted = found.iter().take(COUNTED_FILES).filter_map(|file| match &file.was {
                Was::Committed(its, blob) if its == folder => Some(blob.as_str()),
                _ => None,
            });
            let wanted: Vec<_> = wanted.collect();
            // The files are worth listing without their counts.
            blobs.extend(repository.blobs(wanted).await.unwrap_or_default());
        }
        blocking(move || {
            found.iter_mut().take(COUNTED_FILES).for_each(|file| file.lines = self.count(file, &blobs));
            found
        })
        .await
    }

    fn compare(&self, mut suspects: BTreeMap<Name, Was>) -> Vec<Found> {
        for (path, print) in &self.dirty {
            let mut budget = if matches!(print, Print::Content(_)) { HASHED_BYTES } else { 0 };
            if Print::of(&self.place(path), &mut budget).0 == *print {
                suspects.remove(path);
            } else {
                suspects.insert(path.clone(), if *print == Print::Missing { Was::Nothing } else { Was::Uncommitted });
            }
        }
        let changes = suspects.into_iter().filter_map(|(path, was)| {
            let change = match (&was, self.place(&path).symlink_metadata().is_ok()) {
                (Was::Nothing, true) => Change::Added,
                (Was::Nothing, false) => return None,
                (_, true) => Change::Modified,
                (_, false) => Change::Deleted,
            };
            Some(Found { path, change, was, lines: None })
        });
        changes.collect()
    }

    fn count(&self, file: &Found, blobs: &BTreeMap<String, Vec<u8>>) -> Option<(u64, u64)> {
        let old: &[u8] = match &file.was {
            Was::Nothing => &[],
            Was::Committed(_, blob) => blobs.get(blob)?,
            Was::Uncommitted => self.held.get(&file.path)?,
        };
        let new = match Print::of(&self.place(&file.path), &mut { COUNTED_BYTES }) {
            (Print::Missing, _) => Vec::new(),
            (_, content) => content?,
        };
        lines::count(old, &new)
    }

    fn place(&self, path: &[u8]) -> PathBuf {
        self.root.join(path_from(path))
    }
}

impl Print {
    /// It comes with the content, if the budget let that be read.
    fn of(path: &Path, budget: &mut u64) -> (Self, Option<Vec<u8>>) {
        let Ok(metadata) = path.symlink_metadata() else { return (Self::Missing, None) };
        let mut content = Vec::new();
        if metadata.is_file()
            && metadata.len() < *budget
            && File::open(path).and_then(|file| file.take(*budget).read_to_end(&mut content)).is_ok()
        {
            *budget -= metadata.len();
            let mut hasher = DefaultHasher::new();
            hasher.write(&content);
            return (Self::Content(hasher.finish()), Some(content));
        }
        (Self::Stamp(metadata.len(), metadata.modified().ok()), None)
    }
}

fn within_limit(repositories: usize) -> Result<()> {
    let refusal = || Error::too_large(format!("the work tree holds more than {MAX_REPOSITORIES} repositories"));
    if repositories > MAX_REPOSITORIES { Err(refusal()) } else { Ok(()) }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::internal(error.to_string()))
}

fn for_warning(error: Error) -> io::Error {
    io::Error::other(error.message())
}
