//! Asking the caller for permission. The question and the answer go through the store, so any process can answer.

use std::{convert::Infallible, time::Duration};

use serde_json::Value;

use super::{Live, LiveState, Turn};
use crate::{Event, Permission, PermissionId, Result, headline};

/// The longest title and the longest detail, as JSON, that reach the caller. They ride on every result of the turn.
const TITLE_CHARS: usize = 500;
const DETAIL_CHARS: usize = 4000;
/// How often a run that cannot be parked yet looks at the store's format.
const FORMAT_RETRY: Duration = Duration::from_secs(1);

/// Something an agent wants to do.
#[derive(Clone, Debug)]
pub struct PermissionRequest {
    title: String,
    kind: String,
    detail: Value,
}

impl PermissionRequest {
    /// An action with a `title` for people, and a `kind` such as `edit` or `execute`.
    pub fn new(title: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { title: title.into(), kind: kind.into(), detail: Value::Null }
    }

    /// Adds the action's input, such as a command line.
    #[must_use]
    pub fn with_detail(mut self, detail: Value) -> Self {
        self.detail = detail;
        self
    }

    pub(super) fn into_permission(self, gate: Option<PermissionId>) -> Permission {
        let json = self.detail.to_string();
        Permission {
            gate: gate.is_some(),
            permission_id: gate.unwrap_or_else(PermissionId::generate),
            // A command must not hide its second line from the person who approves it.
            title: headline(&self.title.trim().replace(['\r', '\n'], " ⏎ "), TITLE_CHARS),
            kind: headline(&self.kind, 40),
            detail: if json.len() > DETAIL_CHARS { headline(&json, DETAIL_CHARS).into() } else { self.detail },
            newer: Default::default(),
        }
    }
}

/// An open question. It is denied if its asker goes away while the turn goes on.
struct Question<'a>(&'a Live, &'a PermissionId);

impl Question<'_> {
    fn deny(&self) {
        self.0.record(Event::PermissionDecided { permission_id: self.1.clone(), allow: false });
    }

    fn decided(&self, state: &LiveState) -> Option<bool> {
        state.record.decision.as_ref().filter(|(decided, _)| decided == self.1).map(|(_, allow)| *allow)
    }

    async fn decision(&self) -> bool {
        self.0.until(|state| self.decided(state).or(state.sealed.then_some(false))).await
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        let open = self.decided(&self.0.state()).is_none();
        if open && !self.0.is_stopped() {
            self.deny();
        }
    }
}

impl Turn {
    /// Asks the caller, and returns whether the action is allowed.
    ///
    /// Questions of one turn are put one at a time. One that gets no answer within `limits.permissionTimeoutMs` is
    /// denied, with a warning.
    pub async fn ask(&self, request: PermissionRequest) -> Result<bool> {
        self.put(request.into_permission(None), Some(self.limits().permission_timeout_ms)).await
    }

    /// As [`Turn::ask`] with no deadline, for a resumable agent. `key` names the question within the turn: a later
    /// attempt that uses the same key finds the question still open, or the answer given meanwhile.
    pub async fn gate(&self, key: &str, request: PermissionRequest) -> Result<bool> {
        let id = PermissionId::for_key(self.id(), key);
        if self.attempt() > 1
            && let Some(allow) = self.transcript().await?.decisions.get(&id).copied()
        {
            return Ok(allow);
        }
        let _at_gate = self.live.doing(|doings| &mut doings.gates);
        self.put(request.into_permission(Some(id)), None).await
    }

    /// Once all of the turn's `branches` wait in [`Turn::gate`], drops its work and leaves it in the store, where it
    /// costs nothing. The decision starts another attempt.
    pub(crate) async fn park(&self, branches: usize) -> Infallible {
        // An older process would take a parked turn for an abandoned one. While one lives, the turn only keeps out of
        // the way of a shutdown, since a gate may stay shut for days.
        while self.core.store.is_format_1() && !self.core.draining.is_cancelled() {
            let _ = tokio::time::timeout(FORMAT_RETRY, self.core.draining.cancelled()).await;
        }
        let is_still = |LiveState { record, doings, .. }: &LiveState| {
            let stored_gate = record.permission.as_ref().is_some_and(|question| question.gate);
            (record.resumable && stored_gate && branches > 0 && doings.gates == branches).then_some(())
        };
        self.live.until(is_still).await;
        self.live.pause(!self.core.store.is_format_1());
        std::future::pending().await
    }

    pub(super) async fn put(&self, permission: Permission, patience_ms: Option<u64>) -> Result<bool> {
        let asking = self.live.doing(|doings| &mut doings.questions);
        let allow = self.put_in_turn(permission, patience_ms).await;
        drop(asking);
        self.live.seated().await;
        allow
    }

    async fn put_in_turn(&self, permission: Permission, patience_ms: Option<u64>) -> Result<bool> {
        let _alone = self.live.asking.lock().await;
        let (id, title) = (permission.permission_id.clone(), permission.title.clone());
        self.live.record(Event::PermissionAsked(permission));
        let question = Question(&self.live, &id);
        self.commit().await?;

        let Some(patience) = patience_ms else { return Ok(question.decision().await) };
        if let Ok(allow) = tokio::time::timeout(Duration::from_millis(patience), question.decision()).await {
            return Ok(allow);
        }
        question.deny();
        self.commit().await?;
        // An answer may have been committed just ahead of the denial.
        let allow = question.decision().await;
        if !allow {
            self.warn(format!("{title:?} was denied, since nobody answered within {patience} ms"));
        }
        Ok(allow)
    }
}
