//! The command line. Answers go to stdout and everything else to stderr.

mod acp;
mod agents;
mod ask;
mod call;
mod changes;
mod chat;
mod completions;
mod contest;
mod conversation;
#[cfg(feature = "http")]
mod dashboard;
mod doctor;
mod export;
mod files;
mod follow;
mod form;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod global;
mod init;
mod input;
mod lifetime;
mod logging;
mod login;
mod permissions;
mod prompts;
mod resume;
mod run;
mod runner;
mod screen;
mod serve;
mod sessions;
mod slash;
mod starter;
mod stdin;
mod store;
#[cfg(feature = "otel")]
mod telemetry;
mod terminal;
mod tools;
mod transcript;
#[cfg(feature = "tui")]
mod tui;
mod usage;
mod wording;
mod workflow;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{Error, ErrorKind, Reason, Result};
use global::Global;

const EXAMPLES: &str = "\
Examples:
  callboard init                              find your keys and agents, and write a config
  git diff | callboard run \"review this\"      one prompt, with what is piped in
  callboard resume last \"now fix the first\"   go on from there
  callboard chat --agent echo                 try it with no model";

/// Hands work to models and supervised ACP agents, over MCP or from a terminal.
#[derive(Parser)]
#[command(name = "callboard", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Chat(chat::Args),
    #[cfg(feature = "tui")]
    Tui(tui::Args),
    #[cfg(feature = "http")]
    Dashboard(dashboard::Args),
    Resume(resume::Args),
    Sessions(sessions::Args),
    Usage(usage::Args),
    Agents(agents::Args),
    Serve(serve::Args),
    Tools(tools::Args),
    Call(call::Args),
    Login(login::Args),
    Logout(login::LogoutArgs),
    Init(init::Args),
    Doctor(doctor::Args),
    Permissions(permissions::Args),
    Workflow(workflow::Args),
    Store(store::Args),
    Acp(acp::Args),
    Files(files::Args),
    Completions(completions::Args),
}

/// Runs the command line.
pub fn main() -> ExitCode {
    crate::process::reap_if_asked();
    // macOS allows 256 files by default, which is fifty children, and always lets a process have this many.
    crate::platform::own::allow_open_files(10_240);
    crate::platform::own::with_stack(command).unwrap_or_else(|error| fail(&cannot_start(error), false))
}

fn command() -> ExitCode {
    if let Some(status) = runner::run_if_asked() {
        return status;
    }
    let Cli { mut global, command } = Cli::parse();
    if let Err(error) = global.read_env_files() {
        return fail(&error, global.json);
    }
    match command {
        // A line on stderr would be drawn over the screen.
        #[cfg(feature = "tui")]
        Command::Tui(_) if terminal::attended() => logging::start("off", std::io::sink),
        Command::Serve(_) | Command::Acp(_) => logging::start_for_server("warn,rmcp=off,deadpool=off"),
        // These tell the person of each failure themselves.
        _ => logging::start("error,rmcp=off", std::io::stderr),
    }
    let result = block_on(run(command, &global));
    let has_stderr = logging::flush();
    result.unwrap_or_else(|error| if has_stderr { fail(&error, global.json) } else { ExitCode::FAILURE })
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let tokio = tokio.map_err(cannot_start)?;
    let result = tokio.block_on(async {
        crate::platform::signals::survive_file_size_limit();
        work.await
    });
    // A read of stdin cannot be interrupted, and must not keep the process alive.
    tokio.shutdown_background();
    #[cfg(feature = "otel")]
    telemetry::flush();
    result
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::internal(format!("cannot start: {error}"))
}

fn fail(error: &Error, json: bool) -> ExitCode {
    if error.is(Reason::ClosedPipe) {
        return ExitCode::SUCCESS;
    }
    terminal::report(error, json);
    let misuse = error.kind() == ErrorKind::Config
        || matches!(Reason::of(error), Some(Reason::InvalidArguments | Reason::AgentNotFound));
    ExitCode::from(if misuse { 2 } else { 1 })
}

async fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Run(args) => run::run(args, global).await,
        Command::Chat(args) => chat::run(args, global).await,
        #[cfg(feature = "tui")]
        Command::Tui(args) => tui::run(args, global).await,
        #[cfg(feature = "http")]
        Command::Dashboard(args) => dashboard::run(args, global).await,
        Command::Resume(args) => resume::run(args, global).await,
        Command::Sessions(args) => sessions::run(args, global).await,
        Command::Usage(args) => usage::run(args, global).await,
        Command::Agents(args) => agents::run(args, global).await,
        Command::Completions(args) => completions::run(&args),
        Command::Serve(args) => serve::run(args, global).await,
        Command::Tools(args) => tools::run(args, global).await,
        Command::Call(args) => call::run(args, global).await,
        Command::Login(args) => login::run(args, global).await,
        Command::Logout(args) => login::logout(args, global).await,
        Command::Init(args) => init::run(args, global).await,
        Command::Doctor(args) => doctor::run(args, global).await,
        Command::Permissions(args) => permissions::run(args, global).await,
        Command::Workflow(args) => workflow::run(args, global).await,
        Command::Store(args) => store::run(args, global).await,
        Command::Acp(args) => acp::run(args, global).await,
        Command::Files(args) => files::run(args, global).await,
    }
}
