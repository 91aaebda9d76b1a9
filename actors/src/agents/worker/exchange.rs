//! One turn on one process, from getting the session ready until the worker has let go of the prompt.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Fault, Feed, Update, WorkerSpec, crashed,
    dialogue::{Dialogue, Ending},
    instance::{Open, Process},
    opening::{Context, Memo, Opening, cause_of, within},
    recap,
    receipt::Receipt,
    speech::Speech,
};
use crate::{
    Error, Reason, Reply, Result, StopReason, Turn, TurnInput, headline,
    link::{Lease, Link},
};

/// Processes that a turn may go through while its prompt has reached none of them.
const ATTEMPTS: usize = 3;
/// How long a cancelled turn waits for the worker's last words. The session gives us one second in all.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// The same when Callboard is ending. Claude Code kills its server half a second after its first signal.
const LAST_WORDS_IF_CUT_OFF: Duration = Duration::from_millis(50);
/// How long its receipt then waits for a running command to be ended.
const LAST_COMMAND: Duration = Duration::from_millis(300);
/// How much of a list of unfinished work a warning repeats.
const WORK_CHARS: usize = 300;

pub(super) struct Exchange {
    pub spec: Arc<WorkerSpec>,
    pub link: Link<Process>,
    pub instance: usize,
    pub turn: Turn,
    pub cancelled: CancellationToken,
    /// Taken when the turn has been given all that it will get.
    pub answer: Option<(oneshot::Sender<Result<Reply>>, DropGuard)>,
}

/// What became of the worker's session in a turn.
#[derive(PartialEq)]
enum Left {
    Open,
    Released,
}

impl Exchange {
    pub async fn run(mut self, mut memo: Option<Memo>) {
        if self.turn.is_sequel() {
            return self.sequel(memo).await;
        }
        // An answer that is sent back for repair may have spent the budget.
        if self.turn.is_over_budget() {
            self.turn.enforce_budgets();
            return self.report(Ok(StopReason::Budget.into()));
        }
        let mut unrestorable = None;
        for attempt in 1..=ATTEMPTS {
            let lease = match self.cancelled.run_until_cancelled(self.link.acquire()).await {
                Some(Ok(lease)) => lease,
                Some(Err(error)) => return self.report(Err(error)),
                None => return self.report(Ok(StopReason::Cancelled.into())),
            };
            let Err(fault) = self.attempt(&lease, &mut memo, &mut unrestorable).await else { return };
            let is_final = matches!(fault, Fault::Failed(_)) || attempt == ATTEMPTS;
            let error = cause_of(fault, &lease).await;
            if is_final || self.cancelled.is_cancelled() {
                return self.report(Err(error));
            }
            if attempt + 1 == ATTEMPTS && memo.is_some() {
                unrestorable.get_or_insert_with(|| "it kept crashing while restoring the session".to_owned());
            }
        }
    }

    /// Journals what the worker does unasked. Only the process that is doing it will do, so none is started.
    async fn sequel(mut self, memo: Option<Memo>) {
        if let Err(error) = self.turn.begin().await {
            return self.report(Err(error));
        }
        let lease = self.link.current().await;
        let open = lease.as_ref().and_then(|lease| lease.take(&self.turn.session().id));
        let (Some(lease), Some(mut open)) = (lease, open) else {
            let message = format!("worker {:?} went on after its turn, and stopped before it was heard", self.spec.id);
            return self.report(Err(crashed(message)));
        };
        let mut memo = memo.unwrap_or_default();
        let receipt = Receipt::begin(&self.spec, &self.turn, memo.cost.clone()).await;
        if !matches!(self.talk(&lease, &mut open, &mut memo, receipt, None).await, Ok(Left::Released)) {
            self.put_back(&lease, open).await;
        }
    }

    async fn put_back(&self, lease: &Lease<Process>, open: Open) {
        if let Some(oldest) = lease.keep(self.turn.session().id.clone(), open) {
            lease.release(&oldest.remote).await;
        }
    }

    /// Fails only if the worker has not seen the prompt, so that trying again repeats nothing.
    async fn attempt(
        &mut self,
        lease: &Lease<Process>,
        known: &mut Option<Memo>,
        unrestorable: &mut Option<String>,
    ) -> Result<(), Fault> {
        let opening = Opening { spec: &self.spec, turn: &self.turn, lease, unrestorable };
        let (mut open, mut memo, context) = opening.open(known.as_ref()).await?;
        let is_new = open.turn.is_none();
        memo.instance = self.instance;
        let result = self.converse(lease, &mut open, &mut memo, context, is_new).await;
        // A session that has had no prompt has nothing to restore, so a retry starts from what was known before.
        if !is_new {
            *known = Some(memo);
        }
        if !matches!(result, Ok(Left::Released)) {
            self.put_back(lease, open).await;
        }
        result.map(drop)
    }

