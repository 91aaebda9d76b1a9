//! The actor for a task that should never end. It owns the task and fails with it, so that its supervisor starts
//! both again and the death shows in health.

use std::sync::Arc;

use futures::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::{Task, local_message, spawn_reporting};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Daemon(Arc<dyn Fn() -> BoxFuture<'static, Error> + Send + Sync>);

impl Daemon {
    /// `run` gives the cause if it does end.
    pub fn new<F: Future<Output = Error> + Send + 'static>(run: impl Fn() -> F + Send + Sync + 'static) -> Self {
        Self(Arc::new(move || Box::pin(run())))
    }
}

pub(crate) struct Ended(Result<Error>);
local_message!(Ended);

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for Daemon {
    type Msg = Ended;
    type State = Task;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Ended>, (): ()) -> Result<Task, ActorProcessingErr> {
        let run = self.0();
        Ok(spawn_reporting(&myself, async { Ok(run.await) }, Ended))
    }

    async fn handle(&self, _: ActorRef<Ended>, Ended(cause): Ended, _: &mut Task) -> Result<(), ActorProcessingErr> {
        Err(cause.unwrap_or_else(|panic| panic).into())
    }
}
