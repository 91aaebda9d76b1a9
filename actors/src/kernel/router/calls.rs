//! Sending the router a call so that it is not lost with an actor that dies.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use tokio::sync::oneshot;

use super::RouterMsg;
use crate::{
    Caller, Error, Result, SessionId,
    kernel::{
        admission::Permit,
        core::Core,
        session::{Call, Control, Controlled, Nudge},
        store::Command,
    },
    lock,
    supervision::catch_panic,
};

/// The waits before a call is sent again. Together they outlast the restart of a supervisor.
const RESEND_MS: [u64; 7] = [0, 25, 50, 100, 200, 400, 800];

pub(crate) type Reply<T> = oneshot::Sender<Result<T>>;

impl Core {
    /// Sends the router a call and waits for the reply. If the actor that has it dies, it is sent again, so it must
    /// be safe to repeat.
    pub async fn ask<T>(&self, call: impl Fn(Reply<T>) -> RouterMsg) -> Result<T> {
        for wait in RESEND_MS {
            if wait > 0 {
                tokio::time::sleep(Duration::from_millis(wait)).await;
            }
            let (reply, answer) = oneshot::channel();
            self.routes.router.send(call(reply)).await?;
            match answer.await {
                Ok(result) => return result,
                Err(_) if self.halted.is_cancelled() => return Err(Error::shutting_down()),
                Err(_) => {}
            }
        }
        Err(Error::internal("each actor that had this call died; check its session"))
    }

    /// Has the router run `work`, at most once. Dropping this future stops the work.
    pub async fn run<T: Send + 'static>(
        &self,
        permit: Option<Permit>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        // It is taken out only when it starts, so a message that died in a mailbox leaves it for the next.
        let work = Arc::new(Mutex::new(Some((permit, work.boxed()))));
        let message = |mut reply: Reply<T>| {
            let work = work.clone();
            RouterMsg::Run(Box::pin(async move {
                let Some((permit, work)) = lock(&work).take() else { return };
                let result = tokio::select! {
                    biased;
                    () = reply.closed() => return,
                    result = catch_panic("a call", work) => result,
                };
                // Freed before the caller hears, so that its next call finds room.
                drop(permit);
                let _ = reply.send(result);
            }))
        };
        self.ask(message).await
    }

    /// Has the session's actor write `command` for `caller`.
    pub async fn command(&self, session: &SessionId, command: Command, caller: Arc<Caller>) -> Result<Controlled> {
        let permit = self.admission.control.take(caller.name.as_deref())?;
        let control = Arc::new(Control { command, caller, _permit: permit });
        self.ask(|reply| RouterMsg::Session(session.clone(), Call::Control(control.clone(), reply))).await
    }

    /// Returns once the session's actor has the nudge. Its senders are few, so it needs no permit.
    pub async fn notify(&self, session: &SessionId, nudge: Nudge) -> Result<()> {
        self.ask(|reply| RouterMsg::Session(session.clone(), Call::Nudge(nudge, Some(reply)))).await
    }

    /// As [`Core::notify`], for those who cannot wait.
    pub fn notify_soon(self: &Arc<Self>, session: SessionId, nudge: Nudge) {
        let core = self.clone();
        self.detach(async move { core.notify(&session, nudge).await });
    }
}
