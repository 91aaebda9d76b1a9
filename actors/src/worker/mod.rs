//! Workers: agents that run in another process.
