//! Getting a round's request past the model: room is made before the context fills, and a refusal is answered with a
//! request that asks less. What worked is remembered, so that the next request is the only one.

use std::{sync::Arc, time::Duration};

use serde_json::json;

use super::{
    Compaction,
    call::Target,
    history::{CHECKPOINT_MEMO, Conversation, Summary, size, speaks_of_media},
    round::{Failed, Round, Said},
};
use crate::{Error, Message, Part, Reason, Result, StopReason};

/// Refusals of one round that are answered with another request.
const MAX_RETREATS: usize = 24;
/// The key under which a session has the place of its latest prompt that was refused. It is stored.
const REFUSED_MEMO: &str = "model.refused";
/// A change in the surplus that is worth an entry in the journal, as a part of the context and at most.
const SURPLUS_PART: u64 = 50;
const SURPLUS_TOKENS: u64 = 256;
/// The smallest piece of a transcript that is offered for a summary.
const MIN_PIECE_BYTES: usize = 512;

/// Why there is no summary.
enum Unsummarised {
    /// The model will not write it.
    Declined(String),
    /// It may another time.
    Failed(String),
}

impl Target {
    pub async fn ask(&mut self, round: &Round, patience: Duration) -> Result<Said, Failed> {
        self.prepare(round).await?;
        let conversation = round.conversation();
        self.make_room(round, &conversation, patience).await?;
        let (mut retreats, mut is_abandoning) = (0..MAX_RETREATS, false);
        loop {
            let failed = match self.attempts(round, patience).await {
                Ok(said) => {
                    if is_abandoning {
                        self.keep_abandoned(round);
                    }
                    self.learn(round, &conversation, &said);
                    return Ok(said);
                }
                Err(failed) => failed,
            };
            let may_retreat = !failed.has_text && retreats.next().is_some();
            if may_retreat && self.retreat(round, &conversation, &failed, patience).await {
                continue;
            }
            is_abandoning = may_retreat
                && failed.error.is(Reason::RequestRefused)
                && (is_abandoning || is_stuck(round, &conversation).await?)
                && Arc::make_mut(&mut self.lens).abandon_more(&conversation);
            if !is_abandoning {
                let is_overflow = failed.error.is(Reason::ContextOverflow) && !failed.has_text;
                return Err(if is_overflow { Error::too_large(failed.error.message()).into() } else { failed });
            }
        }
    }

    /// Makes lasting the cut that got a stuck session past its model.
    fn keep_abandoned(&self, round: &Round) {
        round.turn.remember(CHECKPOINT_MEMO, json!(self.lens.checkpoint.settled(round.settled())));
        round.turn.warn(format!(
            "the model {:?} refused two prompts in a row, and answered only without the oldest messages, which are no \
             longer sent; the session keeps it all",
            self.model
        ));
    }

    /// Our estimate of the whole request.
    fn estimate(&self, round: &Round, conversation: &Conversation) -> u64 {
        self.fixed_tokens(round) + self.lens.tokens(conversation)
    }

    /// The size of the model's context, as far as it is known.
    fn window(&self) -> Option<u64> {
        self.stated_window.flatten().into_iter().chain(self.lens.lessons.window).min()
    }

    async fn make_room(&mut self, round: &Round, conversation: &Conversation<'_>, patience: Duration) -> Result<()> {
        let size = self.estimate(round, conversation).saturating_add(self.lens.lessons.surplus);
        if self.stated_window.is_none() && self.backend.is_worth_a_lookup(size) {
            self.stated_window = Some(self.backend.context_tokens(&self.model).await?);
        }
        // A prompt that is too long by itself is left for the model to refuse, before a summary is paid for.
        let least = self.fixed_tokens(round) + conversation.prompt_tokens();
        if let Some(window) = self.window().filter(|window| size > window / 3 && least < *window) {
            self.compact(round, conversation, window, patience).await;
        }
        Ok(())
    }

