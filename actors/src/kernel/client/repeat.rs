//! Idempotency keys: a repeat joins the first turn, and other work under the same key is an error.
//!
//! The store's fingerprint covers the prompt, its attachments and the agent. The rest is compared here with what the
//! first call stored, which holds for the keys of every store format.

use std::sync::Arc;

use super::{Kernel, TurnHandle};
use crate::{
    Error, Result, SessionId, SessionInfo, TurnInput,
    kernel::{core::Core, session::Request},
};

impl Kernel {
    /// The turn that `request` repeats, if there is one.
    pub(super) async fn repeated(&self, id: &SessionId, request: &Arc<Request>) -> Result<Option<TurnHandle>> {
        if request.fingerprint.is_none() {
            return Ok(None);
        }
        let (id, repeat) = (id.clone(), request.clone());
        let session =
            self.read(|core| async move { first(&core, &id, &repeat).await.map_err(|error| error.at(&id, None)) });
        Ok(session.await?.map(|session| self.handle(session, request.turn.clone())))
    }
}

async fn first(core: &Core, id: &SessionId, repeat: &Request) -> Result<Option<Arc<SessionInfo>>> {
    let Some(turn) = core.stored_turn(id, &repeat.turn).await? else { return Ok(None) };
    turn.check_repeat(repeat.fingerprint.as_deref())?;
    let (session, input) = (core.store.session(id).await?, core.input(id, turn.accepted_seq).await?);
    let (session, input) = session.zip(input).ok_or_else(|| Error::session_not_found(id))?;

    let (stored, asked) = (&*session.info, repeat.opening.as_ref().map_or(&*session.info, |opening| &opening.info));
    let cwd = match asked.cwd.clone() {
        // One that is named as it was stored need not exist any more.
        Some(cwd) if asked.cwd != stored.cwd => Some(repeat.access.clone().folder(cwd).await?),
        cwd => cwd,
    };
    let params =
        |session: &SessionInfo, input: &TurnInput| session.params().unwrap_or_default().merge(&input.runtime_params);
    let source = |session: &SessionInfo| session.source.as_ref().map(|source| source.session_id.clone());
    // A prompt that steers is stored with the settings of the turn that it is for, and a hook may store others.
    let has_own_params = !repeat.steer && repeat.hooks.is_none();
    let differences = [
        ("cwd", cwd != stored.cwd),
        ("model or other runtimeParams", has_own_params && params(asked, &repeat.input) != params(stored, &input)),
        ("workspace", asked.workspace != stored.workspace),
        ("permissions or sandbox", asked.bounds != stored.bounds),
        ("fromSessionId", source(asked) != source(stored)),
        ("check", !repeat.steer && repeat.input.checking != input.checking),
        ("outputSchema", repeat.input.output_schema != input.output_schema),
    ];
    match differences.iter().find(|(_, differs)| *differs) {
        Some((what, _)) => Err(Error::key_reused(what)),
        None => Ok(Some(session.info)),
    }
}
