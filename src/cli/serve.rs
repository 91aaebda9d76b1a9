//! `callboard serve`.

use std::process::ExitCode;

use futures::FutureExt;

use super::{Global, global::termination, stdio};
use crate::{Result, mcp};

/// Run the MCP server on standard input and output
#[derive(clap::Args)]
pub(super) struct Args {
    /// The sets of tools to offer
    #[arg(long, value_name = "SETS", value_delimiter = ',', default_value = "core")]
    tools: Vec<mcp::ToolSet>,
}

pub(super) async fn run(Args { tools }: Args, global: &Global) -> Result<ExitCode> {
    let signal = termination();
    let runtime = global.config()?.builder().await?.start().await?;
    let (input, output, _restore) = stdio::open();
    mcp::serve_until(mcp::Server::new(runtime, &tools), input, output, signal.map(|_| ())).await?;
    Ok(ExitCode::SUCCESS)
}
