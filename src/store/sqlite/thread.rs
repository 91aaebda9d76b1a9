//! One of the store's threads, which can be started again when it has died.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread::JoinHandle,
};

use callboard_actors::{lock, store::failure};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::{Error, Result};

pub(super) struct Thread<J> {
    name: &'static str,
    run: fn(&Shared, mpsc::Receiver<J>),
    /// `None` once it has been stopped for good.
    life: Arc<Mutex<Option<Life<J>>>>,
}

struct Life<J> {
    /// The thread ends when this is dropped.
    jobs: mpsc::Sender<J>,
    ended: CancellationToken,
    handle: JoinHandle<()>,
}

impl<J: Send + 'static> Thread<J> {
    pub fn start(name: &'static str, shared: &Arc<Shared>, run: fn(&Shared, mpsc::Receiver<J>)) -> Result<Self> {
        let thread = Self { name, run, life: Arc::default() };
        *lock(&thread.life) = Some(thread.spawn(shared)?);
        Ok(thread)
    }

    fn spawn(&self, shared: &Arc<Shared>) -> Result<Life<J>> {
        let ((jobs, queue), ended) = (mpsc::channel(), CancellationToken::new());
        let (run, shared, at_end) = (self.run, shared.clone(), ended.clone().drop_guard());
        let spawned = std::thread::Builder::new().name(self.name.to_owned()).spawn(move || {
            let _at_end = at_end;
            run(&shared, queue);
        });
        let handle = spawned.map_err(|error| Error::internal(format!("the {} cannot start: {error}", self.name)))?;
        Ok(Life { jobs, ended, handle })
    }

    pub async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> J) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // A job that a dead thread does not take is dropped, and its reply with it.
        drop(lock(&self.life).as_ref().ok_or_else(Error::shutting_down)?.jobs.send(job(reply)));
        answer.await.unwrap_or_else(|_| Err(failure(format!("the {} has stopped; try again shortly", self.name))))
    }

    pub async fn keep(&self, shared: &Arc<Shared>) -> Error {
        let revive = || {
            let mut life = lock(&self.life);
            let life = life.as_mut().ok_or_else(Error::shutting_down)?;
            if life.ended.is_cancelled() {
                *life = self.spawn(shared)?;
            }
            Ok(life.ended.clone())
        };
        match revive() {
            Ok(ended) => ended.cancelled().await,
            Err(error) => return error,
        }
        Error::internal("its thread ended")
    }

    pub async fn stop(&self) {
        let Some(Life { jobs, handle, .. }) = lock(&self.life).take() else { return };
        drop(jobs);
        let _ = tokio::task::spawn_blocking(|| handle.join()).await;
    }

    /// A way to end the thread behind the store's back.
    #[cfg(test)]
    pub fn end_later(&self) -> Box<dyn Fn()> {
        let life = self.life.clone();
        Box::new(move || lock(&life).iter_mut().for_each(|life| life.jobs = mpsc::channel().0))
    }
}
