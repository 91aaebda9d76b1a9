//! Linux's process table.

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

/// One process. Ids are reused, so the start time is part of who it is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    started: u64,
}

impl Entry {
    pub fn read(pid: i32) -> Option<Self> {
        Self::parse(pid, &std::fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    /// The name comes before the numbers, in brackets, and may hold any bytes.
    fn parse(pid: i32, stat: &[u8]) -> Option<Self> {
        let numbers = stat.rsplit(|byte| *byte == b')').next()?;
        let mut fields = str::from_utf8(numbers).ok()?.split_ascii_whitespace();
        let (parent, group) = (fields.nth(1)?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { pid, parent, group, started: fields.nth(16)?.parse().ok()? })
    }

    fn still_exists(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Kills this process and what is below it. Each is pinned by a descriptor and checked before the signal.
    pub fn kill_tree(self) {
        let table = all();
        let mut tree = Vec::from_iter(self.still_exists().then_some(self));
        while let Some(entry) = tree.pop() {
            tree.extend(table.iter().filter(|child| child.parent == entry.pid && child.started >= entry.started));
            let pinned = Pid::from_raw(entry.pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            if let Some(pinned) = pinned.filter(|_| entry.still_exists()) {
                let _ = pidfd_send_signal(pinned, Signal::KILL);
            }
        }
    }
}

pub(super) fn all() -> Vec<Entry> {
    let folders = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    folders.filter_map(|folder| Entry::read(folder.file_name().to_str()?.parse().ok()?)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_another_parent() {
        let stat = b"7 (a) S 1 \xff) S 42 7 7 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 1 0 5150 2560000 200";
        let entry = Entry::parse(7, stat).unwrap();
        assert_eq!((entry.parent, entry.group, entry.started), (42, 7, 5150));
    }
}
