//! Asking the caller for permission. The question and the answer go through the store, so any process can answer.

use std::{convert::Infallible, time::Duration};

use serde_json::Value;

use super::{Live, LiveState, Turn, judge::TITLE_CHARS};
use crate::{Decision, Event, Permission, PermissionId, Result, headline};

/// How often a run that cannot be parked yet looks at the store's format.
const FORMAT_RETRY: Duration = Duration::from_secs(1);

/// Something an agent wants to do. Whoever decides gets all of it, so it counts against `limits.maxAnswerBytes`.
#[derive(Clone, Debug)]
pub struct PermissionRequest(pub(in crate::kernel) Permission);

impl PermissionRequest {
    /// An action with a `title` for people, and a `kind` such as `edit` or `execute`.
    pub fn new(title: impl Into<String>, kind: impl Into<String>) -> Self {
        Self(Permission::new(&title.into(), &kind.into()))
    }

    /// What is asked.
    #[doc(hidden)]
    pub fn permission(&self) -> &Permission {
        &self.0
    }

    /// Adds the action's input, such as a tool's arguments.
    #[must_use]
    pub fn with_detail(self, detail: Value) -> Self {
        Self(Permission { detail, ..self.0 })
    }

    /// Adds the command line that it wants to run.
    #[must_use]
    pub fn with_command(self, command: impl Into<String>) -> Self {
        Self(Permission { command: Some(command.into()), ..self.0 })
    }

    /// Makes it the call of a hosted tool, which `tool` rules judge by this name.
    #[must_use]
    pub fn with_tool(self, name: impl Into<String>) -> Self {
        Self(Permission { tool: Some(name.into()), ..self.0 })
    }

    /// Adds the files that it wants to touch.
    #[must_use]
    pub fn with_paths(self, paths: Vec<String>) -> Self {
        Self(Permission { paths, ..self.0 })
    }

    /// Adds the change that it wants to make, as a unified diff.
    #[must_use]
    pub fn with_diff(self, diff: impl Into<String>) -> Self {
        Self(Permission { diff: Some(diff.into()), ..self.0 })
    }
}

/// An open question. It is withdrawn if its asker goes away while the turn goes on.
struct Question<'a>(&'a Live, &'a PermissionId);

impl Question<'_> {
    fn deny(&self) {
        self.0.record(Event::decided(self.1.clone(), false.into()));
    }

    fn decided(&self, LiveState { record, .. }: &LiveState) -> Option<Decision> {
        let (_, allow) = record.decision.as_ref().filter(|(decided, _)| decided == self.1)?;
        Some(Decision { allow: *allow, ..record.decided.as_deref().cloned().unwrap_or_default() })
    }

    async fn decision(&self) -> Decision {
        self.0.until(|state| self.decided(state).or(state.sealed.then(|| false.into()))).await
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        let open = self.decided(&self.0.state()).is_none();
        if open && !self.0.is_stopped() {
            self.0.record(Event::decided(self.1.clone(), Decision { withdrawn: true, ..false.into() }));
        }
    }
}

impl Turn {
    /// Asks the caller, and returns whether the action is allowed.
    ///
    /// Questions of one turn are put one at a time. One that gets no answer within `limits.permissionTimeoutMs` is
    /// denied, with a warning. Nobody is asked about what the session's own rules deny, or what was remembered.
    pub async fn ask(&self, request: PermissionRequest) -> Result<bool> {
        Ok(self.decision(request).await?.allow)
    }

    /// Puts a question that is not the agent's, so that no rule answers it and it is not counted.
    pub(crate) async fn ask_aside(&self, PermissionRequest(permission): PermissionRequest) -> Result<Decision> {
        self.put(permission, None, Some(self.patience_ms())).await
    }

    pub(super) fn patience_ms(&self) -> u64 {
        let limits = self.limits();
        if self.input.background { limits.background_permission_timeout_ms } else { limits.permission_timeout_ms }
    }

    /// As [`Turn::ask`] with no deadline, for a resumable agent. `key` names the question within the turn: a later
    /// attempt that uses the same key finds the question still open, or the answer given meanwhile.
    pub async fn gate(&self, key: &str, request: PermissionRequest) -> Result<bool> {
        Ok(self.gate_decision(key, request).await?.allow)
    }