    /// Changes the request so that it may get past this refusal. Returns false if there is no way.
    async fn retreat(
        &mut self,
        round: &Round,
        conversation: &Conversation<'_>,
        Failed { error, window: named, .. }: &Failed,
        patience: Duration,
    ) -> bool {
        let is_overflow = error.is(Reason::ContextOverflow);
        let is_refusal = error.is(Reason::RequestRefused);
        // An overflow with no number may be one of bytes, which images cause.
        let may_be_media = is_refusal || error.is(Reason::NotFound) || is_overflow && named.is_none();
        // What is given up stays out, so of two guesses the first is the one that the user would miss less.
        let (lens, said) = (Arc::make_mut(&mut self.lens), error.message());
        if lens.withhold_more(conversation, said, may_be_media && speaks_of_media(said))
            || is_refusal && lens.forget_state(conversation, &self.backend.origin)
            || lens.withhold_more(conversation, said, may_be_media)
        {
            return true;
        }
        let least = self.fixed_tokens(round) + conversation.prompt_tokens();
        if !is_overflow || named.is_some_and(|window| least > window) {
            return false;
        }
        let sent = self.estimate(round, conversation);
        let size = sent.saturating_add(self.lens.lessons.surplus);
        // Where no limit is named, or our estimate was within it, the history shrinks by steps.
        let mut window = named.filter(|window| *window < size).unwrap_or(size / 3 * 2);
        Arc::make_mut(&mut self.lens).lessons.window = named.or(Some(window));
        while window > 0 && self.estimate(round, conversation) >= sent {
            self.compact(round, conversation, window, patience).await;
            window = window / 3 * 2;
        }
        self.estimate(round, conversation) < sent
    }

    /// Moves the checkpoint, if the conversation nearly fills `window`.
    async fn compact(&mut self, round: &Round, conversation: &Conversation<'_>, window: u64, patience: Duration) {
        let (turn, before) = (&round.turn, self.estimate(round, conversation));
        // From here on, sizes are by our estimate, which the model's own count may be above.
        let share_of_count = before as f64 / before.saturating_add(self.lens.lessons.surplus).max(1) as f64;
        let estimated = |tokens: u64| (tokens as f64 * share_of_count) as u64;
        let for_answer = self.params.max_tokens.map_or(window / 8, u64::from).clamp(window / 8, window / 2);
        let taken = self.fixed_tokens(round) + conversation.prompt_tokens();
        let free = estimated(window - for_answer).saturating_sub(taken);
        let Some(mut lens) = self.lens.compacted(conversation, free) else { return };

        let cut = lens.checkpoint.cut_since(&self.lens.checkpoint, conversation);
        let fate = match self.compaction {
            _ if cut.is_empty() => "long results of its tools were left out or cut".to_owned(),
            Compaction::Summarize => {
                turn.set_activity("summarising the conversation so far");
                let summary = lens.checkpoint.summary.get_or_insert_default();
                summary.begin_with(conversation.messages[0]);
                let share = Summary::share(free + conversation.prompt_tokens());
                match self.summarise(round, summary.clone(), cut, [estimated(window), share], patience).await {
                    Ok(written) => {
                        *summary = written;
                        "its oldest messages were replaced by a summary".to_owned()
                    }
                    Err(Unsummarised::Declined(why)) => format!("its oldest messages were not sent, and {why}"),
                    Err(Unsummarised::Failed(why)) => {
                        self.owes_summary = true;
                        format!("its oldest messages were not sent this time, because their summary failed: {why}")
                    }
                }
            }
            Compaction::Drop => "its oldest messages were not sent".to_owned(),
        };
        let model = &self.model;
        turn.warn(format!("the conversation is too long for the model {model:?}, so {fate}; the session keeps it all"));
        if !self.owes_summary {
            turn.remember(CHECKPOINT_MEMO, json!(lens.checkpoint.settled(round.settled())));
        }
        let after = self.fixed_tokens(round) + lens.tokens(conversation);
        lens.lessons.surplus = (lens.lessons.surplus as f64 * after as f64 / before.max(1) as f64) as u64;
        self.lens = lens.into();
    }

