//! What holds for any line of `/proc/PID/stat`.

use super::{Entry, procfs::parse};

/// No name that a process gives itself changes its numbers.
pub(crate) fn stat(name: &[u8]) {
    parse(1, name);
    let stat = [b"1 (", name, b") S 2 3 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 5 0\n"].concat();
    let entry = Entry { pid: 1, parent: 2, group: 3, session: 4, started: 5, is_dead: false, is_marked: false };
    assert_eq!(parse(1, &stat), Some(entry));
}
