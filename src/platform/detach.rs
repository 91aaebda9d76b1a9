//! Starting this program again as a process that is nobody's child.
//!
//! A client ends its server by killing the process group, or every descendant that it can find. So the server starts a
//! go-between, which begins a session of its own, starts the real process and exits. That one then belongs to init.

use std::{io, process::Command};

/// This very program, as it was when it started.
pub(crate) fn this_program() -> io::Result<Command> {
    #[cfg(target_os = "linux")]
    {
        // This path works even after an upgrade has replaced the executable on disk.
        let mut command = Command::new("/proc/self/exe");
        std::os::unix::process::CommandExt::arg0(&mut command, "callboard");
        Ok(command)
    }
    #[cfg(not(target_os = "linux"))]
    std::env::current_exe().map(Command::new)
}

/// The go-between's whole job. The process that it starts has its standard streams.
pub(crate) fn pass_on(argument: &str) -> io::Result<()> {
    let mut command = this_program()?;
    #[cfg(unix)]
    rustix::process::setsid()?;
    #[cfg(windows)]
    {
        const DETACHED_PROCESS: u32 = 0x8;
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP,
        );
    }
    command.arg(argument).spawn().map(drop)
}

/// Names this process in `ps` and `top`, where [`this_program`] would show as `exe`.
pub(crate) fn call_itself(name: &str) {
    if cfg!(target_os = "linux") {
        let _ = std::fs::write("/proc/self/comm", name);
    }
}
