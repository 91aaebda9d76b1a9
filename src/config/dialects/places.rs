//! Where other programs keep their files.

use std::path::{Path, PathBuf};

/// From the top of a project. Most of the programs keep the user's own file at the same place in the home folder.
const IN_PROJECT: [(&str, &str); 9] = [
    ("Claude Code", ".mcp.json"),
    ("Codex", ".codex/config.toml"),
    ("Cursor", ".cursor/mcp.json"),
    ("Gemini CLI", ".gemini/settings.json"),
    ("Kiro", ".kiro/settings/mcp.json"),
    ("opencode", "opencode.json"),
    ("opencode", "opencode.jsonc"),
    ("VS Code", ".vscode/mcp.json"),
    ("Zed", ".zed/settings.json"),
];

/// The project that `file` belongs to, unless it is one of the user's own.
pub(super) fn project_of(file: &Path) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok()?;
    let places = IN_PROJECT.iter().map(|(_, place)| Path::new(place)).chain([Path::new(".vscode/settings.json")]);
    let place = places.into_iter().find(|place| file.ends_with(place))?;
    let project = file.ancestors().nth(place.components().count())?;
    let is_users =
        std::env::home_dir().is_some_and(|home| project == home || project.starts_with(home.join(".config")));
    (!is_users).then(|| project.to_owned())
}

/// Whether `file` holds the user's settings for a program that may also be a worker.
pub(crate) fn is_an_agents_own(file: &Path) -> bool {
    const PLACES: [&str; 5] = [
        ".claude.json",
        ".codex/config.toml",
        ".gemini/settings.json",
        ".config/opencode/opencode.json",
        ".config/opencode/opencode.jsonc",
    ];
    std::env::home_dir().is_some_and(|home| PLACES.iter().any(|place| super::is_same_file(&home.join(place), file)))
}

/// The files that are there, each with its program: the user's, and then those of the working directory.
#[cfg(feature = "cli")]
pub(crate) fn usual_files() -> Vec<(&'static str, PathBuf)> {
    const IN_HOME: [(&str, &str); 5] = [
        ("Claude Code", ".claude.json"),
        ("opencode", ".config/opencode/opencode.json"),
        ("opencode", ".config/opencode/opencode.jsonc"),
        ("Windsurf", ".codeium/windsurf/mcp_config.json"),
        ("Zed", ".config/zed/settings.json"),
    ];
    const IN_CONFIG_FOLDER: [(&str, &str); 2] =
        [("Claude Desktop", "Claude/claude_desktop_config.json"), ("VS Code", "Code/User/mcp.json")];

    let (home, here) = (std::env::home_dir(), std::env::current_dir().ok());
    let folders: [(_, &[_]); 4] = [
        (home.clone(), &IN_HOME),
        (home, &IN_PROJECT),
        (crate::platform::files::config_folder(), &IN_CONFIG_FOLDER),
        (here, &IN_PROJECT),
    ];
    let mut files = indexmap::IndexSet::new();
    for (folder, places) in folders {
        let paths =
            folder.iter().flat_map(|folder| places.iter().map(|(program, place)| (*program, folder.join(place))));
        files.extend(paths.filter(|(_, path)| path.is_file()));
    }
    files.into_iter().collect()
}
