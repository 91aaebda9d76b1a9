//! How long a turn stays once the worker has answered its prompt. Most turns do not stay at all.

use std::time::Duration;

/// For a worker's first answer, if it may be unfinished. That shows whether the worker's text trails.
const FIRST: Duration = Duration::from_millis(100);
const TRAILING: Duration = Duration::from_millis(250);
/// For unasked work by a worker that does not say when it is idle.
const UNASKED: Duration = Duration::from_secs(1);
/// Between the end of a background command and the worker's taking it up.
const FOLLOW_UP: Duration = Duration::from_secs(2);
/// For a command that was left running by a worker that may never mention it again.
const UNACCOUNTED: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stay {
    /// Until the worker says that its work is done.
    UntilDone,
    /// Until it has said nothing new for this long.
    Quiet(Duration),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signs {
    /// The session ends with this turn, so no sequel can take what comes later.
    pub is_task: bool,
    pub is_sequel: bool,
    pub is_first: bool,
    pub is_rounded_off: bool,
    /// Whether the worker says that its model is at work, if it says.
    pub busy: Option<bool>,
    pub has_background: bool,
    pub had_background: bool,
    pub left_running: bool,
    /// The text is cut short, or this worker's text is known to trail.
    pub may_trail: bool,
}

impl Signs {
    pub fn stay(self) -> Stay {
        match self {
            Self { is_task: true, has_background: true, .. }
            | Self { is_task: true, had_background: true, busy: Some(true), .. }
            | Self { is_sequel: true, busy: Some(true), .. } => Stay::UntilDone,
            Self { is_task: true, had_background: true, .. } => Stay::Quiet(FOLLOW_UP),
            Self { left_running: true, busy: None, .. } if self.is_task || self.is_sequel => Stay::Quiet(UNACCOUNTED),
            Self { is_sequel: true, busy: None, .. } => Stay::Quiet(UNASKED),
            Self { may_trail: true, .. } => Stay::Quiet(TRAILING),
            Self { is_first: true, is_rounded_off: false, .. } => Stay::Quiet(FIRST),
            _ => Stay::Quiet(Duration::ZERO),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Stay::*, *};

    #[test]
    fn a_turn_stays_only_for_a_reason() {
        let plain = Signs::default();
        let (task, sequel) = (Signs { is_task: true, ..plain }, Signs { is_sequel: true, ..plain });
        let table = [
            (plain, Quiet(Duration::ZERO)),
            (Signs { busy: Some(true), ..task }, Quiet(Duration::ZERO)),
            (Signs { has_background: true, had_background: true, left_running: true, ..plain }, Quiet(Duration::ZERO)),
            (Signs { is_first: true, ..plain }, Quiet(FIRST)),
            (Signs { is_first: true, is_rounded_off: true, ..plain }, Quiet(Duration::ZERO)),
            (Signs { may_trail: true, is_rounded_off: true, ..plain }, Quiet(TRAILING)),
            (Signs { may_trail: true, ..plain }, Quiet(TRAILING)),
            (Signs { has_background: true, ..task }, UntilDone),
            (Signs { had_background: true, busy: Some(true), ..task }, UntilDone),
            (Signs { had_background: true, busy: Some(false), ..task }, Quiet(FOLLOW_UP)),
            (Signs { left_running: true, ..task }, Quiet(UNACCOUNTED)),
            (sequel, Quiet(UNASKED)),
            (Signs { busy: Some(true), ..sequel }, UntilDone),
            (Signs { busy: Some(false), ..sequel }, Quiet(Duration::ZERO)),
        ];
        for (signs, expected) in table {
            assert_eq!(signs.stay(), expected, "{signs:?}");
        }
    }
}
