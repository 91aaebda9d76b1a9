//! The flags that every command takes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    Config, Result,
    config::{env_file, files::Files, text},
};

#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The config file [default: $CALLBOARD_CONFIG, or callboard/callboard.json in the user's config folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Add the MCP servers in another program's config file (repeatable)
    #[arg(long, global = true, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// Read variables for the config from this file of NAME=value lines (repeatable)
    #[arg(long, global = true, value_name = "FILE")]
    pub env_file: Vec<PathBuf>,
    /// The variables that were set from those files. A runner inherits them, and must know which to keep to itself.
    #[arg(skip)]
    from_files: Vec<String>,
    /// Where sessions are kept: sqlite, memory or a postgres:// URL
    #[arg(long, global = true)]
    pub store: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    /// Sets the variables of `--env-file`. The environment wins over a file, and a later file over an earlier one.
    pub fn read_env_files(&mut self) -> Result<()> {
        self.from_files = env_file::export(self.env_files()?)?;
        Ok(())
    }

    fn env_files(&self) -> Result<indexmap::IndexMap<String, String>> {
        let files: Vec<_> =
            self.env_file.iter().map(|path| text::read(path, env_file::parse)).collect::<Result<_>>()?;
        Ok(files.into_iter().flatten().collect())
    }

    /// The config at `path` as its files are now, those of `--env-file` too. Its warnings are left in it.
    #[cfg(feature = "http")]
    pub fn reread(&self, path: PathBuf) -> Result<Config> {
        let is_ours = |name: &String| self.from_files.contains(name) || std::env::var_os(name).is_none();
        let read =
            self.env_files()?.into_iter().filter(|(name, _)| is_ours(name)).map(|(name, value)| (name, Some(value)));
        let variables = self.from_files.iter().map(|name| (name.clone(), None)).chain(read).collect();
        Self { config: Some(path), ..self.clone() }.read(Files::with_variables(variables))
    }

    pub fn config(&self) -> Result<Config> {
        let config = self.config.clone().or_else(Config::discovered_path);
        Self { config, ..self.clone() }.config_from(Files::default())
    }

    /// The config of exactly these flags, where a file that is among `files` is not read again.
    pub fn config_from(&self, files: Files) -> Result<Config> {
        let mut config = self.read(files)?;
        config.warnings.drain(..).for_each(super::terminal::warn);
        Ok(config)
    }

    fn read(&self, files: Files) -> Result<Config> {
        let mut config = match &self.config {
            Some(path) => Config::from_files(path, files.clone())?,
            None => Config::detected(),
        };
        (config.files, config.flags) = (files, crate::api::json(self));
        config.store = self.store.as_deref().map(Into::into).or(config.store);
        // They are for the config, and not for every program that it starts.
        config.secret_variables.extend_from_slice(&self.from_files);
        config.env_paths.clone_from(&self.env_file);
        for path in &self.mcp_config {
            let warnings = config.read_mcp_config(path)?;
            config.warnings.extend(warnings);
        }
        Ok(config)
    }
}
