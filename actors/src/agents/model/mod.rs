//! Model providers, tools, and the agent that puts the two in a loop.
//!
//! ```text
//! turn ─► agent ─► route (provider, model, parameters)
//!           │ ▲
//!           ▼ │ dialogue, one round at a time
//!         chain (fallback) ─► fit (make room, answer a refusal) ─► history (what the model is shown)
//!           │
//!          call ─► provider actor (a wait, a refusal, or a task) ─► Provider::complete
//!           │
//!           ▼
//!        toolbox ─► journal ─► permission ─► Tool::call
//! ```
//!
//! A call runs in a task that the provider's actor owns. A turn that is dropped hangs up, which drops the connection.

mod actor;
mod agent;
mod answer;
mod backend;
mod builtin;
mod call;
mod chain;
mod clash;
mod dialogue;
mod fit;
mod gate;
mod history;
mod ledger;
mod lookalike;
mod portable;
mod provider;
mod queue;
mod round;
mod route;
mod settings;
mod tables;
mod tool;
mod tool_context;
mod toolbox;

pub(crate) use agent::Assistant;
pub use answer::Answer;
pub use builtin::{BuiltinTool, Toolkit};
pub(crate) use clash::keep_apart;
pub use portable::{portable_name, short_digest};
pub use provider::{About, CONTEXT_OVERFLOW, ModelRequest, Provider, ToolDefinition};
pub use settings::{Compaction, Fallback, ModelAgent, ProviderSettings};
pub(crate) use tables::{Providers, ToolSources};
pub use tool::{FnTool, Tool, ToolOutput, ToolSource, ToolSpec, tool_fn};
pub use tool_context::ToolContext;
pub use toolbox::MAX_CALLS;
