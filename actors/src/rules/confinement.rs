//! A sandbox as it applies to one session: which places can be written, which only read, and which neither.
//!
//! The `callboard` crate has the kernel enforce this on programs. Requests are held to it here, which binds the tools
//! that run in this process, and spares a person the question whether to allow what could not work.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{
    Ruling, Verdict,
    acts::{Act, Acts, Role, Subject},
    paths::{resolve, tidy},
};
use crate::{Reason, Result, Sandbox, SandboxMode};

/// What a verdict names in place of a rule.
pub(super) const RULE: &str = "sandbox";

/// Where keys and logins are usually kept, from the home folder.
const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/BraveSoftware",
    ".config/chromium",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/op",
    ".config/rclone",
    ".docker",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".mozilla",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".Xauthority",
];

/// How programs word the errors that a sandbox causes, and what to do about each.
const SYMPTOMS: [(&[&str], &str); 2] = [
    (
        &[": read-only file system", "] read-only file system", "read-only file system (os"],
        "sandbox.write lists further places to write in",
    ),
    (
        &[": permission denied", "] permission denied", "permission denied (os"],
        "it hides credentials, Callboard's own files and what sandbox.hide lists",
    ),
];

/// How a session's programs are held.
#[derive(Clone, Debug, PartialEq)]
pub struct Confinement {
    /// The agent's, narrowed by the session's callers.
    pub sandbox: Sandbox,
    /// The session's folder.
    pub folder: PathBuf,
    /// The private copy that the folder is in, if it is.
    pub copy: Option<Copied>,
    /// Callboard's own files.
    pub private: Private,
    /// Where a worker keeps its state. An agent in this process has none, and no temporary folder either.
    pub state: Option<Vec<PathBuf>>,
}

/// An isolated session's copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Copied {
    /// All of it may be written, not only the session's folder.
    pub top: PathBuf,
    /// The git objects that it borrows.
    pub objects: PathBuf,
    /// The user's folder, which the session's stands for.
    pub original: PathBuf,
}

impl Copied {
    /// What stands for each of the user's `paths` in this copy, where `folder` stands for the original.
    fn twins(&self, folder: &Path, paths: &[PathBuf]) -> Option<Vec<PathBuf>> {
        let (top, original) = (resolve(&self.top)?, resolve(&self.original)?);
        let users_top = original.ancestors().nth(folder.strip_prefix(&top).ok()?.components().count())?;
        let twins = paths.iter().filter_map(|path| resolve(&top.join(path.strip_prefix(users_top).ok()?)));
        Some(twins.filter(|twin| twin.starts_with(&top) && !folder.starts_with(twin)).collect())
    }
}

/// A runtime's store, tokens and config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Private {
    /// What no sandbox may read.
    pub hidden: Vec<PathBuf>,
    /// Folders in there that it may, such as that of installed agents.
    pub shown: Vec<PathBuf>,
}

/// What may be done in a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Access {
    Write,
    Read,
    Hidden,
}

/// The places that are not simply readable, with links resolved. The deepest that holds a path decides, and of two
/// that are the same, the later.
#[derive(Clone, Debug)]
pub struct Places {
    /// The session's folder, or the top of its copy.
    pub root: PathBuf,
    /// The root is among them.
    pub all: Vec<(PathBuf, Access)>,
}

impl Places {
    /// What is said of `path`, which has no links in it.
    pub fn access(&self, path: &Path) -> Option<Access> {
        let holding = self.all.iter().filter(|(place, _)| path.starts_with(place));
        holding.max_by_key(|(place, _)| place.components().count()).map(|(_, access)| *access)
    }

    /// Whether `path` is in a hidden folder.
    pub fn is_buried(&self, path: &Path) -> bool {
        path.parent().is_some_and(|above| self.access(above) == Some(Access::Hidden))
    }
}

impl Confinement {
    /// Looks at the disk, and so blocks.
    pub fn places(&self) -> Result<Places> {
        let refused =
            |fault: String| Reason::SandboxUnavailable.error(format!("the sandbox cannot be set up: {fault}"));
        let real = |path: &Path| resolve(path).ok_or_else(|| refused(format!("the links in {path:?} go round")));
        let (folder, root) = (real(&self.folder)?, real(self.copy.as_ref().map_or(&self.folder, |copy| &copy.top))?);
        if !folder.starts_with(&root) {
            return Err(refused(format!("the session's folder has become a link to {folder:?}")));
        }
        let state: Vec<_> = self.state.iter().flatten().map(|path| real(path)).collect::<Result<_>>()?;
        let hidden = self.hidden(&folder, &state);
        if let Some(place) = hidden.iter().find(|place| self.copy.is_none() && root.starts_with(place)) {
            return Err(refused(format!("it hides {place:?}, which holds the session's folder; name another cwd")));
        }
        let access = if self.sandbox.mode == SandboxMode::ReadOnly { Access::Read } else { Access::Write };
        if root.parent().is_none() && access == Access::Write {
            return Err(refused(format!("the session's folder is {root:?}; name the project's folder as cwd")));
        }

        let wished: Vec<_> = self.sandbox.write.iter().flatten().map(|path| tidy(&expand(&folder, path))).collect();
        let mut all = Vec::new();
        for path in &wished {
            let place = real(path)?;
            // The agent may have put a link there, in the hope that a later sandbox follows it.
            let mut writable = wished.iter().chain(&state).chain([&root]).filter(|above| *above != path);
            if writable.any(|above| path.starts_with(above) && !resolve(above).is_some_and(|it| place.starts_with(it)))
            {
                return Err(refused(format!("{path:?}, in its write list, is a link that leads to {place:?}")));
            }
            let is_hidden =
                |above: &PathBuf| place.starts_with(above) && !(place.starts_with(&root) && root.starts_with(above));
            all.extend((!hidden.iter().any(is_hidden)).then_some((place, Access::Write)));
        }
        all.extend(state.into_iter().map(|place| (place, Access::Write)));
        all.push((root.clone(), access));
        let shown = self.private.shown.iter().chain(self.copy.as_ref().map(|copy| &copy.objects));
        all.extend(shown.filter_map(|path| Some((resolve(path)?, Access::Read))));
        all.extend(hidden.into_iter().map(|place| (place, Access::Hidden)));
        Ok(Places { root, all })
    }

