//! `callboard tools`.

use std::process::ExitCode;

use callboard_actors::headline;
use clap::ValueEnum;
use serde_json::json;

use super::{Global, lifetime::with_runtime, terminal};
use crate::{
    Result, Runtime,
    api::{self, Operation, ToolSet},
    host::ToolList,
};

const MAX_DESCRIPTION_CHARS: usize = 200;

/// List the tools of the hosted MCP servers
#[derive(clap::Args)]
pub(super) struct Args {
    /// Start and list only this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// List Callboard's own tools instead
    #[arg(long, conflicts_with = "server")]
    own: bool,
}

pub(super) async fn run(Args { server, own }: Args, global: &Global) -> Result<ExitCode> {
    let mut config = global.config()?;
    config.store = Some("memory".into());
    with_runtime(config, async |runtime| {
        if own {
            return show_own(runtime, global.json);
        }
        let mut list = ToolList::default();
        match &server {
            Some(server) => list.tools = runtime.server_tools(server).await?,
            None => list = runtime.tools().await?,
        }
        show(&list, global.json)
    })
    .await
}

/// Callboard's own tools, of every set.
pub(super) fn own_tools(runtime: &Runtime) -> Vec<Operation> {
    api::operations(runtime, ToolSet::value_variants())
}

fn show(list: &ToolList, json: bool) -> Result<ExitCode> {
    list.failures.values().for_each(terminal::warn);
    list.warnings.iter().for_each(terminal::warn);
    if json {
        terminal::json(list)?;
    } else if !list.tools.is_empty() {
        let rows = list.tools.iter().map(|tool| [tool.name.clone(), tool.server.clone(), summary(&tool.description)]);
        terminal::table(["TOOL", "SERVER", "DESCRIPTION"], rows)?;
    } else if list.failures.is_empty() {
        terminal::note("No tools are hosted. Add a server to mcpServers in the config, or pass --mcp-config FILE.");
    }
    Ok(if list.tools.is_empty() && !list.failures.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn show_own(runtime: &Runtime, json: bool) -> Result<ExitCode> {
    let tools = own_tools(runtime).into_iter();
    if json {
        let describe = |tool: Operation| json!({"name": tool.name, "server": "callboard", "description": tool.description, "inputSchema": tool.input_schema});
        terminal::json(&json!({"tools": tools.map(describe).collect::<Vec<_>>()}))?;
    } else {
        terminal::table(["TOOL", "DESCRIPTION"], tools.map(|tool| [tool.name, summary(&tool.description)]))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn summary(description: &str) -> String {
    headline(description, MAX_DESCRIPTION_CHARS)
}
