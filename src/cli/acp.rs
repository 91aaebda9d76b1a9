//! `callboard acp`.

use std::process::ExitCode;

use super::{Global, lifetime::with_runtime};
use crate::{Reason, Result, acp_server};

/// Serve an agent over ACP on stdio, to an editor or another Callboard
#[derive(clap::Args)]
pub(super) struct Args {
    /// The agent to serve [default: the default agent]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

/// Workers start lazily here, which matters because this process may itself be one of the config's eager workers.
pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let config = global.config()?;
    let lender = acp_server::Lender::new(&config);
    let served = with_runtime(config, async |runtime| {
        let agent = runtime.find_agent(args.agent.as_deref())?;
        acp_server::serve(runtime.clone(), &agent, lender, tokio::io::stdin(), tokio::io::stdout()).await;
        Ok(ExitCode::SUCCESS)
    });
    // For a server, SIGTERM is an ordinary end.
    served.await.or_else(|error| if error.is(Reason::Terminated) { Ok(ExitCode::SUCCESS) } else { Err(error) })
}
