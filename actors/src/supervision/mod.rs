//! Supervision on ractor, which by itself restarts nothing and bounds no mailbox.

mod address;
mod monitor;
mod restart;
mod supervisor;
mod task;

pub use address::Address;
pub use monitor::{BackendKind, BackendState, BackendStatus, Monitor};
pub use restart::{RestartPolicy, Restarts, Verdict};
pub use supervisor::{Child, Children};
pub(crate) use supervisor::{Start, Supervisor};
pub use task::{Task, catch_panic, send_after, spawn_reporting};

/// Marks a message type as local to the process, which ractor's `cluster` feature makes every actor say.
macro_rules! local_message {
    ($message:ty) => {
        #[cfg(feature = "cluster")]
        impl ractor::Message for $message {}
    };
}
pub(crate) use local_message;
