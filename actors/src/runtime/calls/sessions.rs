//! Making, reading and ending sessions, and what becomes of their changes.

use std::sync::Arc;

use futures::Stream;

use crate::{
    Entry, ListQuery, NewSession, Prune, Pruned, Result, SessionId, SessionInfo, StatusQuery, UsageQuery, UsageReport,
    WaitQuery,
    agents::workspace::{Apply, ChangedFile, Diff, DiffQuery, UNAPPLIED},
    kernel::{SessionPage, SessionSummary, SessionView, WaitedSessions},
    runtime::{
        Runtime,
        changes::{self, Changes},
        removal,
    },
};

impl Runtime {
    /// Starts a conversation with an agent.
    pub async fn create_session(&self, session: impl Into<NewSession>) -> Result<SessionSummary> {
        let mut session = self.kernel.create_session(session.into()).await?;
        changes::locate(self, &mut session);
        Ok(session)
    }

    /// What a session was created with.
    pub async fn session(&self, session: &SessionId) -> Result<Arc<SessionInfo>> {
        Ok(self.kernel.visible(session).await?.info)
    }

    /// A session with its named or latest turn. A failed turn is `Ok` here, with its `failure` set.
    pub async fn status(&self, id: &SessionId, query: StatusQuery) -> Result<SessionView> {
        let mut view = self.kernel.status(id, query).await?;
        changes::locate(self, &mut view.session);
        Ok(view)
    }

    /// Stored sessions, by latest activity.
    pub async fn list(&self, query: ListQuery) -> Result<SessionPage> {
        let label = query.unapplied.then_some(UNAPPLIED);
        let mut page = self.kernel.list(query, label).await?;
        page.sessions.iter_mut().for_each(|session| changes::locate(self, session));
        Ok(page)
    }

    /// The sessions that `parent` started, oldest first.
    #[doc(hidden)]
    pub async fn children(&self, parent: &SessionId) -> Result<Vec<SessionSummary>> {
        let mut children = self.kernel.children(parent).await?;
        children.iter_mut().for_each(|child| changes::locate(self, child));
        Ok(children)
    }

    /// Waits until any or all of some sessions are done or need a decision, whichever process runs them.
    pub async fn wait(&self, query: WaitQuery) -> Result<WaitedSessions> {
        let mut waited = self.kernel.wait(query).await?;
        waited.sessions.iter_mut().for_each(|one| changes::locate(self, &mut one.session));
        Ok(waited)
    }

    /// Takes up a background turn that another process has stored for this one.
    #[doc(hidden)]
    pub async fn take_handed(&self, session: &SessionId) -> Result<()> {
        self.kernel.take_handed(session).await
    }

    /// Waits until this process holds no turn in `session`.
    #[doc(hidden)]
    pub async fn outlast(&self, session: &SessionId) {
        self.kernel.outlast(session).await;
    }

    /// Up to `limit` entries of a session's journal, after the one numbered `after`.
    pub async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        self.kernel.journal(session, after, limit).await
    }

    /// A session's journal after the entry numbered `after`, and then each new entry, whichever process writes it.
    /// There are no gaps or repeats. It ends when the session is closed and its last turn is over, or at shutdown.
    pub async fn follow(
        &self,
        session: &SessionId,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Entry>> + Send + Unpin + use<>> {
        self.kernel.follow(session, after).await
    }

    /// Cancels a session's turns and ends it. It stays readable. Closing twice, or an unknown id, succeeds.
    pub async fn close(&self, session: &SessionId, reason: Option<&str>) -> Result<()> {
        self.kernel.close(session, reason).await
    }

    /// Closes a session and deletes it from the store, with the sessions that it started, and gives their space back.
    /// If any of them has changes that were not applied, it is refused.
    pub async fn remove(&self, session: &SessionId) -> Result<()> {
        removal::remove(self, session).await
    }

    /// Removes this caller's old sessions, except those that are running, waiting or have changes that were not applied.
    pub async fn prune(&self, prune: Prune) -> Result<Pruned> {
        removal::prune(self, prune).await
    }

    /// What this caller has spent, or everybody if it sees every session. Removed sessions still count.
    pub async fn usage(&self, query: UsageQuery) -> Result<UsageReport> {
        self.kernel.usage(query).await
    }

    /// What an isolated session has changed in its copy. It may be closed, or another process's on this machine.
    pub async fn diff(&self, session: &SessionId, query: DiffQuery) -> Result<Diff> {
        Changes::of(self, session).await?.diff(query).await
    }

    /// Merges those changes into the user's tree, all or nothing. A clash fails with the reason `conflict`.
    pub async fn apply(&self, session: &SessionId, apply: Apply) -> Result<Vec<ChangedFile>> {
        Changes::of(self, session).await?.apply(apply).await
    }

    /// Deletes an isolated session's copy, with its changes. A further prompt starts from a new one.
    pub async fn discard(&self, session: &SessionId) -> Result<()> {
        Changes::of(self, session).await?.discard().await
    }
}
