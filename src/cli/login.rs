//! `callboard login` and `callboard logout`.

use std::{
    process::{ExitCode, Stdio},
    time::Duration,
};

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{Global, terminal};
use crate::{Reason, Result, host::McpServer};

const PATIENCE: Duration = Duration::from_secs(600);
const MAX_PASTED_BYTES: u64 = 64 << 10;

/// Log in to a hosted MCP server with OAuth
#[derive(clap::Args)]
pub(super) struct Args {
    /// A name from mcpServers, or from a file of --mcp-config
    server: String,
    /// Only print the address to log in at
    #[arg(long)]
    no_browser: bool,
}

/// Forget the login to a hosted MCP server
#[derive(clap::Args)]
pub(super) struct LogoutArgs {
    /// A name from mcpServers, or from a file of --mcp-config
    server: String,
}

pub(super) async fn run(Args { server: name, no_browser }: Args, global: &Global) -> Result<ExitCode> {
    let server = find(&name, global)?;
    let login = server.login().await?;
    terminal::note(format_args!("To log in to {name}, open this address:\n"));
    terminal::write_stderr(format_args!("  {}\n\n", login.url()));
    terminal::note("If the browser is on another machine, it ends on a page that cannot load. Paste its address here.");
    if !no_browser {
        open_browser(login.url());
    }
    let address = tokio::select! {
        address = login.redirected() => address?,
        Some(address) = pasted() => address,
        () = tokio::time::sleep(PATIENCE) => {
            return Err(Reason::Timeout.error(format!("nobody logged in within {} minutes", PATIENCE.as_secs() / 60)));
        }
    };
    login.finish(&address).await?;
    match global.json {
        true => terminal::json(&json!({"server": name, "loggedIn": true}))?,
        false => terminal::print(format_args!("Logged in to {name}."))?,
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn logout(LogoutArgs { server: name }: LogoutArgs, global: &Global) -> Result<ExitCode> {
    match (global.json, find(&name, global)?.logout().await?) {
        (true, removed) => terminal::json(&json!({"server": name, "loggedOut": removed}))?,
        (false, true) => terminal::print(format_args!("Logged out of {name}."))?,
        (false, false) => terminal::print(format_args!("There was no login to {name}."))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn find(name: &str, global: &Global) -> Result<McpServer> {
    let config = global.config()?;
    config.mcp_server(name).ok_or_else(|| {
        let remote = config.mcp_servers.iter().filter(|(_, server)| server.url.is_some() && !server.disabled);
        let hint = match remote.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ") {
            known if known.is_empty() => "add it to mcpServers in the config, or pass --mcp-config".to_owned(),
            known => format!("those with a url are: {known}"),
        };
        Reason::UnknownServer.error(format!("there is no MCP server {name:?} that is switched on; {hint}"))
    })
}

/// The first line of input that is not blank. There is none from a script that gives no input.
async fn pasted() -> Option<String> {
    let mut lines = BufReader::new(tokio::io::stdin().take(MAX_PASTED_BYTES)).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        if !line.trim().is_empty() {
            return Some(line);
        }
    }
}

/// The address is on the screen too, so a failure costs nothing. The browser is the user's, and outlives us.
pub(super) fn open_browser(url: &str) {
    let Some(mut command) = crate::platform::shell::browser() else { return };
    let _ = command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
