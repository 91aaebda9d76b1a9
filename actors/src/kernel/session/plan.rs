//! What a session actor with no running turn does next.

use crate::{
    NodeId, TurnId,
    kernel::store::{Claim, SessionState},
};

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Run the turn that this node has claimed.
    Run(Claim),
    /// Claim the held turn at the head of the inbox.
    Claim,
    /// Take up a queued turn that nobody holds in memory.
    Adopt,
    /// Deal with a turn that an earlier actor of this node had claimed.
    Abandon(Claim),
    /// The session is closed and its last turn has ended.
    Close,
    /// The inbox is empty, or its head is parked or another node's.
    Wait,
}

pub(super) fn next(state: &SessionState, node: &NodeId, holds: impl Fn(&TurnId) -> bool) -> Step {
    let Some(head) = state.open.first() else {
        return if state.closed { Step::Close } else { Step::Wait };
    };
    if head.parked || head.holder.as_ref().is_some_and(|holder| holder != node) {
        return Step::Wait;
    }
    match (head.epoch.map(|epoch| Claim { turn: head.id.clone(), epoch }), holds(&head.id)) {
        (Some(claim), true) => Step::Run(claim),
        (Some(claim), false) => Step::Abandon(claim),
        (None, true) => Step::Claim,
        (None, false) => Step::Adopt,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_head_of_the_inbox_decides_the_step() {
        let claim = || Claim { turn: "t".into(), epoch: 3 };
        for (holder, epoch, held, step) in [
            (Some("me"), Some(3), true, Step::Run(claim())),
            (Some("me"), Some(3), false, Step::Abandon(claim())),
            (Some("me"), None, true, Step::Claim),
            (Some("me"), None, false, Step::Adopt),
            (None, None, false, Step::Adopt),
            (Some("other"), None, false, Step::Wait),
            (Some("other"), Some(3), false, Step::Wait),
        ] {
            let turn = json!({"id": "t", "acceptedSeq": 1, "acceptedAt": 0, "holder": holder, "epoch": epoch});
            let state = serde_json::from_value(json!({"open": [turn]})).unwrap();
            assert_eq!(next(&state, &"me".into(), |_| held), step);
        }
    }

    #[test]
    fn an_empty_inbox_waits_unless_the_session_is_closed() {
        let step = |closed| next(&SessionState { closed, ..SessionState::default() }, &"me".into(), |_| false);
        assert_eq!((step(false), step(true)), (Step::Wait, Step::Close));
    }
}
