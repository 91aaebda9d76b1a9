//! Asking the caller for permission. The question and the answer go through the store, so any process can answer.

use std::time::Duration;

use serde_json::Value;

use super::{Live, Turn};
use crate::{Event, Permission, PermissionId, Result, headline};

/// The longest title and the longest detail, as JSON, that reach the caller. They ride on every result of the turn.
const TITLE_CHARS: usize = 500;
const DETAIL_CHARS: usize = 4000;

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

    fn into_permission(self) -> Permission {
        let json = self.detail.to_string();
        let detail = if json.len() > DETAIL_CHARS { headline(&json, DETAIL_CHARS).into() } else { self.detail };
        // A command must not hide its second line from the person who approves it.
        let title = headline(&self.title.trim().replace(['\r', '\n'], " ⏎ "), TITLE_CHARS);
        Permission { permission_id: PermissionId::generate(), title, kind: headline(&self.kind, 40), detail }
    }
}

/// Denies a question that is still open, when its asker gives up or goes away.
struct Withdrawal<'a>(&'a Live, &'a PermissionId);

impl Withdrawal<'_> {
    fn deny(&self) {
        self.0.record(Event::PermissionDecided { permission_id: self.1.clone(), allow: false });
    }

    async fn decision(&self) -> bool {
        self.0.until(|state| decision(state, self.1).or(state.sealed.then_some(false))).await
    }
}

fn decision(state: &super::live::State, id: &PermissionId) -> Option<bool> {
    state.record.decision.as_ref().filter(|(decided, _)| decided == id).map(|(_, allow)| *allow)
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let open = decision(&self.0.state(), self.1).is_none();
        if open {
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
        let _alone = self.live.asking.lock().await;
        let permission = request.into_permission();
        let (id, title) = (permission.permission_id.clone(), permission.title.clone());
        self.live.record(Event::PermissionAsked(permission));
        let question = Withdrawal(&self.live, &id);
        self.commit().await?;

        let patience = self.limits().permission_timeout_ms;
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
