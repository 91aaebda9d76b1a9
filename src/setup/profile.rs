//! Which processes may take up each other's work.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
};

use crate::{Config, store::is_postgres_url};

/// The profile of `config`, unless it is the runtime's default.
///
/// It comes from where the files are and not from what they say, so that a new key or an upgrade strands nothing.
pub(super) fn of(config: &Config) -> Option<String> {
    if config.profile.is_some() || is_postgres_url(config.store()) {
        return config.profile.clone();
    }
    let servers: BTreeSet<_> = config.mcp_paths.iter().map(|path| place(path)).collect();
    config.path.iter().map(|path| place(path)).chain(servers).reduce(|all, more| format!("{all} + {more}"))
}

/// Links are left as they are, since deployments and dotfile managers point them elsewhere with each change.
fn place(file: &Path) -> String {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let up = file.ancestors().find(|folder| folder.components().next_back() == Some(Component::ParentDir));
    let resolved = up.and_then(|up| Some(dunce::canonicalize(up).ok()?.join(file.strip_prefix(up).ok()?)));
    resolved.unwrap_or(file).display().to_string()
}
