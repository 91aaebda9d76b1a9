//! One call of a specialist, as a turn.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema;
use crate::{
    Agent, Error, JsonObject, NewSession, Prompt, Reason, Reply, Result, StopReason, Turn,
    flow::{Directory, Options, SPECIALIST_AGENT, refuse_internal, unit::Unit},
};

/// It is stored, so it may only grow.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpecialistJob {
    specialist: String,
    input: JsonObject,
    agent_id: Option<String>,
}

/// Checks a call, and gives the task that makes it.
pub(crate) fn specialist_task(
    directory: &dyn Directory,
    name: &str,
    input: Value,
    options: Options,
) -> Result<(NewSession, Prompt)> {
    let specialist = directory.specialists().find(name, None)?;
    let Value::Object(input) = input else { return Err(Error::invalid("input must be an object")) };
    let input = specialist.checked(input)?;
    schema::for_input(specialist.output_schema(), &input)?;
    options.agent_id.iter().try_for_each(|id| refuse_internal(directory, id))?;
    let job = SpecialistJob { specialist: name.to_owned(), input, agent_id: options.agent_id.clone() };
    options.opening(SPECIALIST_AGENT, format!("specialist {name}"), &job)
}

pub(in crate::agents::flow) struct SpecialistAgent(pub Arc<dyn Directory>);

#[async_trait]
impl Agent for SpecialistAgent {
    fn id(&self) -> &str {
        SPECIALIST_AGENT
    }

    fn is_internal(&self) -> bool {
        true
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        let (SpecialistJob { specialist: name, input, agent_id }, _) = turn.input().job()?;
        let specialist = self.0.specialists().find(&name, None)?;
        let unit = Unit::new(turn.clone(), self.0.clone(), name.clone());
        let options = Options { agent_id, ..Options::default() };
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
