//! The targets of `tests/fuzz`. Each gives its input to a group of parsers, and panics if one breaks a promise.
//!
//! The checks are in the `fuzz` modules beside those parsers. None opens a connection, starts a process or writes.

use crate::{api, builtins, config, copies, mcp, process, providers, specialists, wire, workers};

/// What a client sends on standard input.
pub fn stdio(input: &[u8]) {
    mcp::fuzz::input(input);
}

/// What a worker prints, on either of its outputs.
pub fn worker(input: &[u8]) {
    workers::acp::fuzz::output(input);
    process::fuzz::stderr(input);
}

/// A provider's response, in each format and as a refusal.
pub fn provider(input: &[u8]) {
    providers::fuzz::response(input);
    providers::fuzz::refusal(input);
    providers::fuzz::think_tags(&String::from_utf8_lossy(input));
}

/// A file of settings: ours, another program's or an agent's.
pub fn config(input: &[u8]) {
    let Some(text) = callboard_actors::decode_text(input) else { return };
    config::fuzz::jsonc(&text);
    config::fuzz::config(&text);
    config::fuzz::variables(&text);
    workers::acp::fuzz::own_settings(&text);
}

/// Text on its way to a terminal or a page, and what a person types.
pub fn text(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    wire::fuzz::escapes(text);
    #[cfg(feature = "cli")]
    crate::cli::fuzz::typed(text);
    #[cfg(feature = "tui")]
    crate::cli::fuzz::screen(text);
    #[cfg(feature = "http")]
    crate::http::fuzz::page(text);
}

/// Addresses, names, arguments and the records of other programs.
pub fn strings(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    api::fuzz::arguments(text);
    builtins::fuzz::edit(input);
    copies::fuzz::changes(input);
    providers::fuzz::attachment(text);
    specialists::fuzz::repository(text);
    workers::changes::fuzz::records(input);
    #[cfg(feature = "http")]
    crate::http::fuzz::site(text);
    #[cfg(feature = "postgres")]
    crate::store::PostgresStore::fuzz_url(text);
    #[cfg(target_os = "linux")]
    crate::platform::children::fuzz::stat(input);
}

#[cfg(test)]
#[path = "../tests/support/seeds.rs"]
pub(crate) mod seeds;

#[test]
fn the_seeds_pass() {
    let targets = [stdio, worker, provider, config, text, strings];
    for (name, target) in ["stdio", "worker", "provider", "config", "text", "strings"].into_iter().zip(targets) {
        seeds::of(name, "").iter().for_each(|seed| target(seed));
    }
}
