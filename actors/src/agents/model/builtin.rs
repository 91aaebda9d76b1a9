//! The built-in tools, as far as the runtime knows them. The `callboard` crate makes them.

use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::RwLock;
use tokio_util::task::TaskTracker;

use super::{Tool, ledger::Ledger};
use crate::{Error, Result, Turn, agents::receipt::Disk, section};

const ORIENTATION: &str = "You work in a project's folder, through your tools. Paths start at that folder, and cannot \
    leave it. Look at what is there before you change it or describe it.\n";

/// A tool that works in the session's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum BuiltinTool {
    /// Reads lines of a file, an image, or the names in a folder.
    Read,
    /// Finds files by name and lines by content.
    Search,
    /// Creates a file, or replaces text in one.
    Edit,
    /// Runs a command line.
    Execute,
}

impl BuiltinTool {
    /// Its name, which is also the kind of its requests for permission.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(super) fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Search)
    }
}

/// What [`Builder::builtin_tools`](crate::Builder::builtin_tools) takes. It is implemented by
/// `callboard::builtins::Builtins`, and not meant for other types.
#[async_trait]
pub trait Toolkit: Send + Sync + 'static {
    /// The tool. It asks for permission and keeps its time by itself, through its [`ToolContext`](super::ToolContext).
    #[doc(hidden)]
    fn tool(&self, which: BuiltinTool) -> Option<Arc<dyn Tool>>;

    /// The `AGENTS.md` of the turn's folder. It is an error if the tools cannot work in that folder.
    #[doc(hidden)]
    async fn notes(&self, turn: &Turn) -> Result<Option<String>>;

    #[doc(hidden)]
    fn disk(&self) -> Arc<dyn Disk>;
}

/// The built-in tools of one agent.
pub(super) struct Kit {
    toolkit: Arc<dyn Toolkit>,
    tools: Vec<(BuiltinTool, Arc<dyn Tool>)>,
    /// The receipts of turns that were stopped.
    late: TaskTracker,
}

/// Those tools, set up for one turn.
pub(super) struct Bench<'a> {
    pub tools: &'a [(BuiltinTool, Arc<dyn Tool>)],
    /// What the model is told of its folder.
    pub guidance: String,
    pub ledger: Ledger,
    /// A model that edits and then tests in one round means that order. The lock is fair, so calls get it as they were
    /// made, and only those that read share it.
    pub order: RwLock<()>,
}

impl Kit {
    /// There is none for an agent that lists no tool. An error starts with the key at fault.
    pub fn new(listed: &[BuiltinTool], toolkit: Option<&Arc<dyn Toolkit>>) -> Result<Option<Self>> {
        if listed.is_empty() {
            return Ok(None);
        }
        let lacking =
            || Error::config("tools names built-in tools, which this runtime lacks; call Builder::builtin_tools");
        let toolkit = toolkit.ok_or_else(lacking)?.clone();
        let make = |which: &BuiltinTool| Some((*which, toolkit.tool(*which)?));
        let tools =
            IndexSet::<_>::from_iter(listed).into_iter().map(make).collect::<Option<_>>().ok_or_else(lacking)?;
        // A tracker can be waited for only once it is closed, and still takes tasks then.
        let late = TaskTracker::new();
        late.close();
        Ok(Some(Self { toolkit, tools, late }))
    }

    pub async fn set_up(&self, turn: &Turn) -> Result<Bench<'_>> {
        let notes = self.toolkit.notes(turn).await?.map(|notes| {
            format!("The project's AGENTS.md says how to work on it:\n{}", section("project_notes", notes.trim()))
        });
        let guidance = format!("{ORIENTATION}{}", notes.unwrap_or_default());
        let disk = self.tools.iter().any(|(which, _)| !which.only_reads()).then(|| self.toolkit.disk());
        Ok(Bench {
            tools: &self.tools,
            guidance,
            ledger: Ledger::open(turn, disk, &self.late).await,
            order: RwLock::new(()),
        })
    }

    /// Waits until each turn that was stopped has its receipt.
    pub async fn late_receipts(&self) {
        self.late.wait().await;
    }
}

impl Bench<'_> {
    pub fn builtin(&self, name: &str) -> Option<BuiltinTool> {
        self.tools.iter().map(|(which, _)| *which).find(|which| which.name() == name)
    }
}
