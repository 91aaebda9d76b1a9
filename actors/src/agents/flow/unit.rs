//! One piece of a run that is done once: a visit to a step, or one item of it.
//!
//! Before the work starts, the journal gets `began:KEY`, with the turn and the try that began it. A try that finds its
//! own mark there has lost a process, and repeats only what has no side effect. One that finds another's mark was asked
//! for, by `retry` or by `workflow_run {run_id}`, and may repeat anything unfinished.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Directory, purse::Purse, recipe::facts};
use crate::{
    Error, JsonObject, NewSession, Prompt, Reason, Result, SessionId, StopReason, Turn, TurnId, TurnView, headline,
    lock,
};

/// How much of a refusal its error repeats.
const SAID_CHARS: usize = 300;

/// It is stored, so it may only grow.
#[derive(Serialize, Deserialize)]
struct Began {
    turn: TurnId,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    retries: String,
    /// Counts the children that were started for it, from 0.
    child: u32,
}

#[derive(Clone)]
pub(super) struct Unit {
    pub turn: Turn,
    pub directory: Arc<dyn Directory>,
    pub key: String,
    pub around: Around,
    /// The session to go on from.
    pub follows: Option<SessionId>,
    /// It goes on from the session of its own earlier try, if there is one. That has the workspace by then.
    pub resumes: bool,
    /// The recipe tests the stop reason, or the receipt, and so deals with a bad one itself.
    pub heeds_stop: bool,
    pub heeds_receipt: bool,
    /// The [`facts`] of its agent's turn, once that has ended in any way.
    pub facts: Arc<Mutex<JsonObject>>,
}

/// What a unit has from the steps that it is inside of.
#[derive(Clone, Default)]
pub(super) struct Around {
    /// Names the tries that it is part of. It is empty while they are all the first.
    pub retries: String,
    pub purse: Option<Arc<Purse>>,
    /// The config's names for the recipes that it is part of.
    pub recipes: Vec<String>,
}

impl Unit {
    pub fn new(turn: Turn, directory: Arc<dyn Directory>, key: String) -> Self {
        let (around, follows, resumes, heeds_stop, heeds_receipt, facts) = Default::default();
        Self { turn, directory, key, around, follows, resumes, heeds_stop, heeds_receipt, facts }
    }

    async fn began(&self) -> Result<Option<Began>> {
        let memo = self.turn.recall(&format!("began:{}", self.key)).await?;
        Ok(memo.and_then(|memo| serde_json::from_value(memo).ok()))
    }

    fn is_own(&self, began: &Began) -> bool {
        began.turn == *self.turn.id() && began.retries == self.around.retries
    }

    /// Puts in the store that the work is about to start.
    pub async fn begin(&self, child: u32) -> Result<()> {
        let began = Began { turn: self.turn.id().clone(), retries: self.around.retries.clone(), child };
        self.turn.remember(format!("began:{}", self.key), super::to_json(&began));
        self.turn.commit().await
    }

    /// Fails if this try has begun the work before.
    pub async fn refuse_repeat(&self) -> Result<()> {
        if self.began().await?.is_some_and(|began| self.is_own(&began)) { Err(cut_off()) } else { Ok(()) }
    }

    /// Has an agent do the work, or finds the answer that it gave before. With `only_thinks`, work that was cut off
    /// before any tool call starts again by itself.
    pub async fn delegate(&self, mut session: NewSession, mut prompt: Prompt, only_thinks: bool) -> Result<TurnView> {
        let key = |number: u32| format!("{}:{number}", self.key);
        let began = self.began().await?;
        // The earlier child may have been asked with other settings, or may never have been stored.
        if let Some(began) = &began
            && let Some(earlier) = self.turn.rejoin(&key(began.child)).await?
        {
            match self.answer(earlier, self.is_own(began)) {
                Ok(view) => return Ok(view),
                Err(_) if !self.is_own(began) => {}
                Err(error) if !error.is(Reason::Interrupted) => return Err(error),
                Err(_) if only_thinks && !self.turn.child_called_a_tool(&key(began.child)).await? => {}
                Err(_) => return Err(cut_off()),
            }
        }
        if let Some(purse) = &self.around.purse {
            if purse.is_empty() {
                return Err(spent());
            }
            prompt.budget = purse.bound(prompt.budget);
        }
        if let Some(follows) = self.session().filter(|_| self.resumes).or_else(|| self.follows.clone()) {
            (session.cwd, session.workspace, session.from_session_id) = (None, None, Some(follows));
        }
        let number = began.map_or(0, |began| began.child + 1);
        self.begin(number).await?;
        self.answer(self.turn.child(session, prompt.with_idempotency_key(key(number))).await?, true)
    }

    /// The session of its agent's turn, once that has ended.
    pub fn session(&self) -> Option<SessionId> {
        lock(&self.facts).get(facts::SESSION_ID)?.as_str().map(SessionId::from)
    }

    /// `view`, if it did the work. It `is_new` unless an earlier try has dealt with it.
    fn answer(&self, view: TurnView, is_new: bool) -> Result<TurnView> {
        let known = [json!(view.stop_reason), json!(view.receipt), json!(view.session_id)];
        *lock(&self.facts) = facts::OF_WORK.map(str::to_owned).into_iter().zip(known).collect();
        if let Some(purse) = self.around.purse.as_ref().filter(|_| is_new) {
            purse.pay(&self.turn, &view);
        }
        let view = view.into_result()?;
        let shortfall = self.shortfall(&view);
        if is_new || shortfall.is_none() {
            view.warnings.iter().for_each(|warning| self.turn.warn(warning));
        }
        shortfall.map_or(Ok(view), Err)
    }

    /// Why a turn that did not fail has still not done its work.
    fn shortfall(&self, view: &TurnView) -> Option<Error> {
        let check = view.receipt.as_ref().map(|receipt| &receipt["check"]);
        Some(match &view.stop_reason {
            StopReason::Budget => spent(),
            StopReason::Cancelled => Reason::Cancelled.error("its agent's turn was cancelled"),
            reason @ (StopReason::Refusal | StopReason::ContentFilter) if !self.heeds_stop => {
                let said = headline(&view.text, SAID_CHARS);
                Reason::Refused.error(format!("its agent stopped with {reason}, having said {said:?}"))
            }
            _ if view.unanswered > 0 => unanswered(),
            _ if check.is_some_and(|check| check["passed"] == false) && !self.heeds_receipt => {
                Reason::CheckFailed.error(format!("its check did not pass; session {} has the output", view.session_id))
            }
            _ => return None,
        })
    }
}

/// It is no failure of the run, which ends with the same stop reason.
fn spent() -> Error {
    Reason::Budget.error("its budget ran out")
}

pub(super) fn unanswered() -> Error {
    Reason::Unanswered.error("it asked for permission and nobody answered, so its work was not done")
}

fn cut_off() -> Error {
    let message = "it was cut off, and may have had side effects, so it was not run again; check what it had done";
    Reason::Interrupted.error(message)
}
