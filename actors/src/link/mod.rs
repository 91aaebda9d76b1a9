//! The actor that keeps a process or a connection alive.
