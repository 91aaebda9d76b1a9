//! Notices. Each is stored in the same write as what it tells of, so no death can come between the two.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Ledger;
use crate::{
    JsonObject, Occasion, Outcome, digest, headline,
    kernel::store::{Owed, Posting},
};

/// Notices that one session may owe one receiver. Past it the oldest goes, so a dead receiver cannot grow the record.
const MAX_OWED: usize = 64;
/// How much of an error or of a request's title a notice has.
const DETAIL_CHARS: usize = 300;

impl Ledger<'_> {
    /// Notes that the running turn waits for a decision. The next entry of the journal says so.
    pub(super) fn owe_question(&mut self) {
        let Some(question) = &self.state.open[0].permission else { return };
        let detail =
            json!({"permissionId": question.permission_id, "request": headline(&question.title, DETAIL_CHARS)});
        self.owe(0, Occasion::Permission, "waits for a decision", detail);
    }

    /// Notes that the turn at `index` comes to this `outcome`. The next entry of the journal says so.
    pub(super) fn owe_ending(&mut self, index: usize, outcome: &Outcome) {
        if self.state.open[index].notify.is_none() {
            return;
        }
        let mut detail = json!({"stopReason": outcome.stop_reason, "success": outcome.is_success()});
        if let Some(error) = &outcome.failure {
            detail["error"] = headline(error.message(), DETAIL_CHARS).into();
        }
        match outcome.failure.is_some() || outcome.fell_short() {
            true => self.owe(index, Occasion::Failed, "has failed", detail),
            false if outcome.is_success() => self.owe(index, Occasion::Finished, "has finished", detail),
            false => self.owe(index, Occasion::Finished, "was cancelled", detail),
        }
    }

    fn owe(&mut self, index: usize, occasion: Occasion, happened: &str, detail: Value) {
        let Self { info, state, .. } = self;
        let (turn, seq) = (&state.open[index], state.seq + 1);
        let Some(subscriptions) = turn.notify.clone() else { return };
        let mut event = json!({
            "id": digest(&("notice", &info.id, &turn.id, seq)).to_string(),
            "type": <&str>::from(occasion),
            "at": self.now,
            "sessionId": info.id,
            "requestId": turn.id,
            "agentId": info.agent_id,
            "title": state.title,
            // Chat services show this field and read markup in it, so it has no word from a prompt or an agent.
            "text": format!("Callboard: {} {happened} in session {}", info.agent_id, info.id),
        });
        detail.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
        let event = Arc::new(event);
        for to in subscriptions.iter().filter(|wish| wish.wants(occasion)).map(|wish| &wish.to) {
            let earlier: Vec<_> = (0..state.owed.len()).filter(|index| state.owed[*index].to == *to).collect();
            if earlier.len() >= MAX_OWED {
                state.owed.remove(earlier[0]);
            }
            let (to, event, newer) = (to.clone(), event.clone(), JsonObject::new());
            state.owed.push(Owed { seq, to, event, attempts: 0, due_at: self.now, sender: None, newer });
        }
    }

    pub(super) fn post(&mut self, seen: &Owed, posting: Posting) {
        let owed = &mut self.state.owed;
        // Of two nodes that saw it due, the second finds one more attempt.
        let is_as_seen = |now: &Owed| (now.seq, &now.to, now.attempts) == (seen.seq, &seen.to, seen.attempts);
        let Some(index) = owed.iter().position(is_as_seen) else { return };
        let notice = &mut owed[index];
        match posting {
            Posting::Begun(ms) => {
                (notice.attempts, notice.sender) = (notice.attempts + 1, Some(self.node.clone()));
                notice.due_at = self.now + ms;
            }
            Posting::Failed(ms) => (notice.sender, notice.due_at) = (None, self.now + ms),
            Posting::Over => drop(owed.remove(index)),
        }
        self.changed = true;
    }
}
