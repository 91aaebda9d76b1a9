//! Which bound a turn counts against. While it only waits for a person, it leaves its place to other work.

use std::{convert::Infallible, time::Duration};

use super::{Live, LiveState, Turn};
use crate::kernel::admission::{Admission, Permit};

/// How often a turn that found no room to wait in looks again.
const RETRY: Duration = Duration::from_secs(1);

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
    /// The parts of a run that go on side by side, and those of them that only wait for parts of their own.
    pub strands: usize,
    pub joining: usize,
    /// Steps and tool calls. Each asks at most one question at a time.
    pub branches: usize,
    pub children: usize,
    /// The children that wait for an answer to a question.
    pub asking_children: usize,
}

/// Counts one of a turn's [`Doings`] until it is dropped.
pub(crate) struct Doing<'a>(&'a Live, fn(&mut Doings) -> &mut usize);

impl Drop for Doing<'_> {
    fn drop(&mut self) {
        self.0.change(|state| *self.1(&mut state.doings) -= 1);
    }
}

impl LiveState {
    fn only_waits(&self) -> bool {
        let Doings { questions, gates, branches, children, asking_children, .. } = self.doings;
        questions > 0 && questions >= gates + branches && children == asking_children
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

    /// Gives up its running place, if there is room to wait in. Returns whether it has.
    pub fn stand_aside(&self, admission: &Admission) -> bool {
        self.change(|state| {
            if matches!(state.seat, Some(Seat::Running { .. })) {
                let Ok(_permit) = admission.waiting.take(self.session.principal.as_deref()) else { return false };
                state.seat = Some(Seat::Waiting { _permit });
            }
            true
        })
    }

    /// Waits until the turn may work.
    pub(super) async fn seated(&self) {
        self.until(|state| (state.sealed || !state.needs_room()).then_some(())).await;
    }
}

impl Turn {
    /// Counts work that goes on beside the turn's other work, so that a question elsewhere is not taken for idleness.
    pub(crate) fn branch(&self) -> Doing<'_> {
        self.live.doing(|doings| &mut doings.branches)
    }

    /// Counts a part of the work, which keeps the turn from being [parked](Turn::park) unless it is at a gate.
    pub(crate) fn strand(&self) -> Doing<'_> {
        self.live.doing(|doings| &mut doings.strands)
    }

    /// Says that a strand does nothing but wait for others.
    pub(crate) fn joining(&self) -> Doing<'_> {
        self.live.doing(|doings| &mut doings.joining)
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
        if !live.until(is_misplaced).await {
            let seat = Seat::Running { _permit: Box::pin(admission.readmit(caller)).await };
            // A turn that has ended meanwhile has no seat to replace.
            live.change(|state| state.seat = state.seat.take().and(Some(seat)));
        } else if !live.stand_aside(admission) {
            // With no room to wait in, it keeps the place that it has. It is new work that is refused.
            tokio::time::sleep(RETRY).await;
        }
    }
}
