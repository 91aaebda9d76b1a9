//! The texts that a config was made from.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use callboard_actors::lock;
use serde::{Deserialize, Serialize};

use super::text;
use crate::Result;

/// Each file as it was when it was first read. A background runner is given these, and so has the config that its
/// starter has, whatever an agent or an editor has done to the files since.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Files {
    sources: Arc<Mutex<Vec<Source>>>,
    /// What `--env-file` says now, where the environment has what it said at the start. `None` unsets.
    #[serde(skip)]
    variables: Arc<HashMap<String, Option<String>>>,
    /// The text of every file, so that a fuzzed path leads nowhere on the disk.
    #[cfg(any(test, fuzzing))]
    #[serde(skip)]
    pub(super) stand_in: Option<Arc<str>>,
}

/// A failure is kept too, since a file that was missing may be there by now.
type Source = (OsString, Result<String>);

impl Files {
    pub fn with_variables(variables: HashMap<String, Option<String>>) -> Self {
        Self { variables: variables.into(), ..Self::default() }
    }

    /// An environment variable, as the config sees it.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned().unwrap_or_else(|| std::env::var(name).ok())
    }

    /// As [`text::read`].
    pub fn read<T>(&self, path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        #[cfg(any(test, fuzzing))]
        if let Some(text) = &self.stand_in {
            return parse(text);
        }
        let known = lock(&self.sources).iter().find(|(known, _)| known == path).map(|(_, source)| source.clone());
        let source = known.unwrap_or_else(|| {
            let source = text::text_of(path);
            lock(&self.sources).push((path.into(), source.clone()));
            source
        });
        source.and_then(|source| parse(&source)).map_err(|error| text::in_file(path, error))
    }

    /// Every file that was asked for.
    pub fn paths(&self) -> Vec<PathBuf> {
        lock(&self.sources).iter().map(|(path, _)| path.into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    #[test]
    fn a_config_is_made_again_from_what_its_files_held_even_if_one_was_missing() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        write("own", r#"{"mcpConfig": ["theirs", "missing"]}"#);
        write("theirs", r#"{"mcp": {"a": {"command": ["{file:word}"], "envFile": "keys"}}}"#);
        write("word", "first");
        write("keys", "FIRST=1");
        let first = Config::from_file(folder.path().join("own")).unwrap();

        ["theirs", "missing", "word", "keys"].iter().for_each(|name| write(name, r#"{"b": {"command": "x"}}"#));
        let files: Files = serde_json::from_value(crate::wire::json(&first.files)).unwrap();
        let servers = Config::from_files(&folder.path().join("own"), files).unwrap().mcp_servers;
        assert_eq!((servers.len(), servers["a"].command.as_deref()), (1, Some("first")));
        assert!(servers["a"].env.contains_key("FIRST"));
    }
}
