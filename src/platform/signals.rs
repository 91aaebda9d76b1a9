//! The requests to stop that a process can get.

use futures::FutureExt;

/// Installs a handler now, and waits for its signal when polled. On Windows each has a type of its own.
macro_rules! next {
    ($install:expr) => {{
        let signal = $install;
        async move {
            match signal {
                Ok(mut signal) => drop(signal.recv().await),
                Err(_) => std::future::pending().await,
            }
        }
        .boxed()
    }};
}

/// Resolves on Ctrl-C, SIGTERM or SIGHUP, or on Windows when the console closes or the system shuts down, with whether
/// it was Ctrl-C. The handlers are installed by the call itself.
pub(crate) fn termination() -> impl Future<Output = bool> + Send {
    #[cfg(unix)]
    let waits = {
        use tokio::signal::unix::{SignalKind, signal};
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(|kind| next!(signal(kind)))
    };
    #[cfg(windows)]
    let waits = {
        use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
        [next!(ctrl_c()), next!(ctrl_break()), next!(ctrl_close()), next!(ctrl_shutdown())]
    };
    async { futures::future::select_all(waits).await.1 == 0 }
}

/// Makes a write past `ulimit -f` fail, where it would kill the process. Unlike ignoring the signal, this does not pass
/// to children.
pub(crate) fn survive_file_size_limit() {
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(rustix::process::Signal::XFSZ.as_raw().into()));
}
