//! Asking what binds a session, and who may decide its requests.

use std::sync::Arc;

use super::Kernel;
use crate::{
    Error, NewSession, PermissionId, Reason, Result, SessionId, SessionInfo, kernel::PermissionRequest, rules::Verdict,
};

impl Kernel {
    /// What would happen to `request` in such a session. None is made.
    pub async fn explain(&self, session: NewSession, request: PermissionRequest) -> Result<Verdict> {
        let opening = self.opening(SessionId::generate(), session, true, false, None)?;
        let mut info = Arc::unwrap_or_clone(opening.info);
        if let Some(cwd) = info.cwd.take() {
            info = SessionInfo { cwd: Some(opening.access.folder(cwd).await?), ..info };
        }
        let elsewhere = || Error::invalid(format!("agent {:?} and its rules are on another node", info.agent_id));
        let policy =
            opening.place.here().ok_or_else(elsewhere)?.footing().policy(&info, None, &self.terms().private)?;
        let weighing = tokio::task::spawn_blocking(move || policy.verdict(&request.0));
        self.read(|_| async move { weighing.await.map_err(|error| Error::internal(error.to_string())) }).await
    }

    /// Refuses a model the decision of a request that is reserved. The request itself says so too, since a model may
    /// reach the store through a Callboard with another config.
    pub async fn check_decider(&self, session: &SessionId, permission: &PermissionId) -> Result<()> {
        if !self.caller.is_model {
            return Ok(());
        }
        let stored = self.visible(session).await?;
        let open = stored.state.open.first().and_then(|turn| turn.permission.as_ref());
        let is_reserved = open.is_some_and(|open| open.reserved && open.permission_id == *permission);
        if !is_reserved && !self.terms().reserves_decisions {
            return Ok(());
        }
        let message = format!(
            "only a person may decide this request; ask your user to answer in the dashboard, or to run `callboard \
             sessions permit {session}` with --allow or --deny in a terminal of their own"
        );
        Err(Reason::NotAllowed.error(message).at(session, None))
    }
}
