//! Other programs' lists of MCP servers.
//!
//! Each entry is rewritten into Callboard's own form, and only then expanded and checked, so that nothing in the
//! other program's own keys can get in the way. An entry that cannot be used costs only itself.

mod entry;
mod file;
mod places;
mod references;
#[cfg(test)]
mod tests;

use std::path::Path;

use self::file::{Entry, File};
pub(crate) use self::places::is_an_agents_own;
#[cfg(feature = "cli")]
pub(crate) use self::places::usual_files;
use super::{expand, servers::ServerConfig, text};
use crate::{Config, Error, Result};

impl Config {
    /// Adds the MCP servers that another program's config file lists: that of Claude, Codex, Cursor, Gemini CLI, Kiro,
    /// opencode, VS Code or Zed, or a plain list. An entry that cannot be used is left out, with a warning in the log.
    pub fn add_mcp_config(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.read_mcp_config(path.as_ref())?.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }

    /// As [`Config::add_mcp_config`], and gives the warnings.
    pub(crate) fn read_mcp_config(&mut self, path: &Path) -> Result<Vec<String>> {
        let warnings = self.import(path)?;
        self.mcp_paths.push(path.to_owned());
        Ok(warnings)
    }

    /// Adds the servers in the files of `mcpConfig`. Those are other programs' to change or remove, so a fault in one
    /// is only a warning.
    pub(super) fn import_listed(&mut self, folder: &Path) {
        for path in self.mcp_config.clone() {
            let warnings = self.import(&folder.join(expand::home(&path)));
            self.warnings.extend(warnings.unwrap_or_else(|error| vec![format!("mcpConfig: {error}")]));
        }
    }

    fn import(&mut self, path: &Path) -> Result<Vec<String>> {
        self.files.clone().read(path, |source| {
            let file = File::parse(source, path)?;
            let mut warnings = Vec::from_iter(file.warning.clone());
            for entry in file.entries()? {
                self.add_entry(&file, &entry, &mut warnings);
            }
            Ok(warnings.iter().map(|warning| format!("{}: {warning}", path.display())).collect())
        })
    }

    fn add_entry(&mut self, file: &File, entry: &Entry, warnings: &mut Vec<String>) {
        let Entry { place, name, .. } = entry;
        if name.trim().is_empty() {
            return warnings.push(format!("{place} needs a \"name\", so it is left out"));
        }
        let off = || ServerConfig { disabled: true, ..ServerConfig::default() };
        let server = match self.server_of(file, entry) {
            Ok(Some((server, remarks))) => {
                warnings.extend(remarks.iter().map(|remark| format!("{place}.{remark}")));
                server
            }
            Ok(None) => off(),
            Err(error) => {
                warnings.push(format!("the server {name:?} is left out: {place}{error}"));
                // It keeps its name, so that an agent which lists it still starts.
                ServerConfig { left_out: Some(format!("{}: {place}{error}", file.path.display())), ..off() }
            }
        };
        match self.mcp_servers.get(name).filter(|known| !known.disabled) {
            Some(_) if server.disabled => {}
            Some(known) if !known.is_same_server(&server) => {
                warnings.push(format!("{place} is left out, since another MCP server is named {name:?}; rename one"));
            }
            _ => drop(self.mcp_servers.insert(name.clone(), server)),
        }
    }

    /// The server with remarks on its keys, or `None` if it is switched off. An error goes on from the entry's place.
    fn server_of(&mut self, file: &File, entry: &Entry) -> Result<Option<(ServerConfig, Vec<String>)>> {
        let in_entry = |error: Error| error.map_message(|cause| format!(".{cause}"));
        let fields =
            entry.item.as_object().ok_or_else(|| Error::config(" must be an object with a command or a url"))?;
        if file.switches_off(&entry.name) || entry::is_disabled(fields).map_err(in_entry)? {
            return Ok(None);
        }
        let (mut own, mut remarks) = entry::own_form(fields).map_err(in_entry)?;
        let secrets =
            references::expand(&mut own, fields, entry.dialect, file, &self.files, &mut remarks).map_err(in_entry)?;
        self.secret_variables.extend(secrets);

        let mut server: ServerConfig = text::typed(&own.into()).map_err(in_entry)?;
        server.check().map_err(Error::config)?;
        server.imported = true;
        server.exclude_tools.extend(file.excluded_tools(&entry.name));
        let project = places::project_of(file.path);
        server.resolve(project.as_deref().unwrap_or(file.folder()), &self.files).map_err(in_entry)?;
        // A project's servers are written to be started in it.
        let runs_a_command = server.command.is_some() || server.headers_helper.is_some();
        let elsewhere = project.filter(|project| !is_same_file(project, ".".as_ref()) && runs_a_command);
        if let Some(project) = elsewhere {
            server.cwd = Some(server.cwd.as_ref().map_or(project.clone(), |cwd| project.join(cwd)));
        }
        Ok((!self.is_started_by(&server, file.path)).then_some((server, remarks)))
    }

    /// A client's file that is passed to Callboard usually lists that same Callboard, which must not host itself.
    fn is_started_by(&self, server: &ServerConfig, file: &Path) -> bool {
        let folder = server.cwd.clone().unwrap_or_default();
        let given = |flag: &str| -> Vec<_> {
            let apart = server.args.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
            let joined = server.args.iter().filter_map(|arg| arg.strip_prefix(flag)?.strip_prefix('='));
            apart.chain(joined).map(|path| folder.join(path)).collect()
        };
        let is_callboard = server.command.as_ref().and_then(|command| Path::new(command).file_stem());
        let is_callboard = is_callboard.is_some_and(|name| name == "callboard");
        let is_ours = |config: &Path| self.path.as_ref().is_some_and(|ours| is_same_file(ours, config));
        // Under `mcpConfig` it is our own file that leads back here. One that names none may well find ours.
        let has_our_config = is_callboard && given("--config").iter().all(|config| is_ours(config));
        given("--mcp-config").iter().any(|named| is_same_file(named, file))
            || (has_our_config && !self.mcp_config.is_empty())
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    dunce::canonicalize(one).is_ok_and(|one| dunce::canonicalize(other).is_ok_and(|other| one == other))
}
