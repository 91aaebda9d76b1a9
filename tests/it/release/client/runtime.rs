//! Starting a runtime, writing an agent, and taking turns.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, Mutex},
    time::Duration,
};

use callboard::{
    Agent, AgentInfo, AgentStatus, Attachment, Builder, Caller, Config, Entry, Error, FnAgent, Health, Limits,
    ListQuery, Message, NewSession, Opaque, PermissionId, PermissionRequest, PlanStep, Price, Prompt, ProviderInfo,
    Reply, Result, Runtime, RuntimeEvent, RuntimeParams, SessionId, SessionInfo, SessionPage, SessionSummary,
    SessionView, StatusQuery, StopReason, ToolCall, ToolResult, Turn, TurnHandle, TurnId, TurnInput, TurnView, Usage,
    agent_fn, async_trait,
    host::{CallResult, HostedTool, IntoServer, ToolList},
    providers::{ModelAgent, Provider, ProviderSettings, Tool, ToolSource},
    specialists::Specialist,
    workers::IntoWorker,
    workflows::{FanOut, Options, Recipe, Run},
};
use ractor::ActorCell;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Feed, Later, Plain, Shared};
use crate::support::{PATIENCE, soon, until};

traits! {
    Builder: [Send + Unpin + Default];
    Caller: [Plain + Clone + Debug + Default];
    Config: [Plain + Debug + Default + DeserializeOwned + FromStr<Err = Error> + JsonSchema];
    PermissionRequest: [Plain + Clone + Debug];
    Runtime, TurnHandle: [Shared + Clone + Debug];
    Turn: [Shared + Clone];
}

functions! { Builder:
    fn specialist(it: Builder, specialist: Specialist) -> Builder;
    fn specialists(it: Builder, specialists: impl IntoIterator<Item = Specialist>) -> Builder;
    fn recipe(it: Builder, name: impl Into<String>, recipe: impl Into<Recipe>) -> Builder;
    fn mcp_server(it: Builder, server: impl IntoServer) -> Builder;
    fn provider(it: Builder, id: impl Into<String>, provider: impl Provider, settings: ProviderSettings) -> Builder;
    fn model_agent(it: Builder, id: impl Into<String>, agent: ModelAgent) -> Builder;
    fn tool(it: Builder, tool: impl Tool) -> Builder;
    fn tool_source(it: Builder, id: impl Into<String>, source: impl ToolSource) -> Builder;
    fn agent(it: Builder, agent: impl Agent) -> Builder;
    fn default_agent(it: Builder, id: impl Into<String>) -> Builder;
    fn limits(it: Builder, change: impl FnOnce(&mut Limits)) -> Builder;
    fn root(it: Builder, folder: impl Into<PathBuf>) -> Builder;
    fn price(it: Builder, model: impl Into<String>, price: Price) -> Builder;
    fn adopt_queued_turns(it: Builder, adopt: bool) -> Builder;
    fn supervisor(it: Builder, parent: ActorCell) -> Builder;
    fn start(it: Builder) -> impl Later<Result<Runtime>>;
    fn worker(it: Builder, worker: impl IntoWorker) -> Builder;
}

functions! { Caller:
    fn named(name: impl Into<String>) -> Caller;
    fn admin(it: Caller) -> Caller;
    fn remote(it: Caller) -> Caller;
    fn paged(it: Caller) -> Caller;
    fn traced(it: Caller, traceparent: &str) -> Caller;
    fn only(it: &Caller) -> Option<&str>;
}

functions! { Config:
    fn add_mcp_config(it: &mut Config, path: impl AsRef<Path>) -> Result<()>;
    fn discover() -> Result<Config>;
    fn from_file(path: impl AsRef<Path>) -> Result<Config>;
    fn builder(it: &Config) -> impl Later<Result<Builder>>;
}

functions! { PermissionRequest:
    fn new(title: impl Into<String>, kind: impl Into<String>) -> PermissionRequest;
    fn with_detail(it: PermissionRequest, detail: Value) -> PermissionRequest;
}

