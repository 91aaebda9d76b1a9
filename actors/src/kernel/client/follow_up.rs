//! `fromSessionId`: what a new session takes from the one that it follows.

use std::sync::Arc;

use super::Kernel;
use crate::{Error, NewSession, Reason, Result, SessionInfo, Source, Workspace, kernel::store::Session};

/// How many sessions may lead up to one. Each is read when the conversation is.
const MAX_GENERATIONS: u32 = 1000;

impl Kernel {
    /// Completes `new` from its source, if it has one. The source learns of it only when the session is stored.
    pub(super) async fn inherit(&self, new: NewSession, parent: Option<&SessionInfo>) -> Result<NewSession> {
        match &new.from_session_id {
            Some(id) => Box::pin(self.follow_up(self.visible(id).await?, new, parent)).await,
            None => Ok(new),
        }
    }

    async fn follow_up(
        &self,
        source: Session,
        mut new: NewSession,
        parent: Option<&SessionInfo>,
    ) -> Result<NewSession> {
        self.refuse_source(&source)?;
        let (Session { info, state }, core) = (&source, self.core());
        let agent_id = new.agent_id.get_or_insert_with(|| info.agent_id.clone()).clone();
        let is_hand_over = agent_id != info.agent_id;

        let (workspace, is_isolated) = (*new.workspace.get_or_insert(info.workspace), !info.workspace.is_shared());
        if is_isolated && workspace == Workspace::Shared {
            let message = format!("session {} is isolated, and so is what follows it; leave out workspace", info.id);
            return Err(Error::invalid(message));
        }
        // A follow-up that was removed took the copy with it. One that exists makes the store refuse this one.
        let has_copy = match &state.heir {
            Some(heir) => core.store.session(heir).await?.is_some(),
            None => is_isolated,
        };

        // A model's name means nothing to another agent, and a follow-up is nobody's child.
        let left_behind: &[&str] = if is_hand_over { &["runtimeParams", "provider"] } else { &[] };
        let passed_on = |key: &String| key != "parentSessionId" && !left_behind.contains(&key.as_str());
        let mut metadata = info.metadata.clone();
        metadata.retain(|key, _| passed_on(key));
        metadata.append(&mut new.metadata);

        let (place, home) = (core.place(Some(&agent_id), state.machine.as_deref())?, info.home());
        let access = core.access(&self.caller);
        if let Some((named, home)) = new.cwd.clone().zip(home.clone())
            && access.clone().folder(named).await? != access.folder(home.clone()).await?
        {
            return Err(Error::invalid(format!(
                "session {} works in {home:?}, and so does what follows it; leave out cwd",
                info.id
            )));
        }
        // Any folder but the one that this caller would get unasked is named, and so held against the roots.
        let origin = core.origin(&place, &self.caller, parent);
        let unasked = SessionInfo { cwd: None, origin, ..SessionInfo::clone(info) }.home();
        let cwd = home.filter(|home| info.cwd.is_some() || Some(home) != unasked.as_ref()).or(new.cwd.take());

        let source = Source {
            session_id: info.id.clone(),
            agent_id: info.agent_id.clone(),
            generation: generation(info) + 1,
            keeps_memos: !is_hand_over && has_copy != workspace.is_shared(),
            copy: has_copy.then(|| info.copy().clone()),
            labels: if has_copy { state.labels.clone() } else { Vec::new() },
            machine: state.machine.clone(),
        };
        Ok(NewSession { metadata, cwd, source: Some(Arc::new(source)), inherited: info.bounds.clone(), ..new })
    }

    fn refuse_source(&self, source: &Session) -> Result<()> {
        let SessionInfo { id, agent_id, .. } = &*source.info;
        if let Some(feature) = source.lacks() {
            let message = format!("session {id} needs a newer Callboard, for its {feature:?}; upgrade this one");
            return Err(Reason::MixedVersions.error(message));
        }
        if self.core().agents.get(agent_id).is_some_and(|agent| agent.is_internal()) {
            let message = format!("session {id} only directed others; follow up one of its results or steps");
            return Err(Error::invalid(message));
        }
        if generation(&source.info) >= MAX_GENERATIONS {
            let message = format!("session {id} already follows {MAX_GENERATIONS} others; start afresh");
            return Err(Reason::TooDeep.error(message));
        }
        Ok(())
    }
}

fn generation(session: &SessionInfo) -> u32 {
    session.source.as_ref().map_or(0, |source| source.generation)
}
