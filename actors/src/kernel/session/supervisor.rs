//! The sessions' supervisor.
//!
//! The router starts session actors under it. It takes their deaths, and has each that crashed brought back: the new
//! actor reads the store, and finds there whatever work the old one had. If the supervisor itself dies, all sessions
//! die with it, and its next incarnation brings them back.

use std::{sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::Nudge;
use crate::{
    kernel::core::Core,
    supervision::{Task, local_message, send_after},
};

/// Deaths that come together share one search, and a session that crashes at once cannot spin.
const REVIVAL_DELAY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct SessionSupervisor(pub Arc<Core>);

pub(crate) struct Revive;
local_message!(Revive);

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for SessionSupervisor {
    type Msg = Revive;
    /// The timer of the next revival.
    type State = Option<Task>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Revive>, (): ()) -> Result<Option<Task>, ActorProcessingErr> {
        Ok((self.0.routes.loaded() > 0).then(|| send_after(&myself, REVIVAL_DELAY, Revive)))
    }

    async fn handle(&self, _: ActorRef<Revive>, _: Revive, timer: &mut Option<Task>) -> Result<(), ActorProcessingErr> {
        *timer = None;
        self.0.routes.dead().into_iter().for_each(|session| self.0.notify_soon(session, Nudge::Sync));
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Revive>,
        event: SupervisionEvent,
        timer: &mut Option<Task>,
    ) -> Result<(), ActorProcessingErr> {
        let cause = match event {
            SupervisionEvent::ActorFailed(_, error) => error.to_string(),
            // The router gives no reason when it unloads a session.
            SupervisionEvent::ActorTerminated(_, _, Some(reason)) => reason,
            _ => return Ok(()),
        };
        tracing::error!(%cause, "a session's actor died, and is started again");
        timer.get_or_insert_with(|| send_after(&myself, REVIVAL_DELAY, Revive));
        Ok(())
    }
}
