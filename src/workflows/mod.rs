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

use std::path::{Path, PathBuf};

pub use callboard_actors::flow::{FanOut, Options, Recipe, Run, Target};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{Builder, Config, Error, JsonObject, Result, config::text};

/// A recipe, or the path of its file.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a recipe, or the path of its file")]
pub(crate) enum RecipeConfig {
    File(PathBuf),
    Whole(JsonObject),
}

/// Reads a recipe file, which is JSON that may have comments. One with no `name` gets the file's.
pub fn read_recipe(path: impl AsRef<Path>) -> Result<Recipe> {
    let path = path.as_ref();
    let mut json = read_json(path)?;
    if let Some((fields, stem)) = json.as_object_mut().zip(path.file_stem()) {
        fields.entry("name").or_insert_with(|| stem.to_string_lossy().into());
    }
    Ok(json.into())
}

pub(crate) fn read_json(path: &Path) -> Result<Value> {
    let in_file = |error: Error| error.map_message(|cause| format!("{}: {cause}", path.display()));
    text::read(path).and_then(|source| text::parse(&source)).map_err(in_file)
}

/// Adds the configured recipes.
pub(crate) fn register(builder: Builder, config: &Config) -> Result<Builder> {
    let folder = config.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    config.workflows.iter().try_fold(builder, |builder, (name, recipe)| {
        let json = match recipe {
            RecipeConfig::File(path) => read_json(&folder.join(path)),
            RecipeConfig::Whole(fields) => Ok(fields.clone().into()),
        };
        Ok(builder.recipe(name, json.map_err(|error| error.map_message(|cause| format!("workflows.{name}: {cause}")))?))
    })
}
