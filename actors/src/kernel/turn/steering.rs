//! Prompts that come while the turn runs. One that its agent does not take in becomes the session's next turn.

use std::sync::Arc;

use super::{LiveState, Turn};
use crate::{Error, Event, Result, TurnId, TurnInput};

/// A prompt for the running turn.
#[derive(Clone)]
pub(crate) struct Steering {
    id: TurnId,
    seq: u64,
    pub input: Arc<TurnInput>,
}

/// How such a prompt reached the agent.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Through {
    NextRequest,
    SteeringMethod,
    NextPrompt,
    CancelAndPrompt,
}

fn unheard(LiveState { record, steered_to, .. }: &LiveState) -> Option<(TurnId, u64)> {
    record.steering.iter().find(|(_, seq)| seq > steered_to).cloned()
}

impl Turn {
    /// The oldest such prompt that the agent has not been given, if there is one.
    pub(crate) async fn steering(&self) -> Result<Option<Steering>> {
        let Some((id, seq)) = unheard(&self.live.state()) else { return Ok(None) };
        let input = self.core.input(&self.session().id, seq).await?;
        let input = input.ok_or_else(|| Error::internal("a steering prompt is missing from the journal"))?;
        Ok(Some(Steering { id, seq, input }))
    }

    /// Waits until there is one.
    pub(crate) async fn is_steered(&self) {
        self.live.until(unheard).await;
    }

    /// Records that the agent has been given `steering`.
    pub(crate) fn steered(&self, Steering { id, seq, .. }: &Steering, through: Through) {
        self.live.state().steered_to = *seq;
        self.live.record(Event::Steered { by: id.clone(), through: <&str>::from(through).into() });
    }
}
