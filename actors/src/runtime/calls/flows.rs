//! Specialists, fan-out, recipes and their runs.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    Error, Prompt, Result, SessionId, Use,
    agents::flow::{self, Directory, FanOut, Options, Recipe, Run, Specialist},
    kernel::TurnHandle,
    runtime::{Runtime, runs, schedules},
};

impl Runtime {
    /// The specialists that have no scope.
    pub fn specialists(&self) -> Vec<Arc<Specialist>> {
        self.catalog.specialists.visible(None)
    }

    /// Calls a specialist with an object, and waits for its output.
    pub async fn call_specialist(&self, name: &str, input: Value) -> Result<Value> {
        let turn = self.submit_specialist(name, input, Options::default()).await?.finished().await?;
        let stopped = format!("specialist {name:?} gave no output; it stopped with {}", turn.stop_reason);
        turn.outcome.output.ok_or_else(|| Error::agent(stopped))
    }

    /// Starts a call of a specialist. The turn's `output` is the specialist's, and its text is that as JSON.
    pub async fn submit_specialist(&self, name: &str, input: Value, options: Options) -> Result<TurnHandle> {
        self.caller().reach().admit(Use::Specialist, name)?;
        let (session, prompt) = flow::specialist_task(&*self.catalog, name, input, options)?;
        self.submit_task(session, prompt).await
    }

    /// Sends one prompt to several agents, as one admitted request. The turn's `results` field has a turn or an error
    /// for each target, and it fails only if they all do.
    pub async fn submit_fanout(&self, fan_out: FanOut, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        let (session, prompt) = fan_out.task(&*self.catalog, prompt.into(), self.limits())?;
        self.submit_task(session, prompt).await
    }

    /// The names of the configured checks.
    #[doc(hidden)]
    pub fn check_names(&self) -> Vec<String> {
        self.catalog.check_names()
    }

    /// The names of its recipes.
    pub fn recipe_names(&self) -> Vec<String> {
        self.catalog.recipes.ids()
    }

    /// The recipe that was added under `name`, or else the latest of that name that this caller had composed.
    pub async fn recipe(&self, name: &str) -> Result<Recipe> {
        match self.catalog.recipes.get(name) {
            Some(recipe) => Ok(Recipe::clone(&recipe)),
            None => {
                runs::composed(&self.kernel, name).await?.ok_or_else(|| Recipe::unknown(name, &self.recipe_names()))
            }
        }
    }

    /// Checks all that can be known of a recipe without its input. The error lists every fault, with its place.
    pub fn check_recipe(&self, recipe: &Recipe) -> Result<()> {
        self.recipe_warnings(recipe).map(drop)
    }

    /// As [`Runtime::check_recipe`], with what lets the recipe run but is probably a mistake.
    pub fn recipe_warnings(&self, recipe: &Recipe) -> Result<Vec<String>> {
        recipe.check(&*self.catalog, None)
    }

    /// Each schedule's name, with its next time or else why its runs would fail.
    #[doc(hidden)]
    pub fn check_schedules(&self) -> Vec<(String, Result<String>)> {
        schedules::check(&self.catalog)
    }

    /// Checks a recipe, and draws it as a Mermaid flowchart.
    pub fn draw_recipe(&self, recipe: &Recipe) -> Result<String> {
        recipe.draw(&*self.catalog)
    }

    /// Checks a run and starts it. Its id is the turn's session id, and the finished turn has the fields `run_id`,
    /// `steps` and `result`.
    pub async fn submit_run(&self, run: Run) -> Result<TurnHandle> {
        let (session, prompt) = run.opening(&*self.catalog, self.caller().reach())?;
        self.kernel.submit_new(session, prompt, false).await
    }

    /// Continues a run that was interrupted, failed or was stopped. Finished steps are not repeated; any other is,
    /// even one with side effects. A run that is under way, or has reached its end, is only joined.
    ///
    /// Of the options, the timeout, the budget, `skip_failed` and the model settings apply. With no budget, what is left
    /// of the run's earlier one holds, unless that is what stopped it.
    pub async fn continue_run(&self, run: &SessionId, options: Options) -> Result<TurnHandle> {
        runs::continue_run(&self.kernel, run, options).await
    }
}
