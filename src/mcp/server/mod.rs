//! The rmcp handler. It keeps no state of a connection, so one serves every protocol revision and transport.

mod attend;
mod elicit;
mod form;
mod progress;
mod tasks;

use std::sync::Arc;

use callboard_actors::supervision::catch_panic;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock, GetTaskParams,
        GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
        ToolAnnotations, UpdateTaskParams,
    },
    service::RequestContext,
};

use crate::{
    Caller, Error, ErrorKind, Result, Runtime,
    api::{self, Answer, Effect, Operation, Role, ToolSet},
};

type Context = RequestContext<RoleServer>;

const INSTRUCTIONS: &str = "Callboard hands work to other agents: language models and coding agents. \
agents_discover lists them. Use tasks_delegate for one task, or sessions_create and sessions_prompt for a conversation. \
An agent sees only what you send, so write complete prompts, pass files by path, and give coding agents a cwd. \
A long job returns done:false and keeps running: do not send it again, but make the call that its next field names. \
stopReason \"permission\" means that the agent waits for sessions_permit; ask your user before allowing what they have \
not approved. After an error, retry only if data.retryable is true. Give a long job background:true, so that it outlives this \
client; sessions_wait waits for several, and sessions_list finds earlier work.";

#[derive(Clone)]
pub(crate) struct Server {
    runtime: Runtime,
    operations: Arc<[Operation]>,
    sets: Arc<[ToolSet]>,
    forms: Arc<tasks::Forms>,
}

impl Server {
    pub fn new(runtime: Runtime, sets: &[ToolSet]) -> Self {
        Self { operations: api::operations(&runtime, sets).into(), sets: sets.into(), runtime, forms: Arc::default() }
    }

    pub fn described_anew(&self) -> Self {
        Self { operations: api::operations(&self.runtime, &self.sets).into(), ..self.clone() }
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The runtime, acting for whoever made this request.
    fn runtime_for(&self, context: &Context) -> Runtime {
        let over_http = context.extensions.get::<http::request::Parts>().and_then(|request| request.extensions.get());
        let caller: Caller = over_http.unwrap_or(self.runtime.caller()).clone();
        let traceparent = context.meta.get("traceparent").and_then(serde_json::Value::as_str);
        self.runtime.as_caller(traceparent.into_iter().fold(caller.paged().model(), Caller::traced))
    }

    fn operation(&self, name: &str) -> Option<&Operation> {
        self.operations.iter().find(|operation| operation.name == name)
    }

    async fn call(
        &self,
        operation: &Operation,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse> {
        let runtime = self.runtime_for(context);
        if request.request_state.is_some() {
            return Box::pin(attend::resume(&runtime, operation, &request, context)).await;
        }
        let round = attend::Round::first(&request, context);
        let starting = operation.start(&runtime, request.arguments.unwrap_or_default());
        // A read may be a long wait, and is the only sort of call that can be dropped half-way.
        let answer = tokio::select! {
            biased;
            answer = starting => answer?,
            () = context.ct.cancelled(), if operation.effect == Effect::Reads => return Err(attend::cancelled()),
        };
        match answer {
            Answer::Now(result) => Ok(success(result)),
            Answer::Later(pending) if matches!(pending.role, Role::Owner | Role::Keyed) && tasks::wanted(context) => {
                // The id of a task that was never delivered is of no use to anyone.
                if context.ct.is_cancelled() {
                    return Box::pin(attend::abandon(&pending)).await;
                }
                Box::pin(tasks::create(&runtime, &pending.turn)).await
            }
            Answer::Later(pending) => attend::attend(&runtime, &pending, round, context).await,
        }
    }
}

// rmcp copies a future as large as the largest of these several times for every request, so their work is boxed.
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        // There are no prompts or resources. Declared, they are empty lists for clients that ask for them regardless.
        ServerConfig::new(
            ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools().enable_tasks().build(),
        )
        .with_server_info(Implementation::new("callboard", env!("CARGO_PKG_VERSION")))
        .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.operations.iter().map(describe).collect()))
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.operation(name).map(describe)
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let Some(operation) = self.operation(&request.name) else {
            let name = callboard_actors::headline(&request.name, 80);
            return Err(protocol_error(Error::invalid(format!(
                "there is no tool {name:?}; tools/list gives the tools"
            ))));
        };
        self.runtime().note_use();
        // rmcp sends no reply for a handler that panics.
        let result = catch_panic("the tool call", Box::pin(self.call(operation, request, &context))).await;
        Ok(result.unwrap_or_else(|error| CallToolResult::structured_error(operation.failure(&error)).into()))
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Result<GetTaskResult, ErrorData> {
        let runtime = self.runtime_for(&context);
        runtime.note_use();
        catch_panic("tasks/get", Box::pin(tasks::get(&runtime, &self.forms, &request.task_id, &context)))
            .await
            .map_err(protocol_error)
    }

    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Result<(), ErrorData> {
        let runtime = self.runtime_for(&context);
        catch_panic("tasks/update", Box::pin(tasks::update(&runtime, &self.forms, &request)))
            .await
            .map_err(protocol_error)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Result<(), ErrorData> {
        let runtime = self.runtime_for(&context);
        catch_panic("tasks/cancel", Box::pin(tasks::cancel(&runtime, &request.task_id))).await.map_err(protocol_error)
    }
}

/// As `CallToolResult::structured`, which writes the text through `Display` at twice the cost.
fn success(result: serde_json::Value) -> CallToolResponse {
    let text = ContentBlock::text(serde_json::to_string(&result).unwrap_or_default());
    let mut success = CallToolResult::success(vec![text]);
    success.structured_content = Some(result);
    success.into()
}

fn describe(operation: &Operation) -> Tool {
    let hints = ToolAnnotations::new().read_only(operation.effect == Effect::Reads).open_world(operation.open_world);
    let hints = match operation.effect {
        Effect::Reads => hints,
        Effect::Adds => hints.destructive(false),
        Effect::Stops => hints.destructive(true).idempotent(true),
        Effect::Acts => hints.destructive(true),
    };
    Tool::new(operation.name.clone(), operation.description.clone(), operation.input_schema.clone())
        .with_title(&operation.title)
        .with_annotations(hints)
}

/// An error for a request that has no tool result to carry it.
fn protocol_error(error: Error) -> ErrorData {
    let data = api::json(&error).get_mut("data").map(serde_json::Value::take);
    if error.kind() == ErrorKind::Protocol || error.is_absence() {
        ErrorData::invalid_params(error.to_string(), data)
    } else {
        ErrorData::internal_error(error.to_string(), data)
    }
}
