//! Reading, applying and discarding what an isolated session changed.

use super::Runtime;
use crate::{
    Error, Reason, Result, SessionId, SessionSummary, digest,
    flow::AGENTS,
    headline,
    workspace::{Apply, ChangedFile, Copies, Diff, DiffQuery, UNAPPLIED},
};

/// How many files one page lists. The patch has them all.
const LISTED_FILES: usize = 200;
const MAX_PATHS: usize = 1000;

/// A session's copy, for a caller who may use it.
pub(super) struct Changes<'a> {
    runtime: &'a Runtime,
    id: &'a SessionId,
    /// The session that the copy is named after.
    copy: SessionId,
    copies: std::sync::Arc<dyn Copies>,
    title: String,
    busy: bool,
}

impl<'a> Changes<'a> {
    pub async fn of(runtime: &'a Runtime, id: &'a SessionId) -> Result<Self> {
        let (caller, workshop) = (runtime.caller(), runtime.catalog.workshop.get());
        let session = match runtime.kernel.visible(id).await {
            // A copy outlives a store in memory, and its owner must still be able to get at it.
            Err(error) if error.is(Reason::SessionNotFound) && caller.only().is_none() && !caller.remote => {
                let copies = workshop.copies().map_err(|_| error.clone())?.clone();
                copies.files(id, &[]).await.ok().flatten().ok_or(error)?;
                return Ok(Self { runtime, id, copy: id.clone(), copies, title: String::new(), busy: false });
            }
            session => session?,
        };
        // A follow-up that was never stored, because its process died just then, must not take the changes with it.
        if let Some(heir) = &session.state.heir
            && runtime.kernel.as_caller(Default::default()).visible(heir).await.is_ok()
        {
            return Err(Error::passed_on(id, heir));
        }
        let fault = match () {
            () if AGENTS.contains(&session.info.agent_id.as_str()) => {
                "has no workspace of its own; use the sessionId of one of its results or steps"
            }
            () if session.info.workspace.is_shared() => {
                "works in the user's own tree, so there is nothing to show, apply or discard; start one with workspace \
                 \"isolated\""
            }
            () => {
                let (title, busy) = (session.state.title.clone(), !session.state.open.is_empty());
                return Ok(Self {
                    runtime,
                    id,
                    copy: session.info.copy().clone(),
                    copies: workshop.copies()?.clone(),
                    title,
                    busy,
                });
            }
        };
        Err(Reason::NoWorkspace.error(format!("session {id} {fault}")).at(id, None))
    }

    pub async fn diff(&self, DiffQuery { paths, cursor }: DiffQuery) -> Result<Diff> {
        let (id, is_first) = (self.id, cursor.is_none());
        check_paths(&paths)?;
        let mut files = self.copies.files(&self.copy, &paths).await?.ok_or_else(|| self.absent())?;
        let patch = self.copies.patch(&self.copy, &paths).await?;
        // Pages of two different patches would join to one that nobody wrote.
        let mark = format!("{}:", digest(&patch).simple());
        let stale = || Error::invalid("the changes are not those that this cursor was for; start again without it");
        let from = cursor.map(|cursor| cursor.strip_prefix(&mark).and_then(|from| from.parse().ok()).ok_or_else(stale));
        let (text, rest) = self.runtime.kernel.page(&patch, from.transpose()?.unwrap_or(0))?;
        let next_cursor = rest.map(|from| format!("{mark}{from}"));
        let next = match &next_cursor {
            Some(cursor) => Some(format!("Call sessions_diff again, adding cursor \"{cursor}\", for the next page.")),
            None if files.is_empty() => None,
            None => {
                Some(format!("Call sessions_apply or sessions_discard with sessionId \"{id}\", as your user wants."))
            }
        };
        let listed = if !is_first {
            0
        } else if self.runtime.caller().paged {
            LISTED_FILES
        } else {
            usize::MAX
        };
        let omitted_files = files.len().checked_sub(listed).filter(|rest| is_first && *rest > 0);
        files.truncate(listed);
        Ok(Diff { session_id: id.clone(), files, omitted_files, text, next_cursor, next })
    }

    pub async fn apply(&self, Apply { paths, branch }: Apply) -> Result<Vec<ChangedFile>> {
        check_paths(&paths)?;
        self.refuse_busy()?;
        let title = Some(headline(&self.title, 72)).filter(|title| !title.is_empty());
        let message = title.unwrap_or_else(|| format!("Apply the changes of session {}", self.id));
        let files = self.copies.apply(&self.copy, &paths, branch.as_deref(), &message).await?;
        self.mark(self.copies.has_unapplied(&self.copy).await.unwrap_or(true)).await;
        if self.runtime.kernel.visible(self.id).await.ok().is_none_or(|session| session.state.closed)
            && let Err(error) = self.copies.release(&self.copy).await
        {
            tracing::warn!(session = %self.id, %error, "the changes were applied, and their copy is still there");
        }
        Ok(files)
    }

    pub async fn discard(&self) -> Result<()> {
        self.refuse_busy()?;
        self.copies.discard(&self.copy).await?;
        self.mark(false).await;
        Ok(())
    }

    /// Tells lists whether changes are left. The files are as they are even if that fails.
    async fn mark(&self, unapplied: bool) {
        if let Err(error) = self.runtime.kernel.labels(self.id).set(UNAPPLIED, unapplied).await {
            tracing::debug!(session = %self.id, %error, "lists may be wrong about its changes");
        }
    }

    fn refuse_busy(&self) -> Result<()> {
        let message = || format!("session {} is still working; wait for its turn, or cancel it", self.id);
        if self.busy { Err(Reason::SessionBusy.error(message()).at(self.id, None)) } else { Ok(()) }
    }

    fn absent(&self) -> Error {
        let message = "has no copy on this machine: it has not begun, was discarded, or ran elsewhere";
        Reason::NoWorkspace.error(format!("session {} {message}", self.id)).at(self.id, None)
    }
}

/// Adds to an isolated session where its copy is, and whether that has changes.
pub(super) fn locate(runtime: &Runtime, session: &mut SessionSummary) {
    let copy = session.copy.as_ref().filter(|_| !AGENTS.contains(&session.agent_id.as_str()));
    let path = copy.and_then(|copy| Some(runtime.catalog.workshop.get().copies.as_ref()?.path(copy)));
    session.workspace = path.map(|path| serde_json::json!({"path": path.to_string_lossy()}));
    session.unapplied = session.labels.iter().any(|label| label == UNAPPLIED);
}

fn check_paths(paths: &[String]) -> Result<()> {
    let message = || format!("paths has {} entries; give at most {MAX_PATHS}, or their folders", paths.len());
    if paths.len() > MAX_PATHS { Err(Error::too_large(message())) } else { Ok(()) }
}
