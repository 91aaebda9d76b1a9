//! One try at a step's work: a specialist, an agent, a check or another recipe.

use std::path::PathBuf;

use futures::FutureExt;
use serde_json::{Value, json};

use super::{
    run::Stage,
    step::{Halt, Item, Visit},
};
use crate::{
    Error, JsonObject, Reason, Result, SessionId, StopReason,
    flow::{
        Options, plain,
        purse::Purse,
        recipe::{Line, Plan, Work, describe, facts},
        section,
        unit::{Around, Unit},
    },
    lock,
    workspace::{CheckInput, Ran},
};

/// Linux starts no program with a variable of 128 KiB.
const MAX_VARIABLE_BYTES: usize = 100 << 10;

impl Visit<'_> {
    pub async fn work(&self, mut unit: Unit, inputs: JsonObject, item: Item<'_>) -> Result<Value, Halt> {
        let (step, options) = (self.step(), self.options(item)?);
        if let Some(cwd) = options.cwd.clone().filter(|_| !step.work.has_session()) {
            unit.turn = unit.turn.in_folder(cwd).await?;
        }
        let Some(line) = step.line.filter(|_| !matches!(step.work, Work::Gate)) else {
            return self.perform(&unit, inputs, &options).await;
        };
        // Two steps side by side would each take the workspace from the other.
        let _alone = self.stage.lines[line.head].lock().await;
        unit.follows = if line.follows { self.latest_session(line).await? } else { None };
        unit.resumes = line.follows;
        let ending = self.perform(&unit, inputs, &options).await;
        if let Some(session) = unit.session() {
            unit.turn.remember(self.line_key(line), json!(session));
        }
        ending
    }

    fn line_key(&self, line: Line) -> String {
        format!("session:{}{}", self.stage.prefix, self.stage.plan.steps[line.head].id)
    }

    /// The session that a line has come to. Only its head can do without one.
    pub async fn latest_session(&self, line: Line) -> Result<Option<SessionId>> {
        let latest = self.stage.turn.recall(&self.line_key(line)).await?;
        match latest.as_ref().and_then(Value::as_str) {
            None if line.head != self.step => {
                let head = &self.stage.plan.steps[line.head].id;
                Err(Error::invalid(format!("the step {head:?} has no session, since no agent has begun on it")))
            }
            latest => Ok(latest.map(SessionId::from)),
        }
    }

    fn options(&self, item: Item) -> Result<Options> {
        let mut options = self.step().options.clone();
        match self.step().cwd.as_ref().map(|cwd| self.fill(cwd, item)).transpose()? {
            Some(Value::String(cwd)) if !cwd.is_empty() => options.cwd = Some(PathBuf::from(cwd)),
            None | Some(Value::Null) => {}
            Some(other) => {
                return Err(Error::invalid(format!("cwd needs a folder's path, and got {}", describe(&other))));
            }
        }
        Ok(options)
    }

    /// Each sort is boxed, or all of them would be on the stack once for each level of recipes.
    async fn perform(&self, unit: &Unit, inputs: JsonObject, options: &Options) -> Result<Value, Halt> {
        // The steps of a called recipe count for themselves.
        let _branch = (!matches!(self.step().work, Work::Recipe { .. })).then(|| self.stage.turn.branch());
        match &self.step().work {
            Work::Specialist(specialist) => {
                // A session that goes on keeps its agent, unless the step or the specialist names another.
                let fallback = self.stage.agent_id.filter(|_| unit.follows.is_none());
                Ok(specialist.run(unit.clone(), inputs, options, fallback).boxed().await?)
            }
            Work::Agent { output_schema, repeatable, check, attempts } => {
                let (session, mut prompt) = options.child(&unit.turn, task(inputs));
                (prompt.output_schema, prompt.check, prompt.attempts) =
                    (output_schema.clone(), check.clone(), *attempts);
                let answer = unit.delegate(session, prompt, *repeatable).boxed().await?;
                if answer.stop_reason != StopReason::EndTurn {
                    let (key, reason) = (&unit.key, &answer.stop_reason);
                    unit.turn.warn(format!("the step {key:?} stopped with {reason}, so its text may be incomplete"));
                }
                let output = answer.outcome.output.map(|output| ("output", output));
                // Whoever is to apply the step's changes needs its session.
                let workspace = answer.outcome.extra.get("workspace").cloned();
                let copy = workspace.map(|copy| [(facts::SESSION_ID, json!(answer.session_id)), ("workspace", copy)]);
                Ok([("text", answer.text.into())].into_iter().chain(output).chain(copy.into_iter().flatten()).collect())
            }
            Work::Check { name, repeatable } => {
                options.in_time(self.check(unit, name, *repeatable, inputs).boxed()).await?
            }
            Work::Recipe { plan, .. } => options.in_time(self.call(unit, plan, inputs, options).boxed()).await?,
            // They are what its question shows.
            Work::Gate => Ok(inputs.into()),
        }
    }

    async fn check(&self, unit: &Unit, name: &str, repeatable: bool, inputs: JsonObject) -> Result<Value, Halt> {
        let input = check_input(inputs)?;
        if !repeatable {
            unit.refuse_repeat().await?;
            unit.begin(0).await?;
        }
        let Ran { exit_code, output } = unit.directory.check(&unit.turn, name, input, unit.follows.as_ref()).await?;
        lock(&unit.facts).extend(unit.follows.iter().map(|session| (facts::SESSION_ID.to_owned(), json!(session))));
        let passed = exit_code == Some(0);
        if !passed && self.step().named.is_empty() {
            unit.turn.warn(format!(
                "the check of the step {:?} did not pass, and the recipe does not look at that",
                unit.key
            ));
        }
        Ok(json!({"passed": passed, "exitCode": exit_code, "output": output}))
    }

    async fn call(&self, unit: &Unit, plan: &Plan, inputs: JsonObject, options: &Options) -> Result<Value, Halt> {
        let (outer, payload) = (self.stage, Value::Object(inputs));
        let turn = unit.turn.one_level_down(&options.metadata, &options.runtime_params);
        let (key, around) = (format!("{}{}", unit.around.retries, unit.key), unit.around.clone());
        let purse = Purse::open(&turn, &key, options.budget, around.purse.clone()).await?;
        let mut stage = Stage::new(outer.whole, &turn, plan, &payload, Around { purse, ..around });
        (stage.agent_id, stage.prefix) = (options.agent_id.as_deref().or(outer.agent_id), format!("{}/", unit.key));
        // A failure in there ends only that recipe. Whether it ends this one is up to this step.
        stage.closing = outer.closing.child_token();
        let conclusion = stage.perform().await?;
        if conclusion.exhausted {
            lock(&unit.facts).insert(facts::STOP_REASON.to_owned(), json!(StopReason::MaxTurns));
            if !unit.heeds_stop {
                return Err(Reason::MaxVisits.error("a loop of its recipe was left after max_visits").into());
            }
        }
        Ok(json!({"result": conclusion.result}))
    }
}

