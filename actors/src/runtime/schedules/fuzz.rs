//! What holds for the times of any schedule.

use jiff::{SignedDuration, Timestamp};

use super::times::Times;

/// A day before the clocks go back in Europe.
const START: Timestamp = Timestamp::constant(1_792_800_000, 0);

/// `text` is a cron expression, and on a second line perhaps a time zone.
pub(crate) fn times(text: &str) {
    let mut lines = text.lines();
    let Ok(times) = Times::new(lines.next().unwrap_or_default(), lines.next()) else { return };
    let mut now = START;
    for _ in 0..3 {
        let Some(due) = times.after(now) else { return };
        let at = due.timestamp();
        assert!(at > now, "the schedule would fire again at once");
        now = at + SignedDuration::from_hours(12);
        assert!((at..=now).contains(&times.latest(due, now).timestamp()), "a run that is caught up is not due");
    }
}
