//! Who gets a provider's next free slot.
//!
//! The caller with the fewest calls running goes first, then its top-level turn with the fewest, then that turn's
//! oldest call. Of those that tie, the one that has gone longest with no call starting or ending goes, so they take
//! turns. A step costs the logarithm of the queue's length.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

/// Names a call to one provider, across the restarts of its actor. An older call has a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CallId(pub u64);

/// What happens to a call. It joins, and then either leaves, or starts and ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Join,
    Leave,
    Start,
    End,
}

/// The calls of a provider. Its shares are the callers' queues, and theirs are the top-level turns'.
#[derive(Default)]
pub(super) struct Queue {
    pub running: usize,
    /// Only a queue that has no shares holds calls itself.
    calls: BTreeSet<CallId>,
    /// Each with the `clock` at which it went to the back of the line.
    shares: HashMap<Arc<str>, (Queue, u64)>,
    /// The shares that wait, by calls running and then by that time.
    line: BTreeMap<(usize, u64), Arc<str>>,
    clock: u64,
}

impl Queue {
    /// The call that should start next.
    pub fn next(&self) -> Option<CallId> {
        self.line.values().next().map_or(self.calls.first().copied(), |name| self.shares[name].0.next())
    }

    /// Takes in a `step` of `call`, whose `owner` is its caller and then its top-level turn.
    pub fn apply(&mut self, step: Step, call: CallId, owner: &[Arc<str>]) {
        self.running = self.running + usize::from(step == Step::Start) - usize::from(step == Step::End);
        let Some((name, rest)) = owner.split_first() else {
            let _ = if step == Step::Join { self.calls.insert(call) } else { self.calls.remove(&call) };
            return;
        };
        let (share, since) = self.shares.entry(name.clone()).or_default();
        let was_in_line = self.line.remove(&(share.running, *since)).is_some();
        // A share keeps its place while it only adds or cancels calls, or a busy one would never reach the front.
        if !was_in_line || matches!(step, Step::Start | Step::End) {
            self.clock += 1;
            *since = self.clock;
        }
        share.apply(step, call, rest);
        if share.next().is_some() {
            self.line.insert((share.running, *since), name.clone());
        } else if share.running == 0 {
            self.shares.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A call is written as its caller, its top-level turn and a number. `+` joins, `-` leaves, `.` ends, and `>` says
    /// that it is the one to start next.
    #[test]
    fn a_slot_goes_to_whoever_has_fewest_and_ties_take_turns() {
        for (case, script) in [
            ("one turn's calls go in order", "+ax1 +ax2 >ax1 >ax2 .ax1 .ax2"),
            ("the turn with fewest", "+ax1 +ax2 +ax3 >ax1 >ax2 +ay4 +ay5 >ay4 >ay5 >ax3 .ax1 .ax2 .ax3 .ay4 .ay5"),
            ("callers before turns", "+ax1 +ay2 >ax1 +bz3 >bz3 >ay2 .ax1 .ay2 .bz3"),
            ("callers share one slot", "+ax1 +ax2 +bz3 +bz4 >ax1 .ax1 >bz3 .bz3 >ax2 .ax2 >bz4 .bz4"),
            ("turns share one slot", "+ax1 +ax2 >ax1 +ay3 .ax1 >ay3 .ay3 >ax2 .ax2"),
            ("newcomers pass no one who ties", "+ax1 +ay2 +az3 >ax1 .ax1 +aw4 >ay2 .ay2 -az3 -aw4"),
            ("adding and cancelling keep a place", "+ax1 +bz2 +ax3 -ax1 >ax3 .ax3 -bz2"),
            ("a call may leave that never joined", "+ax1 -ax2 -bz3 >ax1 .ax1"),
        ] {
            let mut queue = Queue::default();
            for word in script.split(' ') {
                let call = CallId(word[3..].parse().unwrap());
                let step = [Step::Join, Step::Leave, Step::Start, Step::End]["+->.".find(&word[..1]).unwrap()];
                assert!(step != Step::Start || queue.next() == Some(call), "{case}: {:?} at {word}", queue.next());
                queue.apply(step, call, &[word[1..2].into(), word[2..3].into()]);
            }
            assert!(queue.shares.is_empty() && queue.line.is_empty() && queue.running == 0, "{case}");
        }
    }
}
