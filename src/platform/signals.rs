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
