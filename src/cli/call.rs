//! `callboard call`.

use std::process::ExitCode;

use serde_json::Value;

use super::{
    Global,
    ask::Permissions,
    follow::Follow,
    lifetime::{INTERRUPTED, with_runtime},
    stdin, terminal,
    tools::own_tools,
    workflow::progress,
};
use crate::{
    Error, JsonObject, Reason, Result, Runtime,
    api::{Answer, Operation, Role},
    config::text,
    host::CallResult,
};

/// Call a hosted tool, a specialist, or another of Callboard's own tools
#[derive(clap::Args)]
pub(super) struct Args {
    /// A name from `callboard tools` or `callboard tools --own`. A hosted tool wins over one of Callboard's
    tool: String,
    /// The arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON")]
    arguments: Option<String>,
    /// Start and ask only this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Call Callboard's own tool of this name, and start no server to look for another
    #[arg(long, conflicts_with = "server")]
    own: bool,
    /// What to do when the server has a question, or an agent that the call starts asks for permission
    #[arg(long, value_enum, default_value_t)]
    permissions: Permissions,
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let arguments = read_arguments(args.arguments.as_deref()).await?;
    with_runtime(global.config()?, async |runtime| {
        let (name, asker) = (&args.tool, Some(args.permissions.asker()));
        if let Some(server) = &args.server {
            return show(&runtime.call_tool_asking(Some(server), name, arguments.into(), asker).await?, global.json);
        }
        match own_tools(runtime).into_iter().find(|tool| tool.name == *name) {
            Some(tool) if args.own || !is_hosted(runtime, name).await? => {
                call_own(runtime, &tool, arguments, args.permissions).await.or_else(|error| {
                    if global.json {
                        terminal::json(&tool.failure(&error))?;
                    }
                    Ok(super::fail(&error, false))
                })
            }
            None if args.own => {
                Err(Error::invalid(format!("Callboard has no tool {name:?}; `callboard tools --own` lists them")))
            }
            _ => {
                let result = runtime.call_tool_asking(None, name, arguments.into(), asker).await;
                show(&result.map_err(|error| with_hint(runtime, name, error))?, global.json)
            }
        }
    })
    .await
}

/// A name that no hosted server has may be a slip for one of Callboard's own.
fn with_hint(runtime: &Runtime, typed: &str, error: Error) -> Error {
    let is_near = |tool: &Operation| (1..=typed.len().min(8) / 4).contains(&strsim::osa_distance(typed, &tool.name));
    match own_tools(runtime).into_iter().find(is_near).filter(|_| error.is(Reason::ToolNotFound)) {
        Some(tool) => Error::invalid(format!("there is no tool {typed:?}; did you mean {:?}?", tool.name)),
        None => error,
    }
}

async fn read_arguments(given: Option<&str>) -> Result<JsonObject> {
    let piped = if given == Some("-") { stdin::whole().await? } else { String::new() };
    let text = given.filter(|given| *given != "-").unwrap_or(&piped).trim_start_matches('\u{feff}');
    let example = r#"write them like '{"path": "notes.txt"}'"#;
    match text::parse(text) {
        // An empty file is an empty object, but an empty pipe is more often a command that failed.
        _ if given.is_some() && text.trim().is_empty() => {
            Err(Error::invalid(format!("the arguments are empty; {example}")))
        }
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(_) => Err(Error::invalid(format!("the arguments must be a JSON object; {example}"))),
        Err(error) => {
            let cause = error.message().trim_start_matches("not valid JSON: ");
            Err(Error::invalid(format!("the arguments are not JSON ({cause}); {example}")))
        }
    }
}

/// A server that is down may be the one that has the tool, so the user hears of it.
async fn is_hosted(runtime: &Runtime, name: &str) -> Result<bool> {
    let list = runtime.tools().await?;
    list.failures.values().for_each(terminal::warn);
    Ok(list.tools.iter().any(|tool| tool.name == name))
}

fn show(result: &CallResult, json: bool) -> Result<ExitCode> {
    match (json, result.is_error) {
        (true, _) => terminal::json(result)?,
        (false, true) => terminal::error(format_args!("the tool failed: {}", result.text())),
        (false, false) => terminal::print(result.text())?,
    }
    Ok(if result.is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn call_own(
    runtime: &Runtime,
    tool: &Operation,
    arguments: JsonObject,
    permissions: Permissions,
) -> Result<ExitCode> {
    let (result, status) = match tool.start(runtime, arguments).await? {
        Answer::Now(result) => (result, ExitCode::SUCCESS),
        Answer::Later(pending) if pending.role == Role::Watcher => {
            (pending.conclude(runtime, pending.turn.wait(pending.wait).await?).await?, ExitCode::SUCCESS)
        }
        Answer::Later(pending) if matches!(&*tool.name, "workflow_run" | "compose_and_run") => {
            let followed = progress::follow(&pending.turn, permissions).await?;
            let status = progress::status(&followed);
            (pending.conclude(runtime, followed.turn).await?, status)
        }
        // The turn would end with this process, so it is seen through whatever `waitMs` says.
        Answer::Later(pending) => {
            let followed = Follow { quiet: true, permissions }.turn(&pending.turn).await?;
            let status = if followed.interrupted { ExitCode::from(INTERRUPTED) } else { ExitCode::SUCCESS };
            (pending.conclude(runtime, followed.turn).await?, status)
        }
    };
    terminal::json(&result)?;
    Ok(status)
}
