//! `callboard serve`.

#[cfg(feature = "http")]
mod http;

use std::{process::ExitCode, time::Duration};

use futures::FutureExt;

use super::{Global, logging, runner::Starter};
use crate::{
    Result, mcp,
    platform::{signals::termination, stdio},
};

/// Clients start a server just to list its tools, and end it soon after. Queued work would be cut off with it.
const ONLY_ASKING: Duration = Duration::from_secs(10);

/// Run the MCP server, on standard input and output or over HTTP
#[derive(clap::Args)]
pub(super) struct Args {
    /// The sets of tools to offer
    #[arg(long, value_name = "SETS", value_delimiter = ',', default_value = "core")]
    tools: Vec<mcp::ToolSet>,
    /// Serve MCP, the web API and the dashboard at HOST:PORT, or at a port of 127.0.0.1
    #[cfg(feature = "http")]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Ask for no token (only on a loopback address)
    #[cfg(feature = "http")]
    #[arg(long, requires = "http")]
    no_auth: bool,
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    #[cfg(feature = "http")]
    if let Some(address) = args.http {
        return http::run(
            http::Options { address, no_auth: args.no_auth, tools: args.tools, global: global.clone() },
            global.config()?,
        )
        .await;
    }
    let signal = termination();
    let config = global.config()?;
    let builder = config.builder().await?.runner(Starter::new(&config)).concern(logging::dropped);
    let runtime = builder.adopt_after(ONLY_ASKING).start().await?;
    let (input, output, _restore) = stdio::open();
    mcp::serve_until(mcp::Server::new(runtime, &args.tools), input, output, signal.map(|_| ())).await?;
    Ok(ExitCode::SUCCESS)
}
