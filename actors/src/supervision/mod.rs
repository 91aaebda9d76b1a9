//! Supervision on ractor, which by itself restarts nothing and bounds no mailbox.

mod address;
mod children;
mod daemon;
mod monitor;
mod restart;
mod supervisor;
mod task;

pub use address::Address;
pub use children::{Child, Children};
pub(crate) use daemon::Daemon;
pub use monitor::Monitor;
pub use restart::{RestartPolicy, Restarts, Verdict};
pub(crate) use supervisor::Supervisor;
pub use task::{Task, catch_panic, send_after, spawn_reporting};

/// Marks a message type as local to the process, which ractor's `cluster` feature makes every actor say.
macro_rules! local_message {
    ($message:ty) => {
        #[cfg(feature = "cluster")]
        impl ractor::Message for $message {}
    };
}
pub(crate) use local_message;
