//! `callboard agents`.

mod add;

use std::process::ExitCode;

use serde_json::json;

use super::{Global, lifetime::with_runtime, terminal};
use crate::{AgentInfo, Result};

/// List the agents, with their providers and models
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only agents with this capability
    #[arg(long, value_name = "WORD")]
    capability: Option<String>,
    /// Ask the providers for their models
    #[arg(long)]
    refresh: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    Add(add::Args),
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    if let Some(Command::Add(args)) = args.command {
        return add::run(args, global).await;
    }
    with_runtime(global.config()?, async |runtime| {
        let agents = runtime.agents(args.capability.as_deref(), args.refresh).await?;
        if global.json { terminal::json(&crate::api::discovered(&agents)) } else { show(&agents) }?;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

fn show(agents: &[AgentInfo]) -> Result<()> {
    let rows = agents.iter().map(|agent| {
        let id = format!("{}{}", agent.id, if agent.default { " (default)" } else { "" });
        let status = json!(agent.status).as_str().unwrap_or_default().to_owned();
        [id, status, agent.capabilities.join(", "), about(agent)]
    });
    terminal::table(["AGENT", "STATUS", "CAPABILITIES", "ABOUT"], rows)?;

    let providers = agents.iter().flat_map(|agent| &agent.providers).map(|provider| (&provider.id, provider));
    let providers: indexmap::IndexMap<_, _> = providers.collect();
    if !providers.is_empty() {
        terminal::write("\n")?;
        let rows = providers.values().map(|provider| [provider.id.clone(), provider.models.join(", ")]);
        terminal::table(["PROVIDER", "MODELS"], rows)?;
    }
    providers.values().filter_map(|provider| provider.error.as_ref()).for_each(terminal::warn);
    Ok(())
}

/// An agent's description, or else the providers it uses.
pub(super) fn about(agent: &AgentInfo) -> String {
    let providers: Vec<&str> = agent.providers.iter().map(|provider| provider.id.as_str()).collect();
    let uses = (!providers.is_empty()).then(|| format!("Uses {}.", providers.join(", ")));
    agent.description.as_deref().map(terminal::one_line).or(uses).unwrap_or_default()
}
