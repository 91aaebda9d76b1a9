//! `callboard workflow`: checking, composing and running recipes.

pub(super) mod progress;

use std::{path::Path, process::ExitCode};

use callboard_actors::flow::WORKFLOW_AGENT;
use serde_json::{Value, json};

use super::{Global, ask::Permissions, lifetime::with_runtime, sessions, stdin, terminal};
use crate::{
    Error, ListQuery, Result, Runtime, SessionId, TurnHandle,
    config::text,
    workflows::{Options, Recipe, Run, read_recipe},
};

/// Check, compose and run recipes
#[derive(clap::Args)]
#[command(
    after_help = "RECIPE is a file, a name under \"workflows\" in the config, or the name of one that was composed."
)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run a recipe, or continue a run
    Run {
        /// A file or a name
        #[arg(required_unless_present = "run")]
        recipe: Option<String>,
        /// Continue this run: its id, the end of it, or last. Finished steps are not repeated
        #[arg(long = "continue", value_name = "RUN", conflicts_with_all = ["recipe", "input", "set", "agent", "scope", "cwd"])]
        run: Option<String>,
        /// Pass over the elements of a for_each that fail again
        #[arg(long, requires = "run", conflicts_with = "recipe")]
        skip_failed: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Report every fault of a recipe, or of all the configured ones and their schedules, and run nothing
    Check {
        /// A file or a name
        recipe: Option<String>,
        /// Print the recipe as a Mermaid flowchart
        #[arg(long, requires = "recipe")]
        mermaid: bool,
    },
    /// Print the JSON Schema of a recipe, for an editor
    Schema,
    /// Have an agent write a recipe for a job, and print it
    Compose {
        /// The job, in plain words
        #[arg(required = true)]
        job: Vec<String>,
        /// Run it too, and print the result instead
        #[arg(long)]
        run: bool,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(clap::Args)]
struct Settings {
    /// What the recipe calls payload: a JSON object, a file that holds one, or - for standard input
    #[arg(short, long, value_name = "JSON")]
    input: Option<String>,
    /// Set one field of the input to a text, or with NAME:=JSON to any value (repeatable)
    #[arg(long, value_name = "NAME=TEXT")]
    set: Vec<String>,
    /// The agent for specialists that name none
    #[arg(short, long, value_name = "ID")]
    agent: Option<String>,
    /// The model for every step that names none
    #[arg(short, long)]
    model: Option<String>,
    /// Also offer the specialists of this scope
    #[arg(long)]
    scope: Option<String>,
    /// The folder that the steps work in [default: each worker's own cwd setting, or this folder]
    #[arg(long, value_name = "DIR")]
    cwd: Option<std::path::PathBuf>,
    /// Stop after this many milliseconds
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
    /// Stop once this many tokens are spent
    #[arg(long, value_name = "N")]
    budget_tokens: Option<u64>,
    /// Stop once this many US dollars are spent
    #[arg(long, value_name = "USD")]
    budget_usd: Option<f64>,
    /// What to do at a gate, and when a step asks for permission. With no terminal, ask leaves the run at its gate
    #[arg(long, value_enum, default_value_t)]
    permissions: Permissions,
    /// Print the run's id and return, and let it go on
    #[arg(long, conflicts_with = "permissions")]
    background: bool,
}

pub(super) async fn run(Args { action }: Args, global: &Global) -> Result<ExitCode> {
    if matches!(action, Action::Schema) {
        return terminal::write(Recipe::schema()).map(|()| ExitCode::SUCCESS);
    }
    let (config, json) = (global.config()?, global.json);
    with_runtime(config, async |runtime| {
        let (turn, settings) = match action {
            Action::Check { recipe: Some(name), mermaid } => return check(runtime, &name, mermaid, json).await,
            Action::Check { recipe: None, .. } => return check_all(runtime, json).await,
            Action::Schema => return Ok(ExitCode::SUCCESS),
            Action::Run { run: Some(run), skip_failed, settings, .. } => {
                let mut options = settings.options();
                options.skip_failed = skip_failed;
                (runtime.continue_run(&find_run(runtime, &run).await?, options).await?, settings)
            }
            Action::Run { recipe, settings, .. } => {
                (settings.submit(runtime, Run::new(find(runtime, &recipe.unwrap_or_default()).await?)).await?, settings)
            }
            Action::Compose { job, run, settings } => {
                let compose = if run { Run::compose } else { Run::compose_only };
                (settings.submit(runtime, compose(job.join(" "))).await?, settings)
            }
        };
        if settings.background {
            return super::follow::leave(&turn, json).await;
        }
        let followed = progress::follow(&turn, settings.permissions).await?;
        followed.sum_up();
        let status = progress::status(&followed);
        let turn = crate::api::settled(followed.turn)
            .map_err(|error| error.map_message(|cause| progress::for_terminal(cause, turn.session_id())))?;
        match turn.extra.get("result") {
            _ if json => terminal::json(&turn)?,
            Some(result)
                if !turn.text.is_empty()
                    && serde_json::from_str::<Value>(&turn.text).is_ok_and(|text| text == *result) =>
            {
                terminal::json(result)?
            }
            _ if turn.text.is_empty() => {}
            _ => terminal::print(&turn.text)?,
        }
        Ok(status)
    })
    .await
}

impl Settings {
    fn options(&self) -> Options {
        let mut options = Options::default().with_params(|params| params.model.clone_from(&self.model));
        (options.agent_id, options.cwd, options.timeout_ms) = (self.agent.clone(), self.cwd.clone(), self.timeout);
        options.background = self.background.then_some(true);
        options.with_budget(|budget| (budget.max_tokens, budget.max_cost_usd) = (self.budget_tokens, self.budget_usd))
    }

    async fn submit(&self, runtime: &Runtime, run: Run) -> Result<TurnHandle> {
        let input = self.input().await.map_err(|error| Error::invalid(format!("--input: {error}")))?;
        let mut input = input.unwrap_or_else(|| json!({}));
        for pair in &self.set {
            let (fields, (name, text)) = (input.as_object_mut().zip(pair.split_once('=')))
                .ok_or_else(|| Error::invalid("--set takes NAME=TEXT, and an --input that is an object"))?;
            let parsed = |name| text::parse(text).map_err(|error| Error::invalid(format!("--set {name}: {error}")));
            match name.strip_suffix(':') {
                Some(name) => fields.insert(name.to_owned(), parsed(name)?),
                None => fields.insert(name.to_owned(), text.into()),
            };
        }
        runtime
            .submit_run(self.scope.iter().fold(run.with_input(input).with_options(self.options()), Run::with_scope))
            .await
    }

    async fn input(&self) -> Result<Option<Value>> {
        let Some(given) = self.input.as_deref() else { return Ok(None) };
        Ok(Some(match given {
            "-" => text::parse(&stdin::whole().await?)?,
            json if json.trim_start().starts_with(['{', '[']) => text::parse(json)?,
            path => text::read(Path::new(path), text::parse)?,
        }))
    }
}

/// A configured name wins over a file, so that a folder's contents cannot change what a name runs.
async fn find(runtime: &Runtime, name: &str) -> Result<Recipe> {
    let path = Path::new(name);
    let is_file = path.is_file() || path.extension().is_some() || path.components().count() > 1;
    if is_file && !runtime.recipe_names().iter().any(|known| known == name) {
        read_recipe(path)
    } else {
        runtime.recipe(name).await
    }
}

/// The latest session is often that of a step, so `last` looks only among runs.
async fn find_run(runtime: &Runtime, name: &str) -> Result<SessionId> {
    if name != "last" {
        return sessions::find(runtime, name).await;
    }
    let query = ListQuery::default().with_agent(WORKFLOW_AGENT).with_limit(1);
    let latest = runtime.list(query).await?.sessions.pop();
    latest.map(|run| run.session_id).ok_or_else(|| Error::invalid("--continue last: no workflow has been run yet"))
}

async fn check(runtime: &Runtime, name: &str, mermaid: bool, json: bool) -> Result<ExitCode> {
    let recipe = find(runtime, name).await?;
    let (drawing, warnings) = (runtime.draw_recipe(&recipe)?, runtime.recipe_warnings(&recipe)?);
    warnings.iter().for_each(terminal::warn);
    match (json, mermaid) {
        (true, _) => terminal::json(&json!({"ok": true, "recipe": recipe, "mermaid": drawing, "warnings": warnings}))?,
        (false, true) => terminal::print(drawing)?,
        (false, false) => terminal::print(verdict(recipe.name().unwrap_or(name), &warnings))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn verdict(name: &str, warnings: &[String]) -> String {
    format!("{name}: {}", if warnings.is_empty() { "ok" } else { "it can run, but see the warnings" })
}

async fn check_all(runtime: &Runtime, json: bool) -> Result<ExitCode> {
    let (names, mut faults, mut doubts) = (runtime.recipe_names(), Vec::new(), Vec::new());
    if names.is_empty() {
        return Err(Error::invalid("the config has no \"workflows\"; name a recipe's file"));
    }
    for name in &names {
        match runtime.recipe_warnings(&runtime.recipe(name).await?) {
            Ok(warnings) => {
                doubts.extend(warnings.iter().map(|warning| format!("workflows.{name}: {warning}")));
                if !json {
                    terminal::print(verdict(name, &warnings))?;
                }
            }
            Err(error) => faults.push(format!("workflows.{name}: {error}")),
        }
    }
    doubts.iter().for_each(terminal::warn);
    for (name, next) in runtime.check_schedules() {
        match next {
            Ok(_) if json => {}
            Ok(next) => terminal::print(format_args!("schedule {name}: next at {next}"))?,
            Err(error) => faults.push(format!("schedules.{name}: {error}")),
        }
    }
    if !faults.is_empty() {
        return Err(Error::invalid(faults.join("\n")));
    }
    if json {
        terminal::json(&json!({"ok": true, "names": names, "warnings": doubts}))?;
    }
    Ok(ExitCode::SUCCESS)
}
