//! Where the agents that we know keep their state, and which parts of that would run outside a sandbox.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::layout::Layout;
use crate::platform::{
    files::{create_private_folder, private_file},
    jail::Mount,
};

struct Agent {
    /// The id of its preset, and then the other names of its command or package.
    names: &'static [&'static str],
    folders: &'static [Folder],
}

struct Folder {
    /// Names a folder to use in place of `base`.
    variable: &'static str,
    /// In the home folder.
    base: &'static str,
    /// In that.
    name: &'static str,
    /// What the agent runs or obeys at its next start. A name with a dot is a file, and any other a folder.
    settings: &'static [&'static str],
    /// Folders that it must write, and whose files its other processes run or trust. `""` is the whole.
    scratch: &'static [&'static str],
    /// Whether what else it writes there is kept.
    is_state: bool,
}

const OPENCODE: Folder =
    Folder { variable: "", base: "", name: "opencode", settings: &[], scratch: &[], is_state: true };
/// opencode does not start unless each folder of its settings has this file, or can be given it.
const IGNORE_FILE: &str = ".gitignore";
const IGNORED: &str = "/.gitignore\n/bun.lock\n/node_modules\n/package*.json\n";

const AGENTS: [Agent; 4] = [
    Agent {
        names: &["claude", "claude-agent-acp", "claude-code-acp"],
        folders: &[Folder {
            variable: "CLAUDE_CONFIG_DIR",
            base: ".claude",
            name: "",
            settings: &[
                "settings.json",
                "settings.local.json",
                "CLAUDE.md",
                "agents",
                "commands",
                "hooks",
                "local",
                "plugins",
                "rules",
                "skills",
            ],
            scratch: &["ide", "session-env", "sessions", "shell-snapshots"],
            is_state: true,
        }],
    },
    Agent {
        names: &["codex", "codex-acp"],
        folders: &[Folder {
            variable: "CODEX_HOME",
            base: ".codex",
            name: "",
            settings: &[
                "config.toml",
                "hooks.json",
                "AGENTS.md",
                ".env",
                "hooks",
                "plugins",
                "prompts",
                "rules",
                "skills",
            ],
            scratch: &["shell_snapshots", "tmp"],
            is_state: true,
        }],
    },
    Agent {
        names: &["gemini", "gemini-cli"],
        folders: &[Folder {
            variable: "GEMINI_CLI_HOME",
            base: "",
            name: ".gemini",
            settings: &[
                "settings.json",
                "trustedFolders.json",
                "trusted_hooks.json",
                "GEMINI.md",
                ".env",
                "agents",
                "commands",
                "extensions",
                "hooks",
                "policies",
                "skills",
            ],
            scratch: &["tmp/bin"],
            is_state: true,
        }],
    },
    Agent {
        names: &["opencode", "opencode-ai"],
        folders: &[
            Folder { variable: "XDG_DATA_HOME", base: ".local/share", scratch: &["bin"], ..OPENCODE },
            Folder { variable: "XDG_STATE_HOME", base: ".local/state", ..OPENCODE },
            Folder { variable: "XDG_CACHE_HOME", base: ".cache", scratch: &[""], is_state: false, ..OPENCODE },
            Folder {
                variable: "XDG_CONFIG_HOME",
                base: ".config",
                settings: &[IGNORE_FILE],
                is_state: false,
                ..OPENCODE
            },
        ],
    },
];

/// The settings of any of them in a project.
const PROJECT_SETTINGS: [&str; 7] =
    [".claude", ".codex", ".gemini", ".mcp.json", ".opencode", "opencode.json", "opencode.jsonc"];
