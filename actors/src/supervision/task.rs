//! Work that an actor owns. A handler never awaits I/O: it starts one of these and gets a message back.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use ractor::{ActorRef, Message};

use crate::{Error, Result};

/// A task that is aborted when this is dropped.
pub type Task = tokio_util::task::AbortOnDropHandle<()>;

/// Runs `work`, turning a panic into an `INTERNAL` error that names `who`.
// An `async fn` would hold `work` twice, as an argument and as the future that it awaits.
pub fn catch_panic<T>(who: &str, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    let caught = AssertUnwindSafe(work).catch_unwind();
    caught.map(move |result| result.unwrap_or_else(|payload| Err(Error::panic(who, &*payload))))
}

/// Runs `work` in a task and sends `owner` the `report` of its result, a panic included.
pub fn spawn_reporting<M: Message, T: Send + 'static>(
    owner: &ActorRef<M>,
    work: impl Future<Output = Result<T>> + Send + 'static,
    report: impl FnOnce(Result<T>) -> M + Send + 'static,
) -> Task {
    let owner = owner.clone();
    // An owner that has stopped has no use for the report.
    let send = move |result| drop(owner.send_message(report(result)));
    Task::new(tokio::spawn(catch_panic("a task of Callboard's", work).map(send)))
}

/// Sends `owner` a message after `delay`, unless the task is dropped first.
pub fn send_after<M: Message>(owner: &ActorRef<M>, delay: Duration, message: M) -> Task {
    let owner = owner.clone();
    Task::new(tokio::spawn(async move {
        tokio::time::sleep(delay).await;
        let _ = owner.send_message(message);
    }))
}
