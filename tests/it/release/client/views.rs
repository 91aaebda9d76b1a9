//! What a runtime reports: turns, sessions, events, agents and health.

use std::{
    borrow::Cow,
    fmt::{Debug, Display},
    ops::Deref,
    sync::Arc,
};

use callboard::{
    AgentCounts, AgentInfo, AgentStatus, BackendKind, BackendState, BackendStatus, Caller, Entry, Event, Health,
    JsonObject, ListQuery, NodeSummary, Opaque, Outcome, Permission, PermissionId, PlanStep, ProviderInfo,
    RequestCounts, Result, Runtime, RuntimeEvent, SessionCounts, SessionId, SessionInfo, SessionPage, SessionStatus,
    SessionSummary, SessionView, StatusQuery, StopReason, ToolCall, ToolResult, TurnId, TurnInput, TurnView, Usage,
};
use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Plain, Serde};
use crate::support::soon;

traits! {
    AgentStatus: [Plain + Copy + Debug + Eq + JsonSchema + Serde];
    BackendKind: [Plain + Copy + Debug + JsonSchema + Ord + Serialize];
    BackendState, SessionStatus: [Plain + Copy + Debug + Display + Eq + JsonSchema + Serialize];
    Event, Entry: [Plain + Clone + Debug + PartialEq + Serde];
    RuntimeEvent: [Plain + Clone + Debug];
    AgentCounts, RequestCounts, SessionCounts: [Plain + Copy + Debug + JsonSchema + Serialize];
    AgentInfo: [Plain + Clone + Debug + JsonSchema + PartialEq + Serde];
    BackendStatus, SessionPage, SessionSummary, SessionView:
        [Plain + Clone + Debug + JsonSchema + PartialEq + Serialize];
    Health, NodeSummary: [Plain + Clone + Debug + JsonSchema + Serialize];
    ProviderInfo: [Plain + Clone + Debug + Default + JsonSchema + PartialEq + Serde];
    TurnView: [Plain + Clone + Debug + Deref<Target = Outcome> + JsonSchema + PartialEq + Serialize];
}

variants! { AgentStatus { Ready, Busy, Unavailable } }
variants! { BackendKind { Provider, Worker, McpServer, Core } }
variants! { BackendState { Idle, Starting, Ready, Restarting, Unavailable } }

variants! { Event {
    Accepted(Arc<TurnInput>), Started, ToolCall(ToolCall), ToolResult(ToolResult), Opaque(Opaque),
    PermissionAsked(Permission), Suspended, CancelRequested, Finished(Arc<Outcome>),
} }

growing_variants! { Event {
    Text { offset: u64, text: String }, Thought { text: String }, Plan { steps: Vec<PlanStep> },
    Activity { text: String }, Usage { usage: Usage, cost_usd: Option<f64> }, Warning { text: String },
    PermissionDecided { permission_id: PermissionId, allow: bool }, Memo { key: String, value: Value },
    Closed { reason: Option<String> },
} }

functions! { Event:
    fn activity(it: &Event) -> Option<Cow<'static, str>>;
}

variants! { RuntimeEvent { Backend(BackendStatus), Missed(u64) } }
growing_variants! { RuntimeEvent { Session { session: Arc<SessionInfo>, entry: Entry } } }
variants! { SessionStatus { Active, Busy, Idle, Failed, Closed } }
fields! { AgentCounts { total: usize, ready: usize } }

fields! { AgentInfo {
    id: String, capabilities: Vec<String>, status: AgentStatus, description: Option<String>, default: bool,
    providers: Vec<ProviderInfo>,
} }

fields! { BackendStatus {
    kind: BackendKind, id: String, instance: Option<usize>, state: BackendState, restarts: u64, queued: usize,
    pid: Option<u32>, last_error: Option<String>,
} }

fields! { Entry { seq: u64, at: u64, request_id: Option<TurnId>, event: Event } }

