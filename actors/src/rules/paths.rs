//! Where a path leads.

use std::{
    ffi::OsStr,
    path::{Component, Path, PathBuf},
};

use crate::IGNORES_CASE;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) struct Place {
    pub absolute: PathBuf,
    /// From the session's folder, if it is in there.
    pub inside: Option<PathBuf>,
}

/// Where a write to the absolute `path` would land, unless that cannot be told. Unlike `canonicalize` it takes a file
/// that is not there yet, and follows a link to one.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    follow(PathBuf::new(), path, &mut 0)
}

fn follow(mut real: PathBuf, path: &Path, links: &mut usize) -> Option<PathBuf> {
    for component in path.components() {
        step(&mut real, component);
        let Component::Normal(name) = component else { continue };
        if cfg!(windows) && is_alias_on_windows(name) {
            return None;
        }
        if let Ok(target) = real.read_link() {
            *links += 1;
            if *links > MAX_LINKS {
                return None;
            }
            real.pop();
            real = follow(real, &target, links)?;
        } else if IGNORES_CASE {
            // The file may go by another case, or by a short name such as GIT~1.
            real = dunce::canonicalize(&real).unwrap_or(real);
        }
    }
    Some(real)
}

/// Windows drops a dot or a space from the end of a name, and reads what follows a colon as a part of the file.
fn is_alias_on_windows(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.ends_with(['.', ' ']) || name.contains(':')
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
