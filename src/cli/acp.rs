use std::{process::ExitCode, time::Duration};

use super::{Global, global::termination};
use crate::{Result, acp_server, workers::Start};

/// Serve an agent over ACP on stdio, to an editor or another Callboard
#[derive(clap::Args)]
pub(super) struct Args {
    /// The agent to serve [default: the default agent]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let terminated = termination();
    let mut config = global.config()?;
    // This process may itself be one of the config's workers, and must not start another copy of itself.
    config.workers.values_mut().for_each(|worker| worker.start = Start::Lazy);
    let runtime = config.builder().await?.adopt_queued_turns(false).start().await?;
    let served = async {
        let agent = runtime.registry().agent(args.agent.as_deref())?.id().to_owned();
        Ok(tokio::select! {
            () = acp_server::serve(runtime.clone(), &agent, tokio::io::stdin(), tokio::io::stdout()) => false,
            interrupted = terminated => interrupted,
        })
    };
    let interrupted: Result<bool> = served.await;
    runtime.shutdown(Duration::ZERO).await;
    Ok(if interrupted? { ExitCode::from(130) } else { ExitCode::SUCCESS })
}
