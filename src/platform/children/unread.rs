//! How much of its input a child has not read. It tells a request that died with the child from one it never saw.

use std::io::{self, PipeReader, PipeWriter};

/// A second handle on a child's stdin. Linux tells from the writing end, so there the child sees no end of input while
/// this exists. The others tell only from the reading end, so there a write to a dead child waits instead of failing.
pub(crate) struct Unread(#[cfg(target_os = "linux")] PipeWriter, #[cfg(not(target_os = "linux"))] PipeReader);

impl Unread {
    pub(super) fn of(ends: &(PipeReader, PipeWriter)) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        return ends.1.try_clone().map(Self);
        #[cfg(not(target_os = "linux"))]
        return ends.0.try_clone().map(Self);
    }

    /// Zero if it cannot be known. On Windows the question waits behind a read by the child, so it has its own thread.
    pub async fn bytes(self) -> u64 {
        #[cfg(unix)]
        return rustix::io::ioctl_fionread(&self.0).unwrap_or(0);
        #[cfg(windows)]
        {
            let asking = tokio::task::spawn_blocking(move || crate::platform::win32::bytes_in(&self.0).unwrap_or(0));
            tokio::time::timeout(super::TERMINATE_AFTER / 2, asking).await.ok().and_then(Result::ok).unwrap_or(0)
        }
    }
}
