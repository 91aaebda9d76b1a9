//! This process: its executable, its name, and the room that it has.

use std::{io, process::Command};

/// This very program. It has `name` as its `argv[0]`, where a program can be given one.
#[cfg_attr(windows, expect(unused_variables))]
pub(crate) fn program(name: &str) -> io::Result<Command> {
    // The first works even after an upgrade has replaced the executable on disk.
    let mut command =
        Command::new(if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? });
    #[cfg(unix)]
    std::os::unix::process::CommandExt::arg0(&mut command, name);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(
        &mut command,
        windows_sys::Win32::System::Threading::CREATE_NO_WINDOW,
    );
    Ok(command)
}

/// Names this process in `ps` and `top`, where [`program`] would show as `exe`.
pub(crate) fn call_itself(name: &str) {
    if cfg!(target_os = "linux") {
        let _ = std::fs::write("/proc/self/comm", name);
    }
}

/// Runs `main` with the 8 MiB of stack that Unix gives, which the limits on nesting count on. Windows gives one or two.
#[cfg(feature = "cli")]
pub(crate) fn with_stack<T: Send + 'static>(main: fn() -> T) -> io::Result<T> {
    if cfg!(unix) {
        return Ok(main());
    }
    let thread = std::thread::Builder::new().name("main".to_owned()).stack_size(8 << 20).spawn(main)?;
    Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

/// Raises the limit on open files to `wanted`, or as far as it may. It says whether that was enough.
#[cfg(feature = "cli")]
#[cfg_attr(not(unix), expect(unused_variables))]
pub(crate) fn allow_open_files(wanted: u64) -> bool {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        let limit = getrlimit(Resource::Nofile);
        if limit.current.is_some_and(|current| current < wanted) {
            let allowed = wanted.min(limit.maximum.unwrap_or(wanted));
            return setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..limit }).is_ok()
                && allowed == wanted;
        }
    }
    true
}
