//! Other programs' config files on this machine, which `init` offers and never takes unasked: they start programs.

use std::path::PathBuf;

use callboard_actors::headline;

use super::template::quoted;
use crate::{Config, cli::terminal::one_line, config::dialects::usual_files};

const NAMES_SHOWN_CHARS: usize = 100;

pub(super) struct Import {
    program: &'static str,
    pub path: PathBuf,
    servers: String,
}

impl Import {
    /// The files in their usual places that list a server other than Callboard.
    pub fn find() -> Vec<Self> {
        let read = |(program, path): (_, PathBuf)| {
            let mut config = Config::default();
            config.read_mcp_config(&path).ok()?;
            let names: Vec<_> = config.mcp_servers.into_keys().filter(|name| name != "callboard").collect();
            let servers = headline(&one_line(&names.join(", ")), NAMES_SHOWN_CHARS);
            (!names.is_empty()).then_some(Self { program, path, servers })
        };
        usual_files().into_iter().filter_map(read).collect()
    }

    pub fn offer(&self) -> String {
        let Self { program, path, servers } = self;
        format!("Found MCP servers of {program} in {}: {servers}.", path.display())
    }

    /// Its entry for `mcpConfig`, as a comment.
    pub fn line(&self) -> String {
        format!("    // {},   // {}: {}\n", quoted(&self.path.to_string_lossy()), self.program, self.servers)
    }
}
