//! A child and its process group.

use std::io;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::{KILL_AFTER, TERMINATE_AFTER};

pub(super) struct Family {
    pub child: Child,
}

impl Family {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(|child| Self { child })
    }

    /// Ends the group once the child exits or `stop` resolves.
    pub async fn end(&mut self, stop: impl Future<Output = ()>) {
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
        Pid::from_raw(self.child.id()?.try_into().ok()?)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
