//! Which bound a turn counts against. While it only waits for a person, it leaves its place to other work.

use std::convert::Infallible;

use super::{Live, LiveState, Turn};
use crate::kernel::admission::Permit;

pub(crate) enum Seat {
    Running { _permit: Permit },
    Waiting { _permit: Permit },
}

/// How many of each a turn has under way.
#[derive(Default)]
pub(super) struct Doings {
    /// Those that wait for their turn to be put count too.
    pub questions: usize,
    /// The questions that are gates.
    pub gates: usize,
    pub children: usize,
    /// The children that wait for an answer to a question.
    pub asking_children: usize,
}

/// Counts one of a turn's [`Doings`] until it is dropped.
pub(super) struct Doing<'a>(&'a Live, fn(&mut Doings) -> &mut usize);

impl Drop for Doing<'_> {
    fn drop(&mut self) {
        self.0.change(|state| *self.1(&mut state.doings) -= 1);
    }
}

impl LiveState {
    fn only_waits(&self) -> bool {
        self.doings.questions > 0 && self.doings.children == self.doings.asking_children
    }

    fn needs_room(&self) -> bool {
        matches!(self.seat, Some(Seat::Waiting { .. })) && !self.only_waits()
    }
}

impl Live {
    pub(super) fn doing(&self, count: fn(&mut Doings) -> &mut usize) -> Doing<'_> {
        self.change(|state| *count(&mut state.doings) += 1);
        Doing(self, count)
    }

    /// Waits until the turn may work.
    pub(super) async fn seated(&self) {
        self.until(|state| (state.sealed || !state.needs_room()).then_some(())).await;
    }
}

/// Moves the turn between the two bounds, for as long as its agent is at work.
pub(super) async fn keep(turn: &Turn) -> Infallible {
    let (live, admission) = (&turn.live, &turn.core.admission);
    let caller = live.session.principal.as_deref();
    let is_misplaced = |state: &LiveState| match state.seat {
        Some(Seat::Running { .. }) => state.only_waits().then_some(true),
        _ => state.needs_room().then_some(false),
    };
    loop {
        let seat = if !live.until(is_misplaced).await {
            Seat::Running { _permit: Box::pin(admission.readmit(caller)).await }
        } else if let Ok(permit) = admission.waiting.take(caller) {
            Seat::Waiting { _permit: permit }
        } else {
            // With no room to wait, it keeps the place that it has. It is new work that is refused.
            live.until(|state| (!state.only_waits()).then_some(())).await;
            continue;
        };
        // A turn that has ended meanwhile has no seat to replace.
        live.change(|state| state.seat = state.seat.take().and(Some(seat)));
    }
}
