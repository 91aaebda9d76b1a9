//! The agents that come with Callboard. Of the kernel, each knows only its [`Turn`](crate::Turn).

pub mod flow;
pub mod link;
pub mod model;
pub mod receipt;
pub mod tool_server;
pub mod worker;
pub mod workspace;