    async fn converse(
        &mut self,
        lease: &Lease<Process>,
        open: &mut Open,
        memo: &mut Memo,
        context: Option<Context>,
        is_new: bool,
    ) -> Result<Left, Fault> {
        let (spec, turn) = (self.spec.clone(), self.turn.clone());
        let params = turn.params();
        let applied = within(&spec, lease, "apply its settings", lease.wire.configure(&open.remote, &params)).await?;
        applied.warnings.into_iter().for_each(|warning| turn.warn(warning));
        turn.answered_by(None, applied.model.as_deref());
        let input = recap::input(&spec.id, &turn, memo.lost.as_deref()).await.map_err(Fault::Failed)?;
        let mut receipt = match open.receipt.take().filter(|_| open.turn.as_ref() == Some(turn.id())) {
            Some(earlier) => *earlier,
            None => Receipt::begin(&spec, &turn, memo.cost.clone()).await,
        };
        receipt.context = memo.lost.as_ref().map(|_| Context::Transcript).or(context).or(receipt.context);
        if self.cancelled.is_cancelled() {
            self.report(Ok(StopReason::Cancelled.into()));
            return Ok(Left::Open);
        }

        (open.turn, memo.turn) = (Some(turn.id().clone()), Some(turn.id().clone()));
        memo.remember(&turn);
        turn.begin().await.map_err(Fault::Failed)?;
        if is_new && !turn.session().single_turn {
            // Should this process die now, the next one must know which of the worker's sessions to ask for.
            turn.commit().await.map_err(Fault::Failed)?;
        }
        if context.is_some() || memo.lost.is_some() {
            turn.set_activity("working");
        }
        self.talk(lease, open, memo, receipt, Some(input)).await
    }

    async fn talk(
        &mut self,
        lease: &Lease<Process>,
        open: &mut Open,
        memo: &mut Memo,
        mut receipt: Receipt,
        input: Option<Arc<TurnInput>>,
    ) -> Result<Left, Fault> {
        let (spec, turn, remote, feed) = (self.spec.clone(), self.turn.clone(), open.remote.clone(), open.feed.clone());
        if feed.has_trailed() {
            lease.past.trailed();
        }
        // A repair replaces the answer that it follows.
        receipt.speech = Speech::default();
        let mut dialogue = Dialogue::begin(&spec, &turn, lease, (&remote, &feed), input);
        let result = match dialogue.follow(&mut receipt, &self.cancelled).await {
            Ending::Answered(Err(Fault::Unsent)) => return Err(Fault::Unsent),
            Ending::Answered(result) => result,
            why => {
                let mut telling = pin!(lease.wire.cancel(&remote).fuse());
                // The worker hears of the cancel first, and then that its questions are withdrawn.
                let _ = futures::poll!(&mut telling);
                dialogue.questions.cancel();
                let stopping = Stopping { lease, remote: &remote, feed: &feed, dialogue, receipt, memo };
                return tokio::select! {
                    left = self.stop(why, stopping) => Ok(left),
                    never = telling.then(|()| std::future::pending()) => never,
                };
            }
        };

        dialogue.questions.cancel();
        feed.expect_more(turn.sequel());
        feed.expect_ends(receipt.left_running());
        let unasked: Vec<_> = dialogue.let_go().filter_map(|update| receipt.take_in(&turn, update)).collect();
        for asking in unasked {
            feed.send(Update::Permission(asking)).await;
        }
        let result = self.judge(lease, result, &receipt).await;
        if result.is_ok() {
            self.warn_of_work(&feed, &receipt);
        }
        self.settle(&mut receipt, memo, result.is_ok() && !turn.is_sequel()).await;
        open.receipt = turn.input().output_schema.is_some().then(|| Box::new(receipt));
        self.report(result);
        Ok(Left::Open)
    }

    /// Says what the worker has not finished, though its turn is over.
    fn warn_of_work(&self, feed: &Feed, receipt: &Receipt) {
        let work = feed.work();
        // A worker that keeps a list of its own knows better than its tool calls do.
        let titles = if work.busy.is_some() {
            work.background
        } else {
            receipt.left_running().map(|(_, title)| title.to_owned()).collect()
        };
        if titles.is_empty() {
            return;
        }
        let (id, titles) = (&self.spec.id, headline(&titles.join("; "), WORK_CHARS));
        let then = match self.turn.session().single_turn {
            true => "the task has ended without its result",
            false => "what comes of it will be a further turn of this session",
        };
        self.turn.warn(format!("worker {id:?} left work running in the background ({titles}); {then}"));
    }