fields! { Health {
    healthy: bool, problem: Option<String>, agents: AgentCounts, sessions: SessionCounts, requests: RequestCounts,
    uptime: u64, providers: Vec<BackendStatus>, workers: Vec<BackendStatus>, mcp_servers: Vec<BackendStatus>,
    nodes: Vec<NodeSummary>,
} }

fields! { NodeSummary { id: String, machine: String, agents: Vec<String> } }

fields! { ProviderInfo {
    id: String, models: Vec<String>, kind: String, capabilities: JsonObject, display_name: String, description: String,
    options_schema: Option<Value>, error: Option<String>,
} }

fields! { RequestCounts { active: usize, capacity: usize } }
fields! { SessionCounts { active: usize, capacity: usize } }
fields! { SessionPage { sessions: Vec<SessionSummary>, next_cursor: Option<String> } }

fields! { SessionSummary {
    session_id: SessionId, agent_id: String, status: SessionStatus, title: String, created_at: u64,
    last_activity_at: u64,
} }

fields! { SessionView { session: SessionSummary, turn: Option<TurnView> } }

fields! { TurnView {
    session_id: SessionId, request_id: TurnId, agent_id: String, done: bool, success: Option<bool>, text: String,
    outcome: Outcome, activity: Option<String>, permission: Option<Permission>, next_cursor: Option<String>,
    next: Option<String>, accepted_at: u64,
} }

functions! { TurnView:
    fn into_result(it: TurnView) -> Result<TurnView>;
}

#[tokio::test]
async fn sessions_are_listed_and_answers_read_in_pages() {
    let builder = Runtime::builder().limits(|limits| limits.max_result_chars = Some(4));
    let runtime = builder.start().await.unwrap().as_caller(Caller::default().paged());
    let first = runtime.delegate("echo", "curtain").await.unwrap();
    let query = StatusQuery::default().with_request(first.request_id).with_cursor(first.next_cursor.unwrap());
    let rest = runtime.status(&first.session_id, query).await.unwrap();
    assert_eq!((first.text.as_str(), rest.turn.unwrap().text.as_str()), ("curt", "ain"));

    assert_eq!(runtime.create_session("echo").await.unwrap().status, SessionStatus::Active);
    let query = ListQuery::default().with_agent("echo").with_limit(1);
    let page = runtime.list(query.clone()).await.unwrap();
    let next = runtime.list(query.with_cursor(page.next_cursor.unwrap())).await.unwrap();
    assert_eq!((page.sessions.len(), next.sessions.len()), (1, 1));
    assert_ne!(page.sessions[0].session_id, next.sessions[0].session_id);
}

#[tokio::test]
async fn every_stream_and_the_journal_tell_of_a_turn() {
    let runtime = Runtime::builder().start().await.unwrap();
    let mut everything = runtime.events();
    let turn = runtime.submit_task("echo", "places").await.unwrap();
    let entries: Vec<Entry> = soon(turn.events().try_collect()).await.unwrap();
    assert!(matches!(&entries[0].event, Event::Accepted(input) if input.prompt == "places"));
    assert!(
        entries.iter().any(|entry| matches!(&entry.event, Event::Text { offset: 0, text, .. } if text == "places"))
    );
    assert!(matches!(&entries.last().unwrap().event, Event::Finished(end) if end.stop_reason == StopReason::EndTurn));

    assert_eq!(runtime.journal(turn.session_id(), 0, entries.len()).await.unwrap(), entries);
    let mut followed = runtime.follow(turn.session_id(), 1).await.unwrap();
    assert_eq!(soon(followed.try_next()).await.unwrap().as_ref(), Some(&entries[1]));
    loop {
        if let RuntimeEvent::Session { session, entry, .. } = soon(everything.next()).await.unwrap() {
            assert_eq!((&session.id, &entry), (turn.session_id(), &entries[0]));
            break;
        }
    }
}
