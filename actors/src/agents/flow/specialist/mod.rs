//! A named capability with typed input and output: a prompt for any agent, or a function.

mod agent;
mod schema;
mod table;

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use agent::SpecialistAgent;
pub(crate) use {agent::specialist_task, table::Specialists};

use super::{
    Options, check_depth, plain, section,
    unit::{Unit, unanswered},
};
use crate::{Error, JsonObject, Reason, Result, Turn, tool_server::CallResult};

/// How much of a prompt stands in for a missing description.
const DESCRIPTION_CHARS: usize = 200;

type Function = dyn Fn(Call) -> BoxFuture<'static, Result<Value>> + Send + Sync;

/// A capability that takes one JSON object and gives another, each checked against a schema.
#[derive(Clone)]
#[must_use]
pub struct Specialist {
    name: String,
    description: String,
    scope: Option<String>,
    input: Value,
    output: Value,
    body: Body,
    validator: OnceLock<Result<Arc<crate::Schema>>>,
}

#[derive(Clone)]
enum Body {
    Prompt { prompt: String, agent_id: Option<String> },
    Function { run: Arc<Function>, repeatable: bool },
}

/// A specialist that reasons.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "SpecialistConfig")]
pub struct Definition {
    /// What it is for. Callers and `compose_and_run` choose by this. By default, the start of the prompt.
    description: Option<String>,
    /// What the agent is told. The inputs follow it.
    prompt: String,
    /// The JSON Schema of its input object.
    #[serde(alias = "inputSchema")]
    input: JsonObject,
    /// The JSON Schema of its output object.
    #[serde(alias = "outputSchema")]
    output: JsonObject,
    /// The agent that it runs on, unless a call names another.
    agent_id: Option<String>,
    /// Only runs with this scope can use it, and it is not offered as a tool.
    scope: Option<String>,
}

impl Definition {
    /// The specialist that this describes.
    pub fn named(self, name: &str) -> Specialist {
        let Self { description, prompt, input, output, agent_id, scope } = self;
        let description = description.unwrap_or_else(|| crate::headline(&prompt, DESCRIPTION_CHARS));
        let specialist = Specialist::new(name.to_owned(), Body::Prompt { prompt, agent_id });
        Specialist { description, scope, ..specialist.with_input(input.into()).with_output(output.into()) }
    }
}

/// What a function specialist is called with.
pub struct Call {
    input: JsonObject,
    unit: Unit,
}

impl Call {
    /// The input, which matches the specialist's schema.
    pub fn input(&self) -> &JsonObject {
        &self.input
    }

