//! Model providers, against loopback servers.
