//! The flags that every command takes, and the process-wide set-up that only the binary may do.

use std::path::PathBuf;

use tracing_subscriber::EnvFilter;

use crate::{Config, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The config file [default: $CALLBOARD_CONFIG, or callboard/callboard.json in the user's config folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Add the MCP servers in another program's config file (repeatable)
    #[arg(long, global = true, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// Where sessions are kept: sqlite, memory or a postgres:// URL
    #[arg(long, global = true)]
    pub store: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn config(&self) -> Result<Config> {
        let mut config = self.config.as_ref().map_or_else(Config::discover, Config::from_file)?;
        config.store = self.store.as_deref().map(Into::into).or(config.store);
        for path in &self.mcp_config {
            config.read_mcp_config(path)?.iter().for_each(super::terminal::warn);
        }
        Ok(config)
    }
}

/// Logs go to stderr, filtered by `CALLBOARD_LOG` or else `RUST_LOG`, or else `default`.
pub(super) fn start_logging(default: &str) {
    let wanted = std::env::var("CALLBOARD_LOG").or_else(|_| std::env::var("RUST_LOG")).unwrap_or_default();
    let filter = EnvFilter::new(if wanted.is_empty() { default } else { &wanted });
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false).init();
}
