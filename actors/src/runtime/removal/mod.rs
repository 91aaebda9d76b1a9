//! Removing a session with all that it leaves: the sessions that it started, their copies, and their space.

mod prune;
mod retention;

pub(super) use self::{prune::prune, retention::start};
use super::Runtime;
use crate::{
    Error, Reason, Result, SessionId,
    kernel::store::{Reclaim, Session},
    workspace::Copies,
};

pub(super) async fn remove(runtime: &Runtime, id: &SessionId) -> Result<()> {
    let kernel = &runtime.kernel;
    let family = async || kernel.family(kernel.visible(id).await?).await;
    let members = family().await?;
    // A refusal leaves the sessions open. Their turns stop first, so that none writes to a copy while it is judged.
    if members.iter().any(|member| copies_of(runtime, member).is_some()) {
        for busy in members.iter().filter(|member| !member.state.open.is_empty()) {
            kernel.quieten(&busy.info.id).await?;
        }
        for member in &members {
            if has_unapplied(runtime, member).await? {
                return Err(would_lose_changes(&member.info.id));
            }
        }
    }
    // A turn may start children until it has ended, so the family is known only when none is left open.
    let mut shut = std::collections::HashSet::new();
    let mut members = members;
    loop {
        let is_open = |member: &&Session| !member.state.closed || !member.state.open.is_empty();
        let open: Vec<_> =
            members.iter().filter(is_open).filter(|member| shut.insert(member.info.id.clone())).collect();
        if open.is_empty() {
            break;
        }
        for member in open {
            kernel.shut(&member.info.id).await?;
        }
        members = family().await?;
    }
    delete(runtime, &members).await?;
    let removed = |cause: &str| format!("session {id} was removed, but not yet erased: {cause}");
    let warning = kernel.reclaim(Reclaim::Asked).await.map_err(|error| error.map_message(removed))?;
    warning.inspect(|warning| tracing::warn!("{warning}"));
    Ok(())
}

/// Deletes closed sessions, and says how many bytes they took. Children go first, so that whatever a failure leaves
/// is still found from the root.
async fn delete(runtime: &Runtime, family: &[Session]) -> Result<u64> {
    let mut freed = 0;
    for member in family.iter().rev() {
        if let Some(copies) = copies_of(runtime, member) {
            if !copies.release(member.info.copy()).await? {
                return Err(would_lose_changes(&member.info.id));
            }
            copies.discard(member.info.copy()).await?;
        }
        freed += runtime.kernel.delete(&member.info.id).await?;
    }
    Ok(freed)
}

/// Where the copy of `session` is, if it may have one of its own.
fn copies_of(runtime: &Runtime, session: &Session) -> Option<std::sync::Arc<dyn Copies>> {
    let has_copy = !session.info.workspace.is_shared() && session.state.heir.is_none();
    runtime.catalog.workshop.get().copies.clone().filter(|_| has_copy)
}

async fn has_unapplied(runtime: &Runtime, session: &Session) -> Result<bool> {
    match copies_of(runtime, session) {
        Some(copies) => copies.has_unapplied(session.info.copy()).await,
        None => Ok(false),
    }
}

fn would_lose_changes(id: &SessionId) -> Error {
    let message = format!("session {id} has changes that were not applied; apply or discard them first");
    Reason::Conflict.error(message).at(id, None)
}
