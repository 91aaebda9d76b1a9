//! The snippet that adds Callboard to an MCP client.
//!
//! A desktop client starts its servers in `/` with a bare `PATH`, so every path is absolute, and `PATH` is passed on
//! for the agents and servers that Callboard starts in turn.

use std::path::Path;

use serde_json::{Value, json};

use super::absolute;
use crate::{Error, Result, platform::shell::typed};

const HTTP_PORT: u16 = 8080;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Client {
    /// Claude Desktop, Cursor, Kiro, Gemini CLI and others that read "mcpServers"
    #[default]
    #[value(aliases = ["claude-desktop", "cursor", "kiro", "gemini"])]
    Json,
    /// A command for Claude Code
    ClaudeCode,
    /// VS Code's mcp.json
    Vscode,
    /// Codex's config.toml
    Codex,
    /// opencode's opencode.json
    Opencode,
    /// "mcpServers" for a server that you start yourself, with `serve --http`
    Http,
}

/// How a client starts the server.
pub(super) struct Launch {
    command: String,
    args: Vec<String>,
    path: String,
}

impl Launch {
    pub fn new(config: &Path, global: &crate::cli::Global) -> Result<Self> {
        let text = |path: &Path| absolute(path).map(|path| path.to_string_lossy().into_owned());
        let program =
            std::env::current_exe().map_err(|error| Error::config(format!("cannot find this program: {error}")))?;
        let mut args = vec!["serve".to_owned(), "--config".to_owned(), text(config)?];
        let mcp_configs = global.mcp_config.iter().map(|file| ("--mcp-config", file));
        for (flag, file) in mcp_configs.chain(global.env_file.iter().map(|file| ("--env-file", file))) {
            args.extend([flag.to_owned(), text(file)?]);
        }
        Ok(Self { command: text(&program)?, args, path: std::env::var("PATH").unwrap_or_default() })
    }

    /// Whether the program is where `npx` or `uvx` put it, which they may clear.
    pub fn is_in_cache(&self) -> bool {
        Path::new(&self.command).iter().any(|folder| folder == "_npx" || folder == "archive-v0")
    }
}

impl Client {
    pub fn instruction(self, Launch { command, args, .. }: &Launch) -> String {
        let words = match self {
            Self::Json => "Add this to your client's MCP settings (--client has other forms):",
            Self::ClaudeCode => "Run this:",
            Self::Vscode => "Add this to mcp.json (\"MCP: Open User Configuration\"):",
            Self::Codex => "Add this to ~/.codex/config.toml:",
            Self::Opencode => "Add this to ~/.config/opencode/opencode.json:",
            Self::Http => {
                let line = typed([command].into_iter().chain(args).map(String::as_str));
                return format!(
                    "Set CALLBOARD_TOKEN to a secret, for the server and for your client, and start the server:\n\n  \
                     {line} --http {HTTP_PORT}\n\nThen add this to your client's MCP settings:"
                );
            }
        };
        words.to_owned()
    }

    pub fn snippet(self, Launch { command, args, path }: &Launch) -> String {
        let mut server = json!({"command": command, "args": args, "env": {"PATH": path}});
        match self {
            Self::Json => format!("{:#}", json!({"mcpServers": {"callboard": server}})),
            Self::Vscode => {
                server["type"] = "stdio".into();
                format!("{:#}", json!({"servers": {"callboard": server}}))
            }
            // No word has a double quote, which Windows PowerShell would drop.
            Self::ClaudeCode => {
                let path = format!("PATH={path}");
                let start = ["claude", "mcp", "add", "--env", &path, "--scope", "user", "callboard", "--", command];
                typed(start.into_iter().chain(args.iter().map(String::as_str)))
            }
            Self::Opencode => {
                let words: Vec<_> = [command].into_iter().chain(args).collect();
                let server = json!({"type": "local", "command": words, "environment": {"PATH": path}});
                format!("{:#}", json!({"mcp": {"callboard": server}}))
            }
            Self::Http => {
                let url = format!("http://127.0.0.1:{HTTP_PORT}/mcp");
                let server =
                    json!({"type": "http", "url": url, "headers": {"Authorization": "Bearer ${CALLBOARD_TOKEN}"}});
                format!("{:#}", json!({"mcpServers": {"callboard": server}}))
            }
            // JSON's strings and arrays of strings are TOML's too.
            Self::Codex => {
                let [command, args, path]: [Value; 3] = [json!(command), json!(args), json!(path)];
                format!("[mcp_servers.callboard]\ncommand = {command}\nargs = {args}\nenv = {{ PATH = {path} }}")
            }
        }
    }
}
