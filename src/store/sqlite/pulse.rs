//! Telling a frozen process from a living one. Each sets the time of its lock file several times a second.
//!
//! When a laptop wakes, all those times are old. A process that finds a gap in its own pulse has slept too, and so gives
//! the others a whole lease to wake in.

use std::time::{Duration, Instant, SystemTime};

pub(super) const PERIOD: Duration = Duration::from_millis(250);
/// The shortest lease that a loaded machine can keep. A process that has just started waits as long before it judges,
/// since it cannot know that the machine has not just woken.
const SHORTEST_LEASE: Duration = Duration::from_secs(1);

pub(super) struct Pulse {
    lease: Duration,
    latest: SystemTime,
    excused_until: Instant,
}

impl Pulse {
    pub fn new(lease: Duration) -> Self {
        Self {
            lease: lease.max(SHORTEST_LEASE),
            latest: SystemTime::now(),
            excused_until: Instant::now() + SHORTEST_LEASE,
        }
    }

    /// Notes that this process runs at the time `now`, and says whether a beat is due.
    pub fn tick(&mut self, now: SystemTime) -> bool {
        match now.duration_since(self.latest) {
            Ok(gap) if gap < PERIOD => return false,
            Ok(gap) if gap < self.lease / 2 => {}
            // The clock may also have been set, in either direction.
            _ => self.excused_until = Instant::now() + self.lease.min(Duration::from_secs(86_400)),
        }
        self.latest = now;
        true
    }

    /// Whether a process whose last beat was at `beat` has lost its turns. It goes by the last tick, so a gap that
    /// has not been noticed yet counts against nobody.
    pub fn has_lapsed(&self, beat: SystemTime) -> bool {
        Instant::now() > self.excused_until
            && self.latest.duration_since(beat).is_ok_and(|silence| silence > self.lease)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_counts_only_while_this_process_was_awake() {
        let (start, second) = (SystemTime::now(), Duration::from_secs(1));
        let lapses_after = |step: u32| {
            let mut pulse = Pulse { lease: second * 15, latest: start, excused_until: Instant::now() - second };
            (1..=20 / step).for_each(|tick| _ = pulse.tick(start + second * step * tick));
            pulse.has_lapsed(start)
        };
        assert_eq!([lapses_after(1), lapses_after(20)], [true, false]);
    }
}
