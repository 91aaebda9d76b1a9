//! Sessions and turns: admitting, routing, running and storing them.
//!
//! Two things lead out of here. A [`Kernel`] is the way in for callers, and an [`Agent`] gets a [`Turn`]. The kernel
//! knows no sort of agent, and nothing outside it reaches what its actors share.

mod admission;
mod agent;
mod background;
mod bell;
mod client;
mod core;
mod courier;
mod files;
mod hook;
mod layer;
mod measure;
mod memory;
mod placement;
mod router;
mod session;
pub mod store;
mod tree;
mod trickle;
mod turn;
mod unsaved;
mod wallet;
mod watcher;

pub(crate) use self::core::{Settings, Terms};
pub use agent::{Agent, AgentInfo, AgentStatus, FnAgent, ProviderInfo, Reply, agent_fn};
pub(crate) use agent::{ECHO, echo};
pub use background::{Reservation, Runner, RunnerStatus};
pub use client::{
    AgentCounts, Health, NodeSummary, Relayed, RequestCounts, SessionCounts, SessionPage, SessionSummary, SessionView,
    TurnHandle, TurnView, WaitedSession, WaitedSessions,
};
pub(crate) use client::{Kernel, WeakKernel};
pub(crate) use courier::Courier;
pub use courier::Receiver;
pub(crate) use hook::Hooks;
pub use hook::{Hook, PendingCall, PendingTurn};
pub use layer::Footing;
pub(crate) use layer::{Labels, Layer};
pub use measure::Measurement;
pub use memory::Share;
pub use turn::{PermissionRequest, Sequel, Turn};
pub(crate) use turn::{Steering, Through};
