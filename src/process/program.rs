//! What to start, and where it is found.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
};

use super::environment;
use crate::{
    platform::{
        children::Launch,
        jail,
        shell::{self, variable_key},
    },
    wire::Secrets,
};

/// A program as the user configured it. It has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub(crate) struct Program {
    pub command: String,
    pub args: Vec<String>,
    /// Set on top of the inherited environment.
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    /// Variables that the child does not inherit, besides provider keys and nesting markers.
    pub withheld: Vec<String>,
    /// Values to mask in what the child says, besides those in `env` whose names sound secret.
    pub secrets: Vec<String>,
    /// Set by `sandbox::confine`.
    pub held: Held,
}

/// What holds a program back.
#[derive(Clone, Default)]
pub(crate) struct Held {
    /// The jailer, by its full path, and the arguments that lay out its jail.
    pub wrapper: Vec<OsString>,
    /// Whether it inherits only the variables that any program needs.
    pub has_clean_env: bool,
}

impl Program {
    /// The system's shell, running `line`.
    pub fn shell(line: &str) -> Self {
        let [command, args @ ..] = shell::system(line).map(str::to_owned);
        Self { command, args: args.into(), ..Self::default() }
    }

    /// Bash, running `line`.
    pub fn bash(line: &str) -> io::Result<Self> {
        let ([command, args @ ..], env) = shell::bash(line)?;
        Ok(Self { command, args: args.into(), env, ..Self::default() })
    }

    pub(super) fn resolve(&self) -> io::Result<Launch> {
        let cwd = std::path::absolute(self.cwd.as_deref().unwrap_or(Path::new(".")))?;
        if !cwd.is_dir() {
            return Err(not_found(format!("its working directory {} is not a folder", cwd.display())));
        }
        let inherited = env::vars_os().filter(|(name, _)| !self.held.has_clean_env || environment::is_harmless(name));
        let mut env = environment::for_child(inherited, &self.env, &self.withheld())?;
        let is_jailed = !self.held.wrapper.is_empty();
        let entry = is_jailed.then(|| jail::starting_in(&cwd, &mut env)).into_iter().flatten();
        let words = self.held.wrapper.iter().cloned().chain(entry).chain([self.locate(&cwd)?.into()]);
        let mut args: Vec<_> = words.chain(self.args.iter().map(Into::into)).collect();
        Ok(Launch { path: args.remove(0), args, env, cwd: cwd.into(), is_jailed })
    }

    /// Its file, as seen from `cwd`.
    pub(crate) fn locate(&self, cwd: &Path) -> io::Result<PathBuf> {
        let named = self.env.iter().rfind(|(name, _)| variable_key(name) == "PATH");
        let search = named.map(|(_, value)| OsString::from(value)).or_else(|| env::var_os("PATH"));
        which::which_in(&self.command, search.as_ref(), cwd)
            .map_err(|_| not_found(self.why_missing(search.as_deref(), cwd)))
    }

    pub(super) fn secret_values(&self) -> Secrets {
        let withheld = self.withheld().into_iter().filter_map(|name| env::var(name).ok());
        environment::secret_values(&self.env, self.secrets.iter().cloned().chain(withheld))
    }

    fn withheld(&self) -> Vec<&str> {
        self.withheld
            .iter()
            .map(String::as_str)
            .filter(|name| !environment::NEVER_SECRET.iter().any(|known| variable_key(name) == *known))
            .collect()
    }

    fn why_missing(&self, search: Option<&OsStr>, cwd: &Path) -> String {
        let command = &self.command;
        let in_place = cwd.join(command);
        let cause = if Path::new(command).components().count() > 1 {
            let fault = if in_place.exists() { "is not an executable file" } else { "does not exist" };
            format!("{} {fault}", in_place.display())
        } else {
            match search.filter(|search| !search.is_empty()) {
                Some(search) => format!("{command:?} is not on PATH (looked in {})", search.display()),
                None => format!("{command:?} is not on PATH, which is empty"),
            }
        };
        let has_arguments = command.contains(' ') && !in_place.exists();
        if has_arguments { format!("{cause}; arguments belong in \"args\", not in \"command\"") } else { cause }
    }
}

fn not_found(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(command: &str, cwd: &Path) -> String {
        let env = BTreeMap::from([("PATH".to_owned(), "/no/such/bin".to_owned())]);
        let program = Program { command: command.into(), env, cwd: Some(cwd.into()), ..Program::default() };
        program.resolve().err().unwrap().to_string()
    }

    #[test]
    fn a_program_that_cannot_be_found_is_explained() {
        let folder = tempfile::tempdir().unwrap();
        let cwd = folder.path();
        std::fs::write(cwd.join("plain.py"), "").unwrap();
        assert_eq!(refusal("gemini", cwd), r#""gemini" is not on PATH (looked in /no/such/bin)"#);
        assert!(refusal("gemini --acp", cwd).contains(r#"arguments belong in "args""#));
        assert!(refusal("./gone.py", cwd).ends_with("gone.py does not exist"));
        // On Windows any file with an ending may be a program.
        assert!(cfg!(windows) || refusal("./plain.py", cwd).ends_with("plain.py is not an executable file"));
        assert!(refusal("sh", &cwd.join("gone")).ends_with("gone is not a folder"));
    }
}
