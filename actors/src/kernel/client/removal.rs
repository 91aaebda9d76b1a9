//! The steps of removing sessions. The runtime puts them in order, since it knows what else a session leaves.

use std::time::Duration;

use super::{Kernel, turns::SETTLE};
use crate::{
    Reason, Result, SessionId,
    kernel::store::{Command, DAY_MS, Reclaim, Session, Store},
    now_ms,
};

/// For how long the usage record is kept by the second, and not by the hour.
const EXACT_FOR_MS: u64 = 8 * DAY_MS;

impl Kernel {
    fn store(&self) -> &dyn Store {
        &*self.core().store
    }

    /// Removing is how a full disk is cured, and it takes writes too.
    async fn making_room<T, F: Future<Output = Result<T>>>(&self, write: impl Fn() -> F) -> Result<T> {
        match write().await {
            Err(error) if error.is(Reason::StoreFailed) && self.store().make_room().await => write().await,
            result => result,
        }
    }

    /// `root` and every session below it, each after its parent.
    pub async fn family(&self, root: Session) -> Result<Vec<Session>> {
        let (mut family, mut next) = (vec![root], 0);
        while let Some(parent) = family.get(next) {
            for child in self.store().children(&parent.info.id).await? {
                if self.was_started_by_a_turn(&child).await? {
                    family.push(child);
                }
            }
            next += 1;
        }
        Ok(family)
    }

    /// Any caller can name any parent in its metadata, and only the kernel gives a prompt a depth.
    async fn was_started_by_a_turn(&self, session: &Session) -> Result<bool> {
        let first = self.core().input(&session.info.id, 1);
        Ok(session.info.single_turn && first.await?.is_some_and(|input| input.depth > 0))
    }

    /// Whether `session` is in the family of another.
    pub async fn has_parent(&self, session: &Session) -> Result<bool> {
        let Some(parent) = session.info.parent() else { return Ok(false) };
        Ok(self.exists(&parent.into()).await? && self.was_started_by_a_turn(session).await?)
    }

    pub async fn exists(&self, session: &SessionId) -> Result<bool> {
        Ok(self.store().session(session).await?.is_some())
    }

    /// Whether the files of `session` are on this machine.
    pub fn is_near(&self, session: &Session) -> bool {
        session.state.machine.as_deref().is_none_or(|machine| self.store().machine().is_none_or(|ours| ours == machine))
    }

    /// Sessions of any caller by activity and id, oldest first, that sort `after` these and were last active `before`.
    pub async fn oldest(&self, after: &(u64, SessionId), before: u64, limit: usize) -> Result<Vec<Session>> {
        self.check_open()?;
        self.store().oldest(after, before, limit).await
    }

    pub async fn stored_bytes(&self) -> Result<u64> {
        self.store().bytes().await
    }

    /// Stops the turns of a session that is to be removed.
    pub async fn quieten(&self, session: &SessionId) -> Result<()> {
        self.making_room(|| self.cancel(session, None)).await.map(drop)
    }

    /// Closes a session that is to be removed, and waits for its last turn to end.
    pub async fn shut(&self, id: &SessionId) -> Result<()> {
        self.making_room(|| self.close(id, Some("removed"))).await?;
        if let Some(Session { info, state }) = self.store().session(id).await?
            && let Some(stopping) = state.open.first()
        {
            self.handle(info, stopping.id.clone()).watch(Some(SETTLE), 0, |_| false).await?;
        }
        Ok(())
    }

    /// Closes a session unless anything has happened in it since it was `seen`, and says whether it is closed.
    pub async fn retire(&self, seen: &Session) -> Result<bool> {
        /// Longer than most close hooks take. They go on without the session in any case.
        const TIDYING: Duration = Duration::from_secs(5);
        if seen.state.closed {
            return Ok(true);
        }
        match self.making_room(|| self.command(&seen.info.id, Command::Retire(seen.state.version))).await {
            Ok(done) if done.applied.changed => {
                let _ = tokio::time::timeout(TIDYING, done.idle).await;
                Ok(true)
            }
            Err(error) if !error.is(Reason::SessionNotFound) => Err(error),
            _ => Ok(false),
        }
    }

    /// Deletes a session that has no unfinished turn, and says by how much [`Kernel::stored_bytes`] has fallen.
    pub async fn delete(&self, id: &SessionId) -> Result<u64> {
        let freed = self.making_room(|| self.store().remove(id)).await?;
        if freed.is_none() && self.exists(id).await? {
            let message = format!("session {id} is closed, and its last turn is still stopping; try again shortly");
            return Err(Reason::SessionBusy.error(message).at(id, None));
        }
        self.core().bells.ring(id);
        Ok(freed.unwrap_or_default())
    }

    /// Erases what deleted sessions have left, and gives their space back. Says why, if some of it cannot be.
    pub async fn reclaim(&self, how: Reclaim) -> Result<Option<String>> {
        if let Some(shelf) = self.store().shelf() {
            for answer in shelf.all().await {
                if !self.exists(&answer.session).await? {
                    shelf.remove(&answer.claim.turn).await;
                }
            }
        }
        self.making_room(|| self.store().reclaim(how)).await
    }

    pub async fn fold_usage(&self) -> Result<()> {
        self.store().fold_usage(now_ms().saturating_sub(EXACT_FOR_MS)).await
    }
}
