//! Tools that make a coding agent of any model: `read`, `search`, `edit` and `execute`, in the session's folder.
//!
//! An agent has only those that it lists. Each call is judged by the session's rules, and held by its sandbox.
//!
//! ```no_run
//! use callboard::{
//!     NewSession, Runtime,
//!     builtins::{BuiltinTool, Builtins},
//!     providers::{ModelAgent, ProviderConfig, ProviderType},
//! };
//!
//! # async fn example() -> callboard::Result<()> {
//! let reviewer = ModelAgent::default().with_tools([BuiltinTool::Read, BuiltinTool::Search]);
//! let builder = ProviderConfig::new(ProviderType::Ollama).add_to(Runtime::builder(), "ollama");
//! let runtime = builder.builtin_tools(Builtins::default()).model_agent("reviewer", reviewer).start().await?;
//!
//! let session = NewSession::from("reviewer").with_cwd("/srv/project");
//! println!("{}", runtime.delegate(session, "Where are dates parsed?").await?.text);
//! # Ok(())
//! # }
//! ```

mod edit;
mod execute;
mod folder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod lines;
mod read;
mod replace;
mod search;

use std::{io::Read, sync::Arc};

use async_trait::async_trait;
pub use callboard_actors::model::{BuiltinTool, Toolkit};
use callboard_actors::{
    model::{Tool, ToolContext, ToolOutput, ToolSpec},
    parse_at,
    receipt::Disk,
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::folder::Folder;
use crate::{Error, Result, Turn, workers::changes::GitDisk};

/// The file in which a project tells agents how to work on it, and how much of it a model is given.
const NOTES: &str = "AGENTS.md";
const MAX_NOTES_BYTES: usize = 32 << 10;
/// Far more is read, since a cut that split a character would keep the text from being decoded.
const READ_NOTES_BYTES: u64 = 1 << 20;

/// The built-in tools, for [`Builder::builtin_tools`](crate::Builder::builtin_tools).
#[derive(Clone, Debug, Default)]
pub struct Builtins {
    /// Variables that commands do not inherit.
    withheld: Vec<String>,
}

struct Builtin {
    which: BuiltinTool,
    spec: ToolSpec,
    withheld: Vec<String>,
}

impl Builtins {
    pub(crate) fn withholding(withheld: &[String]) -> Self {
        Self { withheld: withheld.to_vec() }
    }
}

#[async_trait]
impl Toolkit for Builtins {
    fn tool(&self, which: BuiltinTool) -> Option<Arc<dyn Tool>> {
        let (description, properties, required): (_, _, &[&str]) = match which {
            BuiltinTool::Read => (read::DESCRIPTION, read::properties(), &["path"]),
            BuiltinTool::Search => (search::DESCRIPTION, search::properties(), &[]),
            BuiltinTool::Edit => (edit::DESCRIPTION, edit::properties(), &["path"]),
            BuiltinTool::Execute => (execute::DESCRIPTION, execute::properties(), &["command"]),
            _ => return None,
        };
        let schema =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let spec = ToolSpec::new(which.name(), description, schema);
        Some(Arc::new(Builtin { which, spec, withheld: self.withheld.clone() }))
    }

    async fn notes(&self, turn: &Turn) -> Result<Option<String>> {
        let folder = Folder::of(turn).await?;
        let reading = blocking(move |_| {
            let file = folder.locate(NOTES)?;
            if !file.real.is_file() || folder.withholds(&file) {
                return Ok(Vec::new());
            }
            let mut bytes = Vec::new();
            file.open()?.take(READ_NOTES_BYTES).read_to_end(&mut bytes).map_err(|error| file.failed(error))?;
            Ok(bytes)
        });
        let bytes =
            reading.await.inspect_err(|error| turn.warn(format!("{NOTES} was not read: {error}"))).unwrap_or_default();
        let mut text = callboard_actors::decode_text(&bytes).unwrap_or_else(|| {
            turn.warn(format!("{NOTES} is not UTF-8 text, so the model was given it garbled; save it as UTF-8"));
            String::from_utf8_lossy(&bytes).into_owned()
        });
        if text.len() > MAX_NOTES_BYTES {
            turn.warn(format!("the model was given only the first {} KiB of {NOTES}", MAX_NOTES_BYTES >> 10));
            text.truncate(text.floor_char_boundary(MAX_NOTES_BYTES));
        }
        Ok(Some(text).filter(|text| !text.trim().is_empty()))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(GitDisk { withheld: self.withheld.clone() })
    }
}

#[async_trait]
impl Tool for Builtin {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput> {
        let turn = context.turn().ok_or_else(|| Error::invalid("a built-in tool works only in a turn"))?;
        let folder = Folder::of(turn).await?;
        match self.which {
            BuiltinTool::Read => read::run(parse_at("arguments", &arguments)?, folder, context).await,
            BuiltinTool::Search => search::run(parse_at("arguments", &arguments)?, folder, context).await,
            BuiltinTool::Edit => edit::run(parse_at("arguments", &arguments)?, folder, context, &self.withheld).await,
            _ => execute::run(parse_at("arguments", &arguments)?, folder, context, &self.withheld).await,
        }
    }
}

/// Runs `work` off the async threads. Its token is cancelled when nobody waits for it any more.
async fn blocking<T: Send + 'static>(work: impl FnOnce(CancellationToken) -> Result<T> + Send + 'static) -> Result<T> {
    let abandoned = CancellationToken::new();
    let _abandon = abandoned.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(abandoned)).await.map_err(|error| Error::internal(error.to_string()))?
}
