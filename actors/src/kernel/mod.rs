//! Sessions and turns: admission, routing, running and storing them.

pub(crate) mod admission;
pub(crate) mod agent;
pub(crate) mod bell;
pub(crate) mod files;
pub(crate) mod placement;
pub(crate) mod router;
pub(crate) mod session;
pub mod store;
pub(crate) mod turn;
pub(crate) mod watcher;