    async fn judge(&self, lease: &Lease<Process>, result: Result<Reply, Fault>, receipt: &Receipt) -> Result<Reply> {
        let id = &self.spec.id;
        match result {
            Ok(reply) => {
                lease.proved();
                lease.past.answered();
                receipt.meter.conclude(&self.turn, id);
                let is_mute = !receipt.speech.has_words() && !self.turn.is_sequel();
                if is_mute && reply.stop_reason != StopReason::Cancelled {
                    self.turn.warn(format!("worker {id:?} ended its turn with no text; the receipt shows what it did"));
                }
                Ok(reply)
            }
            Err(Fault::Failed(error)) => Err(error),
            Err(Fault::Gone | Fault::Unsent) => Err(lease.ended().await.map_message(|cause| {
                let (what, stderr) = cause.split_at(cause.find('\n').unwrap_or(cause.len()));
                format!("{what}; the turn was not run again, so check what it had done and send a new prompt{stderr}")
            })),
        }
    }

    /// Ends the turn soon, and then gives the worker the rest of its grace.
    async fn stop(&mut self, why: Ending, stopping: Stopping<'_, '_>) -> Left {
        let Stopping { lease, remote, feed, mut dialogue, mut receipt, memo } = stopping;
        let (id, turn) = (self.spec.id.clone(), self.turn.clone());
        let grace = Duration::from_millis(turn.limits().cancel_grace_ms);
        let out_of_grace = sleep(grace);
        let result = match why {
            Ending::Silent(patience) => Err(self.silence(lease, feed, patience)),
            _ => Ok(StopReason::Cancelled.into()),
        };
        let last_words = dialogue.drain(|update| drop(receipt.take_in(&turn, update)));
        let patience = if turn.is_cut_off() { LAST_WORDS_IF_CUT_OFF } else { LAST_WORDS };
        let obeyed = timeout(patience.min(grace), last_words).await.is_ok();
        // Codex answers a cancel and lets its command run on. Closing the session ends that, and touches no other
        // session's. A worker that lists its background work has no such loose ends.
        let must_release = receipt.has_open_command() && feed.work().busy.is_none() && lease.wire.can_unload();
        let released = CancellationToken::new();
        let report = async {
            if must_release && obeyed && !turn.is_cut_off() {
                let _ = timeout(LAST_COMMAND, released.cancelled()).await;
            }
            self.settle(&mut receipt, memo, false).await;
            self.report(result);
        };
        let wind_up = async {
            tokio::select! {
                biased;
                () = dialogue.drain(drop) => {}
                () = out_of_grace => {
                    lease.restart(crashed(format!("worker {id:?} ignored a cancel for {grace:?} and was restarted")));
                    lease.ended().await;
                }
            }
            if must_release {
                lease.release(remote).await;
                released.cancel();
            } else if feed.has_background() {
                feed.expect_more(turn.sequel());
            }
        };
        tokio::join!(report, wind_up);
        if must_release { Left::Released } else { Left::Open }
    }

    fn silence(&self, lease: &Lease<Process>, feed: &Feed, patience: Duration) -> Error {
        let (id, background) = (&self.spec.id, feed.work().background);
        let pending = match background.is_empty() {
            true => String::new(),
            false => format!(" with work in the background ({})", headline(&background.join("; "), WORK_CHARS)),
        };
        Reason::WorkerSilent.error(lease.wire.with_stderr(&format!(
            "worker {id:?} gave no sign of life for {patience:?}{pending}, so its turn was stopped; if it needs \
             longer, raise workers.{id}.silenceTimeoutMs"
        )))
    }

    /// Gives the turn its receipt, and the journal what later turns need to know.
    async fn settle(&self, receipt: &mut Receipt, memo: &mut Memo, answered: bool) {
        let delivered = answered && memo.lost.take().is_some();
        if delivered || receipt.meter.session_cost != memo.cost {
            memo.cost.clone_from(&receipt.meter.session_cost);
            memo.remember(&self.turn);
        }
        receipt.issue(&self.turn).await;
        self.turn.enforce_budgets_above();
    }

    fn report(&mut self, result: Result<Reply>) {
        if let Some((answer, reported)) = self.answer.take() {
            drop(reported);
            let _ = answer.send(result);
        }
    }
}

struct Stopping<'a, 'd> {
    lease: &'a Lease<Process>,
    remote: &'a str,
    feed: &'a Feed,
    dialogue: Dialogue<'d>,
    receipt: Receipt,
    memo: &'a mut Memo,
}
