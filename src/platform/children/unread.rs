//! How much of its input a child has not read. It tells a request that died with the child from one it never saw.

use tokio::process::ChildStdin;

/// A second handle on a child's stdin. The child sees no end of input while this exists.
pub(crate) struct Unread(#[cfg(target_os = "linux")] Option<std::os::fd::OwnedFd>);

#[cfg(target_os = "linux")]
impl Unread {
    pub fn of(stdin: &ChildStdin) -> Self {
        Self(std::os::fd::AsFd::as_fd(stdin).try_clone_to_owned().ok())
    }

    /// Zero where it cannot be known.
    pub fn bytes(&self) -> u64 {
        self.0.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0)
    }
}

#[cfg(not(target_os = "linux"))]
impl Unread {
    pub fn of(_: &ChildStdin) -> Self {
        Self()
    }

    pub fn bytes(&self) -> u64 {
        0
    }
}
