//! One turn on one process, from getting the session ready until the worker has let go of the prompt.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Asking, Fault, Update, WorkerSpec, crashed,
    instance::{Open, Process},
    opening::{Context, Memo, Opening, cause_of, within},
    recap,
    receipt::{Action, Receipt},
};
use crate::{
    PermissionRequest, Reason, Reply, Result, StopReason, Turn,
    link::{Lease, Link},
};

/// Processes that a turn may go through while its prompt has reached none of them.
const ATTEMPTS: usize = 3;
/// Updates on their way to the turn. Past it, reading from the worker pauses.
const UPDATE_BACKLOG: usize = 64;
/// How long a cancelled turn waits for the worker's last words. The session gives us one second in all.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub(super) struct Exchange {
    pub spec: Arc<WorkerSpec>,
    pub link: Link<Process>,
    pub instance: usize,
    pub turn: Turn,
    pub cancelled: CancellationToken,
    /// Taken when the turn has been given all that it will get.
    pub answer: Option<(oneshot::Sender<Result<Reply>>, DropGuard)>,
}

type Prompting<'a> = futures::future::Fuse<BoxFuture<'a, Result<Reply, Fault>>>;
type Questions = FuturesUnordered<BoxFuture<'static, (usize, Asking, bool)>>;

/// How the wait for a worker's answer ended.
enum Ending {
    Answered(Result<Reply, Fault>),
    Cancelled,
    Silent(Duration),
}

impl Exchange {
    pub async fn run(mut self, mut memo: Option<Memo>) {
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
        if let Some(oldest) = lease.keep(self.turn.session().id.clone(), open) {
            lease.release(&oldest.remote).await;
        }
        result
    }

    async fn converse(
        &mut self,
        lease: &Lease<Process>,
        open: &mut Open,
        memo: &mut Memo,
        context: Option<Context>,
        is_new: bool,
    ) -> Result<(), Fault> {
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
            return Ok(());
        }

        (open.turn, memo.turn) = (Some(turn.id().clone()), Some(turn.id().clone()));
        memo.remember(&turn);
        if is_new && !turn.session().single_turn {
            // Should this process die now, the next one must know which of the worker's sessions to ask for.
            turn.commit().await.map_err(Fault::Failed)?;
        }
        if context.is_some() || memo.lost.is_some() {
            turn.set_activity("working");
        }
        let (sender, mut updates) = mpsc::channel(UPDATE_BACKLOG);
        let remote = open.remote.clone();
        let mut prompting = lease.wire.prompt(&remote, &input, sender).fuse();
        let mut questions = Questions::new();
        let result = match self.follow(lease, &mut prompting, &mut updates, &mut questions, &mut receipt).await {
            Ending::Answered(Err(Fault::Unsent)) => return Err(Fault::Unsent),
            Ending::Answered(result) => result,
            stop => {
                let mut telling = pin!(lease.wire.cancel(&remote).fuse());
                // The worker hears of the cancel first, and then that its questions are withdrawn.
                let _ = futures::poll!(&mut telling);
                questions.clear();
                let stopping = Stopping { lease, prompting, updates, receipt, memo };
                tokio::select! {
                    () = self.stop(stop, stopping) => {}
                    () = telling.then(|()| std::future::pending()) => {}
                }
                return Ok(());
            }
        };

