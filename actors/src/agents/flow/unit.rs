//! One piece of a run that is done once: a visit to a step, or one item of it.
//!
//! Before the work starts, the journal gets `began:KEY`, with the turn that began it. A turn that finds its own mark
//! there has lost a process, and repeats only what has no side effect. One that finds another turn's mark was asked
//! for by `workflow_run {run_id}`, and may repeat anything unfinished.

use serde::{Deserialize, Serialize};

use crate::{Error, Event, NewSession, Prompt, Reason, Result, StopReason, Turn, TurnId, TurnView};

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
        let child = async |number: u32| {
            let prompt = prompt.clone().with_idempotency_key(format!("{}:{number}", self.key));
            self.answer(self.turn.delegate(session.clone(), prompt).await?)
        };
        let Some(began) = self.began().await? else {
            self.begin(0).await?;
            return child(0).await;
        };
        // Asking for a child that was never stored would start it, and its failure would then be repeated below.
        let id = crate::SessionId::for_child(&self.turn.session().id, &format!("{}:{}", self.key, began.child));
        if self.turn.core().store.session(&id).await?.is_some() {
            match child(began.child).await {
                Ok(view) => return Ok(view),
                Err(_) if began.turn != *self.turn.id() => {}
                Err(error) if !error.is(Reason::Interrupted) => return Err(error),
                Err(_) if only_thinks && !self.called_a_tool(&id).await? => {}
                Err(_) => return Err(cut_off()),
            }
        }
        self.begin(began.child + 1).await?;
        child(began.child + 1).await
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

    async fn called_a_tool(&self, child: &crate::SessionId) -> Result<bool> {
        let mut after = 0;
        loop {
            let entries = self.turn.core().store.journal(child, after, 256).await?;
            if entries.iter().any(|entry| matches!(entry.event, Event::ToolCall(_))) {
                return Ok(true);
            }
            let Some(last) = entries.last() else { return Ok(false) };
            after = last.seq;
        }
    }
}

fn cut_off() -> Error {
    let message = "it was cut off, and may have had side effects, so it was not run again; check what it had done";
    Reason::Interrupted.error(message)
}
