//! From a job in plain words to a recipe that passes the checks.

use std::sync::Arc;

use serde_json::{Value, json};

use super::RunJob;
use crate::{
    Reason, Result, Turn,
    flow::{
        Directory, Options, Recipe, plain,
        recipe::{Setting, listed, plan},
        section,
        unit::Unit,
    },
    headline,
    kernel::ECHO,
};

/// How the title of a composing session starts. It is stored.
pub(crate) const COMPOSING_TITLE: &str = "compose: ";
/// Where its journal has the recipe.
pub(crate) const RECIPE_MEMO: &str = "recipe";
/// The first draft and two repairs.
const DRAFTS: usize = 3;
/// The composer needs only the input's shape, so it sees this much of each string and each list.
const SAMPLE_CHARS: usize = 200;
const SAMPLE_ITEMS: usize = 3;

/// The run's recipe: from the journal, or else newly written. Unless it is to `run`, its input need not fit it.
pub(super) async fn recipe(
    turn: &Turn,
    directory: &Arc<dyn Directory>,
    job: &RunJob,
    use_case: &str,
    run: bool,
) -> Result<Recipe> {
    if let Some(recipe) = turn.recall(RECIPE_MEMO).await? {
        return Ok(recipe.into());
    }
    let brief = brief(turn, directory, job, use_case).await?;
    let options = Options { agent_id: job.agent_id.clone(), ..Options::default() };
    let (mut complaint, mut faults) = (String::new(), String::new());
    for draft in 1..=DRAFTS {
        turn.set_activity(if draft == 1 { "composing a recipe" } else { "repairing the recipe" });
        // A later turn wants new drafts, and a later attempt of this one the drafts that it had.
        let unit = Unit::new(turn.clone(), directory.clone(), format!("compose:{}:{draft}", turn.id()));
        let (session, prompt) = options.child(turn, format!("{brief}{complaint}"));
        let answer = unit.delegate(session, prompt.with_output_schema(schema()), true).await;
        let answer =
            answer.map_err(|error| error.map_message(|cause| format!("no recipe could be composed: {cause}")))?;
        let mut json = answer.outcome.output.unwrap_or_default();
        refuse_missing(json.as_object_mut().and_then(|fields| fields.shift_remove("missing")))?;
        if let Some(fields) = json.as_object_mut() {
            // The scope is the caller's to give, and stays with the recipe for when it is run by name.
            fields.shift_remove("scope");
            fields.extend(job.scope.as_deref().map(|scope| ("scope".to_owned(), scope.into())));
        }
        let recipe = Recipe::from(json).or_named("composed");
        let setting = Setting { payload: run.then_some(&job.input), ..Setting::of(&**directory) };
        let Some(found) = plan(&recipe, setting).err() else {
            turn.remember(RECIPE_MEMO, recipe.json().clone());
            return Ok(recipe);
        };
        faults = listed(&found);
        let draft = section("draft", &recipe.json().to_string());
        complaint = format!(
            "\nThis draft was rejected.\n{draft}Its faults:{faults}\n\nReply with the whole recipe, corrected."
        );
    }
    let message = format!(
        "no valid recipe was composed in {DRAFTS} drafts; reword the job or use a stronger model. The last had:{faults}"
    );
    Err(Reason::InvalidOutput.error(message))
}

fn refuse_missing(missing: Option<Value>) -> Result<()> {
    let named: Vec<String> = missing.iter().filter_map(Value::as_array).flatten().map(plain).collect();
    if named.is_empty() {
        return Ok(());
    }
    let message = format!(
        "nothing was run, since the job needs capabilities that are missing; add a specialist, an agent or an MCP server for:{}",
        listed(&named)
    );
    Err(Reason::MissingCapabilities.error(message))
}

async fn brief(turn: &Turn, directory: &Arc<dyn Directory>, job: &RunJob, use_case: &str) -> Result<String> {
    let table = directory.specialists();
    if let Some(scope) = job.scope.as_deref().filter(|scope| !table.has_scope(scope)) {
        turn.warn(format!(
            "no specialist has the scope {:?}, so only those with none were offered",
            headline(scope, 80)
        ));
    }
    let specialists = table.visible(job.scope.as_deref()).into_iter().map(|one| {
        json!({"name": one.name(), "description": one.description(), "input": one.input_schema(), "output": one.output_schema()})
    });
    let agents = directory.agents().await?.into_iter().filter(|agent| agent.id != ECHO);
    let agents = agents.map(
        |agent| json!({"agentId": agent.id, "description": agent.description, "capabilities": agent.capabilities}),
    );
    let hosted = directory.tools().await.unwrap_or_else(|error| {
        turn.warn(format!("no hosted tool was offered for the recipe: {error}"));
        Default::default()
    });
    hosted.failures.values().for_each(|error| turn.warn(format!("its tools were not offered for the recipe: {error}")));
    let tools = hosted.tools.into_iter().map(|tool| {
        json!({"server": tool.server, "tool": tool.name, "description": headline(&tool.description, SAMPLE_CHARS), "arguments": tool.input_schema})
    });
    let named = directory.recipes();
    let recipes = named.ids().into_iter().filter_map(|name| {
        let recipe = named.get(&name)?;
        let wants = plan(&recipe, Setting::of(&**directory)).ok()?.wants;
        Some(json!({"workflow": name, "description": sample(&recipe.json()["description"]), "inputs": wants}))
    });
    let lines = |all: Vec<Value>| all.iter().map(Value::to_string).collect::<Vec<_>>().join("\n");
    Ok([
        include_str!("compose.txt").to_owned(),
        section("specialists", &lines(specialists.collect())),
        section("agents", &lines(agents.collect())),
        section("tools_for_mcp_call", &lines(tools.collect())),
        section("checks", &directory.check_names().join("\n")),
        section("workflows", &lines(recipes.collect())),
        section("payload_sample", &sample(&job.input).to_string()),
        section("job", use_case),
    ]
    .join("\n"))
}

fn sample(value: &Value) -> Value {
    match value {
        Value::String(text) if text.len() > SAMPLE_CHARS => {
            format!("{}…", &text[..text.floor_char_boundary(SAMPLE_CHARS)]).into()
        }
        Value::Array(items) => {
            let rest = (items.len() > SAMPLE_ITEMS).then(|| format!("… {} in all", items.len()).into());
            items.iter().take(SAMPLE_ITEMS).map(sample).chain(rest).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), sample(field))).collect(),
        other => other.clone(),
    }
}

/// It is loose, since the checks of a recipe say more of a fault than a schema can.
fn schema() -> Value {
    let (text, open) = (json!({"type": "string"}), json!({"type": "object", "additionalProperties": true}));
    let list = |items: &Value| json!({"type": "array", "items": items});
    let properties = json!({"name": text, "missing": list(&text), "steps": list(&open), "edges": list(&open)});
    json!({"type": "object", "properties": properties, "additionalProperties": true})
}
