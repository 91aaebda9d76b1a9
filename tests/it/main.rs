//! Tests through the library, and through the binary over real pipes.

#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod providers;
mod support;
mod workers;
