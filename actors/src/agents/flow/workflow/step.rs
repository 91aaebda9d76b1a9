//! One visit to a step: its inputs, its work or its items, its entries in the journal, and its gate.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::run::Stage;
use crate::{
    Error, JsonObject, PermissionRequest, Result, StopReason, ToolCall, ToolResult,
    flow::{
        check_depth, plain,
        recipe::{Step, Template, Values, Work, describe},
        section,
        unit::Unit,
    },
    headline, lock,
};

const MAX_ITEMS: usize = 10_000;
/// How much of an input or an output a step's call shows. The whole output is in a memo.
const SHOWN_CHARS: usize = 2000;

/// Why a step lets the run go no further.
pub(super) enum Halt {
    Failed(Error),
    Denied,
    /// Another step has halted the run.
    Closing,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Visit<'a> {
    pub stage: &'a Stage<'a>,
    pub step: usize,
    pub visit: u32,
    /// The steps' outputs when this one became ready.
    pub outputs: Vec<Option<Arc<Value>>>,
}

pub(super) fn output_key(key: &str) -> String {
    format!("output:{key}")
}

impl Visit<'_> {
    /// Names this visit in the journal: `write`, and then `write#2`.
    pub fn key(&self) -> String {
        let id = &self.step().id;
        if self.visit == 1 { id.clone() } else { format!("{id}#{}", self.visit) }
    }

    fn step(&self) -> &Step {
        &self.stage.plan.steps[self.step]
    }

    fn fill(&self, template: &Template, item: Option<(usize, &Value)>) -> Result<Value> {
        template.fill(Values { payload: &self.stage.job.input, outputs: &self.outputs, item }).map_err(Error::invalid)
    }

    pub async fn run(self) -> (usize, Result<Arc<Value>, Halt>) {
        (self.step, self.work_and_gate().await)
    }

    async fn work_and_gate(&self) -> Result<Arc<Value>, Halt> {
        let Stage { turn, closing, shown, .. } = self.stage;
        let output = Arc::new(match &self.step().for_each {
            Some((list, parallel)) => self.map(self.fill(list, None)?, *parallel).await?,
            None => self.once(self.key(), None).await?,
        });
        lock(shown)[self.step] = Some(output.clone());
        let Some(question) = &self.step().gate else { return Ok(output) };
        let request = PermissionRequest::new(question, "gate").with_detail((*output).clone());
        match closing.run_until_cancelled(turn.gate(&self.key(), request)).await.transpose()? {
            Some(true) => Ok(output),
            Some(false) => Err(Halt::Denied),
            None => Err(Halt::Closing),
        }
    }

    async fn map(&self, list: Value, parallel: usize) -> Result<Value, Halt> {
        let Some(items) = list.as_array().filter(|items| items.len() <= MAX_ITEMS) else {
            return Err(Error::invalid(format!(
                "for_each needs a list of up to {MAX_ITEMS}, and got {}",
                describe(&list)
            ))
            .into());
        };
        let work = async {
            let item = |index: usize| async move {
                (index, self.once(format!("{}[{index}]", self.key()), Some((index, &items[index]))).await)
            };
            let mut endings = stream::iter(0..items.len()).map(item).buffer_unordered(parallel);
            let (mut outputs, mut halt) = (vec![Value::Null; items.len()], None);
            while let Some((index, ending)) = endings.next().await {
                match ending {
                    Ok(output) => outputs[index] = output,
                    Err(Halt::Failed(error)) if !matches!(halt, Some(Halt::Failed(_))) => {
                        self.stage.closing.cancel();
                        halt = Some(error.map_message(|cause| format!("item {index}: {cause}")).into());
                    }
                    Err(other) => halt = halt.or(Some(other)),
                }
            }
            halt.map_or_else(|| Ok(json!({"items": outputs})), Err)
        };
        self.journalled(self.key(), json!({"items": items.len()}), work).await
    }

    async fn once(&self, key: String, item: Option<(usize, &Value)>) -> Result<Value, Halt> {
        let Value::Object(inputs) = self.fill(&self.step().inputs, item)? else {
            return Err(Error::internal("a step's inputs are not an object").into());
        };
        let shown = inputs.iter().map(|(name, value)| (name.clone(), abridged(value))).collect();
        let unit = Unit { turn: self.stage.turn.clone(), directory: self.stage.directory.clone(), key: key.clone() };
        self.journalled(key, shown, async { Ok(self.work(unit, inputs).await?) }).await
    }

    /// The output that the journal has under `key`, or else that of `work`, which it then has.
    async fn journalled(
        &self,
        key: String,
        inputs: Value,
        work: impl Future<Output = Result<Value, Halt>>,
    ) -> Result<Value, Halt> {
        let turn = self.stage.turn;
        if let Some(output) = turn.recall(&output_key(&key)).await? {
            return Ok(output);
        }
        if self.stage.closing.is_cancelled() {
            return Err(Halt::Closing);
        }
        let call = ToolCall { kind: Some("step".into()), ..ToolCall::new(&key, &key, inputs) };
        turn.tool_call(call.clone());
        let ending = work.await;
        turn.tool_result(match &ending {
            Ok(output) => {
                turn.remember(output_key(&key), output.clone());
                ToolResult::new(&call, headline(&output.to_string(), SHOWN_CHARS))
            }
            Err(Halt::Failed(error)) => ToolResult::error(&call, error.message()),
            Err(_) => ToolResult::error(&call, "stopped, since the run is ending"),
        });
        let output = ending?;
        turn.commit().await?;
        Ok(output)
    }

    async fn work(&self, unit: Unit, mut inputs: JsonObject) -> Result<Value> {
        let (Step { work, options, .. }, _branch) = (self.step(), self.stage.turn.branch());
        let output = match work {
            Work::Specialist(specialist) => {
                specialist.run(unit, inputs, options, self.stage.job.agent_id.as_deref()).await?
            }
            Work::Agent { output_schema, repeatable } => {
                inputs.retain(|_, value| !value.is_null());
                let task = inputs.shift_remove("prompt").as_ref().map(plain);
                let parts = task.into_iter().chain(inputs.iter().map(|(name, value)| section(name, &plain(value))));
                let (session, mut prompt) = options.child(&unit.turn, parts.collect::<Vec<_>>().join("\n\n"));
                prompt.output_schema.clone_from(output_schema);
                let answer = unit.delegate(session, prompt, *repeatable).await?;
                if answer.stop_reason != StopReason::EndTurn {
                    unit.turn.warn(format!(
                        "the step {:?} stopped with {}, so its text may be incomplete",
                        unit.key, answer.stop_reason
                    ));
                }
                let output = answer.outcome.output.map(|output| ("output", output));
                // Whoever is to apply the step's changes needs its session.
                let workspace = answer.outcome.extra.get("workspace").cloned();
                let copy =
                    workspace.map(|workspace| [("sessionId", json!(answer.session_id)), ("workspace", workspace)]);
                [("text", answer.text.into())].into_iter().chain(output).chain(copy.into_iter().flatten()).collect()
            }
        };
        check_depth("the output", &output)?;
        Ok(output)
    }
}

fn abridged(value: &Value) -> Value {
    let json = value.to_string();
    if json.len() > SHOWN_CHARS { headline(&json, SHOWN_CHARS).into() } else { value.clone() }
}
