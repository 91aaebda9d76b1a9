//! Child processes that leave nothing behind.
//!
//! Agents run shell commands in process groups of their own, so ending a child or its group is not enough. On Linux
//! a small reaper sits between this process and each child. It adopts every descendant, and ends them all when the
//! child exits, when it is told to, or when this process dies, even by `SIGKILL`.
//!
//! ```text
//! callboard ── socket ── cb-reaper ── agent ── shell command
//!     └────── stdin, stdout, stderr ────┘
//! ```
//!
//! The reaper is the current executable run again, so it needs [`reap_if_asked`] at the top of `main`.

mod environment;
mod program;
mod stderr;

use std::{fmt, io, process::ExitStatus, time::Duration};

use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::program::{Launch, Program};
use self::stderr::Tail;
use crate::platform::children;
pub(crate) use crate::platform::children::Unread;

/// A descendant can hold stderr open after the child has exited, so the wait for its last words is short.
const LAST_WORDS: Duration = Duration::from_millis(250);

/// Lets this executable serve as the reaper of its own children. Call it first in `main`, before any thread or
/// async runtime starts.
///
/// In an ordinary run it returns at once. In a run that Callboard started as a reaper it does that job and exits.
/// Without this call, and on systems other than Linux, children are started directly and only their process group
/// is ended.
///
/// ```
/// callboard::process::reap_if_asked();
/// ```
pub fn reap_if_asked() {
    children::reap_if_asked();
}

/// How a child ended. The status is unknown when its reaper was killed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exit(pub Option<ExitStatus>);

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(status) => status.fmt(f),
            None => f.write_str("its reaper was killed"),
        }
    }
}

/// A child that has just started, with its ends of the conversation.
pub(crate) struct Spawned {
    pub process: Process,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
}

/// A running child. Dropping it ends the child and its descendants in the background.
pub(crate) struct Process {
    pid: u32,
    exit: watch::Receiver<Option<Exit>>,
    stop: CancellationToken,
    stderr: Tail,
}

/// What a way of starting children hands back.
pub(crate) struct Started {
    pub pid: u32,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// Held by the task that watches a child. That task drops it once nothing is left to end.
pub(crate) struct Keeper {
    pub exit: watch::Sender<Option<Exit>>,
    pub stop: CancellationToken,
}

/// Starts a program. The error is [`io::ErrorKind::NotFound`] when the program or its folder is missing.
pub(crate) async fn spawn(program: &Program) -> io::Result<Spawned> {
    let launch = program.resolve()?;
    let (exit_sender, exit) = watch::channel(None);
    let stop = CancellationToken::new();
    let started = children::start(&launch, Keeper { exit: exit_sender, stop: stop.clone() })
        .await
        .map_err(|error| launch.explain(&error))?;
    let stderr = Tail::follow(started.stderr, started.pid, program.secret_values());
    let process = Process { pid: started.pid, exit, stop, stderr };
    Ok(Spawned { process, stdin: started.stdin, stdout: started.stdout })
}

impl Process {
    /// The child's own id, not its reaper's.
    pub fn pid(&self) -> u32 {
        self.pid
    }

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

    /// Hides the child's secrets in something that it said.
    pub fn mask(&self, text: String) -> String {
        self.stderr.mask(text)
    }

    /// Ends the child and its descendants, and waits until they are gone. Close its stdin first, so that it can
    /// leave by itself.
    pub async fn stop(&self) {
        self.stop.cancel();
        let mut exit = self.exit.clone();
        while exit.changed().await.is_ok() {}
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
