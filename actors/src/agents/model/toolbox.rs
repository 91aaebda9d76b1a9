//! The tools of one turn, and the running of one round's calls.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use serde_json::Value;
use tokio::{sync::Semaphore, time::timeout};
use tracing::Instrument;

use super::{
    BuiltinTool, ModelAgent, Tool, ToolContext, ToolOutput, ToolSource, builtin::Bench, keep_apart, portable_name,
    short_digest,
};
use crate::{
    Error, Message, Part, PermissionRequest, Reason, Result, RuntimeParams, ToolCall, ToolResult, Turn, headline,
    section, supervision::catch_panic,
};

/// How long a source has to list its tools. It may have a server to start.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// How much of one source's instructions a model is given.
const MAX_INSTRUCTION_BYTES: usize = 16 << 10;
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
    bench: Option<&'a Bench<'a>>,
    pub tools: Arc<[Arc<dyn Tool>]>,
    /// The source of each of them but the built-in ones, by its name.
    origins: HashMap<String, String>,
    /// Whether the turn has used its rounds. Calls are then answered, and not run.
    pub is_spent: bool,
    /// What goes after the system prompt, about those tools.
    guidance: String,
    /// A server that has been replaced or removed stays up while it is held.
    _sources: Vec<(String, Arc<dyn ToolSource>)>,
}

