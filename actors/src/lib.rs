//! The part of Callboard that decides: actors, traits and values, with no wire protocol or database driver.
//!
//! Depend on the `callboard` crate, which re-exports what is meant for users. Whatever it does not re-export may
//! change in any release.

mod agents;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod kernel;
pub mod rules;
mod runtime;
pub mod supervision;
pub mod traces;
mod values;

pub use agents::{flow, link, model, receipt, tool_server, worker, workspace};
pub use kernel::{
    Agent, AgentCounts, AgentInfo, AgentStatus, FnAgent, Footing, Health, Hook, Measurement, NodeSummary, PendingCall,
    PendingTurn, PermissionRequest, ProviderInfo, Receiver, Relayed, Reply, RequestCounts, Reservation, Runner,
    RunnerStatus, Sequel, SessionCounts, SessionPage, SessionSummary, SessionView, Share, Turn, TurnHandle, TurnView,
    WaitedSession, WaitedSessions, agent_fn, store,
};
pub use runtime::{Builder, Item, Runtime, Schedule, Sort};
pub use values::*;
