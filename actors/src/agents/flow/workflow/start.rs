//! Starting and continuing runs, and the recipes that have names.

use std::{sync::Mutex, time::Duration};

use dashmap::DashSet;
use indexmap::IndexMap;
use serde_json::Value;

use super::{CONTINUE, Job, Source, compose};
use crate::{
    Builder, Error, Prompt, Reason, Result, Runtime, SessionId, Stage, StatusQuery, StopReason, TurnHandle,
    flow::{
        Options, Recipe, WORKFLOW_AGENT, check_depth,
        recipe::{Setting, plan, rejection, suggestion},
        specialist::check_agent,
        with_job,
    },
    headline, lock,
    router::RouterMsg,
    runtime::Core,
    session::Call,
};

/// How long a request to continue waits for a turn that has just been taken up to find that it cannot go on.
const TAKING_UP: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Recipes(Mutex<IndexMap<String, Recipe>>);

/// The runs that a process which adopts no turns has been asked to continue.
#[derive(Default)]
struct Wanted(DashSet<SessionId>);

/// Whether to take up the waiting turn of this session, even in a process that takes up no other.
pub(crate) fn is_wanted(core: &Core, session: &SessionId) -> bool {
    !core.draining.is_cancelled() && core.registry.shared::<Wanted>().0.contains(session)
}

/// A run to start, for [`Runtime::submit_run`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    source: Source,
    input: Value,
    scope: Option<String>,
    options: Options,
}

impl Run {
    /// A run of `recipe`.
    pub fn new(recipe: impl Into<Recipe>) -> Self {
        Self::from(Source::Recipe(recipe.into()))
    }

    /// A run of the recipe that an agent writes for `use_case`. The turn's `recipe` field has it.
    pub fn compose(use_case: impl Into<String>) -> Self {
        Self::from(Source::Compose { use_case: use_case.into(), run: true })
    }

    /// As [`Run::compose`], but it ends once the recipe is written, checked and stored.
    pub fn compose_only(use_case: impl Into<String>) -> Self {
        Self::from(Source::Compose { use_case: use_case.into(), run: false })
    }

    fn from(source: Source) -> Self {
        Self { source, input: Value::Object(Default::default()), scope: None, options: Options::default() }
    }

    /// Sets what the recipe calls `payload`.
    pub fn with_input(self, input: Value) -> Self {
        Self { input, ..self }
    }

    /// Lets it use the specialists of this scope.
    pub fn with_scope(self, scope: impl Into<String>) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Sets its default agent and its bounds.
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }
}

impl Builder {
    /// Adds a recipe under a name. It is checked when it is run.
    pub fn recipe(self, name: impl Into<String>, recipe: impl Into<Recipe>) -> Self {
        let (name, recipe) = (name.into(), recipe.into());
        self.install(Stage::Backends, move |registry| {
            match lock(&registry.shared::<Recipes>().0).insert(name.clone(), recipe.or_named(&name)) {
                Some(_) => Err(Error::config(format!("two recipes have the name {name:?}; rename one"))),
                None => Ok(()),
            }
        })
    }
}

impl Runtime {
    /// The names of the recipes that it was started with.
    pub fn recipe_names(&self) -> Vec<String> {
        lock(&self.registry().shared::<Recipes>().0).keys().cloned().collect()
    }

    /// The recipe that was added under `name`, or else the latest of that name that this caller had composed.
    pub async fn recipe(&self, name: &str) -> Result<Recipe> {
        if let Some(recipe) = lock(&self.registry().shared::<Recipes>().0).get(name) {
            return Ok(recipe.clone());
        }
        compose::find(self, name).await?.ok_or_else(|| {
            let hint = suggestion(name, self.recipe_names().iter().map(String::as_str));
            Error::invalid(format!("there is no recipe named {:?}; {hint}", headline(name, 80)))
        })
    }

    /// Checks a run and starts it. Its id is the turn's session id, and the finished turn has the fields `run_id`,
    /// `steps` and `result`.
    pub async fn submit_run(&self, run: Run) -> Result<TurnHandle> {
        let Run { source, input, scope, options } = run;
        check_depth("input", &input)?;
        options.agent_id.iter().try_for_each(|id| check_agent(self, id))?;
        let title = match &source {
            Source::Recipe(recipe) => {
                let setting = Setting { runtime: self, scope: scope.as_deref(), payload: Some(&input) };
                plan(recipe, setting).map_err(|faults| rejection(recipe, &faults))?;
                format!("workflow {}", headline(recipe.name().unwrap_or_default(), 200))
            }
            Source::Compose { use_case, .. } if use_case.trim().is_empty() => {
                return Err(Error::invalid("use_case is empty; say what the workflow should do"));
            }
            Source::Compose { use_case, .. } => format!("{}{}", compose::TITLE, headline(use_case, 200)),
        };
        let job = Job { source, input, scope, agent_id: options.agent_id.clone() };
        let (session, prompt) = options.opening(WORKFLOW_AGENT, title)?;
        self.submit_new(session, with_job(prompt, &job), false).await
    }

    /// Continues a run that was interrupted, failed or was stopped. Finished steps are not repeated; any other is,
    /// even one with side effects. A run that is under way, or has reached its end, is only joined.
    ///
    /// Of the options, the timeout, the budget and the model settings apply.
    pub async fn continue_run(&self, run: &SessionId, options: Options) -> Result<TurnHandle> {
        let latest = async |wait| {
            let status = self.status(run, StatusQuery::default().with_wait(wait)).await?;
            let no_run = || Reason::SessionNotFound.error(format!("session {run} is not a run of a workflow"));
            status.turn.filter(|turn| turn.agent_id == WORKFLOW_AGENT).ok_or_else(no_run)
        };
        if !latest(Duration::ZERO).await?.done {
            if !self.core().adopt {
                self.registry().shared::<Wanted>().0.insert(run.clone());
            }
            self.core().router.send(RouterMsg::Session(run.clone(), Call::Sync)).await?;
        }
        let turn = latest(TAKING_UP).await?;
        if !turn.done || matches!(turn.stop_reason, StopReason::EndTurn | StopReason::MaxTurns) {
            return self.turn(run, &turn.request_id).await;
        }
        let Options { runtime_params, timeout_ms, budget, .. } = options;
        // With this key, two callers that continue at once get one turn.
        let prompt = Prompt::new(CONTINUE).with_idempotency_key(format!("after:{}", turn.request_id));
        self.submit(run, Prompt { runtime_params, timeout_ms, budget, ..prompt }).await
    }
}
