//! Following a worker through a turn: its updates and questions, its answer, and what it still does after that.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Fuse, FusedFuture},
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    Fault, Feed, Update, WorkerSpec,
    feed::TRAILING,
    instance::Process,
    questions::Questions,
    receipt::Receipt,
    stay::{Signs, Stay},
    steering::Helm,
};
use crate::{Reply, StopReason, Turn, TurnInput, link::Lease};

/// Prompts in one turn that only carry a denial's reason. A caller that denies by script could go on for ever.
const MAX_FOLLOW_UPS: usize = 16;
/// Workers report what they spent just before they answer. One that is over its budget and starts nothing new has
/// this long to show that it had finished.
const BUDGET_GRACE: Duration = Duration::from_millis(500);

/// How the wait for a worker ended.
pub(super) enum Ending {
    Answered(Result<Reply, Fault>),
    Cancelled,
    Silent(Duration),
}

pub(super) struct Dialogue<'a> {
    spec: &'a WorkerSpec,
    turn: &'a Turn,
    lease: &'a Lease<Process>,
    remote: &'a str,
    feed: &'a Feed,
    pub questions: Questions<'a>,
    helm: Helm<'a>,
    /// The cancel that makes room for a steering prompt, until it has been sent.
    interrupting: Fuse<BoxFuture<'a, ()>>,
    /// What came before this turn listened.
    kept: Vec<Update>,
    updates: mpsc::Receiver<Update>,
    prompting: Fuse<BoxFuture<'a, Result<Reply, Fault>>>,
    /// The answer to the latest prompt, once there is one.
    reply: Option<Reply>,
    follow_ups: usize,
    had_background: bool,
    /// When the worker last said or did anything that a reader would see.
    last_news: Instant,
    over_budget: Option<Instant>,
}

impl<'a> Dialogue<'a> {
    /// Sends `input`. A sequel has none, and starts as if its prompt had been answered.
    pub fn begin(
        spec: &'a WorkerSpec,
        turn: &'a Turn,
        lease: &'a Lease<Process>,
        (remote, feed): (&'a str, &'a Feed),
        input: Option<Arc<TurnInput>>,
    ) -> Self {
        let (kept, updates) = feed.listen(input.is_none());
        let mut dialogue = Self {
            spec,
            turn,
            lease,
            remote,
            feed,
            questions: Questions::new(spec, turn, &*lease.wire, remote),
            helm: Helm::new(turn, &*lease.wire, remote),
            interrupting: Fuse::terminated(),
            kept,
            updates,
            prompting: Fuse::terminated(),
            reply: Some(StopReason::EndTurn.into()),
            follow_ups: 0,
            had_background: false,
            last_news: Instant::now(),
            over_budget: None,
        };
        input.into_iter().for_each(|input| dialogue.prompt(input));
        dialogue
    }

    fn prompt(&mut self, input: Arc<TurnInput>) {
        let Self { lease, remote, feed, .. } = *self;
        self.prompting = async move { lease.wire.prompt(remote, &input, feed).await }.boxed().fuse();
        self.reply = None;
    }

    /// Passes on what the worker does until there is a reason to stop waiting.
    pub async fn follow(&mut self, receipt: &mut Receipt, cancelled: &CancellationToken) -> Ending {
        let mut ended = pin!(self.lease.ended());
        let silence = self.spec.silence_timeout.unwrap_or(Duration::MAX);
        std::mem::take(&mut self.kept).into_iter().for_each(|update| self.take_in(update, receipt));
        loop {
            self.tell_steering(receipt);
            self.tell_reasons(receipt);
            let quiet = match self.stay(receipt) {
                Stay::Quiet(quiet) => Some(quiet.saturating_sub(self.last_news.elapsed())),
                Stay::UntilDone => None,
            };
            // A worker that waits for a decision is not silent, but patient.
            let is_waiting = !self.questions.is_empty() || self.helm.is_busy() || !self.interrupting.is_terminated();
            if quiet == Some(Duration::ZERO) && !is_waiting && self.updates.is_empty() {
                return self.answered();
            }
            let budget_ends = self.over_budget.filter(|_| quiet.is_none());
            tokio::select! {
                biased;
                result = &mut self.prompting => match result {
                    Ok(reply) => self.replied(reply, receipt),
                    // Some workers answer a cancel with an error.
                    Err(Fault::Failed(_)) if self.helm.has_cancelled() => self.replied(StopReason::Cancelled.into(), receipt),
                    // The first prompt was read, so the turn must not be tried again.
                    Err(Fault::Unsent) if self.follow_ups > 0 => return Ending::Answered(Err(Fault::Gone)),
                    Err(fault) => return Ending::Answered(Err(fault)),
                },
                () = cancelled.cancelled() => return Ending::Cancelled,
                _ = &mut ended => return if quiet.is_some() { self.answered() } else { Ending::Answered(Err(Fault::Gone)) },
                () = async { sleep_until(budget_ends.unwrap_or_else(Instant::now)).await }, if budget_ends.is_some() => {
                    self.turn.enforce_budgets();
                    return Ending::Cancelled;
                }
                () = &mut self.interrupting => {}
                must_cancel = self.helm.advance(self.reply.is_none()), if self.over_budget.is_none() => {
                    self.last_news = Instant::now();
                    if must_cancel {
                        self.interrupt();
                    }
                }
                () = self.questions.advance(receipt) => self.last_news = Instant::now(),
                Some(update) = self.updates.recv() => {
                    if self.over_budget.is_some() && receipt.is_new_action(&update) {
                        self.turn.enforce_budgets();
                        return Ending::Cancelled;
                    }
                    if quiet.is_some() && !self.turn.is_sequel() && self.is_trailing(&update) {
                        self.lease.past.trailed();
                    }
                    self.take_in(update, receipt);
                }
                () = sleep(quiet.unwrap_or(silence)), if !is_waiting => if quiet.is_none() {
                    return Ending::Silent(silence);
                },
            }
        }
    }

