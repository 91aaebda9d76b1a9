//! One call of a specialist, as a turn.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Specialists, schema};
use crate::{
    Agent, Error, JsonObject, Reason, Reply, Result, Runtime, StopReason, Turn, TurnHandle,
    flow::{Options, SPECIALIST_AGENT, job_of, refuse_internal, unit::Unit, with_job},
};

/// It is stored, so it may only grow.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    specialist: String,
    input: JsonObject,
    agent_id: Option<String>,
}

/// Fails unless work can be given to the agent `id`, in this process or on another node.
pub(in crate::agents::flow) fn check_agent(runtime: &Runtime, id: &str) -> Result<()> {
    refuse_internal(runtime.registry(), Some(id))?;
    runtime.core().place(Some(id), None).map(drop)
}

impl Runtime {
    /// Calls a specialist with an object, and waits for its output.
    pub async fn call_specialist(&self, name: &str, input: Value) -> Result<Value> {
        let turn = self.submit_specialist(name, input, Options::default()).await?.finished().await?;
        let stopped = format!("specialist {name:?} gave no output; it stopped with {}", turn.stop_reason);
        turn.outcome.output.ok_or_else(|| Error::agent(stopped))
    }

    /// Starts a call of a specialist. The turn's `output` is the specialist's, and its text is that as JSON.
    pub async fn submit_specialist(&self, name: &str, input: Value, options: Options) -> Result<TurnHandle> {
        let specialist = self.registry().shared::<Specialists>().find(name, None)?;
        let Value::Object(input) = input else { return Err(Error::invalid("input must be an object")) };
        let input = specialist.checked(input)?;
        schema::for_input(specialist.output_schema(), &input)?;
        refuse_internal(self.registry(), options.agent_id.as_deref())?;
        let job = Job { specialist: name.to_owned(), input, agent_id: options.agent_id.clone() };
        let (session, prompt) = options.opening(SPECIALIST_AGENT, format!("specialist {name}"))?;
        self.submit_task(session, with_job(prompt, &job)).await
    }
}

pub(in crate::agents::flow) struct SpecialistAgent;

#[async_trait]
impl Agent for SpecialistAgent {
    fn id(&self) -> &str {
        SPECIALIST_AGENT
    }

    fn is_internal(&self) -> bool {
        true
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        let Job { specialist: name, input, agent_id } = job_of(turn.input())?;
        let specialist = turn.core().registry.shared::<Specialists>().find(&name, None)?;
        let (unit, options) =
            (Unit { turn: turn.clone(), key: name.clone() }, Options { agent_id, ..Options::default() });
        let output = match specialist.run(unit, input, &options, None).await {
            Ok(output) => output,
            Err(error) if error.is(Reason::Budget) => return Ok(StopReason::Budget.into()),
            Err(error) => return Err(error.map_message(|cause| format!("specialist {name:?}: {cause}"))),
        };
        crate::flow::check_depth("the output", &output)?;
        let text = output.to_string();
        turn.set_output(output);
        Ok(text.into())
    }
}
