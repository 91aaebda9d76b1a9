//! The ways of starting a child so that its descendants can be ended. [`crate::process`] gives the design.

mod direct;
#[cfg(unix)]
mod group;
#[cfg(windows)]
mod job;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod kin;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod reaped;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod reaper;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod table;
mod unread;

use std::{
    ffi::OsString,
    fmt, io,
    process::{Command, ExitStatus},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub(crate) use self::table::fuzz;
pub(crate) use self::unread::Unread;

/// How long a child has to notice that its stdin closed, before `SIGTERM`.
const TERMINATE_AFTER: Duration = Duration::from_millis(1000);
/// How long after the start of a stop everything that is left gets `SIGKILL`.
const KILL_AFTER: Duration = Duration::from_millis(2500);
/// A descendant that runs as another user cannot be killed, and must not be waited for for ever.
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
/// Not every death raises a signal, so a stop also looks at intervals.
const SWEEP_INTERVAL: Duration = Duration::from_millis(50);

/// A program with nothing left to look up.
#[derive(Serialize, Deserialize)]
pub(crate) struct Launch {
    pub path: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// Whether it is a jailer.
    pub is_jailed: bool,
}

/// A child, and our ends of its pipes.
pub(crate) struct Started {
    pub pid: u32,
    pub stdin: ChildStdin,
    pub unread: Option<Unread>,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// What a way of starting children hands back.
struct Running {
    pid: u32,
    stdout: ChildStdout,
    stderr: ChildStderr,
}

/// Held by the task that watches a child. That task drops it once nothing is left to end.
pub(crate) struct Keeper {
    pub exit: watch::Sender<Option<Exit>>,
    pub stop: CancellationToken,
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

pub(crate) fn reap_if_asked() {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    reaper::run_if_asked();
}

pub(crate) async fn start(launch: &Launch, counts_unread: bool, keeper: Keeper) -> io::Result<Started> {
    #[cfg(unix)]
    use std::os::fd::OwnedFd as Owned;
    #[cfg(windows)]
    use std::os::windows::io::OwnedHandle as Owned;

    let pipe = io::pipe()?;
    let unread = counts_unread.then(|| Unread::of(&pipe)).transpose()?;
    let stdin = ChildStdin::from_std(Owned::from(pipe.1).into())?;
    let Running { pid, stdout, stderr } = match pipe.0 {
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        input if reaper::is_available() => reaped::start(launch, input, keeper).await?,
        input => direct::start(launch, input, keeper)?,
    };
    Ok(Started { pid, stdin, unread, stdout, stderr })
}

impl Launch {
    /// Its command, in a process group of its own where there are such.
    fn command(&self) -> Command {
        let mut command = super::shell::command(self.path.as_ref(), &self.args, &self.env);
        command.current_dir(&self.cwd);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    }

    pub fn explain(&self, error: &io::Error) -> io::Error {
        // The file was there a moment ago, so what is missing is the interpreter that it names.
        let hint = if cfg!(unix) && error.kind() == io::ErrorKind::NotFound {
            "; check the interpreter on its #! line"
        } else {
            ""
        };
        io::Error::new(error.kind(), format!("{} could not be run: {error}{hint}", self.path.display()))
    }
}
