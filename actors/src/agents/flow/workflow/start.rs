//! A run that is yet to start.

use serde_json::Value;

use super::{COMPOSING_TITLE, RunJob, Source};
use crate::{
    Error, NewSession, Prompt, RECIPE_2, Reach, Result, Use,
    flow::{
        Directory, Options, Recipe, WORKFLOW_AGENT, check_depth,
        recipe::{Plan, Setting, Work},
    },
    headline,
};

const OWN_RECIPE: &str = "a recipe of its own";

/// A run to start, for [`Runtime::submit_run`](crate::Runtime::submit_run).
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    source: Source,
    input: Value,
    scope: Option<String>,
    options: Options,
    /// Its title and its date, if a schedule starts it.
    scheduled: Option<(String, String)>,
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
        Self {
            source,
            input: Value::Object(Default::default()),
            scope: None,
            options: Options::default(),
            scheduled: None,
        }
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

    /// Makes it a schedule's. It is then stored unchecked, so that a fault is a failed run, which people are told of.
    pub(crate) fn scheduled(self, title: String, date: String) -> Self {
        Self { scheduled: Some((title, date)), ..self }
    }

    /// Checks it, and gives its session and its first prompt.
    pub(crate) fn opening(self, directory: &dyn Directory, reach: &Reach) -> Result<(NewSession, Prompt)> {
        let Self { source, input, scope, options, scheduled } = self;
        check_depth("input", &input)?;
        options.agent_id.iter().try_for_each(|id| directory.check_agent(id))?;
        let (title, date) = scheduled.unzip();
        let (title, is_extended) = match (&source, title) {
            (_, Some(title)) => (title, true),
            (Source::Recipe(recipe), _) => {
                let setting = Setting { scope: scope.as_deref(), payload: Some(&input), ..Setting::of(directory) };
                let name = headline(recipe.name().unwrap_or_default(), 200);
                let plan = recipe.plan(setting)?;
                admit(reach, &plan)?;
                (format!("workflow {name}"), plan.is_extended)
            }
            (Source::Compose { .. }, _) if reach.limits(Use::Workflow) => {
                return Err(reach.refusal(Use::Workflow, OWN_RECIPE));
            }
            (Source::Compose { use_case, .. }, _) if use_case.trim().is_empty() => {
                return Err(Error::invalid("use_case is empty; say what the workflow should do"));
            }
            (Source::Compose { use_case, .. }, _) => (format!("{COMPOSING_TITLE}{}", headline(use_case, 200)), false),
        };
        let requires = is_extended.then(|| RECIPE_2.to_owned()).into_iter().collect();
        let job = RunJob { source, input, scope, agent_id: options.agent_id.clone(), date, requires };
        options.opening(WORKFLOW_AGENT, title, &job)
    }
}

/// A recipe of the config has the specialists that its author gave it. Any other has only its caller's.
pub(super) fn admit(reach: &Reach, plan: &Plan) -> Result<()> {
    match plan.configured_as.first() {
        Some(_) if plan.configured_as.iter().any(|name| reach.allows(Use::Workflow, name)) => Ok(()),
        Some(name) => reach.admit(Use::Workflow, name),
        None if reach.limits(Use::Workflow) => Err(reach.refusal(Use::Workflow, OWN_RECIPE)),
        None => plan.steps.iter().try_for_each(|step| match &step.work {
            Work::Specialist(specialist) => reach.admit(Use::Specialist, specialist.name()),
            _ => Ok(()),
        }),
    }
}
