//! Isolated workspaces and checks: an agent works in a private copy of a git repository, a command tells whether its
//! work is right, and the change reaches the user's tree only when it is applied.
//!
//! ```no_run
//! use callboard::{
//!     NewSession, Prompt, Runtime,
//!     workers::Worker,
//!     workspaces::{Apply, Workspace, Workspaces},
//! };
//!
//! # async fn fix() -> callboard::Result<()> {
//! let workspaces = Workspaces::new("/var/lib/my-service/copies").check("test", ["cargo", "test"]);
//! let runtime = Runtime::builder().worker(Worker::new("codex", "codex-acp")).workspaces(workspaces).start().await?;
//!
//! let session = NewSession::from("codex").with_cwd("/srv/project").with_workspace(Workspace::Isolated);
//! let turn = runtime.delegate(session, Prompt::new("Fix the parser").with_check("test").with_attempts(3)).await?;
//! if turn.success == Some(true) {
//!     runtime.apply(&turn.session_id, Apply::default()).await?;
//! }
//! # Ok(())
//! # }
//! ```

mod checks;

use std::{path::PathBuf, sync::Arc};

use callboard_actors::workspace::{Copies, Workshop};
pub use callboard_actors::{
    Check, Workspace,
    workspace::{Apply, ChangedFile, Diff, DiffQuery, IntoWorkshop},
};

use self::checks::Commands;
use crate::{
    Config, Error, Result,
    config::workspaces::{CheckConfig, WorkspacesConfig},
    copies::GitCopies,
};

/// Where copies are kept and how they are made, and the named checks, for
/// [`Builder::workspaces`](crate::Builder::workspaces).
pub struct Workspaces {
    folder: Option<PathBuf>,
    making: WorkspacesConfig,
    checks: Commands,
}

impl std::fmt::Debug for Workspaces {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Workspaces").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl Workspaces {
    /// Keeps copies in `folder`, which is made when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self::configured(Some(folder.into()), &Config::default())
    }

    pub(crate) fn configured(folder: Option<PathBuf>, config: &Config) -> Self {
        let checks = Commands { named: config.checks.clone(), withheld: config.secret_variables.clone() };
        Self { folder, making: config.workspaces.clone(), checks }
    }

    /// Also copies the ignored files that match this `.gitignore` pattern.
    #[must_use]
    pub fn include(mut self, pattern: impl Into<String>) -> Self {
        self.making.include.push(pattern.into());
        self
    }

    /// Adds a program, with its arguments, to run in each new copy.
    #[must_use]
    pub fn setup(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.making.setup.push(words.into_iter().map(Into::into).collect());
        self
    }

    /// Adds a program, with its arguments, that a turn can name as its check.
    #[must_use]
    pub fn check(mut self, name: impl Into<String>, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.checks.named.insert(name.into(), CheckConfig::of_words(words));
        self
    }

    fn fault(&self) -> Option<String> {
        let is_blank = |program: &String| program.trim().is_empty();
        let setup = self.making.setup.iter().position(|words| words.first().is_none_or(is_blank));
        setup.map(|index| format!("workspaces.setup[{index}] names no program")).or_else(|| {
            self.checks.named.iter().find_map(|(name, check)| match check.timeout_ms {
                _ if is_blank(&check.command) => Some(format!("checks.{name}.command is empty")),
                Some(0) => Some(format!("checks.{name}.timeoutMs must be at least 1")),
                _ => None,
            })
        })
    }
}

impl IntoWorkshop for Workspaces {
    fn into_workshop(self) -> Result<Workshop> {
        self.fault().map_or(Ok(()), |fault| Err(Error::config(fault)))?;
        let Self { folder, making: WorkspacesConfig { setup, include }, checks } = self;
        let folder = folder.map(std::path::absolute).transpose();
        let folder = folder.map_err(|error| Error::config(format!("the folder for workspaces: {error}")))?;
        let copies = folder
            .map(|folder| Arc::new(GitCopies::new(folder, include, setup, checks.withheld.clone())) as Arc<dyn Copies>);
        Ok(Workshop { copies, checks: Some(Arc::new(checks)) })
    }
}