        questions.clear();
        while let Ok(update) = updates.try_recv() {
            receipt.take_in(&turn, update);
        }
        let result = self.judge(lease, result, &receipt).await;
        self.settle(&mut receipt, memo, result.is_ok()).await;
        open.receipt = input.output_schema.is_some().then(|| Box::new(receipt));
        self.report(result);
        Ok(())
    }

    /// Passes on what the worker does until there is a reason to stop waiting.
    async fn follow(
        &self,
        lease: &Lease<Process>,
        mut prompting: &mut Prompting<'_>,
        updates: &mut mpsc::Receiver<Update>,
        questions: &mut Questions,
        receipt: &mut Receipt,
    ) -> Ending {
        let mut ended = pin!(lease.ended());
        let patience = self.spec.silence_timeout.unwrap_or(Duration::MAX);
        loop {
            tokio::select! {
                biased;
                result = &mut prompting => return Ending::Answered(result),
                () = self.cancelled.cancelled() => return Ending::Cancelled,
                _ = &mut ended => return Ending::Answered(Err(Fault::Gone)),
                Some((entry, asking, allow)) = questions.next() => self.decided(receipt, entry, asking, allow),
                Some(update) = updates.recv() => if let Some(asking) = receipt.take_in(&self.turn, update) {
                    self.ask(asking, questions, receipt);
                },
                // A worker that waits for a decision is not silent, but patient.
                () = sleep(patience), if questions.is_empty() => return Ending::Silent(patience),
            }
        }
    }

    fn ask(&self, mut asking: Asking, questions: &mut Questions, receipt: &mut Receipt) {
        let (entry, Action { title, kind, input }) = receipt.asked(&self.turn, std::mem::take(&mut asking.call));
        if let Some(allow) = self.spec.permissions.decide(matches!(kind.as_str(), "read" | "search" | "think")) {
            return self.decided(receipt, entry, asking, allow);
        }
        let (turn, request) = (self.turn.clone(), PermissionRequest::new(title, kind).with_detail(input));
        questions.push(Box::pin(async move { (entry, asking, turn.ask(request).await.unwrap_or(false)) }));
    }

    fn decided(&self, receipt: &mut Receipt, entry: usize, asking: Asking, allow: bool) {
        if allow {
            receipt.granted(entry);
        }
        if allow && asking.lasting && self.spec.permissions.decide(false) != Some(true) {
            let id = &self.spec.id;
            self.turn
                .warn(format!("worker {id:?} offered no way to allow an action only once, so it may not ask again"));
        }
        let _ = asking.reply.send(allow);
    }

    async fn judge(&self, lease: &Lease<Process>, result: Result<Reply, Fault>, receipt: &Receipt) -> Result<Reply> {
        let id = &self.spec.id;
        match result {
            Ok(reply) => {
                lease.proved();
                if !receipt.spoke && reply.text.trim().is_empty() && reply.stop_reason != StopReason::Cancelled {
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
    async fn stop(&mut self, why: Ending, stopping: Stopping<'_, '_>) {
        let Stopping { lease, mut prompting, mut updates, mut receipt, memo } = stopping;
        let (id, turn) = (self.spec.id.clone(), self.turn.clone());
        let grace = Duration::from_millis(turn.limits().cancel_grace_ms);
        let mut out_of_grace = pin!(sleep(grace));
        let last_words = drain(lease, &mut prompting, &mut updates, |update| drop(receipt.take_in(&turn, update)));
        let reply = timeout(LAST_WORDS.min(grace), last_words).await;
        reply.iter().flatten().for_each(|reply| turn.write(&reply.text));
        let result = match why {
            Ending::Silent(patience) => {
                let message = format!(
                    "worker {id:?} gave no sign of life for {patience:?}, so its turn was stopped; if it needs longer, \
                     raise workers.{id}.silenceTimeoutMs"
                );
                Err(Reason::WorkerSilent.error(lease.wire.with_stderr(&message)))
            }
            _ => Ok(StopReason::Cancelled.into()),
        };
        let report = async {
            self.settle(&mut receipt, memo, false).await;
            self.report(result);
        };
        let enforce = async {
            tokio::select! {
                biased;
                _ = drain(lease, &mut prompting, &mut updates, drop) => {}
                () = &mut out_of_grace => {
                    lease.restart(crashed(format!("worker {id:?} ignored a cancel for {grace:?} and was restarted")));
                    lease.ended().await;
                }
            }
        };
        if reply.is_ok() { report.await } else { tokio::join!(report, enforce).0 }
    }

    /// Gives the turn its receipt, and the journal what later turns need to know.
    async fn settle(&self, receipt: &mut Receipt, memo: &mut Memo, answered: bool) {
        let delivered = answered && memo.lost.take().is_some();
        if delivered || receipt.session_cost != memo.cost {
            memo.cost.clone_from(&receipt.session_cost);
            memo.remember(&self.turn);
        }
        receipt.issue(&self.turn).await;
    }

    fn report(&mut self, result: Result<Reply>) {
        if let Some((answer, reported)) = self.answer.take() {
            drop(reported);
            let _ = answer.send(result);
        }
    }
}

struct Stopping<'a, 'p> {
    lease: &'a Lease<Process>,
    prompting: Prompting<'p>,
    updates: mpsc::Receiver<Update>,
    receipt: Receipt,
    memo: &'a mut Memo,
}

/// Waits until the worker has answered the prompt or is gone.
async fn drain(
    lease: &Lease<Process>,
    mut prompting: &mut Prompting<'_>,
    updates: &mut mpsc::Receiver<Update>,
    mut take_in: impl FnMut(Update),
) -> Option<Reply> {
    let mut ended = pin!(lease.ended());
    let reply = loop {
        tokio::select! {
            biased;
            result = &mut prompting => break result.ok(),
            _ = &mut ended => break None,
            Some(update) = updates.recv() => take_in(update),
        }
    };
    while let Ok(update) = updates.try_recv() {
        take_in(update);
    }
    reply
}
