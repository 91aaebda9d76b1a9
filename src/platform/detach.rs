//! Starting this program again as a process that is nobody's child.
//!
//! A client ends its server by killing the process group, the job, or every descendant that it can find. So the server
//! starts a go-between, which starts the real process apart from all of those, and exits.

use std::io;

use super::own;

/// Tells the real process that it could not be started apart.
const HELD: &str = "--held";

/// The go-between's whole job. The process that it starts has its standard streams.
#[cfg(unix)]
pub(crate) fn pass_on(argument: &str) -> io::Result<()> {
    rustix::process::setsid()?;
    own::program("callboard")?.arg(argument).spawn().map(drop)
}

#[cfg(windows)]
pub(crate) fn pass_on(argument: &str) -> io::Result<()> {
    use std::os::windows::process::CommandExt;

    use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, DETACHED_PROCESS};

    // The server's own stdout has come down to here, and its client waits until nobody has that open.
    super::win32::keep_handles_from_children();
    let start =
        |words: &[&str], flags| own::program("callboard")?.args(words).creation_flags(DETACHED_PROCESS | flags).spawn();
    // The first is refused in a job that lets nothing leave.
    start(&[argument], CREATE_BREAKAWAY_FROM_JOB).or_else(|_| start(&[argument, HELD], 0)).map(drop)
}

/// Whether this process is still in a job of the program above it.
pub(crate) fn has_failed() -> bool {
    std::env::args_os().any(|word| word == HELD)
}
