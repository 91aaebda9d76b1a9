//! The ways of starting a child so that its descendants can be ended. [`crate::process`] gives the design.

mod direct;
#[cfg(target_os = "linux")]
mod reaped;
#[cfg(target_os = "linux")]
mod reaper;
#[cfg(target_os = "linux")]
mod table;
mod unread;

use std::{io, process::Command, time::Duration};

pub(crate) use self::unread::Unread;
use crate::process::{Exit, Keeper, Launch, Started};

/// How long a child has to notice that its stdin closed, before `SIGTERM`.
const TERMINATE_AFTER: Duration = Duration::from_millis(1000);
/// How long after the start of a stop everything that is left gets `SIGKILL`.
const KILL_AFTER: Duration = Duration::from_millis(2500);

pub(crate) fn reap_if_asked() {
    #[cfg(target_os = "linux")]
    reaper::run_if_asked();
}

pub(crate) async fn start(launch: &Launch, keeper: Keeper) -> io::Result<Started> {
    #[cfg(target_os = "linux")]
    if reaper::is_available() {
        return reaped::start(launch, keeper).await;
    }
    direct::start(launch, keeper)
}

/// The command for `launch`, in a process group of its own where there are such.
fn command(launch: &Launch) -> Command {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut command = launch.command();
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command
}
