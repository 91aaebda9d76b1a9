//! The agents that Callboard can find. Their commands follow the [ACP registry](https://agentclientprotocol.com/registry).

use std::path::PathBuf;

use crate::{Result, config::workers::WorkerConfig};

/// Where they are installed, in the state folder.
pub(super) const FOLDER: &str = "agents";

pub(crate) struct Preset {
    pub id: &'static str,
    pub name: &'static str,
    pub command: &'static str,
    args: &'static [&'static str],
    /// The agent's own command, when `command` is an adapter for it.
    pub adapts: Option<&'static str>,
    /// The npm package that has `command`, and its version. Only those in the interoperability tests are pinned.
    pub package: Option<(&'static str, &'static str)>,
    /// Whether those tests start it.
    pub tested: bool,
}

const fn untested(
    id: &'static str,
    name: &'static str,
    command: &'static str,
    args: &'static [&'static str],
) -> Preset {
    Preset { id, name, command, args, adapts: None, package: None, tested: false }
}

/// The first that is found may become the default agent, so the tested ones lead.
pub(crate) static PRESETS: [Preset; 19] = [
    Preset {
        adapts: Some("claude"),
        package: Some(("@agentclientprotocol/claude-agent-acp", "0.101.0")),
        tested: true,
        ..untested("claude", "Claude", "claude-agent-acp", &[])
    },
    Preset {
        adapts: Some("codex"),
        package: Some(("@agentclientprotocol/codex-acp", "2.13.0")),
        tested: true,
        ..untested("codex", "Codex", "codex-acp", &[])
    },
    Preset {
        package: Some(("@google/gemini-cli", "0.72.0")),
        tested: true,
        ..untested("gemini", "Gemini CLI", "gemini", &["--acp"])
    },
    // Its package works only after an install script, and we run none.
    Preset { tested: true, ..untested("opencode", "opencode", "opencode", &["acp"]) },
    untested("auggie", "Auggie", "auggie", &["--acp"]),
    untested("cagent", "Docker cagent", "cagent", &["acp"]),
    untested("codebuddy", "CodeBuddy", "codebuddy", &["--acp"]),
    untested("copilot", "GitHub Copilot", "copilot", &["--acp"]),
    untested("cursor", "Cursor", "cursor-agent", &["acp"]),
    untested("devin", "Devin", "devin", &["acp"]),
    untested("droid", "Factory Droid", "droid", &["exec", "--output-format", "acp"]),
    untested("goose", "goose", "goose", &["acp"]),
    untested("junie", "Junie", "junie", &["--acp=true"]),
    untested("kilo", "Kilo Code", "kilo", &["acp"]),
    untested("kimi", "Kimi", "kimi", &["acp"]),
    untested("qoder", "Qoder", "qodercli", &["--acp"]),
    untested("qwen", "Qwen Code", "qwen", &["--acp"]),
    untested("stakpak", "Stakpak", "stakpak", &["acp"]),
    untested("vibe", "Mistral Vibe", "vibe-acp", &[]),
];

impl Preset {
    /// Where `callboard agents add` installs it.
    pub fn folder(&self) -> Result<PathBuf> {
        let folder = crate::store::state_dir()?.join(FOLDER).join(self.id);
        Ok(std::path::absolute(&folder).unwrap_or(folder))
    }

    /// The full path of its command: the copy that was installed on request, or else the one on `PATH`.
    pub fn find(&self) -> Option<PathBuf> {
        let installed = self
            .folder()
            .ok()
            .and_then(|folder| which::which(folder.join("node_modules/.bin").join(self.command)).ok());
        installed.or_else(|| std::path::absolute(which::which(self.command).ok()?).ok())
    }

    /// It as a worker, if it is there. Nothing is started.
    pub fn worker(&self) -> Option<WorkerConfig> {
        let path = self.find()?.into_os_string().into_string();
        Some(WorkerConfig {
            command: Some(path.unwrap_or_else(|_| self.command.to_owned())),
            args: self.args.iter().map(|arg| (*arg).to_owned()).collect(),
            description: Some(format!(
                "{}, a coding agent that reads and edits files and runs commands in cwd.",
                self.name
            )),
            capabilities: vec!["code".to_owned()],
            ..WorkerConfig::default()
        })
    }

    /// Whether the user has the agent, and lacks only its adapter.
    pub fn lacks_adapter(&self) -> bool {
        self.adapts.is_some_and(|own| which::which(own).is_ok()) && self.find().is_none()
    }

    /// How it becomes a worker.
    pub fn remedy(&self) -> String {
        let Self { id, name, .. } = self;
        match (self.adapts, self.package) {
            (Some(_), _) => format!("{name} needs an ACP adapter, which `callboard agents add {id}` installs"),
            (None, Some(_)) => format!("`callboard agents add {id}` adds {name}"),
            (None, None) => format!("install {name}, and then run `callboard agents add {id}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pinned_versions_are_the_tested_ones_and_the_docs_list_every_preset() {
        let read = |path: &str| std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let (tested, docs) = (read("tests/interop/package.json"), read("docs/workers.md"));
        for preset in &PRESETS {
            assert!(preset.package.is_none_or(|(name, version)| tested.contains(&format!("{name:?}: {version:?}"))));
            assert!(
                docs.contains(&format!("`{}`", [&[preset.command], preset.args].concat().join(" "))),
                "{}",
                preset.id
            );
        }
    }
}
