//! One piece of a run that is done once: a visit to a step, or one item of it.
//!
//! Before the work starts, the journal gets `began:KEY`, with the turn that began it. A turn that finds its own mark
//! there has lost a process, and repeats only what has no side effect. One that finds another turn's mark was asked
//! for by `workflow_run {run_id}`, and may repeat anything unfinished.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Directory;
use crate::{Error, NewSession, Prompt, Reason, Result, StopReason, Turn, TurnId, TurnView};

/// It is stored, so it may only grow.
#[derive(Serialize, Deserialize)]
struct Began {
    turn: TurnId,
    /// Counts the children that were started for it, from 0.
    child: u32,
}

#[derive(Clone)]
pub(super) struct Unit {
    pub turn: Turn,
    pub directory: Arc<dyn Directory>,
    pub key: String,
}

impl Unit {
    async fn began(&self) -> Result<Option<Began>> {
        let memo = self.turn.recall(&format!("began:{}", self.key)).await?;
        Ok(memo.and_then(|memo| serde_json::from_value(memo).ok()))
    }

    /// Puts in the store that the work is about to start.
    pub async fn begin(&self, child: u32) -> Result<()> {
        let began = Began { turn: self.turn.id().clone(), child };
        self.turn.remember(format!("began:{}", self.key), super::to_json(&began));
        self.turn.commit().await
    }

    /// Fails if this turn has begun the work before.
    pub async fn refuse_repeat(&self) -> Result<()> {
        if self.began().await?.is_some_and(|began| began.turn == *self.turn.id()) { Err(cut_off()) } else { Ok(()) }
    }

    /// Has an agent do the work, or finds the answer that it gave before. With `only_thinks`, work that was cut off
    /// before any tool call starts again by itself.
    pub async fn delegate(&self, session: NewSession, prompt: Prompt, only_thinks: bool) -> Result<TurnView> {
        let key = |number: u32| format!("{}:{number}", self.key);
        let began = self.began().await?;
        // The earlier child may have been asked with other settings, or may never have been stored.
        if let Some(began) = &began
            && let Some(earlier) = self.turn.rejoin(&key(began.child)).await?
        {
            match earlier.into_result().and_then(|view| self.answer(view)) {
                Ok(view) => return Ok(view),
                Err(_) if began.turn != *self.turn.id() => {}
                Err(error) if !error.is(Reason::Interrupted) => return Err(error),
                Err(_) if only_thinks && !self.turn.child_called_a_tool(&key(began.child)).await? => {}
                Err(_) => return Err(cut_off()),
            }
        }
        let number = began.map_or(0, |began| began.child + 1);
        self.begin(number).await?;
        self.answer(self.turn.delegate(session, prompt.with_idempotency_key(key(number))).await?)
    }

    fn answer(&self, view: TurnView) -> Result<TurnView> {
        view.warnings.iter().for_each(|warning| self.turn.warn(warning));
        match view.stop_reason {
            // It is no failure of the run, which ends with the same stop reason.
            StopReason::Budget => Err(Reason::Budget.error("its budget ran out")),
            StopReason::Cancelled => Err(Reason::Cancelled.error("its agent's turn was cancelled")),
            _ => Ok(view),
        }
    }
}

fn cut_off() -> Error {
    let message = "it was cut off, and may have had side effects, so it was not run again; check what it had done";
    Reason::Interrupted.error(message)
}
