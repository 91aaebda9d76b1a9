//! Child processes that leave nothing behind.
//!
//! Agents run shell commands in process groups of their own, so ending a child or its group is not enough. On Linux
//! and macOS a small reaper sits between this process and each child. It ends the descendants when the child exits, when
//! it is told to, or when this process dies, even by `SIGKILL`. On Windows a job object does the same.
//!
//! ```text
//! callboard ── socket ── cb-reaper ── agent ── shell command
//!     └────── stdin, stdout, stderr ────┘
//! ```
//!
//! The reaper is the current executable run again, so it needs [`reap_if_asked`] at the top of `main`.

mod environment;
mod program;
mod run;
mod stderr;

use std::{fmt, io, time::Duration};

use tokio::{
    process::{ChildStdin, ChildStdout},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

#[cfg(feature = "cli")]
pub(crate) use self::environment::is_under_agent;
use self::stderr::Tail;
#[cfg(any(test, fuzzing))]
pub(crate) use self::stderr::fuzz;
pub(crate) use self::{
    program::{Held, Program},
    run::{Finished, feed, run},
};
pub(crate) use crate::platform::children::Unread;
use crate::{
    Error, Reason, Result,
    platform::children::{self, Exit, Keeper, Started},
    wire::Secrets,
};

/// A descendant can hold stderr open after the child has exited, so the wait for its last words is short.
const LAST_WORDS: Duration = Duration::from_millis(250);

/// Lets this executable serve as the reaper of its own children. Call it first in `main`, before any thread or
/// async runtime starts.
///
/// In an ordinary run it returns at once. In a run that Callboard started as a reaper it does that job and exits.
/// Without this call, children are started directly and only their process group is ended. Windows needs no reaper.
///
/// ```
/// callboard::process::reap_if_asked();
/// ```
pub fn reap_if_asked() {
    children::reap_if_asked();
}

/// A child that has just started, with its ends of the conversation.
pub(crate) struct Spawned {
    pub process: Process,
    pub stdin: ChildStdin,
    /// Only from [`spawn_counting`].
    pub unread: Option<Unread>,
    pub stdout: ChildStdout,
}

/// A running child. Dropping it ends the child and its descendants in the background.
pub(crate) struct Process {
    /// The child's own id, not its reaper's.
    pub pid: u32,
    /// What to hide in anything that it says.
    pub secrets: Secrets,
    exit: watch::Receiver<Option<Exit>>,
    stop: CancellationToken,
    stderr: Tail,
}

/// Starts a program. An error calls it `who`, and if it is missing sends the user to `setting`.
pub(crate) async fn spawn(program: &Program, who: &str, setting: &str) -> Result<Spawned> {
    spawn_counting(program, who, setting, false).await
}

/// As [`spawn`], with an [`Unread`] if it `counts_unread`.
pub(crate) async fn spawn_counting(
    program: &Program,
    who: &str,
    setting: &str,
    counts_unread: bool,
) -> Result<Spawned> {
    let (exit_sender, exit) = watch::channel(None);
    let (stop, secrets) = (CancellationToken::new(), program.secret_values());
    let started = start(program, who, setting, counts_unread, Keeper { exit: exit_sender, stop: stop.clone() }).await?;
    let stderr = Tail::follow(started.stderr, started.pid, secrets.clone());
    let process = Process { pid: started.pid, secrets, exit, stop, stderr };
    Ok(Spawned { process, stdin: started.stdin, unread: started.unread, stdout: started.stdout })
}

async fn start(program: &Program, who: &str, setting: &str, counts_unread: bool, keeper: Keeper) -> Result<Started> {
    use io::ErrorKind::{InvalidInput, NotFound, Other, PermissionDenied};
    let failed = |error: io::Error| {
        let message = format!("{who} could not start: {error}");
        match error.kind() {
            NotFound => Reason::NotInstalled.error(format!("{message}; install it or correct {setting}")),
            PermissionDenied | InvalidInput | Other => Error::config(message),
            _ => Reason::StartFailed.error(message),
        }
    };
    let launch = program.resolve().map_err(failed)?;
    children::start(&launch, counts_unread, keeper).await.map_err(|error| failed(launch.explain(&error)))
}

impl Process {
    /// Waits until the child has exited, and no longer.
    pub async fn gone(&self) -> Exit {
        self.exit.clone().wait_for(Option::is_some).await.ok().and_then(|exit| *exit).unwrap_or(Exit(None))
    }

    /// Waits until the child has exited and what it wrote to stderr has been read.
    pub async fn exited(&self) -> Exit {
        let exit = self.gone().await;
        let _ = tokio::time::timeout(LAST_WORDS, self.stderr.ended()).await;
        exit
    }

    /// Adds the child's last stderr lines, if there are any, to a message about it.
    pub fn with_stderr(&self, message: impl fmt::Display) -> String {
        match self.stderr.text() {
            text if text.is_empty() => message.to_string(),
            text => format!("{message}\nIts last lines on stderr:\n{text}"),
        }
    }

    /// Keeps a stray line from stdout with those of stderr. Some programs print their login address there.
    pub fn note_stdout(&self, line: &str) {
        self.stderr.add(format!("(stdout) {line}"));
    }

    /// Ends the child and its descendants, and waits until they are gone. Close its stdin first, so that it can
    /// leave by itself.
    pub async fn stop(&self) {
        self.stop.cancel();
        // The channel closes when its keeper has nothing left to end.
        let mut exit = self.exit.clone();
        while exit.changed().await.is_ok() {}
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
