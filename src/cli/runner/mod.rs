//! The process that runs the background turns of a stdio server or a command.
//!
//! ```text
//! starter ── JSON-RPC on two pipes ── runner ── workers
//!     └─────────── the store ───────────┘
//! ```
//!
//! | Call | The runner |
//! |---|---|
//! | `start {flags, files}` | Makes the starter's config again, and opens its store |
//! | `expect {sessionId}` | Stays for a turn in that session, and gives `{node, ticket}` |
//! | `take {ticket}` | Takes up the turn, which the starter has stored for that node |
//!
//! The pipes carry nothing of a turn, so their end is no event. The runner exits when it holds no turn and expects none.

mod process;
mod signs;
mod starter;

use std::process::ExitCode;

use serde::{Deserialize, Serialize};

pub(super) use self::{signs::living, starter::Starter};
use super::Global;
use crate::{config::files::Files, platform::detach};

/// The first argument of the go-between, and of the runner. They are no flags of the command line.
const DETACH: &str = "--detach-runner";
const RUN: &str = "--runner";

#[derive(Serialize, Deserialize)]
struct Start {
    flags: Global,
    files: Files,
}

/// Does the job of a runner or its go-between, if this process was started as one.
pub(super) fn run_if_asked() -> Option<ExitCode> {
    let is_done = match std::env::args_os().nth(1)? {
        first if first == DETACH => detach::pass_on(RUN).is_ok(),
        first if first == RUN => super::block_on(process::serve()).is_ok(),
        _ => return None,
    };
    Some(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