    /// As [`Turn::gate`], with the reason that was given and who gave it.
    pub(crate) async fn gate_decision(&self, key: &str, request: PermissionRequest) -> Result<Decision> {
        let id = PermissionId::for_key(self.id(), key);
        if self.attempt() > 1
            && let Some(decision) = self.transcript().await?.decisions.get(&id).cloned()
        {
            return Ok(decision);
        }
        let _at_gate = self.live.doing(|doings| &mut doings.gates);
        self.put(request.0, Some(id), None).await
    }

    /// Once all of the turn's strands wait in [`Turn::gate`], drops its work and leaves it in the store, where it
    /// costs nothing. The decision starts another attempt.
    pub(crate) async fn park(&self) -> Infallible {
        // An older process would take a parked turn for an abandoned one. While one lives, the turn only keeps out of
        // the way of a shutdown, since a gate may stay shut for days.
        while self.core.store.is_format_1() && !self.core.draining.is_cancelled() {
            let _ = tokio::time::timeout(FORMAT_RETRY, self.core.draining.cancelled()).await;
        }
        let is_still = |LiveState { record, doings, .. }: &LiveState| {
            let stored_gate = record.permission.as_ref().is_some_and(|question| question.gate);
            (record.resumable && stored_gate && doings.gates > 0 && doings.gates + doings.joining == doings.strands)
                .then_some(())
        };
        self.live.until(is_still).await;
        self.live.pause(!self.core.store.is_format_1());
        std::future::pending().await
    }

    /// Puts a question, under the id `gate` if it is one. A child's question keeps the name of its own agent.
    pub(super) async fn put(
        &self,
        permission: Permission,
        gate: Option<PermissionId>,
        patience_ms: Option<u64>,
    ) -> Result<Decision> {
        self.put_for(permission, &[], gate, patience_ms).await
    }

    /// As [`Turn::put`], where an approval may be remembered under the names in `grants`.
    pub(super) async fn put_for(
        &self,
        mut permission: Permission,
        grants: &[String],
        gate: Option<PermissionId>,
        patience_ms: Option<u64>,
    ) -> Result<Decision> {
        permission.reserved |= self.core.terms().reserves_decisions;
        permission.agent_id.get_or_insert_with(|| self.session().agent_id.clone());
        (permission.gate, permission.permission_id) = (gate.is_some(), gate.unwrap_or_else(PermissionId::generate));
        let asking = self.live.doing(|doings| &mut doings.questions);
        let decision = self.put_in_turn(permission, grants, patience_ms).await;
        drop(asking);
        self.live.seated().await;
        decision
    }

    async fn put_in_turn(&self, permission: Permission, grants: &[String], patience: Option<u64>) -> Result<Decision> {
        let _alone = self.live.asking.lock().await;
        // The answer to a question ahead of this one may have settled it.
        if let Some(decision) = self.remembered(grants).await? {
            return Ok(decision);
        }
        let decision = self.put_now(permission, patience).await?;
        if decision.allow && decision.remember {
            grants.iter().for_each(|grant| self.remember(grant, true.into()));
        }
        Ok(decision)
    }

    async fn put_now(&self, permission: Permission, patience_ms: Option<u64>) -> Result<Decision> {
        let (id, title) = (permission.permission_id.clone(), headline(&permission.title, TITLE_CHARS));
        self.live.record(Event::PermissionAsked(permission));
        let question = Question(&self.live, &id);
        self.commit().await?;

        let Some(patience) = patience_ms else { return Ok(question.decision().await) };
        if let Ok(decision) = tokio::time::timeout(Duration::from_millis(patience), question.decision()).await {
            return Ok(decision);
        }
        question.deny();
        self.commit().await?;
        // An answer may have been committed just ahead of the denial.
        let decision = question.decision().await;
        if !decision.allow {
            self.warn(format!("{title:?} was denied, since nobody answered within {patience} ms"));
        }
        Ok(decision)
    }
}
