//! Starting a child without a reaper. Only its process group can be ended, or on Windows its living tree.

use std::{io, process::Stdio};

use tokio::process::{Child, Command};

use super::{Exit, Keeper, Launch, Started};

pub(super) fn start(launch: &Launch, keeper: Keeper) -> io::Result<Started> {
    let mut command = Command::from(launch.command());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let (Some(pid), Some(stdin), Some(stdout), Some(stderr)) =
        (child.id(), child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::Error::other("its pipes are missing"));
    };
    let mut family = Family(child);
    tokio::spawn(async move {
        family.end(keeper.stop.cancelled()).await;
        keeper.exit.send_replace(Some(Exit(family.0.wait().await.ok())));
    });
    Ok(Started { pid, stdin, stdout, stderr })
}

/// A child and what can be reached through it.
struct Family(Child);

#[cfg(unix)]
mod unix {
    use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
    use tokio::{
        signal::unix::{SignalKind, signal},
        time::timeout,
    };

    use super::Family;
    use crate::platform::children::{KILL_AFTER, TERMINATE_AFTER};

    impl Family {
        /// Ends the group once the child exits or `stop` resolves.
        pub(super) async fn end(&mut self, stop: impl Future<Output = ()>) {
            tokio::select! {
                () = self.exited() => {}
                () = stop => if timeout(TERMINATE_AFTER, self.exited()).await.is_err() {
                    self.signal(Signal::TERM);
                    let _ = timeout(KILL_AFTER - TERMINATE_AFTER, self.exited()).await;
                },
            }
            self.signal(Signal::KILL);
        }

        /// Leaves the child unreaped: until then its id, which is also the group's, cannot pass to a stranger.
        async fn exited(&self) {
            let (Some(pid), Ok(mut changes)) = (self.pid(), signal(SignalKind::child())) else { return };
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
            while matches!(waitid(WaitId::Pid(pid), options), Ok(None)) && changes.recv().await.is_some() {}
        }

        fn signal(&self, signal: Signal) {
            if let Some(group) = self.pid() {
                let _ = kill_process_group(group, signal);
            }
        }

        /// `None` once the child has been reaped.
        fn pid(&self) -> Option<Pid> {
            Pid::from_raw(self.0.id()?.try_into().ok()?)
        }
    }

    impl Drop for Family {
        fn drop(&mut self) {
            self.signal(Signal::KILL);
        }
    }
}

#[cfg(not(unix))]
impl Family {
    /// Ends the tree once `stop` resolves, unless the child leaves by itself.
    async fn end(&mut self, stop: impl Future<Output = ()>) {
        tokio::select! {
            _ = self.0.wait() => return,
            () = stop => {}
        }
        let _ = tokio::time::timeout(super::TERMINATE_AFTER, self.0.wait()).await;
        if let Some(pid) = self.0.id() {
            let mut taskkill = Command::new("taskkill");
            taskkill.args(["/T", "/F", "/PID", &pid.to_string()]).stdin(Stdio::null());
            let _ = tokio::time::timeout(super::KILL_AFTER, taskkill.output()).await;
            let _ = self.0.start_kill();
        }
    }
}