functions! { Runtime:
    fn submit_fanout(it: &Runtime, fan_out: FanOut, prompt: impl Into<Prompt> + Send) -> impl Later<Result<TurnHandle>>;
    fn check_recipe(it: &Runtime, recipe: &Recipe) -> Result<()>;
    fn draw_recipe(it: &Runtime, recipe: &Recipe) -> Result<String>;
    fn call_specialist(it: &Runtime, name: &str, input: Value) -> impl Later<Result<Value>>;
    fn submit_specialist(it: &Runtime, name: &str, input: Value, options: Options) -> impl Later<Result<TurnHandle>>;
    fn specialists(it: &Runtime) -> Vec<Arc<Specialist>>;
    fn recipe_names(it: &Runtime) -> Vec<String>;
    fn recipe(it: &Runtime, name: &str) -> impl Later<Result<Recipe>>;
    fn submit_run(it: &Runtime, run: Run) -> impl Later<Result<TurnHandle>>;
    fn continue_run(it: &Runtime, run: &SessionId, options: Options) -> impl Later<Result<TurnHandle>>;
    fn tools(it: &Runtime) -> impl Later<Result<ToolList>>;
    fn server_tools(it: &Runtime, server: &str) -> impl Later<Result<Vec<HostedTool>>>;
    fn call_tool(it: &Runtime, name: &str, arguments: Value) -> impl Later<Result<CallResult>>;
    fn call_server_tool(it: &Runtime, server: &str, tool: &str, arguments: Value) -> impl Later<Result<CallResult>>;
    fn add_mcp_server(it: &Runtime, server: impl IntoServer) -> Result<()>;
    fn restart_mcp_server(it: &Runtime, id: &str) -> impl Later<Result<()>>;
    fn add_provider(it: &Runtime, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()>;
    fn add_model_agent(it: &Runtime, id: &str, agent: ModelAgent) -> Result<()>;
    fn add_tool(it: &Runtime, tool: impl Tool) -> Result<()>;
    fn add_tool_source(it: &Runtime, id: &str, source: impl ToolSource) -> Result<()>;
    fn check_provider(it: &Runtime, id: &str) -> impl Later<Result<Vec<String>>>;
    fn events(it: &Runtime) -> impl Feed<RuntimeEvent> + use<>;
    fn journal(it: &Runtime, session: &SessionId, after: u64, limit: usize) -> impl Later<Result<Vec<Entry>>>;
    fn health(it: &Runtime) -> impl Later<Result<Health>>;
    fn agents(it: &Runtime, capability: Option<&str>, refresh: bool) -> impl Later<Result<Vec<AgentInfo>>>;
    fn create_session(it: &Runtime, session: impl Into<NewSession> + Send) -> impl Later<Result<SessionSummary>>;
    fn session(it: &Runtime, session: &SessionId) -> impl Later<Result<Arc<SessionInfo>>>;
    fn status(it: &Runtime, id: &SessionId, query: StatusQuery) -> impl Later<Result<SessionView>>;
    fn list(it: &Runtime, query: ListQuery) -> impl Later<Result<SessionPage>>;
    fn close(it: &Runtime, session: &SessionId, reason: Option<&str>) -> impl Later<Result<()>>;
    fn remove(it: &Runtime, session: &SessionId) -> impl Later<Result<()>>;
    fn prompt(it: &Runtime, session: &SessionId, prompt: impl Into<Prompt> + Send) -> impl Later<Result<TurnView>>;
    fn delegate(
        it: &Runtime, session: impl Into<NewSession> + Send, prompt: impl Into<Prompt> + Send
    ) -> impl Later<Result<TurnView>>;
    fn submit(it: &Runtime, session: &SessionId, prompt: impl Into<Prompt> + Send) -> impl Later<Result<TurnHandle>>;
    fn submit_task(
        it: &Runtime, session: impl Into<NewSession> + Send, prompt: impl Into<Prompt> + Send
    ) -> impl Later<Result<TurnHandle>>;
    fn turn(it: &Runtime, session: &SessionId, turn: &TurnId) -> impl Later<Result<TurnHandle>>;
    fn cancel(it: &Runtime, session: &SessionId, turn: Option<&TurnId>) -> impl Later<Result<bool>>;
    fn permit(
        it: &Runtime, session: &SessionId, permission: &PermissionId, allow: bool
    ) -> impl Later<Result<TurnHandle>>;
    fn builder() -> Builder;
    fn as_caller(it: &Runtime, caller: Caller) -> Runtime;
    fn caller(it: &Runtime) -> &Caller;
    fn limits(it: &Runtime) -> &Limits;
    fn add_agent(it: &Runtime, agent: impl Agent) -> Result<()>;
    fn remove_agent(it: &Runtime, id: &str) -> impl Later<bool>;
    fn shutdown(it: &Runtime, grace: Duration) -> impl Later<()>;
    fn add_worker(it: &Runtime, worker: impl IntoWorker) -> Result<()>;
    fn restart_worker(it: &Runtime, id: &str) -> impl Later<Result<()>>;
    fn check_worker(it: &Runtime, id: &str) -> impl Later<Result<()>>;
}

functions! { Turn:
    fn ask(it: &Turn, request: PermissionRequest) -> impl Later<Result<bool>>;
    fn gate(it: &Turn, key: &str, request: PermissionRequest) -> impl Later<Result<bool>>;
    fn delegate(
        it: &Turn, session: impl Into<NewSession> + Send, prompt: impl Into<Prompt> + Send
    ) -> impl Later<Result<TurnView>>;
    fn add_usage(it: &Turn, usage: Usage);
    fn tokens_left(it: &Turn) -> Option<u64>;
    fn id(it: &Turn) -> &TurnId;
    fn session(it: &Turn) -> &SessionInfo;
    fn prompt(it: &Turn) -> &str;
    fn attachments(it: &Turn) -> &[Attachment];
    fn input(it: &Turn) -> &Arc<TurnInput>;
    fn params(it: &Turn) -> RuntimeParams;
    fn attempt(it: &Turn) -> u32;
    fn limits(it: &Turn) -> &Limits;
    fn history(it: &Turn) -> impl Later<Result<Arc<Vec<Message>>>>;
    fn recall(it: &Turn, key: &str) -> impl Later<Result<Option<Value>>>;
    fn write(it: &Turn, text: &str);
    fn think(it: &Turn, text: &str);
    fn set_activity(it: &Turn, text: impl Into<String>);
    fn set_plan(it: &Turn, steps: Vec<PlanStep>);
    fn tool_call(it: &Turn, call: ToolCall);
    fn tool_result(it: &Turn, result: ToolResult);
    fn opaque(it: &Turn, state: Opaque);
    fn warn(it: &Turn, text: impl Into<String>);
    fn answered_by(it: &Turn, provider: Option<&str>, model: Option<&str>);
    fn set_receipt(it: &Turn, receipt: Value);
    fn remember(it: &Turn, key: impl Into<String>, value: Value);
    fn commit(it: &Turn) -> impl Later<Result<()>>;
}

functions! { TurnHandle:
    fn session_id(it: &TurnHandle) -> &SessionId;
    fn request_id(it: &TurnHandle) -> &TurnId;
    fn wait(it: &TurnHandle, limit: Option<Duration>) -> impl Later<Result<TurnView>>;
    fn wait_past(it: &TurnHandle, known: &PermissionId, limit: Option<Duration>) -> impl Later<Result<TurnView>>;
    fn finished(it: &TurnHandle) -> impl Later<Result<TurnView>>;
    fn cancel(it: &TurnHandle) -> impl Later<Result<bool>>;
    fn events(it: &TurnHandle) -> impl Feed<Result<Entry>> + use<>;
}

const _: fn(Runtime, SessionId, u64) = |runtime, session, after| {
    fn later_a_feed<S: Feed<Result<Entry>>>(_: impl Later<Result<S>>) {}
    later_a_feed(runtime.follow(&session, after));
};

traits! { FnAgent<fn()>: [Plain]; }

const _: fn(&dyn Agent) -> &str = |agent| agent.id();

fn closure_agent<F, Fut, R>(
    id: impl Into<String>,
    word: impl Into<String>,
    about: impl Into<String>,
    answer: F,
) -> FnAgent<F>
where
    F: Fn(Turn) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<Reply>,
{
    agent_fn::<F, Fut, R>(id, answer).with_capability(word).with_description(about)
}

/// Has only the required methods.
struct Understudy;

#[async_trait]
impl Agent for Understudy {
    fn id(&self) -> &str {
        "understudy"
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        Ok(format!("{} after {}", turn.prompt(), turn.history().await?.len()).into())
    }
}

/// Has every method, and notes the calls to its hooks.
#[derive(Clone, Default)]
struct Lead(Arc<Mutex<Vec<&'static str>>>);

#[async_trait]
impl Agent for Lead {
    fn id(&self) -> &str {
        "lead"
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        turn.remember("cue", json!(1));
        turn.write("may I? ");
        turn.commit().await?;
        let allowed = turn.ask(PermissionRequest::new("enter", "other").with_detail(json!({"door": "left"}))).await?;
        turn.answered_by(Some("company"), Some("star"));
        turn.add_usage(Usage::new(1_000_000, 0));
        turn.warn("late");
        turn.set_receipt(turn.recall("cue").await?.unwrap());
        turn.write(&turn.delegate("understudy", allowed.to_string()).await?.text);
        Ok(().into())
    }

    fn capabilities(&self) -> Vec<String> {
        vec!["act".into()]
    }

    fn description(&self) -> Option<String> {
        Some("Leads.".into())
    }

    fn status(&self) -> AgentStatus {
        AgentStatus::Busy
    }

    fn is_resumable(&self) -> bool {
        false
    }

    fn stays_on_machine(&self) -> bool {
        true
    }

    async fn providers(&self, _refresh: bool) -> Vec<ProviderInfo> {
        vec![ProviderInfo::default()]
    }

    async fn create_session(&self, _session: &SessionInfo) -> Result<()> {
        self.0.lock().unwrap().push("created");
        Ok(())
    }

    async fn close_session(&self, _session: &SessionInfo) {
        self.0.lock().unwrap().push("closed");
    }

    async fn cancel(&self, _turn: &Turn) {
        self.0.lock().unwrap().push("cancelled");
    }
}

#[tokio::test]
async fn an_agent_asks_delegates_and_hears_of_its_sessions() {
    let lead = Lead::default();
    let builder = Runtime::builder().agent(Understudy).agent(lead.clone()).default_agent("lead");
    let runtime = builder.price("star", Price::new(2.0, 0.0)).start().await.unwrap();
    let [info] = &runtime.agents(Some("act"), false).await.unwrap()[..] else { panic!("one agent can act") };
    assert_eq!((info.status, info.description.as_deref()), (AgentStatus::Busy, Some("Leads.")));
    assert!(info.default && info.providers.len() == 1);

    let id = runtime.create_session(NewSession::default().with_metadata("act", 1)).await.unwrap().session_id;
    assert_eq!(runtime.session(&id).await.unwrap().metadata["act"], 1);
    let question = soon(runtime.prompt(&id, "go")).await.unwrap().permission.unwrap();
    assert_eq!((question.title.as_str(), &question.detail["door"]), ("enter", &json!("left")));
    let turn = runtime.permit(&id, &question.permission_id, true).await.unwrap();
    let view = soon(turn.wait_past(&question.permission_id, None)).await.unwrap();
    assert_eq!((view.done, view.text.as_str()), (true, "may I? true after 0"));
    assert_eq!((view.cost_usd, &view.receipt, view.warnings[0].as_str()), (Some(2.0), &Some(json!(1)), "late"));

    let turn = runtime.submit(&id, "again").await.unwrap();
    assert_eq!(soon(turn.wait(None)).await.unwrap().stop_reason, StopReason::Permission);
    assert!(runtime.cancel(&id, Some(turn.request_id())).await.unwrap());
    let again = runtime.turn(&id, turn.request_id()).await.unwrap();
    assert_eq!(soon(again.finished()).await.unwrap().stop_reason, StopReason::Cancelled);
    runtime.close(&id, Some("curtain")).await.unwrap();
    until(async || ["created", "cancelled", "closed"].iter().all(|hook| lead.0.lock().unwrap().contains(hook))).await;
    assert_eq!(runtime.prompt(&id, "late").await.unwrap_err().reason(), "session_closed");
    runtime.remove(&id).await.unwrap();
    assert_eq!(runtime.session(&id).await.unwrap_err().reason(), "session_not_found");
}

#[tokio::test]
async fn a_configured_runtime_changes_while_it_runs_and_keeps_callers_apart() {
    let config: Config = r#"{"store": "memory", "limits": {"maxConcurrentRequests": 7}}"#.parse().unwrap();
    let runtime = config.builder().await.unwrap().start().await.unwrap();
    assert_eq!((runtime.limits().max_concurrent_requests, runtime.health().await.unwrap().requests.capacity), (7, 7));
    runtime
        .add_agent(closure_agent("shout", "loud", "Shouts.", async |turn| Ok(turn.prompt().to_uppercase())))
        .unwrap();

    let ada = runtime.as_caller(Caller::named("ada"));
    let keyed = Prompt::new("places").with_idempotency_key("once");
    let first = ada.delegate("shout", keyed.clone()).await.unwrap();
    assert_eq!((first.text.as_str(), first.success, ada.caller().only()), ("PLACES", Some(true), Some("ada")));
    assert_eq!(ada.delegate("shout", keyed).await.unwrap().request_id, first.request_id);
    let seen_by = async |caller| runtime.as_caller(caller).session(&first.session_id).await.is_ok();
    assert!(!seen_by(Caller::named("bob")).await && seen_by(Caller::named("bob").admin()).await);

    assert!(runtime.remove_agent("shout").await);
    assert_eq!(runtime.delegate("shout", "places").await.unwrap_err().reason(), "agent_not_found");
    runtime.shutdown(PATIENCE).await;
    assert!(runtime.delegate("echo", "places").await.is_err());
}