    fn hidden(&self, folder: &Path, state: &[PathBuf]) -> Vec<PathBuf> {
        let read = self.sandbox.read.iter().flatten().filter_map(|path| resolve(&expand(folder, path)));
        let needed: Vec<_> = read.chain(state.iter().cloned()).collect();
        let home = std::env::home_dir();
        let credentials = home.iter().flat_map(|home| CREDENTIALS.iter().filter_map(|path| resolve(&home.join(path))));
        // A file that is hidden in a copy must not be read from the user's folder instead, nor the other way round.
        let folders = [folder].into_iter().chain(self.copy.as_ref().map(|copy| &*copy.original));
        let named = folders.flat_map(|folder| self.sandbox.hide.iter().map(|path| expand(folder, path)));
        let named = named.chain(self.private.hidden.iter().cloned()).filter_map(|path| resolve(&path));
        let mut hidden: Vec<_> =
            named.chain(credentials.filter(|place| !needed.iter().any(|above| place.starts_with(above)))).collect();
        let twins: Vec<_> = self.copy.iter().flat_map(|copy| copy.twins(folder, &hidden)).flatten().collect();
        hidden.extend(twins);
        hidden
    }

    /// When the session's folder and each hidden place were made, if they are there. A mount holds the file that was
    /// there when it was made, so a sandbox is out of date once this has changed.
    pub(crate) fn births(&self) -> Vec<Option<SystemTime>> {
        let Ok(places) = self.places() else { return Vec::new() };
        let hidden = places.all.iter().filter(|(path, access)| *access == Access::Hidden && !places.is_buried(path));
        let birth = |path: &PathBuf| Some(path.metadata().ok()?.created().unwrap_or(SystemTime::UNIX_EPOCH));
        hidden.map(|(path, _)| path).chain([&places.root]).map(birth).collect()
    }

    /// The first line of a program's `output` that tells of this sandbox, with the remedy, as the end of a sentence.
    pub fn suspect(&self, output: &str) -> Option<String> {
        let mut lines = output.lines().filter(|_| self.sandbox.is_on()).flat_map(|line| line.split("\\n"));
        lines.find_map(|line| {
            let lower = line.to_ascii_lowercase();
            let (_, remedy) = SYMPTOMS.iter().find(|(words, _)| words.iter().any(|word| lower.contains(word)))?;
            Some(format!(" ({}); {remedy}", crate::headline(line, 200)))
        })
    }

    /// A denial, if the request names a file that is out of the sandbox's reach. What a command does is left to the
    /// kernel.
    pub(super) fn verdict(&self, acts: &Acts) -> Option<Verdict> {
        let denial = |note| Verdict { ruling: Ruling::Deny, rule: Some(RULE.to_owned()), note: Some(note) };
        // A hosted tool runs in a process that all sessions share, which no session's sandbox can hold.
        let may_write = |act: &&Act| matches!(act.subject, Subject::Tool(_)) && act.kind != "read";
        if let Some(tool) = acts.all.iter().find(may_write).filter(|_| self.sandbox.mode == SandboxMode::ReadOnly) {
            return Some(denial(format!("the sandbox is read-only, and {tool} is not marked as one that only reads")));
        }
        let files =
            acts.all.iter().filter(|act| self.sandbox.is_on() && act.role == Role::Main && act.kind != "execute");
        let mut files = files.filter(|act| matches!(act.subject, Subject::File { .. } | Subject::Unknown)).peekable();
        files.peek()?;
        let places = match self.places() {
            Ok(places) => places,
            Err(error) => return Some(denial(error.to_string())),
        };
        files.find_map(|act| {
            let writes = matches!(&*act.kind, "edit" | "delete" | "move");
            let Subject::File { real, .. } = &act.subject else {
                // No kernel stands behind a tool in this process.
                let is_unheld = self.state.is_none() && (writes || act.kind == "read");
                return is_unheld.then(|| denial("the sandbox cannot tell where that path leads".to_owned()));
            };
            let path = &real.absolute;
            let is_users_git =
                self.copy.is_none() && path.components().any(|part| part.as_os_str().eq_ignore_ascii_case(".git"));
            match places.access(path) {
                Some(Access::Hidden) => Some(denial(format!("the sandbox hides {}", path.display()))),
                Some(Access::Write) if !is_users_git => None,
                None if self.state.is_some() && path.starts_with("/tmp") => None,
                _ => writes.then(|| denial(format!("the sandbox does not let it change {}", path.display()))),
            }
        })
    }
}

fn expand(folder: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    }
}
