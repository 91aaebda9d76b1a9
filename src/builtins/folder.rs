//! The session's folder, and the paths that stay inside it.

use std::{fmt::Display, fs::File, path::PathBuf, sync::Arc};

use callboard_actors::rules::{Policy, resolve};

use super::blocking;
use crate::{Error, PermissionRequest, Reason, Result, Turn, platform::exact};

#[derive(Clone)]
pub(super) struct Folder {
    /// With no links in it.
    pub real: PathBuf,
    pub policy: Arc<Policy>,
}

/// A file or folder in there, which need not exist.
#[derive(Clone)]
pub(super) struct Place {
    /// As the model wrote it. Rules hold for this name too.
    pub named: String,
    pub real: PathBuf,
}

impl Folder {
    pub async fn of(turn: &Turn) -> Result<Self> {
        let policy = turn.policy();
        blocking(move |_| {
            let unusable = |cause: &dyn Display| {
                let folder = &policy.folder;
                Error::invalid(format!("the session's folder {folder:?} {cause}; name the project's folder as cwd"))
            };
            let real =
                dunce::canonicalize(&policy.folder).map_err(|error| unusable(&format!("cannot be used: {error}")))?;
            // That is where desktop clients start their servers, and inside it is everything.
            real.parent().ok_or_else(|| unusable(&"holds the whole machine"))?;
            Ok(Self { real, policy })
        })
        .await
    }

    /// Where `path` leads, after `..` and links. It blocks.
    pub fn locate(&self, path: &str) -> Result<Place> {
        let named = if path.is_empty() { "." } else { path };
        let real =
            resolve(&self.real.join(named)).filter(|real| real.starts_with(&self.real) && !named.starts_with('~'));
        let outside = || Reason::NotAllowed.error(format!("{named:?} leads outside the session's folder"));
        Ok(Place { named: named.to_owned(), real: real.ok_or_else(outside)? })
    }

    pub async fn find(&self, path: String) -> Result<Place> {
        let folder = self.clone();
        blocking(move |_| folder.locate(&path)).await
    }

    /// A place that was come upon, whose path has no links before its last part.
    pub fn found(&self, real: PathBuf) -> Place {
        Place { named: real.strip_prefix(&self.real).unwrap_or(&real).to_string_lossy().into_owned(), real }
    }

    /// Whether a rule or the sandbox keeps the model from reading it unasked. It blocks.
    pub fn withholds(&self, place: &Place) -> bool {
        self.policy.withholds(place.named.as_ref())
    }
}

impl Place {
    /// A request to do `kind` to it, which names where it leads too if that is elsewhere.
    pub fn request(&self, folder: &Folder, verb: &str, kind: &str) -> PermissionRequest {
        let real = folder.found(self.real.clone()).named;
        let is_link = folder.real.join(&self.named).is_symlink();
        let title = if is_link {
            format!("{verb} {} (a link to {real})", self.named)
        } else {
            format!("{verb} {}", self.named)
        };
        PermissionRequest::new(title, kind).with_paths(vec![self.named.clone()])
    }

    /// Opens it for reading, if it is an ordinary file. A device or a pipe could be endless, or wait for ever.
    pub fn open(&self) -> Result<File> {
        let file = exact::open(&self.real).map_err(|error| self.failed(error))?;
        match file.metadata().map_err(|error| self.failed(error))?.is_file() {
            true => Ok(file),
            false => Err(self.failed("it is not an ordinary file")),
        }
    }

    pub fn failed(&self, cause: impl Display) -> Error {
        Reason::ToolFailed.error(format!("{}: {cause}", self.named))
    }
}