    /// The input as a `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        crate::parse_at("input", &self.input)
    }

    /// The turn that it is part of, for warnings and permissions.
    pub fn turn(&self) -> &Turn {
        &self.unit.turn
    }

    /// Calls a tool of a hosted server, on the permit of the call's turn.
    #[doc(hidden)]
    pub async fn call_tool(&self, server: &str, tool: &str, arguments: Value) -> Result<CallResult> {
        self.unit.directory.call_tool(server, tool, arguments, &self.unit.turn).await
    }

    /// Makes `call` to a `tool` of a `server` that is not hosted, with the hooks and the span that any tool call has.
    #[doc(hidden)]
    pub async fn call_elsewhere<F: Future<Output = Result<CallResult>>>(
        &self,
        (server, tool): (&str, &str),
        arguments: Value,
        call: impl FnOnce(Value) -> F,
    ) -> Result<CallResult> {
        let reach = self.turn().input().reach();
        if reach.limits(crate::Use::Server) {
            return Err(reach.refusal(crate::Use::Server, "a server of its own"));
        }
        crate::tool_server::call_directly(&self.turn().hooks()?, (server, tool), arguments, call).await
    }

    /// The config's names for the recipes that it is a step of, at any depth. One that was given whole has none,
    /// whatever it calls itself.
    #[doc(hidden)]
    pub fn recipes(&self) -> &[String] {
        &self.unit.around.recipes
    }

    /// For a [repeatable](Specialist::repeatable) function: from here on, a call that is cut off is not repeated.
    pub async fn begin_side_effect(&self) -> Result<()> {
        self.unit.begin(0).await
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").field("key", &self.unit.key).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Specialist {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Specialist").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Specialist {
    fn new(name: String, body: Body) -> Self {
        let (open, validator) = (json!({"type": "object"}), OnceLock::new());
        Self { name, description: String::new(), scope: None, input: open.clone(), output: open, body, validator }
    }

    /// A specialist that gives `prompt` and its inputs to an agent.
    pub fn prompted(name: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self::new(name.into(), Body::Prompt { prompt: prompt.into(), agent_id: None })
    }

    /// A specialist that is an async function, which returns a JSON object.
    pub fn function<F, Fut>(name: impl Into<String>, run: F) -> Self
    where
        F: Fn(Call) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Value>> + Send + 'static,
    {
        Self::new(name.into(), Body::Function { run: Arc::new(move |call| Box::pin(run(call))), repeatable: false })
    }

    /// Says what it is for.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Sets the JSON Schema of its input object.
    pub fn with_input(self, schema: Value) -> Self {
        Self { input: schema::of_object(schema), validator: OnceLock::new(), ..self }
    }

    /// Sets the JSON Schema of its output object. A property in it may have `"choiceOf"` or `"orderOf"`, with the
    /// name of an input that is a list.
    pub fn with_output(self, schema: Value) -> Self {
        Self { output: schema::of_object(schema), ..self }
    }

    /// Keeps it for runs with this scope.
    pub fn with_scope(self, scope: impl Into<String>) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Lets a run call the function again by itself when a crash has cut it off.
    pub fn repeatable(mut self) -> Self {
        if let Body::Function { repeatable, .. } = &mut self.body {
            *repeatable = true;
        }
        self
    }

    /// The name that tools and steps use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is for.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its input.
    pub fn input_schema(&self) -> &Value {
        &self.input
    }

    /// The JSON Schema of its output.
    pub fn output_schema(&self) -> &Value {
        &self.output
    }

    /// Whether an agent does its work.
    pub fn reasons(&self) -> bool {
        matches!(self.body, Body::Prompt { .. })
    }

    /// The agent that it names for itself.
    pub(super) fn agent_id(&self) -> Option<&str> {
        if let Body::Prompt { agent_id, .. } = &self.body { agent_id.as_deref() } else { None }
    }

    /// What is wrong with `input`, each fault with its place. One that is `partial` may lack required fields.
    pub(super) fn input_faults(&self, input: &Value, partial: bool) -> Result<Vec<(String, String)>> {
        let compile = || schema::compile(&self.name, "input", &self.input).map(Arc::new);
        Ok(schema::faults(&*self.validator.get_or_init(compile).clone()?, input, partial))
    }

    /// `input` without its nulls, if it is valid.
    pub(super) fn checked(&self, mut input: JsonObject) -> Result<JsonObject> {
        input.retain(|_, value| !value.is_null());
        let whole = Value::Object(input);
        check_depth("the input", &whole)?;
        match (self.input_faults(&whole, false)?, whole) {
            (faults, Value::Object(input)) if faults.is_empty() => Ok(input),
            (faults, _) => Err(Error::invalid(schema::listed("input", &faults))),
        }
    }

    /// Does the work. `fallback` is the agent to use if neither `options` nor the specialist names one.
    pub(super) async fn run(
        &self,
        unit: Unit,
        input: JsonObject,
        options: &Options,
        fallback: Option<&str>,
    ) -> Result<Value> {
        let input = self.checked(input)?;
        let wanted = schema::for_input(&self.output, &input)?;
        let output = match &self.body {
            Body::Prompt { prompt, agent_id } => {
                let inputs: String = input.iter().map(|(name, value)| section(name, &plain(value))).collect();
                let text = format!(
                    "{prompt}\n\nThe inputs follow, each between tags. Answer from them alone, and call no tool unless you were told to above.\n\n{inputs}"
                );
                let (mut session, prompt) = options.child(&unit.turn, text);
                session.agent_id = session.agent_id.or(agent_id.clone()).or(fallback.map(str::to_owned));
                let answer = unit.delegate(session, prompt.with_output_schema(wanted), true).await?;
                if unit.turn.session().agent_id == super::SPECIALIST_AGENT {
                    unit.turn.answered_by(answer.provider.as_deref(), answer.model.as_deref());
                }
                answer.outcome.output.ok_or_else(|| Error::internal("a checked answer has no output"))?
            }
            Body::Function { run, repeatable } => {
                let validator = schema::compile(&self.name, "output", &wanted)?;
                unit.refuse_repeat().await?;
                if !repeatable {
                    unit.begin(0).await?;
                }
                let turn = unit.turn.listening();
                let call = Call { input, unit: Unit { turn: turn.clone(), ..unit } };
                let output = options.in_time(run(call)).await??;
                if turn.went_unanswered() {
                    return Err(unanswered());
                }
                let faults = schema::faults(&validator, &output, false);
                if !faults.is_empty() {
                    return Err(Reason::InvalidOutput.error(schema::listed("output", &faults)));
                }
                output
            }
        };
        Ok(schema::declared(&self.output, output))
    }
}
