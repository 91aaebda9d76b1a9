//! The part of Callboard that decides: actors, traits and values, with no wire protocol or database driver.
//!
//! Depend on the `callboard` crate, which re-exports what is meant for users. Whatever it does not re-export may
//! change in any release.

mod agents;
mod kernel;
mod registry;
mod runtime;
pub mod supervision;
mod values;

pub use agents::{flow, link, model, tool_server as host, worker};
pub use kernel::store;
use kernel::{admission, agent, bell, files, placement, router, session, turn, watcher};

pub use agent::{Agent, AgentInfo, AgentStatus, FnAgent, ProviderInfo, Reply, agent_fn};
pub use registry::Registry;
pub use runtime::*;
pub use turn::{PermissionRequest, Turn};
pub use values::*;

/// Locks a mutex whose data stays valid even if a holder panicked.
#[doc(hidden)]
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
