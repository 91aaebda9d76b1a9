//! A run is a session of the workflow agent. Its first prompt holds the job, and a later turn continues it.

mod compose;
mod gate;
mod needs;
mod run;
mod start;
mod step;
mod work;

use std::sync::Arc;

use async_trait::async_trait;
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use compose::{COMPOSING_TITLE, RECIPE_MEMO};
use needs::Needs;
use run::{Stage, Whole};
pub use start::Run;

use super::{Directory, Recipe, WORKFLOW_AGENT, recipe::Setting, unit::Around};
use crate::{Agent, Error, Reply, Result, Turn};

/// The prompt of every turn of a run but its first.
pub(super) const CONTINUE: &str = "continue";
/// Or this, for a turn that passes over the elements that fail.
pub(super) const SKIP_FAILED: &str = "continue, and skip what fails";
/// Where the journal has the recipes that the run calls, so that a change to the config cannot alter them.
const CALLED_MEMO: &str = "called";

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
    /// The day of the time that a schedule started it for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    date: Option<String>,
    /// The features that a process needs to read its recipe.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    requires: Vec<String>,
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
        if !is_first && (![CONTINUE, SKIP_FAILED].contains(&turn.prompt().trim()) || !turn.attachments().is_empty()) {
            return Err(Error::invalid(format!(
                "this session is a run of a workflow, and takes only the prompt {CONTINUE:?}, with no files"
            )));
        }
        turn.carry_budget().await?;
        let (job, _): (RunJob, _) = first.job()?;
        // A large input was just copied and is about to be again. Other calls get their turn in between.
        tokio::task::yield_now().await;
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
        let called = turn.recall(CALLED_MEMO).await?;
        let plan = recipe.plan(Setting {
            directory: &*self.0,
            scope: job.scope.as_deref(),
            payload: Some(&job.input),
            called: called.as_ref().and_then(Value::as_object),
            is_plain: job.requires.is_empty() && matches!(job.source, Source::Recipe(_)),
        })?;
        // Any other recipe was judged before it was accepted.
        if matches!(job.source, Source::Compose { .. }) {
            start::admit(turn.input().reach(), &plan)?;
        }
        if called.is_none() && !plan.called.is_empty() {
            turn.remember(CALLED_MEMO, plan.called.clone().into());
        }
        plan.warnings.iter().for_each(|warning| turn.warn(warning));
        turn.set_needs(super::to_json(&Needs::of(&plan, &job, &*self.0)));

        let date = job.date.clone().unwrap_or_else(|| day_in_utc(turn.session().created_at));
        let about = json!({"id": turn.session().id, "date": date});
        let whole = Whole { directory: &self.0, about, skips_failed: turn.prompt().trim() == SKIP_FAILED };
        let mut stage = Stage::new(&whole, &turn, &plan, &job.input, Around::default());
        stage.agent_id = job.agent_id.as_deref();
        stage.run().await
    }
}

fn day_in_utc(unix_ms: u64) -> String {
    let time = Timestamp::from_millisecond(unix_ms.try_into().unwrap_or_default()).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::UTC).date().to_string()
}
