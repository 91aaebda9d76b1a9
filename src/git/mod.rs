//! The one way to call git.
//!
//! A repository's config can name programs, and an agent can write that config. No call made here runs a hook, a file
//! monitor or a transport. Filters and drivers have no such switch, so a call that reads the content of files is made
//! either [`Git::apart`] from every config but Callboard's own, or [`Git::without_filters`].

use std::{env, path::Path, time::Duration};

use callboard_actors::headline;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    Error, Reason, Result,
    platform::{files::path_for_git, shell::variable_key},
    process::{self, Program, Spawned},
};

const DEADLINE: Duration = Duration::from_secs(600);
const OUTPUT_BYTES: usize = 256 << 20;

/// Git for Windows knows this name too.
const NOWHERE: &str = "/dev/null";

/// Git's other variables are not inherited. A hook that starts Callboard sets some, which point at its own repository.
const INHERITED: &[&str] =
    &["GIT_CEILING_DIRECTORIES", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "GIT_EXEC_PATH"];

/// How git is called: where, with which settings, and within which limits.
#[derive(Clone)]
pub(crate) struct Git {
    program: Program,
    deadline: Duration,
    output_bytes: usize,
}

/// What a command that may say no has said.
pub(crate) struct Answer {
    /// Whether it exited with 0 and not with 1.
    pub yes: bool,
    pub output: Vec<u8>,
}

impl Git {
    /// Git in `folder`, without the variables in `withheld`.
    pub fn new(folder: &Path, withheld: &[String]) -> Self {
        let names = env::vars_os().filter_map(|(name, _)| variable_key(name).into_string().ok());
        let gits_own = names.filter(|name| name.starts_with("GIT_") && !INHERITED.contains(&name.as_str()));
        let withheld = gits_own.chain(withheld.iter().cloned()).collect();
        let program = Program { command: "git".into(), cwd: Some(folder.into()), withheld, ..Program::default() };
        Self { program, deadline: DEADLINE, output_bytes: OUTPUT_BYTES }
            .set("core.fsmonitor", "")
            .set("core.hooksPath", NOWHERE)
            // On Windows it would refuse paths of over 260 characters, and a copy lies deeper than the original.
            .set("core.longpaths", "true")
            // A partial clone fetches what it lacks, through a program that its config names.
            .env("GIT_ALLOW_PROTOCOL", "none")
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
    }

    /// Leaves out the user's and the system's config.
    pub fn apart(self) -> Self {
        self.env("GIT_CONFIG_GLOBAL", NOWHERE).env("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// Turns off each filter that is configured now. Those of a submodule are its own, so do not let git enter one.
    pub async fn without_filters(mut self) -> Result<Self> {
        let keys = self.ask(&["config", "-z", "--name-only", "--get-regexp", r"^filter\."]).await?.output;
        for key in fields(&keys) {
            // Such a name cannot be given on the command line, so its filter would run.
            let key = str::from_utf8(key).ok().filter(|key| !key.contains('='));
            self = self.set(key.ok_or_else(|| Reason::GitFailed.error("a git filter cannot be turned off"))?, "");
        }
        Ok(self)
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.program.args.extend(["-c".to_owned(), format!("{key}={value}")]);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.program.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Sets a variable that names a file or a folder.
    pub fn env_path(self, name: &str, path: impl AsRef<Path>) -> Self {
        self.env(name, &path_for_git(path.as_ref()))
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.program.cwd = Some(folder.into());
        self
    }

    pub fn held_by(mut self, held: process::Held) -> Self {
        self.program.held = held;
        self
    }

    pub fn within(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// More output than this fails with [`Reason::TooLarge`].
    pub fn up_to(self, output_bytes: usize) -> Self {
        Self { output_bytes, ..self }
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.feed(arguments, &[]).await
    }

    pub async fn line(&self, arguments: &[&str]) -> Result<String> {
        Ok(line(&self.run(arguments).await?))
    }

    pub async fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        Ok(self.call(arguments, input, false).await?.output)
    }

    /// Runs a command for which an exit with 1 is an answer.
    pub async fn ask(&self, arguments: &[&str]) -> Result<Answer> {
        self.call(arguments, &[], true).await
    }

    async fn call(&self, arguments: &[&str], input: &[u8], may_say_no: bool) -> Result<Answer> {
        let mut program = self.program.clone();
        program.args.extend(arguments.iter().map(|argument| (*argument).to_owned()));
        let who = format!("git {}", arguments.first().unwrap_or(&""));
        let failed = |cause: String| Reason::GitFailed.error(format!("{who} {cause}"));
        let Spawned { process, mut stdin, stdout, .. } = process::spawn(&program, "git", "PATH").await?;
        // Git may answer before it has read everything. If it stops reading, its exit says why.
        let writing = async move {
            let _ = stdin.write_all(input).await;
            Ok(())
        };
        let reading = async {
            let mut output = Vec::new();
            let read = stdout.take(self.output_bytes as u64 + 1).read_to_end(&mut output).await;
            if read.map_err(|error| failed(format!("could not be read: {error}")))? > self.output_bytes {
                return Err(Error::too_large(format!("{who} gave more than {} MiB", self.output_bytes >> 20)));
            }
            Ok((output, process.gone().await))
        };
        let both = tokio::time::timeout(self.deadline, async { tokio::try_join!(writing, reading) }).await;
        let ((), (output, exit)) = both.map_err(|_| failed(format!("took more than {:?}", self.deadline)))??;
        match exit.0.and_then(|status| status.code()) {
            Some(0) => Ok(Answer { yes: true, output }),
            Some(1) if may_say_no => Ok(Answer { yes: false, output }),
            _ => {
                process.exited().await;
                let said = process.with_stderr(exit);
                let cause = said.lines().rfind(|line| line.starts_with("fatal: ")).or(said.lines().last());
                Err(failed(format!("failed: {}", headline(cause.unwrap_or_default(), 400))))
            }
        }
    }
}

/// The parts of what a command prints with `-z`. A path is bytes, which need not be UTF-8.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// The input of a command with `-z`.
pub(crate) fn joined(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    fields.into_iter().flat_map(|field| [field.as_ref(), b"\0"].concat()).collect()
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(crate) fn line(output: &[u8]) -> String {
    text(output.strip_suffix(b"\n").unwrap_or(output))
}
