//! A turn's requests for permission, from the policy or a person to the worker's having heard the reason.

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::timeout;

use super::{Asking, Wire, WorkerSpec, receipt::Receipt};
use crate::{Decision, Turn, headline};

/// How much of a request's title is repeated to the worker or in a warning.
const TITLE_CHARS: usize = 200;

pub(super) struct Questions<'a> {
    spec: &'a WorkerSpec,
    turn: &'a Turn,
    wire: &'a dyn Wire,
    remote: &'a str,
    open: FuturesUnordered<BoxFuture<'a, (Question, Option<Decision>)>>,
    steering: FuturesUnordered<BoxFuture<'a, (String, bool)>>,
    /// Each denial's reason, and whether the worker took it in mid-turn.
    reasons: Vec<(String, bool)>,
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
        let by_policy = self.spec.permissions.decide(action.only_reads());
        if by_policy.is_none() && !is_whole {
            turn.warn(format!("{:?} was not put to anybody, since it could not be shown whole", question.title));
        }
        if let Some(allow) = by_policy.or((!is_whole).then_some(false)) {
            turn.decided(&question.title, allow);
            return self.answer(question, allow.into(), receipt);
        }
        self.open.push(Box::pin(async move {
            let deciding = async { turn.decision(action.into_request().await?).await.ok() };
            let decision = question.asking.closed.run_until_cancelled(deciding).await;
            (question, decision.map(Option::unwrap_or_default))
        }));
    }

    /// Waits for one of them to get a step further. It loses nothing if it is dropped.
    pub async fn advance(&mut self, receipt: &mut Receipt) {
        tokio::select! {
            Some((question, decision)) = self.open.next() => match decision {
                Some(decision) => self.answer(question, decision, receipt),
                None => receipt.withdrawn(question.entry),
            },
            Some(reason) = self.steering.next() => self.reasons.push(reason),
            else => std::future::pending().await,
        }
    }

    /// The reasons that the worker has not heard. One that gave up its turn has dropped what it took in mid-turn.
    pub fn take_untold(&mut self, gave_up: bool) -> Option<String> {
        let untold = self.reasons.drain(..).filter(|(_, taken)| gave_up || !taken);
        untold.map(|(reason, _)| reason).reduce(|all, more| all + "\n\n" + &more)
    }

    fn answer(&mut self, Question { entry, title, asking }: Question, decision: Decision, receipt: &mut Receipt) {
        let Decision { allow, reason, .. } = decision;
        if allow {
            receipt.granted(entry);
        }
        if allow && asking.lasting && self.spec.permissions.decide(false) != Some(true) {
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
            let taken = timeout(super::steering::PATIENCE, steer).await.unwrap_or(false);
            (message, taken)
        }));
    }
}
