//! A runtime that lasts as long as one command, and what signals do to that command.

use std::{
    process::ExitCode,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use super::runner::Starter;
use crate::{
    Builder, Config, Reason, Result, Runtime, platform::signals::termination, process::is_under_agent, workers::Start,
};

/// The exit status after Ctrl-C.
pub(super) const INTERRUPTED: u8 = 130;

/// How many [`CtrlC`]s exist. A signal belongs to the process, and so does this.
static CLAIMS: AtomicUsize = AtomicUsize::new(0);

/// Runs `work` with a runtime, and shuts that down however the work ends.
///
/// SIGTERM and SIGHUP drop the work. So does Ctrl-C, unless the work holds a [`CtrlC`].
pub(super) async fn with_runtime(
    mut config: Config,
    work: impl AsyncFnOnce(&Runtime) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let mut started = None;
    let command = async {
        let runtime = briefly(&mut config).await?.runner(Starter::new(&config)).start().await?;
        // A model that is refused `sessions_permit` would try its shell next.
        let runtime = if is_under_agent() { runtime.as_caller(runtime.caller().clone().model()) } else { runtime };
        // OpenTelemetry's way for a script or a CI job to pass on its trace.
        let traced = std::env::var("TRACEPARENT").iter().fold(runtime.caller().clone(), |it, id| it.traced(id));
        work(started.insert(runtime.as_caller(traced))).await
    };
    let result = tokio::select! {
        biased;
        ending = unclaimed_signal() => ending,
        result = command => result,
    };
    if let Some(runtime) = started {
        runtime.shutdown(Duration::ZERO).await;
    }
    result
}

/// A runtime that does only the work that it is given, since its process will end.
pub(super) async fn briefly(config: &mut Config) -> Result<Builder> {
    // Starting a worker ahead of need pays off only in a server.
    config.workers.values_mut().for_each(|worker| worker.start = Start::Lazy);
    Ok(config.builder().await?.adopt_queued_turns(false))
}

async fn unclaimed_signal() -> Result<ExitCode> {
    while termination().await {
        if CLAIMS.load(Ordering::Relaxed) == 0 {
            return Ok(ExitCode::from(INTERRUPTED));
        }
    }
    Err(Reason::Terminated.error("stopped by a signal"))
}

/// While this exists, Ctrl-C is its holder's to handle, and does not end the command.
pub(super) struct CtrlC(futures::future::BoxFuture<'static, bool>);

impl CtrlC {
    pub fn claim() -> Self {
        CLAIMS.fetch_add(1, Ordering::Relaxed);
        Self(Box::pin(termination()))
    }

    /// Waits for the next press. Dropping the future loses none.
    pub async fn pressed(&mut self) {
        loop {
            let pressed = (&mut self.0).await;
            self.0 = Box::pin(termination());
            if pressed {
                return;
            }
        }
    }
}

impl Drop for CtrlC {
    fn drop(&mut self) {
        CLAIMS.fetch_sub(1, Ordering::Relaxed);
    }
}
