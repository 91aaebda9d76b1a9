//! The requests to stop that a process can get.

/// Resolves on SIGTERM, SIGHUP or Ctrl-C, with whether it was Ctrl-C. The handlers are installed by the call itself.
pub(crate) fn termination() -> impl Future<Output = bool> + Send {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(|kind| signal(kind).ok())
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c().ok()];
    let waits = signals.map(|signal| {
        Box::pin(async move {
            match signal {
                Some(mut signal) => drop(signal.recv().await),
                None => std::future::pending().await,
            }
        })
    });
    async { futures::future::select_all(waits).await.1 == 0 }
}

/// Makes a write past `ulimit -f` fail, where it would kill the process. Unlike ignoring the signal, this does not pass
/// to children.
#[cfg(feature = "cli")]
pub(crate) fn survive_file_size_limit() {
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(rustix::process::Signal::XFSZ.as_raw().into()));
}