    fn is_trailing(&self, update: &Update) -> bool {
        matches!(update, Update::Text { .. }) && self.feed.work().busy.is_none() && self.last_news.elapsed() < TRAILING
    }

    fn answered(&mut self) -> Ending {
        Ending::Answered(self.reply.take().ok_or(Fault::Gone))
    }

    fn take_in(&mut self, update: Update, receipt: &mut Receipt) {
        self.had_background |= matches!(&update, Update::Background(tasks) if !tasks.is_empty());
        if !matches!(update, Update::Alive | Update::Spent { .. } | Update::Warning(_)) {
            self.last_news = Instant::now();
        }
        if let Some(asking) = receipt.take_in(self.turn, update) {
            self.questions.ask(asking, receipt);
        }
        if self.over_budget.is_none() && self.turn.is_over_budget() {
            self.over_budget = Some(Instant::now() + BUDGET_GRACE);
        }
    }

    fn replied(&mut self, mut reply: Reply, receipt: &mut Receipt) {
        if !self.feed.has_background() {
            self.questions.cancel();
        }
        // What is already here came before the answer, and is not taken for trailing.
        for _ in 0..self.updates.len() {
            if let Ok(update) = self.updates.try_recv() {
                self.take_in(update, receipt);
            }
        }
        receipt.take_in(self.turn, Update::Text { text: std::mem::take(&mut reply.text), message: None });
        let background = self.feed.work().background;
        if !background.is_empty() && self.turn.session().single_turn {
            self.turn.set_activity(format!("waiting for background work: {}", background.join("; ")));
        }
        (self.reply, self.last_news) = (Some(reply), Instant::now());
    }

    /// Asks the worker to give up its prompt, so that it can be sent another.
    fn interrupt(&mut self) {
        self.interrupting = self.lease.wire.cancel(self.remote).fuse();
        // The worker hears of the cancel first, and then that its questions are withdrawn.
        (&mut self.interrupting).now_or_never();
        self.questions.cancel();
    }

    /// Sends a steering prompt that the worker could not take in mid-turn, once it has answered the last.
    fn tell_steering(&mut self, receipt: &mut Receipt) {
        let is_free = self.reply.is_some() && self.interrupting.is_terminated();
        if let Some(steering) = is_free.then(|| self.helm.next_prompt()).flatten() {
            self.follow_ups += 1;
            receipt.speech.close();
            self.prompt(steering.input);
        }
    }

    /// Sends the reasons for denials that the worker could not take in mid-turn, as one more prompt of this turn.
    fn tell_reasons(&mut self, receipt: &mut Receipt) {
        let Some(reply) = self.reply.as_ref().filter(|_| self.questions.is_empty()) else { return };
        let gave_up = reply.stop_reason == StopReason::Cancelled;
        let Some(reasons) = self.questions.take_untold(gave_up, receipt.speech.is_interrupted()) else { return };
        if self.follow_ups >= MAX_FOLLOW_UPS || self.over_budget.is_some() {
            let id = &self.spec.id;
            return self.turn.warn(format!("worker {id:?} was not told a denial's reason, since the turn had to end"));
        }
        self.follow_ups += 1;
        receipt.speech.close();
        self.prompt(Arc::new(TurnInput::new(reasons)));
    }

    fn stay(&self, receipt: &Receipt) -> Stay {
        match &self.reply {
            None => return Stay::UntilDone,
            Some(_) if !self.lease.wire.streams() => return Stay::Quiet(Duration::ZERO),
            Some(_) => {}
        }
        let (work, past) = (self.feed.work(), &self.lease.past);
        let signs = Signs {
            is_task: self.turn.session().single_turn,
            is_sequel: self.turn.is_sequel(),
            is_first: !past.has_answered(),
            is_rounded_off: receipt.speech.is_rounded_off(),
            busy: work.busy,
            has_background: !work.background.is_empty(),
            had_background: self.had_background,
            left_running: receipt.left_running().next().is_some(),
            may_trail: self.lease.wire.trails() || past.has_trailed() || receipt.speech.is_cut_short(),
        };
        signs.stay()
    }

    /// Waits until the worker has answered the prompt, if it has one, or is gone.
    pub async fn drain(&mut self, mut take_in: impl FnMut(Update)) {
        let mut ended = pin!(self.lease.ended());
        let mut text = String::new();
        while !self.prompting.is_terminated() {
            tokio::select! {
                biased;
                result = &mut self.prompting => text = result.map(|reply| reply.text).unwrap_or_default(),
                _ = &mut ended => break,
                Some(update) = self.updates.recv() => take_in(update),
            }
        }
        self.let_go().chain([Update::Text { text, message: None }]).for_each(take_in);
    }

    /// Stops listening, and gives what had already come.
    pub fn let_go(&mut self) -> impl Iterator<Item = Update> {
        self.updates.close();
        std::iter::from_fn(|| self.updates.try_recv().ok())
    }
}
