//! Streams of what happens: one session's journal without gaps, or everything in this process as it comes.

use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use tokio::sync::broadcast::error::RecvError;

use super::Runtime;
use crate::{Entry, Result, SessionId, SessionInfo, supervision::BackendStatus};

/// Entries read at a time. It bounds what a reader that has stopped reading keeps in memory.
const BATCH: usize = 32;

/// Something that happened in this process.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RuntimeEvent {
    /// An entry was committed to a session's journal.
    #[non_exhaustive]
    Session {
        /// The session.
        session: Arc<SessionInfo>,
        /// The entry.
        entry: Entry,
    },
    /// A provider, worker or MCP server changed state.
    Backend(BackendStatus),
    /// The subscriber fell over 1,024 events behind, and missed this many.
    Missed(u64),
}

impl Runtime {
    /// Everything that happens in this process from now until shutdown. A slow subscriber holds nothing up.
    pub fn events(&self) -> impl Stream<Item = RuntimeEvent> + Send + Unpin + use<> {
        let state = (self.registry().events.subscribe(), self.core().stopped.clone(), self.caller.clone());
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

    /// Up to `limit` entries of a session's journal, after the one numbered `after`.
    pub async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        self.visible(session).await?;
        self.core().store.journal(session, after, limit).await
    }

    /// A session's journal after the entry numbered `after`, and then each new entry, whichever process writes it.
    /// There are no gaps or repeats. It ends when the session is closed and its last turn is over, or at shutdown.
    pub async fn follow(
        &self,
        session: &SessionId,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Entry>> + Send + Unpin + use<>> {
        self.visible(session).await?;
        let core = self.core().clone();
        let state = (core.bells.listen(session), core.admission.waits.take()?, core, session.clone(), after);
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