    /// Has the model take `messages` into `summary`, in requests that fit in `window` tokens, and within `share`.
    async fn summarise(
        &self,
        round: &Round,
        mut summary: Summary,
        messages: &[&Message],
        [window, share]: [u64; 2],
        patience: Duration,
    ) -> Result<Summary, Unsummarised> {
        let backlog = summary.backlog(Summary::transcript(messages), share);
        let mut transcript = backlog.as_str();
        let writer = self.aside(Summary::INSTRUCTIONS, (window / 5).clamp(128, 8192) as u32);
        let mut most = size::bytes((window / 4 * 3).saturating_sub(share + 128)).max(MIN_PIECE_BYTES);
        while !transcript.is_empty() {
            let (piece, rest) = transcript.split_at(end_of_piece(transcript, most));
            let said = match writer.attempts(&round.aside(summary.request(piece, share)), patience).await {
                Ok(said) => said,
                Err(Failed { error, .. }) if error.is(Reason::ContextOverflow) && piece.len() > MIN_PIECE_BYTES => {
                    most = (piece.len() / 2).max(MIN_PIECE_BYTES);
                    continue;
                }
                Err(Failed { error, .. }) if error.is(Reason::ContextOverflow) || error.is(Reason::RequestRefused) => {
                    return Err(Unsummarised::Declined(format!("their summary was refused: {error}")));
                }
                Err(Failed { error, .. }) => return Err(Unsummarised::Failed(error.to_string())),
            };
            let texts =
                said.parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None });
            let text: String = texts.collect();
            match said.stop {
                StopReason::EndTurn | StopReason::MaxTokens if !text.trim().is_empty() => {
                    summary.set_text(&text, share)
                }
                StopReason::Budget => return Err(Unsummarised::Failed("the budget does not cover it".into())),
                stop => return Err(Unsummarised::Declined(format!("the model stopped with {stop} and no summary"))),
            }
            transcript = rest;
        }
        Ok(summary)
    }

    /// Takes in what a request that worked has shown, and keeps it for later turns.
    fn learn(&mut self, round: &Round, conversation: &Conversation, said: &Said) {
        let (turn, estimate) = (&round.turn, self.estimate(round, conversation));
        if let Some(withheld) = self.lens.withheld(conversation) {
            let model = &self.model;
            turn.warn(format!(
                "an earlier attachment was not sent, because the model {model:?} refuses it: {withheld}"
            ));
        }
        let noticeable = self.window().map_or(SURPLUS_TOKENS, |window| (window / SURPLUS_PART).min(SURPLUS_TOKENS));
        let lessons = &mut Arc::make_mut(&mut self.lens).lessons;
        if said.state_was_refused {
            lessons.stale = conversation.end();
        }
        if let Some(counted) = said.input_tokens {
            lessons.surplus = counted.saturating_sub(estimate);
        }
        let mut stored = lessons.clone();
        stored.stale = stored.stale.settled(round.settled());
        if stored.stale != self.stored.stale && !said.state_was_refused {
            turn.warn("the model's earlier reasoning was left out, because a request that had it was refused");
        }
        if stored.surplus.abs_diff(self.stored.surplus) <= noticeable {
            stored.surplus = self.stored.surplus;
        }
        if stored != *self.stored && !turn.session().single_turn {
            turn.remember(Self::lessons_memo(&self.backend, &self.model), json!(stored));
            self.stored = stored.into();
        }
    }
}

/// Notes that the prompt was refused, and says whether the one before it was too. The cause may then lie in the history.
async fn is_stuck(round: &Round, conversation: &Conversation<'_>) -> Result<bool> {
    if conversation.opening + 1 < conversation.messages.len() || conversation.opening != round.settled() {
        return Ok(false);
    }
    // A refused prompt leaves the conversation, so the next one takes its place.
    let place = json!(conversation.opening);
    let is_stuck = round.turn.recall(REFUSED_MEMO).await?.as_ref() == Some(&place);
    round.turn.remember(REFUSED_MEMO, place);
    Ok(is_stuck)
}

/// Where the first piece of `text` ends: within `most` bytes, and with a line if that wastes less than half.
fn end_of_piece(text: &str, most: usize) -> usize {
    let end = text.floor_char_boundary(most);
    text[..end].rfind('\n').filter(|line| end < text.len() && *line > end / 2).map_or(end, |line| line + 1)
}
