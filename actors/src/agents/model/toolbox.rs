//! The tools of one turn, and the running of one round's calls.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::{join_all, try_join_all};
use tokio::{sync::Semaphore, time::timeout};

use super::{ModelAgent, Tool, ToolContext, ToolOutput, ToolSource, portable_name, short_digest};
use crate::{
    Error, Message, Part, PermissionRequest, Reason, Result, ToolCall, ToolResult, Turn, headline,
    supervision::catch_panic,
};

/// How long a source has to list its tools. It may have a server to start.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// How many of a round's calls run at once.
const MAX_PARALLEL: usize = 16;
/// How many calls one round may have.
#[doc(hidden)]
pub const MAX_CALLS: usize = 1024;
const NO_ROUNDS_LEFT: &str = "the tool was not run: this turn has no rounds of tool calls left. Answer now with what \
    you have, and say what remains to do.";

pub(super) struct Toolbox<'a> {
    turn: &'a Turn,
    settings: &'a ModelAgent,
    pub tools: Arc<[Arc<dyn Tool>]>,
    /// Whether the turn has used its rounds. Calls are then answered, and not run.
    pub is_spent: bool,
}

impl<'a> Toolbox<'a> {
    /// Asks `sources` for their tools, side by side. One that fails costs only a warning.
    pub async fn gather(
        turn: &'a Turn,
        settings: &'a ModelAgent,
        sources: Vec<(String, Arc<dyn ToolSource>)>,
    ) -> Result<Self> {
        let lists = sources.iter().map(|(_, source)| timeout(LIST_TIMEOUT, catch_panic("it", source.tools())));
        let mut offered = Vec::new();
        for ((id, _), list) in sources.iter().zip(join_all(lists).await) {
            match list {
                Ok(Ok(tools)) => offered.extend(tools.into_iter().map(|tool| (id, tool))),
                Ok(Err(error)) => turn.warn(format!("the tools of {id:?} were left out: {error}")),
                Err(_) => {
                    turn.warn(format!("the tools of {id:?} were left out: it did not list them in {LIST_TIMEOUT:?}"))
                }
            }
        }
        let (mut owners, mut tools) = (HashMap::new(), Vec::with_capacity(offered.len()));
        for (id, tool) in &offered {
            let name = tool.spec().name();
            match owners.insert(&tool.spec().shown().0.name, id) {
                None => tools.push(tool.clone()),
                Some(first) if first == id => {
                    turn.warn(format!("{id:?} lists the tool {name:?} twice; the first is used"))
                }
                Some(first) => {
                    let message = format!(
                        "{first:?} and {id:?} both have a tool named {name:?}; set prefix_tools on one of them, or \
                         leave one out of the agent's mcpServers"
                    );
                    return Err(Reason::ToolCollision.error(message));
                }
            }
        }
        Ok(Self { turn, settings, tools: tools.into(), is_spent: false })
    }

    /// Journals `parts` and runs the calls among them, giving one result for each in their order.
    ///
    /// Each call first gets its tool's own names, and an id that nothing in `earlier` has.
    pub async fn run(&self, parts: &mut [Part], earlier: &[&Message]) -> Result<Vec<ToolResult>> {
        if parts.iter().filter(|part| matches!(part, Part::Call(_))).count() > MAX_CALLS {
            return Err(Error::too_large(format!(
                "the model made more than {MAX_CALLS} tool calls at once; none was run"
            )));
        }
        let results =
            earlier.iter().filter_map(|each| if let Message::ToolResults(all) = each { Some(all) } else { None });
        let mut taken: HashSet<String> = results.flatten().map(|result| result.id.clone()).collect();
        let mut calls = Vec::new();
        for part in parts {
            match part {
                Part::Call(call) => {
                    // Some models give no id, and some count from zero in every answer.
                    while call.id.is_empty() || !taken.insert(call.id.clone()) {
                        call.id = short_digest(&uuid::Uuid::new_v4().to_string());
                    }
                    let tool = self.resolve(call);
                    self.turn.tool_call(call.clone());
                    calls.push((&*call, tool));
                }
                Part::Opaque(state) => self.turn.opaque(state.clone()),
                Part::Text(_) => {}
            }
        }
        // A crash from here on leaves a record that the calls may have run.
        self.turn.commit().await?;
        let places = Semaphore::new(MAX_PARALLEL);
        try_join_all(calls.into_iter().map(|(call, tool)| self.answer(call, tool, &places))).await
    }

    fn resolve(&self, call: &mut ToolCall) -> Option<&dyn Tool> {
        let shown = portable_name(&call.name);
        let tool = self.tools.iter().find(|tool| tool.spec().shown().0.name == shown)?;
        let spec = tool.spec();
        spec.shown().1.restore(&mut call.arguments);
        call.name = spec.name().to_owned();
        call.kind = spec.is_read_only().then(|| "read".to_owned());
        Some(&**tool)
    }

    async fn answer(&self, call: &ToolCall, tool: Option<&dyn Tool>, places: &Semaphore) -> Result<ToolResult> {
        let _branch = self.turn.branch();
        let output = match tool {
            _ if self.is_spent => failure(NO_ROUNDS_LEFT.to_owned()),
            Some(tool) => self.call(call, tool, places).await?,
            None => {
                let known = self.tools.iter().map(|tool| &*tool.spec().shown().0.name).collect::<Vec<_>>().join(", ");
                let known = if known.is_empty() { "there are none" } else { &known };
                failure(format!("there is no tool {:?}; the tools are: {known}", headline(&call.name, 200)))
            }
        };
        let result = output.into_result(call, self.settings.max_tool_result_chars);
        self.turn.tool_result(result.clone());
        Ok(result)
    }

    /// Whatever goes wrong with the call is its output. An error means that the journal cannot be written.
    async fn call(&self, call: &ToolCall, tool: &dyn Tool, places: &Semaphore) -> Result<ToolOutput> {
        if let Err(error) = tool.spec().check(&call.arguments) {
            return Ok(failure(format!("the tool was not run: {error}")));
        }
        let request = PermissionRequest::new(&call.name, call.kind.as_deref().unwrap_or("other"));
        let decision = self.turn.judge(request.with_tool(&call.name).with_detail(call.arguments.clone())).await?;
        if !decision.allow {
            let reason = decision.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            return Ok(failure(format!("the tool was not run: permission was denied{reason}")));
        }
        let _place = places.acquire().await;
        let (limit, context) = (self.settings.tool_timeout_ms, ToolContext { turn: Some(self.turn.clone()) });
        let running = catch_panic("the tool", async { tool.call(call.arguments.clone(), &context).await });
        Ok(match timeout(Duration::from_millis(limit), running).await {
            Ok(output) => output.unwrap_or_else(|error| failure(error.to_string())),
            Err(_) => failure(format!("the tool timed out after {limit} ms and was stopped; it may have taken effect")),
        })
    }
}

fn failure(text: String) -> ToolOutput {
    ToolOutput::from(text).with_error(true)
}
