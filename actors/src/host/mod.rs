//! Tool servers.
