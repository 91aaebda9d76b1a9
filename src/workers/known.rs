//! The ACP agents that become workers when there is no config file.

use super::WorkerConfig;
use crate::Config;

/// Each agent's id, command, arguments and name.
const KNOWN: [(&str, &str, &[&str], &str); 4] = [
    ("claude", "claude-agent-acp", &[], "Claude"),
    ("codex", "codex-acp", &[], "Codex"),
    ("gemini", "gemini", &["--acp"], "Gemini CLI"),
    ("opencode", "opencode", &["acp"], "opencode"),
];

/// Adds those that are on `PATH`. None is started.
pub(crate) fn detect(config: &mut Config) {
    for (id, command, args, name) in KNOWN.into_iter().filter(|(_, command, ..)| which::which(command).is_ok()) {
        config.workers.entry(id.to_owned()).or_insert_with(|| WorkerConfig {
            command: Some(command.to_owned()),
            args: args.iter().map(|arg| (*arg).to_owned()).collect(),
            description: Some(format!("{name}, a coding agent that reads and edits files and runs commands in cwd.")),
            capabilities: vec!["code".to_owned()],
            ..WorkerConfig::default()
        });
    }
}
