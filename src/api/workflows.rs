//! The two tools that run workflows.

use callboard_actors::headline;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Answer, Arguments, Effect, Operation, Pending,
    core::{PERMISSIONS, SANDBOX},
    schemas::{background, budget, millis, object, open_object, text},
};
use crate::{
    Error, JsonObject, Result, Runtime, SessionId,
    workflows::{Options, Recipe, Run},
};

const RECIPE: &str = "{name, steps: [{id, specialist or agentId or check or workflow, inputs, gate?, join?, for_each?, \
when?, retry?: {attempts}, on_error?: \"continue\", workspace?, session?}], edges?: [{from, to, when?, on?: \"denied\"}], \
max_visits?, result?}. With no edges, steps run in order. An input is a literal, \"payload.path\" or \"stepId.path\" as a \
whole string, or {template: \"Fix {{payload.path}}\"}. An agent's step takes the input prompt and gives text. check and \
workflow take names from the config, and give passed and output, or result. A loop needs a when, such as \"verdict == \
'fail'\". gate: true pauses after the step. for_each names a list, whose element is \"item\". session names the step \
whose conversation and workspace to go on in.";

pub(super) fn operations(runtime: &Runtime) -> [Operation; 2] {
    let names = match runtime.recipe_names().join(", ") {
        names if names.is_empty() => "A recipe that was composed earlier.".to_owned(),
        names => format!("A recipe that was composed earlier, or one of: {}", headline(&names, 1000)),
    };
    let source = json!({
        "recipe": {"type": "object", "additionalProperties": true, "description": RECIPE},
        "name": text(&names),
        "run_id": text("Continues this run. Finished steps are not repeated; one that was cut off is."),
        "skip_failed": {"type": "boolean", "description": "With run_id: passes over the elements of a for_each that fail."},
        "background": background(),
    });
    [
        Operation::new(
            ("compose_and_run", "Compose and run a workflow"),
            Effect::Acts,
            "Turn a job in plain words into a workflow of specialists and agents, check it, and run it. Gives recipe, \
             steps and result. If the result has done:false, make the call that its next field names.",
            object([json!({"use_case": text("The job."), "background": background()}), run_options()], &["use_case"]),
            compose,
        ),
        Operation::new(
            ("workflow_run", "Run a workflow"),
            Effect::Acts,
            "Run a recipe, given whole or by name, or continue a run. Gives run_id, steps (each step's output) and \
             result. If the result has done:false, make the call that its next field names.",
            object([source, run_options()], &[]),
            run,
        ),
    ]
}

pub(super) fn run_options() -> Value {
    json!({
        "input": {"type": "object", "additionalProperties": true, "description": "What the recipe calls payload."},
        "scope": text("Also offers the specialists of this scope."),
        "agentId": text("For specialists that name no agent. Omit for the default one."),
        "runtimeParams": open_object(),
        "metadata": open_object(),
        "cwd": {"type": "string"},
        "timeout": {"type": "integer", "minimum": 1, "description": "Stop the run after this many ms."},
        "waitMs": millis("Return after this many ms; the run goes on."),
        "idempotencyKey": text("Unique to this request. A retry with it joins the first run."),
        "budget": budget(),

    })
}

#[derive(Deserialize)]
struct Request {
    recipe: Option<Value>,
    name: Option<String>,
    #[serde(alias = "runId")]
    run_id: Option<SessionId>,
    #[serde(default)]
    skip_failed: bool,
    input: Option<Value>,
    scope: Option<String>,
    #[serde(rename = "waitMs")]
    wait_ms: Option<u64>,
    background: Option<bool>,
    #[serde(flatten)]
    options: JsonObject,
}

impl Request {
    fn options(&mut self) -> Result<Options> {
        let mut options = Options::take("", &mut self.options)?;
        (options.background, options.skip_failed) = (self.background, self.skip_failed);
        Ok(options)
    }

    async fn submit(mut self, runtime: &Runtime, run: Run, warnings: Vec<String>) -> Result<Answer> {
        let options = self.options()?;
        if options.skip_failed {
            return Err(Error::invalid(
                "skip_failed goes with run_id; in a recipe, give the step \"on_error\": \"continue\"",
            ));
        }
        let keyed = options.idempotency_key.is_some();
        let run = self.input.into_iter().fold(run.with_options(options), Run::with_input);
        let run = self.scope.into_iter().filter(|scope| !scope.is_empty()).fold(run, Run::with_scope);
        Ok(Pending::started(runtime, runtime.submit_run(run).await?, keyed, self.wait_ms, warnings))
    }
}

async fn compose(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    #[derive(Deserialize)]
    struct Job {
        use_case: String,
    }
    arguments.refuse_slips(&[PERMISSIONS, SANDBOX])?;
    let (Job { use_case }, request): (_, Request) = (arguments.get()?, arguments.get()?);
    request.submit(&runtime, Run::compose(use_case), arguments.warnings()).await
}

async fn run(runtime: Runtime, arguments: Arguments) -> Result<Answer> {
    arguments.refuse_slips(&[PERMISSIONS, SANDBOX])?;
    let (mut request, mut warnings): (Request, _) = (arguments.get()?, arguments.warnings());
    drop(arguments);
    let recipe = match (request.recipe.take(), request.name.take(), request.run_id.take()) {
        (None, None, Some(run)) => {
            warnings.extend(
                request.input.take().map(|_| "input was ignored, since a run keeps the one it began with".to_owned()),
            );
            let turn = runtime.continue_run(&run, request.options()?).await?;
            // The run may be another caller's to cancel, and a retry must find it.
            return Ok(Pending::started(&runtime, turn, true, request.wait_ms, warnings));
        }
        // A recipe's text may have comments, as its file may, and a slip in it is named.
        (Some(Value::String(text)), None, None) if text.trim_start().starts_with('{') => {
            let json = crate::config::text::parse(&text).map_err(|error| Error::invalid(format!("recipe: {error}")))?;
            Recipe::from(json)
        }
        (Some(Value::String(name)), None, None) | (None, Some(name), None) => runtime.recipe(&name).await?,
        (Some(json), None, None) => Recipe::from(json),
        _ => return Err(Error::invalid("give exactly one of recipe, name and run_id")),
    };
    request.submit(&runtime, Run::new(recipe), warnings).await
}
