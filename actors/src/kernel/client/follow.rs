//! Streams of what happens: one session's journal without gaps, or everything in this process as it comes.

use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use tokio::sync::broadcast::error::RecvError;

use super::Kernel;
use crate::{Entry, Result, RuntimeEvent, SessionId, kernel::core::Core};

/// Entries read at a time. It bounds what a reader that has stopped reading keeps in memory.
const BATCH: usize = 32;

impl Kernel {
    pub fn events(&self) -> impl Stream<Item = RuntimeEvent> + Send + Unpin + use<> {
        let state = (self.core().top.events.subscribe(), self.core().stopped.clone(), self.caller.clone());
        Box::pin(stream::unfold(state, |(mut events, stopped, caller)| async {
            loop {
                let received = tokio::select! {
                    biased;
                    received = events.recv() => received,
                    () = stopped.cancelled() => return None,
                };
                let event = match received {
                    Ok(RuntimeEvent::Session { session, .. }) if !caller.sees(&session) => continue,
                    Ok(event) => event,
                    Err(RecvError::Lagged(missed)) => RuntimeEvent::Missed(missed),
                    Err(RecvError::Closed) => return None,
                };
                return Some((event, (events, stopped, caller)));
            }
        }))
    }

    pub async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        let (id, caller) = (session.clone(), self.caller.clone());
        let reading = |core: Arc<Core>| async move {
            core.visible(&id, &caller).await?;
            core.store.journal(&id, after, limit).await
        };
        self.read(reading).await
    }

    pub async fn follow(
        &self,
        session: &SessionId,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Entry>> + Send + Unpin + use<>> {
        self.visible(session).await?;
        let core = self.core().clone();
        let state = (core.listen(session), self.admit(&core.admission.watches)?, core, session.clone(), after);
        let batches = stream::try_unfold(state, |(mut bell, permit, core, id, after)| async move {
            let mut last_look = false;
            loop {
                let entries = core.store.journal(&id, after, BATCH).await?;
                if let Some(last) = entries.last().map(|entry| entry.seq) {
                    return Ok(Some((stream::iter(entries.into_iter().map(Ok)), (bell, permit, core, id, last))));
                }
                match core.store.session(&id).await?.map(|session| session.state) {
                    Some(state) if state.seq > after && !last_look => last_look = true,
                    Some(state) if !(state.closed && state.open.is_empty()) => {
                        last_look = false;
                        if core.stopped.run_until_cancelled(bell.rung()).await.is_none() {
                            return Ok(None);
                        }
                    }
                    _ => return Ok::<_, crate::Error>(None),
                }
            }
        });
        Ok(Box::pin(batches.try_flatten()))
    }
}
