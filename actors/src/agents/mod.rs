//! The agents that come with Callboard. Each knows only its [`Turn`](crate::Turn), the values and supervision.

pub mod flow;
pub mod link;
pub mod model;
pub mod receipt;
pub mod tool_server;
pub mod worker;
pub mod workspace;
