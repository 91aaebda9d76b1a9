//! An actor-based agent orchestration runtime.
//!
//! A [`Runtime`] takes prompts and gets them answered by in-process [`Agent`]s, model [`providers`] or external
//! [`workers`]. Every session, provider and worker process is a supervised actor.
//!
//! ```
//! use callboard::{Runtime, agent_fn};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> callboard::Result<()> {
//! let shout = agent_fn("shout", |turn| async move { Ok(turn.prompt().to_uppercase()) });
//! let runtime = Runtime::builder().agent(shout).start().await?;
//!
//! let turn = runtime.delegate("shout", "places, please").await?;
//! assert_eq!(turn.text, "PLACES, PLEASE");
//!
//! runtime.shutdown(std::time::Duration::from_secs(5)).await;
//! # Ok(())
//! # }
//! ```

// Parts of the lower layers are there for one edge alone. The full build finds what none of them uses.
#![cfg_attr(not(all(feature = "http", feature = "tui")), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod acp_server;
mod api;
pub mod builtins;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod config;
#[doc(hidden)]
pub mod copies;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod git;
pub mod host;
#[cfg(feature = "http")]
pub mod http;
pub mod mcp;
mod notify;
pub mod permissions;
mod platform;
pub mod process;
pub mod providers;
mod sandbox;
mod setup;
pub mod specialists;
pub mod store;
mod wire;
pub mod workers;
pub mod workflows;
pub mod workspaces;

pub use async_trait::async_trait;
pub use callboard_actors::{
    Agent, AgentCounts, AgentInfo, AgentStatus, Attachment, BackendKind, BackendState, BackendStatus, Budget, Builder,
    Caller, Decision, Detail, Effort, Entry, Error, ErrorKind, Event, FilePart, FnAgent, Health, ImageUrl, JsonObject,
    Limits, ListQuery, Message, NewSession, NodeSummary, Opaque, Outcome, Part, Permission, PermissionId,
    PermissionPolicy, PermissionRequest, PlanStep, Price, Prompt, ProviderInfo, Prune, Pruned, Quota, Reach, Reply,
    RequestCounts, Result, Retention, RunnerStatus, Runtime, RuntimeEvent, RuntimeParams, SessionCounts, SessionId,
    SessionInfo, SessionPage, SessionSummary, SessionView, StatusQuery, StopReason, ToolCall, ToolResult, Turn,
    TurnHandle, TurnId, TurnInput, TurnView, Until, Usage, UsageBy, UsageQuery, UsageReport, UsageRow, WaitQuery,
    WaitedSession, WaitedSessions, agent_fn, store::SessionStatus, supervision::RestartPolicy,
};
pub use callboard_actors::{Hook, PendingCall, PendingTurn};
pub use config::Config;

use callboard_actors::Reason;

/// Has the manual's examples compiled.
#[cfg(all(doctest, feature = "http"))]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/mcp-servers.md")]
struct Manual;
