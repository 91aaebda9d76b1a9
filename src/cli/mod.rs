//! The command line. Answers go to stdout and everything else to stderr.

#![allow(clippy::print_stderr, dead_code)]

mod acp;
mod ask;
mod call;
mod clean;
mod doctor;
mod files;
mod follow;
mod global;
mod init;
mod lifetime;
mod screen;
mod serve;
mod stdio;
mod store;
pub(crate) mod terminal;
mod tools;
pub(crate) mod wording;
mod workflow;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{Error, ErrorKind, Result};
use global::Global;

/// Hands work to models and supervised ACP agents, over MCP or from a terminal.
#[derive(Parser)]
#[command(name = "callboard", version)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Tools(tools::Args),
    Call(call::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Workflow(workflow::Args),
    Store(store::Args),
    Acp(acp::Args),
    Files(files::Args),
}

/// Runs the command line.
pub fn main() -> ExitCode {
    crate::process::reap_if_asked();
    let Cli { global, command } = Cli::parse();
    global::start_logging();
    let tokio = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(tokio) => tokio,
        Err(error) => {
            terminal::error(format_args!("cannot start: {error}"));
            return ExitCode::FAILURE;
        }
    };
    let result = tokio.block_on(run(command, &global));
    // A read of stdin cannot be interrupted, and must not keep the process alive.
    tokio.shutdown_background();
    result.unwrap_or_else(|error| fail(&error, global.json))
}

fn fail(error: &Error, json: bool) -> ExitCode {
    if error.reason() == terminal::CLOSED_PIPE {
        return ExitCode::SUCCESS;
    }
    if json {
        let _ = terminal::json(error);
    }
    terminal::error(error);
    let misuse = error.kind() == ErrorKind::Config || matches!(error.reason(), "invalid_arguments" | "agent_not_found");
    ExitCode::from(if misuse { 2 } else { 1 })
}

async fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(args, global).await,
        Command::Tools(args) => tools::run(args, global).await,
        Command::Call(args) => call::run(args, global).await,
        Command::Init(args) => init::run(args, global).await,
        Command::Doctor(args) => doctor::run(args, global).await,
        Command::Workflow(args) => workflow::run(args, global).await,
        Command::Store(args) => store::run(args, global).await,
        Command::Acp(args) => acp::run(args, global).await,
        Command::Files(args) => files::run(args, global).await,
    }
}
