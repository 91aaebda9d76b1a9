//! `callboard completions`.

use std::process::ExitCode;

use clap::CommandFactory;

use super::{Cli, terminal};
use crate::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    // The generator panics if its output fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "callboard", &mut script);
    terminal::write(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
