//! Standard input and output for a server.
//!
//! tokio's own hands every read and write to another thread, which costs more than the rest of a call. Pipes and
//! sockets are switched to non-blocking mode instead. That mode is shared with other users of the descriptor, so only
//! the binary does this, and it switches back.

use tokio::io::{AsyncRead, AsyncWrite};

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// The streams, and a guard that restores their modes.
pub(crate) fn open() -> (Input, Output, impl Sized) {
    #[cfg(unix)]
    let (restore, input, output) = (unix::Restore::now(), unix::input(), unix::output());
    #[cfg(not(unix))]
    let (restore, input, output) = ((), None, None);
    (
        input.unwrap_or_else(|| Box::new(tokio::io::stdin())),
        output.unwrap_or_else(|| Box::new(tokio::io::stdout())),
        restore,
    )
}

#[cfg(unix)]
mod unix {
    use std::os::fd::{BorrowedFd, OwnedFd};

    use rustix::{
        fs::{OFlags, fcntl_getfl, fcntl_setfl},
        stdio::{stdin, stdout},
    };
    use tokio::net::{UnixStream, unix::pipe};

    use super::{Input, Output};

    pub struct Restore([(BorrowedFd<'static>, Option<OFlags>); 2]);

    impl Restore {
        pub fn now() -> Self {
            Self([stdin(), stdout()].map(|fd| (fd, fcntl_getfl(fd).ok())))
        }
    }

    impl Drop for Restore {
        fn drop(&mut self) {
            for (fd, flags) in self.0 {
                flags.map(|flags| fcntl_setfl(fd, flags));
            }
        }
    }

    pub fn input() -> Option<Input> {
        match pipe::Receiver::from_owned_fd(copy(stdin())?) {
            Ok(pipe) => Some(Box::new(pipe)),
            Err(_) => Some(Box::new(socket(stdin())?)),
        }
    }

    pub fn output() -> Option<Output> {
        match pipe::Sender::from_owned_fd(copy(stdout())?) {
            Ok(pipe) => Some(Box::new(pipe)),
            Err(_) => Some(Box::new(socket(stdout())?)),
        }
    }

    fn copy(fd: BorrowedFd<'_>) -> Option<OwnedFd> {
        fd.try_clone_to_owned().ok()
    }

    /// Node gives its children sockets.
    fn socket(fd: BorrowedFd<'_>) -> Option<UnixStream> {
        let socket = std::os::unix::net::UnixStream::from(copy(fd)?);
        socket.local_addr().and_then(|_| socket.set_nonblocking(true)).and_then(|()| UnixStream::from_std(socket)).ok()
    }
}
