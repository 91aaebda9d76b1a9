//! A prompt for the running turn.
//!
//! It waits right behind that turn as a turn of its own, with the same holder. If the agent takes it in, it ends there.
//! If the agent has answered first, it simply runs next. So it cannot fall between the two, whoever dies.

use super::Ledger;
use crate::{
    Error, Event, Outcome, Result, StopReason, TurnId,
    kernel::store::{Submission, TurnRecord},
};

/// Prompts that one turn may have been sent and not yet taken in.
const MAX_STEERING: usize = 32;

impl Ledger<'_> {
    pub(super) fn steer(&mut self, submission: Submission) -> Result<()> {
        let Self { info, state, .. } = &*self;
        let is_meant = |head: &&TurnRecord| submission.steers.as_ref() == Some(&head.id);
        let Some(head) = state.open.first().filter(is_meant).filter(|head| head.epoch.is_some() && !head.cancel) else {
            return Err(Error::turn_not_found(&info.id, submission.steers.as_ref().unwrap_or(&submission.id)));
        };
        if head.steering.len() == MAX_STEERING {
            let message = format!("the running turn has not yet taken in {MAX_STEERING} earlier prompts; wait for it");
            return self.refuse(Error::overloaded(message));
        }
        let (holder, profile, notify) = (head.holder.clone(), head.profile.clone(), head.notify.clone());
        let turn = TurnRecord { holder, profile, notify, ..self.record_of(&submission) };
        let open = &mut self.state.open;
        open[0].steering.push((turn.id.clone(), turn.accepted_seq));
        let index = open[0].steering.len();
        open.insert(index, turn);
        self.log(Some(index), Event::Accepted(submission.input));
        Ok(())
    }

    /// Ends the turn `id`, whose prompt the running turn has taken in.
    pub(super) fn absorb(&mut self, id: &TurnId) {
        let open = &self.state.open;
        // It may have been cancelled while it was on its way to the agent.
        let Some(index) = open.iter().position(|turn| turn.id == *id && turn.steers.is_some()) else { return };
        let mut outcome = Outcome { stop_reason: "steered".into(), ..Outcome::default() };
        outcome.extra.insert("next".into(), self.pointer_to(&open[0].id).into());
        self.finish(index, outcome);
    }

    /// Unties the turn at `index`, which comes to this `outcome`, from those that steer it or that it steers.
    pub(super) fn leave_steering(&mut self, index: usize, outcome: &mut Outcome) {
        let open = &mut self.state.open;
        if index > 0 {
            let id = open[index].id.clone();
            return open[0].steering.retain(|(steering, _)| *steering != id);
        }
        let unheard = std::mem::take(&mut open[0].steering);
        let Some((last, _)) = unheard.last() else { return };
        // A correction to work that was stopped must not start that work again.
        if outcome.failure.is_some() || outcome.stop_reason == StopReason::Cancelled {
            outcome.warnings.push("the turn ended before its agent had heard all that was sent to steer it".into());
            return unheard.iter().for_each(|_| self.give_up(1, Ok(StopReason::Cancelled)));
        }
        outcome.warnings.push("a prompt to steer this turn did not reach its agent, and runs as the next turn".into());
        outcome.extra.insert("next".into(), self.pointer_to(last).into());
        let state = &mut self.state;
        state.open[1..=unheard.len()].iter_mut().for_each(|turn| turn.steers = None);
        if state.latest.as_ref() == Some(&state.open[0].id) {
            state.latest = Some(last.clone());
        }
    }

    fn pointer_to(&self, turn: &TurnId) -> String {
        let session = &self.info.id;
        format!("Call sessions_status with sessionId \"{session}\", requestId \"{turn}\" and a waitMs for the answer.")
    }
}
