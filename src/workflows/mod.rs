//! Workflows and fan-out. A run and a fan-out are each a turn, so they are waited for, cancelled and stored like any other.
//!
//! ```
//! use callboard::{Runtime, agent_fn, workflows::{FanOut, Run}};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> callboard::Result<()> {
//! let shout = agent_fn("shout", |turn| async move { Ok(turn.prompt().to_uppercase()) });
//! let runtime = Runtime::builder().agent(shout).start().await?;
//!
//! let recipe = json!({"steps": [
//!     {"id": "say", "agentId": "echo", "inputs": {"prompt": "payload.line"}},
//!     {"id": "louder", "agentId": "shout", "inputs": {"prompt": "say.text"}},
//! ]});
//! let run = runtime.submit_run(Run::new(recipe).with_input(json!({"line": "places"}))).await?;
//! assert_eq!(run.finished().await?.extra["steps"]["louder"]["text"], "PLACES");
//!
//! let both = runtime.submit_fanout(FanOut::new(["echo", "shout"]), "curtain").await?;
//! assert_eq!(both.finished().await?.extra["results"][1]["text"], "CURTAIN");
//! # Ok(())
//! # }
//! ```

use std::path::Path;

pub use callboard_actors::{
    Schedule,
    flow::{FanOut, Options, Recipe, Run, Target},
};

use crate::{Result, config::text};

/// Reads a recipe file, which is JSON that may have comments. One with no `name` gets the file's.
pub fn read_recipe(path: impl AsRef<Path>) -> Result<Recipe> {
    let path = path.as_ref();
    let mut json = text::read(path, text::parse)?;
    if let Some((fields, stem)) = json.as_object_mut().zip(path.file_stem()) {
        fields.entry("name").or_insert_with(|| stem.to_string_lossy().into());
    }
    Ok(json.into())
}
