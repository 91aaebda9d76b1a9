//! A turn's requests for permission, from the policy or a person to the worker's having heard the reason.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::timeout;

use super::{Asking, Wire, WorkerSpec, receipt::Receipt};
use crate::{Decision, PermissionRequest, Turn, headline};

/// How much of a request's title is repeated to the worker or in a warning.
const TITLE_CHARS: usize = 200;

pub(super) struct Questions<'a> {
    spec: &'a WorkerSpec,
    turn: &'a Turn,
    wire: &'a dyn Wire,
    remote: &'a str,
    open: FuturesUnordered<BoxFuture<'a, (Question, Option<Decision>)>>,
    steering: FuturesUnordered<BoxFuture<'a, Grounds>>,
    reasons: Vec<Grounds>,
}

/// Why a request was denied.
struct Grounds {
    message: String,
    /// Whether the worker took it in mid-turn.
    is_taken: bool,
    /// A rule's is worth a prompt of its own only to a worker that would otherwise leave its job undone.
    is_rules: bool,
}

struct Question {
    /// Its place on the receipt.
    entry: usize,
    title: String,
    asking: Asking,
}

impl<'a> Questions<'a> {
    pub fn new(spec: &'a WorkerSpec, turn: &'a Turn, wire: &'a dyn Wire, remote: &'a str) -> Self {
        let (open, steering, reasons) = Default::default();
        Self { spec, turn, wire, remote, open, steering, reasons }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.steering.is_empty()
    }

    /// Tells the worker that the open ones will get no decision.
    pub fn cancel(&mut self) {
        self.open.clear();
    }

    pub fn ask(&mut self, mut asking: Asking, receipt: &mut Receipt) {
        let (turn, call) = (self.turn, std::mem::take(&mut asking.call));
        let (entry, action, is_whole) = receipt.asked(turn, call);
        let question = Question { entry, title: headline(&action.title, TITLE_CHARS), asking };
        let mut deciding = Box::pin(async move {
            // No pattern may allow a request of which a part was dropped. A policy of one word needs only the kind, and
            // is spared a copy of an input that may be large.
            let request = match is_whole && turn.policy().blanket(&action.kind).is_none() {
                true => action.request(),
                false => PermissionRequest::new(&action.title, &action.kind),
            };
            let title = &question.title;
            let complete = |request| async move {
                if !is_whole {
                    turn.warn(format!("{title:?} was not put to anybody, since it could not be shown whole"));
                    return None;
                }
                action.complete(request).await
            };
            let decision = question.asking.closed.run_until_cancelled(turn.judge_in_outline(request, complete)).await;
            (question, decision.map(Result::unwrap_or_default))
        });
        // A policy of one word answers at once, even if the turn is about to end.
        match deciding.as_mut().now_or_never() {
            Some(decided) => self.conclude(decided, receipt),
            None => self.open.push(deciding),
        }
    }

    fn conclude(&mut self, (question, decision): (Question, Option<Decision>), receipt: &mut Receipt) {
        if let Some(decision) = decision {
            self.answer(question, decision, receipt);
        }
    }

    /// Waits for one of them to get a step further. It loses nothing if it is dropped.
    pub async fn advance(&mut self, receipt: &mut Receipt) {
        tokio::select! {
            Some(decided) = self.open.next() => self.conclude(decided, receipt),
            Some(reason) = self.steering.next() => self.reasons.push(reason),
            else => std::future::pending().await,
        }
    }

    /// The reasons that the worker has not heard. One that gave up its turn has dropped what it took in mid-turn.
    pub fn take_untold(&mut self, gave_up: bool, fell_silent: bool) -> Option<String> {
        let is_untold = |grounds: &Grounds| gave_up || (!grounds.is_taken && (fell_silent || !grounds.is_rules));
        self.reasons.drain(..).filter(is_untold).map(|grounds| grounds.message).reduce(|all, more| all + "\n\n" + &more)
    }

    fn answer(&mut self, Question { entry, title, asking }: Question, decision: Decision, receipt: &mut Receipt) {
        let Decision { allow, reason, rule, .. } = decision;
        let is_rules = rule.is_some();
        receipt.decided(entry, allow, rule);
        if allow && asking.lasting && !self.turn.policy().allows_all() {
            let id = &self.spec.id;
            self.turn
                .warn(format!("worker {id:?} offered no way to allow an action only once, so it may not ask again"));
        }
        let _ = asking.reply.send(allow);
        let Some(reason) = reason.filter(|_| !allow) else { return };
        let (wire, remote) = (self.wire, self.remote);
        self.steering.push(Box::pin(async move {
            let message = format!("Your request {title:?} was denied, with this reason: {reason}");
            // Claude puts off a message that comes while its request is open until it has done all else.
            let steer = async {
                asking.closed.cancelled().await;
                wire.steer(remote, &message).await
            };
            let is_taken = timeout(super::steering::PATIENCE, steer).await.unwrap_or(false);
            Grounds { message, is_taken, is_rules }
        }));
    }
}