impl<'a> Toolbox<'a> {
    /// Asks `sources` for their tools, side by side. One that fails costs only a warning.
    pub async fn gather(
        turn: &'a Turn,
        settings: &'a ModelAgent,
        sources: Vec<(String, Arc<dyn ToolSource>)>,
        bench: Option<&'a Bench<'a>>,
    ) -> Result<Self> {
        let lists = sources.iter().map(|(id, source)| timeout(LIST_TIMEOUT, catch_panic("it", offer(id, &**source))));
        let (mut offered, mut guidance) = (Vec::new(), bench.map(|bench| bench.guidance.clone()).unwrap_or_default());
        for ((id, _), list) in sources.iter().zip(join_all(lists).await) {
            match list {
                Ok(Ok((tools, instructions))) => {
                    offered.extend(tools.into_iter().map(|tool| (id, tool)));
                    guidance += &instructions;
                }
                Ok(Err(error)) => turn.warn(format!("the tools of {id:?} were left out: {error}")),
                Err(_) => {
                    turn.warn(format!("the tools of {id:?} were left out: it did not list them in {LIST_TIMEOUT:?}"))
                }
            }
        }
        let builtins = bench.map(|bench| bench.tools).unwrap_or_default();
        let (reserved, mut tools): (Vec<_>, Vec<_>) =
            builtins.iter().map(|(which, tool)| (which.name(), tool.clone())).unzip();
        keep_apart(&mut offered, &reserved).into_iter().for_each(|warning| turn.warn(warning));
        let (mut owners, mut origins) = (HashMap::new(), HashMap::new());
        for (id, tool) in &offered {
            let name = tool.spec().name();
            match owners.insert(&tool.spec().shown().0.name, id) {
                None => {
                    origins.insert(name.to_owned(), (*id).clone());
                    tools.push(tool.clone());
                }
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
        Ok(Self { turn, settings, bench, tools: tools.into(), origins, is_spent: false, guidance, _sources: sources })
    }

    /// `params`, with what the model must know of its tools after the system prompt, which may be one of `defaults`.
    pub fn guide(&self, mut params: RuntimeParams, defaults: &RuntimeParams) -> RuntimeParams {
        if !self.guidance.is_empty() {
            let own = params.system_prompt.as_ref().or(defaults.system_prompt.as_ref());
            params.system_prompt =
                Some(format!("{}\n\n{}", own.map_or("", |own| own), self.guidance).trim().to_owned());
        }
        params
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
        let answers = calls
            .into_iter()
            .map(|(call, tool)| self.answer(call, tool, &places).instrument(self.turn.span_of(&call.id)));
        Ok(join_all(answers).await)
    }

    fn resolve(&self, call: &mut ToolCall) -> Option<&dyn Tool> {
        let shown = portable_name(&call.name);
        let tool = self.tools.iter().find(|tool| tool.spec().shown().0.name == shown)?;
        let spec = tool.spec();
        spec.shown().1.restore(&mut call.arguments);
        spec.drop_blanks(&mut call.arguments);
        call.name = spec.name().to_owned();
        let builtin = self.builtin(spec.name()).map(BuiltinTool::name);
        call.kind = builtin.or(spec.is_read_only().then_some("read")).map(str::to_owned);
        Some(&**tool)
    }

    fn builtin(&self, name: &str) -> Option<BuiltinTool> {
        self.bench?.builtin(name)
    }

    async fn answer(&self, call: &ToolCall, tool: Option<&dyn Tool>, places: &Semaphore) -> ToolResult {
        let _branch = self.turn.branch();
        let entry = self.bench.map(|bench| bench.ledger.enter(&call.name, call.kind.as_deref().unwrap_or("other")));
        let context = ToolContext {
            turn: Some(self.turn.clone()),
            entry: entry.unwrap_or_default(),
            time_limit: Duration::from_millis(self.settings.tool_timeout_ms),
            max_chars: self.settings.max_tool_result_chars,
        };
        let output = match tool {
            _ if self.is_spent => failure(NO_ROUNDS_LEFT.to_owned()),
            Some(tool) => {
                self.call(call, tool, &context, places).await.unwrap_or_else(|error| failure(error.to_string()))
            }
            None => {
                let known = self.tools.iter().map(|tool| &*tool.spec().shown().0.name).collect::<Vec<_>>().join(", ");
                let known = if known.is_empty() { "there are none" } else { &known };
                failure(format!("there is no tool {:?}; the tools are: {known}", headline(&call.name, 200)))
            }
        };
        let result = output.into_result(call, self.settings.max_tool_result_chars);
        context.entry.end(result.is_error);
        self.turn.tool_result(result.clone());
        result
    }

    async fn call(
        &self,
        call: &ToolCall,
        tool: &dyn Tool,
        context: &ToolContext,
        places: &Semaphore,
    ) -> Result<ToolOutput> {
        let unfit = |error: Error| error.map_message(|faults| format!("the tool was not run: {faults}"));
        let source = self.origins.get(&call.name).map(String::as_str);
        // The hooks get a copy. The journal keeps what the model wrote, since that is what it must be sent back.
        let judged = self.turn.hooks()?.before_tool_call(source, &call.name, call.arguments.clone()).await;
        let arguments = judged.inspect_err(|_| self.turn.decided(&call.name, false)).map_err(unfit)?;
        tool.spec().check(&arguments).map_err(unfit)?;
        let running = async {
            let _place = places.acquire().await;
            let work = catch_panic("the tool", async { tool.call(arguments.clone(), context).await });
            // A built-in tool asks in mid-call, and that wait must not count against its time.
            if self.builtin(&call.name).is_some() { work.await } else { context.in_time(work).await }
        };
        match self.bench.zip(self.builtin(&call.name)) {
            Some((bench, which)) if which.only_reads() => {
                let _shared = bench.order.read().await;
                running.await
            }
            Some((bench, _)) => {
                let _alone = bench.order.write().await;
                running.await
            }
            None => {
                context.permit(self.request(call, tool, &arguments)).await?;
                running.await
            }
        }
    }

    fn request(&self, call: &ToolCall, tool: &dyn Tool, arguments: &Value) -> PermissionRequest {
        let kind = call.kind.as_deref().unwrap_or("other");
        // Whether a tool has its prefix can depend on which other servers are up, and a rule must hold either way.
        let alias =
            tool.spec().alias.as_ref().filter(|alias| self.turn.policy().restricts_more(kind, alias, &call.name));
        PermissionRequest::new(&call.name, kind).with_tool(alias.unwrap_or(&call.name)).with_detail(arguments.clone())
    }
}

/// A source's tools, and its instructions as a part of the system prompt.
async fn offer(id: &str, source: &dyn ToolSource) -> Result<(Vec<Arc<dyn Tool>>, String)> {
    let tools = source.tools().await?;
    let instructions = if tools.is_empty() { None } else { source.instructions().await };
    let quoted = instructions.filter(|text| !text.trim().is_empty()).map(|text| {
        let text = section("instructions", text[..text.floor_char_boundary(MAX_INSTRUCTION_BYTES)].trim());
        format!("The tool server {id:?} says this about its own tools:\n{text}")
    });
    Ok((tools, quoted.unwrap_or_default()))
}

fn failure(text: String) -> ToolOutput {
    ToolOutput::from(text).with_error(true)
}
