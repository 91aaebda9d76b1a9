//! A run is a session of the workflow agent. Its first prompt holds the job, and a later turn continues it.

mod compose;
mod needs;
mod run;
mod start;
mod step;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use compose::{COMPOSING_TITLE, RECIPE_MEMO};
use needs::Needs;
pub use start::Run;

use super::{Directory, Recipe, WORKFLOW_AGENT, recipe::Setting};
use crate::{Agent, Error, Reply, Result, Turn};

/// The prompt of every turn of a run but its first.
pub(super) const CONTINUE: &str = "continue";

/// It is stored, so it may only grow.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunJob {
    source: Source,
    #[serde(default)]
    input: Value,
    scope: Option<String>,
    /// The agent for specialists that name none, and for composing.
    agent_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Source {
    /// A named recipe is copied here, so that a change to the config cannot alter a run under way.
    Recipe(Recipe),
    Compose {
        use_case: String,
        run: bool,
    },
}

pub(super) struct WorkflowAgent(pub Arc<dyn Directory>);

#[async_trait]
impl Agent for WorkflowAgent {
    fn id(&self) -> &str {
        WORKFLOW_AGENT
    }

    fn is_internal(&self) -> bool {
        true
    }

    fn is_resumable(&self) -> bool {
        true
    }

    fn lacks(&self, needs: &Value) -> Option<String> {
        Needs::deserialize(needs).ok()?.lacking(&*self.0)
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        turn.set_field("run_id", turn.session().id.as_str().into());
        let (first, is_first) = turn.first_input().await?;
        // Going on may repeat a side effect, so a prompt that strayed into this session must not do it.
        if !is_first && (turn.prompt().trim() != CONTINUE || !turn.attachments().is_empty()) {
            return Err(Error::invalid(format!(
                "this session is a run of a workflow, and takes only the prompt {CONTINUE:?}, with no files"
            )));
        }
        let (job, _): (RunJob, _) = first.job()?;
        let recipe = match &job.source {
            Source::Recipe(recipe) => recipe.clone(),
            Source::Compose { use_case, run } => {
                let recipe = compose::recipe(&turn, &self.0, &job, use_case, *run).await?;
                turn.set_field("recipe", recipe.json().clone());
                if !run {
                    return Ok(format!("{:#}", recipe.json()).into());
                }
                recipe
            }
        };
        let plan =
            recipe.plan(Setting { directory: &*self.0, scope: job.scope.as_deref(), payload: Some(&job.input) })?;
        let scope = job.scope.as_deref().or(recipe.json()["scope"].as_str());
        turn.set_needs(super::to_json(&Needs::of(&plan, &job, scope, &*self.0)));
        run::run(&turn, &self.0, &plan, &job).await
    }
}
