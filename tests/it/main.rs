//! Tests through the library, and through the binary over real pipes.

#![allow(clippy::unwrap_used, clippy::print_stderr)]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, unused_mut, reason = "some tests are left out"))]

#[cfg(target_os = "linux")]
mod chaos;
mod cli;
#[cfg(feature = "postgres")]
mod cluster;
#[cfg(unix)]
mod copies;
mod flows;
mod host;
#[cfg(feature = "http")]
mod http;
mod layers;
#[cfg(all(unix, feature = "http", feature = "tui"))]
mod manual;
mod mcp;
mod neighbours;
mod providers;
mod relay;
mod release;
mod runtime;
#[cfg(all(unix, feature = "http"))]
mod seeing;
mod store;
mod support;
mod workers;
