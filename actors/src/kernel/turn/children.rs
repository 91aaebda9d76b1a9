//! Turns that a turn starts.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Turn;
use crate::{
    Caller, Error, Event, NewSession, Prompt, Reason, Result, SessionId, TurnId,
    kernel::{Kernel, TurnHandle, TurnView, session::Nudge},
};

/// Cancels a child whose parent has stopped waiting for it.
struct Leash<'a>(&'a Turn, Option<SessionId>);

impl Drop for Leash<'_> {
    fn drop(&mut self) {
        // A process that is losing its turns interrupts the child as well, and that must not read as a cancel.
        if let Some(child) = self.1.take().filter(|_| !self.0.live.is_interrupted()) {
            self.0.core.notify_soon(child, Nudge::Abort);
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
        self.child(session.into(), prompt.into()).await?.into_result()
    }

    /// As [`Turn::delegate`], where a child that failed is `Ok` too.
    pub(crate) async fn child(&self, mut session: NewSession, prompt: Prompt) -> Result<TurnView> {
        let most = self.limits().max_depth;
        if self.input.depth >= most {
            let message =
                format!("turns are nested {most} deep (limits.maxDepth); flatten the work, or raise the limit");
            return Err(Reason::TooDeep.error(message));
        }
        let _room = self.live.children.acquire().await;
        let parent = self.session();
        session.cwd = session.cwd.or_else(|| parent.cwd.clone().filter(|_| session.from_session_id.is_none()));
        session.metadata.insert("parentSessionId".into(), parent.id.as_str().into());
        let id = prompt.idempotency_key.as_deref().map_or_else(SessionId::generate, |key| self.child_id(key));

        // It is kept until the child has ended.
        let mut lent = None;
        let about = json!({"key": prompt.idempotency_key});
        let starting = async {
            let started = self.start_child(id.clone(), session, prompt, &mut lent).await?;
            // So that whoever follows this journal learns of the child, and of the step that it is for.
            self.remember(format!("child:{id}"), about);
            Ok(started)
        };
        self.attend(id.clone(), starting).await
    }

    /// Waits for the child that was started under `key`, whatever it was asked, if there is one.
    pub(crate) async fn rejoin(&self, key: &str) -> Result<Option<TurnView>> {
        let id = self.child_id(key);
        let Some(session) = self.core.store.session(&id).await? else { return Ok(None) };
        let child = self.kernel()?.handle(session.info, TurnId::for_key(&id, key));
        self.attend(id, async { Ok((child, false)) }).await.map(Some)
    }

    /// Whether the child that was started under `key` has called any tool.
    pub(crate) async fn child_called_a_tool(&self, key: &str) -> Result<bool> {
        let (child, mut after) = (self.child_id(key), 0);
        loop {
            let entries = self.core.store.journal(&child, after, 256).await?;
            if entries.iter().any(|entry| matches!(entry.event, Event::ToolCall(_))) {
                return Ok(true);
            }
            let Some(last) = entries.last() else { return Ok(false) };
            after = last.seq;
        }
    }

    fn child_id(&self, key: &str) -> SessionId {
        SessionId::for_child(&self.session().id, key)
    }

    /// Waits for the end of the child that `starting` gives, along with whether it is new, and passes on its questions.
    async fn attend(
        &self,
        id: SessionId,
        starting: impl Future<Output = Result<(TurnHandle, bool)>>,
    ) -> Result<TurnView> {
        let (_child, mut leash) = (self.live.doing(|doings| &mut doings.children), Leash(self, Some(id)));
        let (child, fresh) = starting.await?;
        let mut view = child.wait(None).await?;
        while let Some(question) = view.permission {
            let id = question.permission_id.clone();
            let asking = async {
                let counted = self.live.doing(|doings| &mut doings.asking_children);
                // The child keeps the deadline.
                let decision = self.put(question, None, None).await?;
                drop(counted);
                self.live.seated().await;
                Ok(Some(decision))
            };
            child.relay_decision(&id, None, asking).await?;
            view = child.wait_past(&id, None).await?;
        }
        if !view.done {
            return Err(Error::interrupted("Callboard shut down"));
        }
        leash.1 = None;
        // A child on another node could not pass on its spending as it went.
        if let Some(usage) = view.usage.filter(|_| fresh && !child.runs_here()) {
            self.spend_for_child(usage, view.cost_usd);
        }
        Ok(view)
    }

    /// The kernel, acting for this turn's caller.
    pub(super) fn kernel(&self) -> Result<Kernel> {
        Ok(self.core.kernel()?.as_caller(self.caller()))
    }

    pub(super) fn caller(&self) -> Caller {
        // It is stored with a child's prompt, so the trace holds together whichever node runs that.
        let traceparent = crate::traces::traceparent().map(Into::into).or_else(|| self.input.traceparent.clone());
        let name = self.session().principal.clone();
        let mut caller = Caller::default();
        (caller.name, caller.remote, caller.traceparent) = (name, self.input.remote, traceparent);
        caller.reach.clone_from(&self.input.reach);
        caller.with_quota(self.input.quota)
    }

    /// The real place of `path`, after links, if it exists and this turn's caller may use it. Errors name `field`.
    #[doc(hidden)]
    pub async fn resolve(&self, field: &'static str, path: &Path) -> Result<PathBuf> {
        let path = self.session().cwd.as_deref().unwrap_or(Path::new("")).join(path);
        self.core.access(&self.caller()).place(field, path).await
    }

    /// The folders that paths must stay inside, with links resolved.
    #[doc(hidden)]
    pub fn roots(&self) -> std::sync::Arc<[PathBuf]> {
        self.core.access(&self.caller()).roots
    }
}
