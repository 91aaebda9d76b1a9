//! The system's process table.

#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub(crate) mod fuzz;
#[cfg(any(target_os = "macos", test))]
mod portable;
#[cfg(target_os = "linux")]
mod procfs;

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "macos")]
pub(super) use self::portable::{all, read};
#[cfg(target_os = "linux")]
pub(super) use self::procfs::{all, read};

/// One process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub started: u64,
    /// Whether it only waits to be reaped.
    pub is_dead: bool,
    /// Whether it was started with the variable that the table was searched for.
    pub is_marked: bool,
}

impl Entry {
    /// Ids are reused, so the start time is part of who it is.
    pub fn identity(&self) -> (i32, u64) {
        (self.pid, self.started)
    }

    fn still_exists(&self) -> bool {
        read(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Kills this process and what is below it.
    pub fn kill_tree(self) {
        let table = all(None);
        let mut tree = Vec::from_iter(self.still_exists().then_some(self));
        while let Some(entry) = tree.pop() {
            tree.extend(table.iter().filter(|child| child.parent == entry.pid && child.started >= entry.started));
            entry.kill();
        }
    }

    /// It is checked just before the signal. On Linux a descriptor pins it from before the check.
    fn kill(&self) -> Option<()> {
        let pid = Pid::from_raw(self.pid)?;
        #[cfg(target_os = "linux")]
        if let Ok(pinned) = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()) {
            return self.still_exists().then(|| rustix::process::pidfd_send_signal(pinned, Signal::KILL).ok())?;
        }
        self.still_exists().then(|| rustix::process::kill_process(pid, Signal::KILL).ok())?
    }
}

fn names(variable: &[u8], mark: &str) -> bool {
    variable.split(|byte| *byte == b'=').next() == Some(mark.as_bytes())
}
