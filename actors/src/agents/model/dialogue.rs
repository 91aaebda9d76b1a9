//! One turn with a model: it is asked, the tools that it calls are run, and it is asked again.

use super::{
    chain::Chain,
    history::CHECKPOINT_MEMO,
    lookalike::looks_like_a_call,
    round::{Round, Said},
    toolbox::Toolbox,
};
use crate::{Message, Part, Result, StopReason, kernel::Through};

/// How often in one turn a service may break off an answer and be asked to go on.
const MAX_PAUSES: usize = 64;

pub(super) struct Dialogue<'a> {
    pub chain: Chain<'a>,
    pub toolbox: Toolbox<'a>,
    pub round: Round,
}

impl Dialogue<'_> {
    pub async fn hold(mut self, max_rounds: u32) -> Result<StopReason> {
        let turn = self.round.turn.clone();
        let checkpoint = turn.recall(CHECKPOINT_MEMO).await?.unwrap_or_default();
        let ending = self.rounds(max_rounds).await;
        let was_filtered = matches!(ending, Ok(StopReason::ContentFilter | StopReason::Refusal));
        if was_filtered {
            turn.retract();
            turn.warn("this turn is left out of later requests, which the provider might stop too");
        }
        // A summary must not carry on what was refused, nor the history stay cut for a prompt that never fitted.
        let was_refused = was_filtered || ending.as_ref().is_err_and(|error| !error.is_retryable());
        if was_refused && turn.recall(CHECKPOINT_MEMO).await?.unwrap_or_default() != checkpoint {
            turn.remember(CHECKPOINT_MEMO, checkpoint);
        }
        ending
    }

    async fn rounds(&mut self, max_rounds: u32) -> Result<StopReason> {
        let (mut rounds, mut pauses) = (0..max_rounds, 0..MAX_PAUSES);
        loop {
            self.hear_steering().await?;
            let said = self.chain.ask(&self.round).await?;
            let has_calls = said.held.iter().any(|part| matches!(part, Part::Call(_)));
            match (has_calls, said.stop.clone()) {
                (true, stop) if stop == StopReason::EndTurn || said.is_paused => {
                    self.toolbox.is_spent = rounds.next().is_none();
                    self.run_calls(said).await?;
                    if self.toolbox.is_spent {
                        return self.close(max_rounds).await;
                    }
                }
                // The calls of an answer that was cut short may be cut short themselves.
                (true, stop) => {
                    let warning = format!("the model's last tool calls were not run, because it stopped with {stop}");
                    self.round.turn.warn(warning);
                    return Ok(stop);
                }
                (false, _) if said.is_paused && pauses.next().is_some() => self.keep(said),
                (false, StopReason::EndTurn) if self.may_be_steered_on().await? => self.keep(said),
                (false, stop) => {
                    self.review(&said);
                    self.keep(said);
                    return Ok(stop);
                }
            }
        }
    }

    async fn hear_steering(&mut self) -> Result<()> {
        while let Some(steering) = self.round.turn.steering().await? {
            self.round.turn.steered(&steering, Through::NextRequest);
            self.round.push(Message::User(steering.input));
        }
        Ok(())
    }

    /// Whether a steering prompt came during the answer. A second answer after one that has to be JSON would spoil both.
    async fn may_be_steered_on(&self) -> Result<bool> {
        Ok(self.round.input.output_schema.is_none() && self.round.turn.steering().await?.is_some())
    }

    async fn run_calls(&mut self, Said { mut parts, mut held, .. }: Said) -> Result<()> {
        let results = self.toolbox.run(&mut held, &self.round.messages()).await?;
        parts.append(&mut held);
        self.round.push(Message::Assistant(parts));
        self.round.push(Message::ToolResults(results));
        Ok(())
    }

    /// Takes an answer that has no calls into the journal and the conversation.
    fn keep(&mut self, Said { mut parts, held, .. }: Said) {
        for part in held {
            if let Part::Opaque(state) = &part {
                self.round.turn.opaque(state.clone());
                parts.push(part);
            }
        }
        self.round.push(Message::Assistant(parts));
    }

    /// Warns of a last answer that is not what it seems.
    fn review(&self, Said { parts, stop, .. }: &Said) {
        let Self { round, .. } = self;
        if parts.is_empty() && !round.has_text() && *stop != StopReason::Budget {
            round.turn.warn("the model ended its turn with no text");
        }
        let tools = || round.tools.iter().map(|tool| tool.spec().shown().0.name.as_str());
        if parts.iter().any(|part| matches!(part, Part::Text(text) if looks_like_a_call(text, tools()))) {
            round.turn.warn(
                "the answer looks like a tool call written as plain text, which was not run; check that the model can \
                 call tools, and that its server has the right template and parser for them",
            );
        }
    }

    /// Asks a model that has used its rounds for an answer, so that its work so far is not lost on the caller.
    async fn close(&mut self, max_rounds: u32) -> Result<StopReason> {
        let turn = self.round.turn.clone();
        turn.warn(format!("the model's last tool calls were not run, because maxToolRounds is {max_rounds}"));
        self.round.may_call_tools = false;
        match self.chain.ask(&self.round).await {
            Ok(Said { stop: stop @ (StopReason::ContentFilter | StopReason::Refusal), .. }) => return Ok(stop),
            Ok(said) if said.held.iter().any(|part| matches!(part, Part::Call(_))) => {}
            Ok(said) => self.keep(said),
            Err(error) => turn.warn(format!("the model gave no last answer: {error}")),
        }
        Ok(StopReason::MaxTurns)
    }
}
