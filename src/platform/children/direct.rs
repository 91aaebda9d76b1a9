//! Starting a child without a reaper. On Unix only its process group can be ended. On Windows a job holds all of it.

use std::{
    io::{self, PipeReader},
    process::Stdio,
};

use tokio::process::Command;

#[cfg(unix)]
use super::group::Family;
#[cfg(windows)]
use super::job::Family;
use super::{Exit, Keeper, Launch, Running};

pub(super) fn start(launch: &Launch, stdin: PipeReader, keeper: Keeper) -> io::Result<Running> {
    let mut command = Command::from(launch.command());
    let mut family =
        Family::spawn(command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true))?;
    let child = &mut family.child;
    let (Some(pid), Some(stdout), Some(stderr)) = (child.id(), child.stdout.take(), child.stderr.take()) else {
        return Err(io::Error::other("its pipes are missing"));
    };
    tokio::spawn(async move {
        family.end(keeper.stop.cancelled()).await;
        keeper.exit.send_replace(Some(Exit(family.child.wait().await.ok())));
    });
    Ok(Running { pid, stdout, stderr })
}