/// Settings often name a script that lies beside them. Claude has a file of settings there if its folder was moved.
const ALSO_GUARDED: [&str; 8] = [".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".toml", ".claude.json"];

/// A worker's own folders. One that we do not know has none.
#[derive(Default)]
pub(crate) struct Home {
    /// Those that last.
    pub state: Vec<PathBuf>,
    folders: Vec<(PathBuf, &'static Folder)>,
}

impl Home {
    /// An agent says who it is only once it has started, so it is told by the `words` that start it, or else by its `id`.
    pub fn of<'a>(id: &str, words: impl Iterator<Item = &'a str>, variable: &dyn Fn(&str) -> Option<String>) -> Self {
        let named = |name: &str| AGENTS.iter().find(|agent| agent.names.contains(&name));
        let agent = words.flat_map(|word| word.split(' ')).find_map(|word| {
            let mut parts = word.rsplit('/').map(|part| part.split('@').next().unwrap_or_default());
            // A folder that is called "claude" says nothing, and one that is called as a package does.
            parts.next().into_iter().chain(parts.filter(|part| part.contains('-'))).find_map(named)
        });
        let home = variable("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let place = |folder: &'static Folder| {
            let base =
                variable(folder.variable).map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(folder.base)))?;
            Some((std::path::absolute(base.join(folder.name)).ok()?, folder))
        };
        let folders: Vec<_> =
            agent.or_else(|| named(id)).iter().flat_map(|agent| agent.folders).filter_map(place).collect();
        let lasting = folders.iter().filter(|(_, folder)| folder.is_state);
        Self { state: lasting.map(|(path, _)| path.clone()).collect(), folders }
    }

    /// Whether we know the folders of the preset `id`.
    #[cfg(feature = "cli")]
    pub fn is_known(id: &str) -> bool {
        AGENTS.iter().any(|agent| agent.names.contains(&id))
    }

    /// Only what is there can be mounted, so settings that are missing are made, empty.
    pub(super) fn prepare(&self, root: &Path) -> io::Result<()> {
        for (path, folder) in &self.folders {
            [""].iter().chain(folder.settings).chain(folder.scratch).try_for_each(|name| make(path, name))?;
            if folder.settings == [IGNORE_FILE] && root.join(".opencode").is_dir() {
                make(&root.join(".opencode"), IGNORE_FILE)?;
            }
        }
        Ok(())
    }

    pub(super) fn guard(&self, layout: &mut Layout) -> io::Result<()> {
        for (path, folder) in &self.folders {
            let path = dunce::canonicalize(path)?;
            let entries: Vec<_> = fs::read_dir(&path)?.flatten().map(|entry| entry.path()).collect();
            let is_setting = |entry: &&PathBuf| {
                let name = entry.file_name().unwrap_or_default().to_string_lossy();
                folder.settings.contains(&&*name) || ALSO_GUARDED.iter().any(|ending| name.ends_with(ending))
            };
            if folder.is_state && entries.iter().filter(is_setting).any(|entry| entry.is_symlink()) {
                mirror(layout, &path, &entries);
            }
            entries.iter().filter(is_setting).for_each(|entry| layout.guard(entry));
            for name in folder.scratch {
                layout.add(&dunce::canonicalize(path.join(name))?, Mount::Private);
            }
        }
        Ok(())
    }
}

fn make(folder: &Path, name: &str) -> io::Result<()> {
    let entry = folder.join(name);
    let write = |text: &str| io::Write::write_all(&mut private_file().create_new(true).open(&entry)?, text.as_bytes());
    let made = match name {
        _ if entry.symlink_metadata().is_ok() => Ok(()),
        IGNORE_FILE => write(IGNORED),
        _ if name.ends_with(".json") => write("{}\n"),
        _ if name.contains('.') => write(""),
        _ => create_private_folder(&entry),
    };
    // Another sandbox may be starting too.
    let error = made.err().filter(|error| error.kind() != io::ErrorKind::AlreadyExists);
    error.map_or(Ok(()), |error| Err(io::Error::other(format!("{} cannot be made: {error}", entry.display()))))
}

/// Nothing can be mounted on a link, such as a dotfile manager makes, so the agent could replace it. It gets a private
/// folder with the same `entries`, where that does no harm.
fn mirror(layout: &mut Layout, folder: &Path, entries: &[PathBuf]) {
    // A database is damaged by a writer that does not share its log, so the agent starts one of its own.
    let is_database = |entry: &Path| entry.file_name().is_some_and(|name| name.to_string_lossy().contains(".sqlite"));
    let writable: Vec<_> = entries.iter().filter(|entry| layout.at(entry) == Some(&Mount::Write)).collect();
    layout.add(folder, Mount::Private);
    for entry in writable.into_iter().filter(|entry| !is_database(entry)) {
        layout.add(entry, entry.read_link().map_or(Mount::Write, Mount::Link));
    }
}

/// The agents' settings in the user's own folder, which would take effect with no review.
pub(super) fn project_settings(root: &Path) -> Vec<PathBuf> {
    // In a home folder these are the agents' state.
    let is_home =
        std::env::home_dir().and_then(|home| dunce::canonicalize(&home).ok()).is_some_and(|home| home == root);
    PROJECT_SETTINGS.iter().filter(|_| !is_home).map(|name| root.join(name)).collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_told_by_its_command_or_its_id() {
        let variable =
            |name: &str| [("HOME", "/h"), ("CODEX_HOME", "/c")].iter().find(|it| it.0 == name).map(|it| it.1.into());
        let table: [(&str, &[&str], &[&str]); 6] = [
            ("w", &["/usr/bin/claude-agent-acp"], &["/h/.claude"]),
            ("w", &["npx", "-y", "@google/gemini-cli@latest"], &["/h/.gemini"]),
            ("claude", &["node", "/lib/codex-acp/index.js"], &["/c"]),
            ("opencode", &["wrapper"], &["/h/.local/share/opencode", "/h/.local/state/opencode"]),
            ("w", &["sh", "-c", "exec gemini --acp"], &["/h/.gemini"]),
            ("w", &["/home/claude/agent"], &[]),
        ];
        for (id, words, state) in table {
            assert_eq!(
                Home::of(id, words.iter().copied(), &variable).state,
                Vec::from_iter(state.iter().map(Path::new))
            );
        }
    }
}
