//! A run is a session of the workflow agent. Its first prompt holds the job, and a later turn continues it.

mod compose;
mod run;
mod start;
mod step;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use start::Run;
pub(crate) use start::is_wanted;

use super::{
    Recipe, WORKFLOW_AGENT, job_of,
    recipe::{Setting, plan, rejection},
};
use crate::{Agent, Error, Event, Reply, Result, SessionId, Turn, runtime::Core};

/// The prompt of every turn of a run but its first.
const CONTINUE: &str = "continue";

/// It is stored, so it may only grow.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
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

impl Job {
    async fn of(core: &Core, run: &SessionId) -> Result<Self> {
        match core.store.journal(run, 0, 1).await?.pop().map(|entry| entry.event) {
            Some(Event::Accepted(input)) => job_of(&input),
            _ => Err(Error::invalid(format!("session {run} holds no run"))),
        }
    }
}

pub(super) struct WorkflowAgent;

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

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        let id = &turn.session().id;
        turn.set_field("run_id", id.as_str().into());
        // Going on may repeat a side effect, so a prompt that strayed into this session must not do it.
        if turn.attachments().is_empty() && turn.prompt().trim() != CONTINUE {
            return Err(Error::invalid(format!(
                "this session is a run of a workflow, and takes only the prompt {CONTINUE:?}"
            )));
        }
        let job = Job::of(turn.core(), id).await?;
        let recipe = match &job.source {
            Source::Recipe(recipe) => recipe.clone(),
            Source::Compose { use_case, run } => {
                let recipe = compose::recipe(&turn, &job, use_case, *run).await?;
                turn.set_field("recipe", recipe.json().clone());
                if !run {
                    return Ok(format!("{:#}", recipe.json()).into());
                }
                recipe
            }
        };
        // The runtime's handle goes with this block: one that was kept would keep the runtime alive.
        let plan = {
            let setting = Setting { runtime: &turn.runtime()?, scope: job.scope.as_deref(), payload: Some(&job.input) };
            plan(&recipe, setting).map_err(|faults| rejection(&recipe, &faults))?
        };
        run::run(&turn, &plan, &job).await
    }
}
