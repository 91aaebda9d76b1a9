//! Ending a turn in the place of its holder, which is frozen or could not reach the store.

use super::{Ledger, PIECE_BYTES};
use crate::{
    Error, Event, Reason,
    kernel::store::{TurnRecord, Unsaved},
};

impl Ledger<'_> {
    /// A holder that wakes finds its claim gone, and stops.
    pub(super) fn expire(&mut self) {
        let now = self.now;
        while let Some(index) = self.state.open.iter().position(|turn| turn.expires_at().is_some_and(|at| at <= now)) {
            let limit = self.state.open[index].timeout_ms.unwrap_or_default();
            self.give_up(index, Err(Error::timed_out(limit)));
        }
    }

    /// It is safe to repeat. `earlier` is the turn, if it has been ended.
    pub(super) fn conclude(&mut self, unsaved: &Unsaved, earlier: Option<&TurnRecord>) {
        if self.claimed(&unsaved.claim).is_ok() {
            return self.finish_with(unsaved);
        }
        let Some(turn) = earlier.filter(|turn| is_bettered_by(turn, unsaved)) else { return };
        let state = &mut self.state;
        let later = (state.latest.as_ref() != Some(&turn.id)).then(|| (state.failed, state.last.clone()));
        // The outcome has all of the turn's cost, of which a part was counted with the interruption.
        let counted = turn.outcome.as_ref().and_then(|outcome| outcome.cost_usd).unwrap_or_default();
        state.cost_usd.iter_mut().for_each(|cost| *cost -= counted);
        state.open.insert(0, turn.clone());
        self.finish_with(unsaved);
        if let Some(standing) = later {
            (self.state.failed, self.state.last) = standing;
        }
    }

    fn finish_with(&mut self, Unsaved { text, outcome, own, .. }: &Unsaved) {
        let tallied = self.state.open[0].tallied.as_deref().copied().unwrap_or_default();
        self.charge(outcome.model.as_deref(), own.less(tallied));
        let mut offset = self.state.open[0].text_len;
        while let Some(rest) = text.get(offset as usize..).filter(|rest| !rest.is_empty()) {
            let piece = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
            self.log(Some(0), Event::Text { offset, text: piece.to_owned() });
            offset += piece.len() as u64;
        }
        self.state.open[0].text_len = offset;
        self.finish(0, outcome.clone());
    }
}

/// Whether the same run of `turn` was given up from outside, with less than `unsaved` has.
fn is_bettered_by(turn: &TurnRecord, unsaved: &Unsaved) -> bool {
    let Some(outcome) = turn.outcome.as_ref().filter(|_| turn.epoch == Some(unsaved.claim.epoch)) else { return false };
    let was_given_up =
        matches!(outcome.failure.as_ref().and_then(Reason::of), Some(Reason::Interrupted | Reason::Timeout));
    was_given_up && (turn.text_len < unsaved.text.len() as u64 || outcome.stop_reason != unsaved.outcome.stop_reason)
}
