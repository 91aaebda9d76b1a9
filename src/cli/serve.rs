//! `callboard serve`.

use std::process::ExitCode;

use futures::FutureExt;

use super::{Global, global::termination, stdio};
use crate::{Result, api, mcp};

/// Run the MCP server on standard input and output
#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn run(Args {}: Args, global: &Global) -> Result<ExitCode> {
    let signal = termination();
    let runtime = global.config()?.builder().await?.start().await?;
    let (input, output, _restore) = stdio::open();
    mcp::serve_until(mcp::Server::new(runtime, api::operations()), input, output, signal.map(|_| ())).await?;
    Ok(ExitCode::SUCCESS)
}