/// An agent's prompt: the input `prompt`, and then the others between tags.
fn task(mut inputs: JsonObject) -> String {
    inputs.retain(|_, value| !value.is_null());
    let prompt = inputs.shift_remove("prompt").as_ref().map(plain);
    let parts = prompt.into_iter().chain(inputs.iter().map(|(name, value)| section(name, &plain(value))));
    parts.collect::<Vec<_>>().join("\n\n")
}

/// The prefix keeps a recipe from setting a variable such as `PATH`, which would change what the command does.
fn check_input(mut inputs: JsonObject) -> Result<CheckInput> {
    inputs.retain(|_, value| !value.is_null());
    let stdin = inputs.shift_remove("stdin").as_ref().map(plain).unwrap_or_default();
    let variable = |(name, value): (&String, &Value)| match plain(value) {
        text if text.len() > MAX_VARIABLE_BYTES || text.contains('\0') => Err(Error::invalid(format!(
            "inputs.{name} is over {} KiB or has a NUL, so it cannot be a variable; pass it as the input \"stdin\"",
            MAX_VARIABLE_BYTES >> 10
        ))),
        text => Ok((format!("INPUT_{}", name.to_uppercase().replace('-', "_")), text)),
    };
    Ok(CheckInput { variables: inputs.iter().map(variable).collect::<Result<_>>()?, stdin })
}
