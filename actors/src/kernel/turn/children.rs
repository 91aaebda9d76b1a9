//! Turns that a turn starts.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{PermissionRequest, Turn};
use crate::{
    Caller, Error, NewSession, Prompt, Reason, Result, Runtime, SessionId, TurnHandle, TurnView, files::Access,
    router::RouterMsg, session::Call,
};

/// Cancels a child whose parent has stopped waiting for it.
struct Leash<'a>(&'a Turn, Option<SessionId>);

impl Drop for Leash<'_> {
    fn drop(&mut self) {
        // A process that is losing its turns interrupts the child as well, and that must not read as a cancel.
        if let Some(child) = self.1.take().filter(|_| !self.0.live.is_interrupted()) {
            let _ = self.0.core.router.try_send(RouterMsg::Session(child, Call::Abort));
        }
    }
}

impl Turn {
    /// Has another agent do a task, in a session of its own, and waits for the end.
    ///
    /// The child needs no admission of its own, though at most 64 children of one turn run at once and
    /// `limits.maxDepth` bounds their nesting. What it spends counts for this turn, its questions go to this turn's
    /// caller, and dropping this future cancels it. Its idempotency key is scoped to this session.
    pub async fn delegate(&self, session: impl Into<NewSession>, prompt: impl Into<Prompt>) -> Result<TurnView> {
        let (mut session, prompt) = (session.into(), prompt.into());
        let most = self.limits().max_depth;
        if self.input.depth >= most {
            let message =
                format!("turns are nested {most} deep (limits.maxDepth); flatten the work, or raise the limit");
            return Err(Reason::TooDeep.error(message));
        }
        let _room = self.live.children.acquire().await;
        let parent = self.session();
        session.cwd = session.cwd.or_else(|| parent.cwd.clone());
        session.metadata.insert("parentSessionId".into(), parent.id.as_str().into());
        let keyed = |key: &str| SessionId::for_child(&parent.id, key);
        let id = prompt.idempotency_key.as_deref().map_or_else(SessionId::generate, keyed);

        let mut leash = Leash(self, Some(id.clone()));
        let runtime = self.runtime()?;
        let (child, fresh) = runtime.submit_child(id, session, prompt, self.live.clone(), self.input.depth + 1).await?;
        let view = self.attend(&runtime, &child).await?;
        leash.1 = None;
        // A child on another node could not pass on its spending as it went.
        if let Some(usage) = view.usage.filter(|_| fresh && !child.runs_here()) {
            self.spend(usage, view.cost_usd);
        }
        view.into_result()
    }

    async fn attend(&self, runtime: &Runtime, child: &TurnHandle) -> Result<TurnView> {
        let mut view = child.wait(None).await?;
        while let Some(question) = view.permission {
            let id = question.permission_id.clone();
            // The child keeps the deadline.
            let request = PermissionRequest::new(question.title, question.kind).with_detail(question.detail);
            tokio::select! {
                allow = self.put(request.into_permission(None), None) => {
                    runtime.permit(child.session_id(), &id, allow?).await.map(drop).or_else(|error| {
                        if error.is(Reason::PermissionNotFound) { Ok(()) } else { Err(error) }
                    })?;
                    view = child.wait_past(&id, None).await?;
                }
                moved = child.wait_past(&id, None) => view = moved?,
            }
        }
        if view.done { Ok(view) } else { Err(Error::interrupted("Callboard shut down")) }
    }

    /// The runtime, acting for this turn's caller. Calls through it need admission like any other.
    #[doc(hidden)]
    pub fn runtime(&self) -> Result<Runtime> {
        let mut caller = self.session().principal.clone().map_or_else(Caller::default, Caller::named);
        if self.input.remote {
            caller = caller.remote();
        }
        self.core.runtime(self.input.traceparent.as_deref().into_iter().fold(caller, Caller::traced))
    }

    /// The real place of `path`, after links, if it exists and this turn's caller may use it. Errors name `field`.
    #[doc(hidden)]
    pub async fn resolve(&self, field: &'static str, path: &Path) -> Result<PathBuf> {
        let access = Access { roots: Arc::clone(&self.core.roots), remote: self.input.remote };
        access.place(field, self.session().cwd.as_deref().unwrap_or(Path::new("")).join(path)).await
    }

    /// The folders that paths must stay inside, with links resolved.
    #[doc(hidden)]
    pub fn roots(&self) -> &[PathBuf] {
        &self.core.roots
    }
}
