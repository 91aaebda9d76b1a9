//! Where a path leads.

use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) struct Place {
    pub absolute: PathBuf,
    /// From the session's folder, if it is in there.
    pub inside: Option<PathBuf>,
}

/// Where a write to the absolute `path` would land, unless its links go round. Unlike `canonicalize` it takes a file
/// that is not there yet, and follows a link to one.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    follow(PathBuf::new(), path, &mut 0)
}

fn follow(mut real: PathBuf, path: &Path, links: &mut usize) -> Option<PathBuf> {
    for component in path.components() {
        step(&mut real, component);
        if let Component::Normal(_) = component
            && let Ok(target) = real.read_link()
        {
            *links += 1;
            if *links > MAX_LINKS {
                return None;
            }
            real.pop();
            real = follow(real, &target, links)?;
        }
    }
    Some(real)
}

/// `path` without `.` and `..`, as it reads.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    path.components().for_each(|component| step(&mut tidy, component));
    tidy
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => _ = path.pop(),
        other => path.push(other),
    }
}
