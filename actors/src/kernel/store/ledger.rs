//! Every state change of a session, as one pure function.

use std::sync::Arc;

use super::{Session, SessionState, TurnRecord};
use crate::{
    Entry, Error, Event, NodeId, Outcome, Permission, PermissionId, Reason, Result, SessionInfo, StopReason, TurnId,
    TurnInput, headline,
};

const TITLE_CHARS: usize = 80;
/// How many nodes may die under a resumable turn that gets no further. The turn may be what kills them.
const MAX_STRIKES: u32 = 3;

/// A change to one session.
#[derive(Clone, Debug)]
pub enum Command {
    /// Creates the session.
    Create(Arc<SessionInfo>),
    /// Accepts a prompt, and claims it at once if nothing is ahead of it.
    Submit(Submission),
    /// Starts the first turn of the inbox, if it is queued and this node holds it.
    Claim,
    /// Takes hold of a queued turn that nobody holds.
    Adopt(TurnId, Taker),
    /// Journals a running turn's events, and ends the turn if there is an outcome.
    Append {
        /// The right to write.
        claim: Claim,
        /// How many events the runner wrote before these.
        written: u64,
        /// What happened.
        events: Vec<Event>,
        /// How it ended.
        outcome: Option<Box<Outcome>>,
    },
    /// Puts a running, resumable turn back in the queue, for any node.
    Suspend(Claim),
    /// Ends queued turns and asks the running one to stop: the one named, or all.
    Cancel(Option<TurnId>),
    /// Fails a turn if it is still queued.
    Withdraw(TurnId, Error),
    /// Answers the question that the running turn waits on.
    Decide(PermissionId, bool),
    /// Cancels everything and takes no more prompts.
    Close(Option<String>),
    /// Interrupts or suspends the turn that a dead node was running, and frees the ones it had queued.
    Release(NodeId),
}

/// A prompt on its way into the inbox.
#[derive(Clone, Debug)]
pub struct Submission {
    /// The session to create, if it does not exist yet.
    pub create: Option<Arc<SessionInfo>>,
    /// The new turn's id.
    pub id: TurnId,
    /// The prompt.
    pub input: Arc<TurnInput>,
    /// How long the turn may take.
    pub timeout_ms: Option<u64>,
    /// Set when the id comes from an idempotency key, and so may be known already.
    pub fingerprint: Option<String>,
    /// How many turns may wait behind the first.
    pub max_queued: usize,
    /// Whether the turn is queued again when its node goes away.
    pub resumable: bool,
    /// `None` if this node lacks the agent, and leaves the turn for another to adopt.
    pub taker: Option<Taker>,
}

/// A node that is willing to run a turn.
#[derive(Clone, Debug, Default)]
pub struct Taker {
    /// Its machine, if the agent's sessions stay on the machine that first runs them.
    pub machine: Option<String>,
}

/// The right to write to a running turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The turn.
    pub turn: TurnId,
    /// The number of the turn's `Started` entry, so no two claims share one. It is checked inside every write.
    pub epoch: u64,
}

/// What a command did, and so what a backend must save.
#[derive(Clone, Debug)]
pub struct Applied {
    /// The session afterwards.
    pub session: Session,
    /// Whether the session is new.
    pub created: bool,
    /// Whether there is anything to save.
    pub changed: bool,
    /// New journal entries.
    pub entries: Vec<Entry>,
    /// Turns that ended, and left the inbox.
    pub finished: Vec<TurnRecord>,
}

impl Command {
    /// The finished turn that [`apply`] needs as `earlier`, if the store has it.
    pub fn may_repeat(&self) -> Option<&TurnId> {
        match self {
            Self::Submit(submission) if submission.fingerprint.is_some() => Some(&submission.id),
            _ => None,
        }
    }

    /// The session that this command creates when there is none.
    pub fn creates(&self) -> Option<&Arc<SessionInfo>> {
        match self {
            Self::Create(info) | Self::Submit(Submission { create: Some(info), .. }) => Some(info),
            _ => None,
        }
    }
}

/// Runs `command` for `node` on the session `id`, as it is `stored`, at the time `now`.
pub fn apply(
    id: &crate::SessionId,
    stored: Option<Session>,
    earlier: Option<&TurnRecord>,
    command: Command,
    node: &NodeId,
    now: u64,
) -> Result<Applied> {
    let created = stored.is_none();
    let fresh = |info: &Arc<SessionInfo>| Session {
        info: info.clone(),
        state: SessionState { last_activity_at: now, ..SessionState::default() },
    };
    let session = stored.or_else(|| command.creates().map(fresh)).ok_or_else(|| Error::session_not_found(id))?;
    let applied = Applied { session, created, changed: created, entries: Vec::new(), finished: Vec::new() };
    let mut ledger = Ledger { applied, node, now };
    match command {
        Command::Create(_) => {}
        Command::Submit(submission) => ledger.submit(submission, earlier)?,
        Command::Claim => ledger.claim(),
        Command::Adopt(turn, taker) => ledger.adopt(&turn, taker),
        Command::Suspend(claim) => ledger.claimed(&claim).map(drop).map(|()| ledger.suspend())?,
        Command::Append { claim, written, events, outcome } => {
            ledger.append(&claim, written, events, outcome.map(|boxed| *boxed))?
        }
        Command::Cancel(turn) => ledger.cancel(turn.as_ref()),
        Command::Withdraw(turn, error) => ledger.withdraw(&turn, error),
        Command::Decide(permission, allow) => ledger.decide(permission, allow)?,
        Command::Close(reason) => ledger.close(reason),
        Command::Release(dead) => ledger.release(&dead),
    }
    let mut applied = ledger.applied;
    applied.session.state.version += u64::from(applied.changed);
    Ok(applied)
}

impl TurnRecord {
    fn knows(&self, question: &PermissionId) -> bool {
        let (open, answered) = (self.permission.as_ref().map(|open| &open.permission_id), self.decision.as_ref());
        open == Some(question) || answered.is_some_and(|(answered, _)| answered == question)
    }

    /// Refuses to join this turn under its idempotency key with other work.
    pub(crate) fn check_repeat(&self, fingerprint: Option<&str>) -> Result<()> {
        if self.fingerprint.as_deref() == fingerprint {
            return Ok(());
        }
        Err(Error::invalid("this idempotencyKey was used with another prompt; repeat that prompt, or use a new key"))
    }
}

struct Ledger<'a> {
    applied: Applied,
    node: &'a NodeId,
    now: u64,
}

impl Ledger<'_> {
    fn state(&mut self) -> &mut SessionState {
        &mut self.applied.session.state
    }

    fn refuse(&self, error: Error) -> Result<()> {
        Err(error.at(&self.applied.session.info.id, None))
    }

    /// Journals `event`, for the turn at `index` of the inbox if there is one.
    fn log(&mut self, index: Option<usize>, event: Event) {
        let state = &mut self.applied.session.state;
        state.seq += 1;
        state.last_activity_at = state.last_activity_at.max(self.now);
        let turn = index.map(|index| {
            let turn = &mut state.open[index];
            turn.activity = event.activity().or(turn.activity.take());
            turn.id.clone()
        });
        self.applied.changed = true;
        self.applied.entries.push(Entry::new(state.seq, self.now, turn, event));
    }

    fn submit(&mut self, submission: Submission, earlier: Option<&TurnRecord>) -> Result<()> {
        let Session { info, state } = &self.applied.session;
        if let Some(first) = earlier.or(state.turn(&submission.id)) {
            return first.check_repeat(submission.fingerprint.as_deref()).or_else(|error| self.refuse(error));
        }
        if state.closed || (info.single_turn && state.latest.is_some()) {
            let message = format!("session {} takes no more prompts; start another with sessions_create", info.id);
            return self.refuse(Reason::SessionClosed.error(message));
        }
        let index = state.open.len();
        if index > submission.max_queued {
            return self.refuse(Error::overloaded(format!(
                "session {} is busy and already has {} prompts waiting (limits.maxQueuedPrompts); \
                 wait for it with sessions_status, then try again",
                info.id, submission.max_queued
            )));
        }
        let turn = TurnRecord {
            id: submission.id,
            accepted_seq: state.seq + 1,
            accepted_at: self.now,
            text_len: 0,
            timeout_ms: submission.timeout_ms,
            fingerprint: submission.fingerprint,
            holder: None,
            resumable: submission.resumable,
            resumed: 0,
            strikes: 0,
            spent: None,
            epoch: None,
            written: 0,
            cancel: false,
            activity: Some("queued".into()),
            permission: None,
            decision: None,
            outcome: None,
        };
        let state = self.state();
        if state.latest.replace(turn.id.clone()).is_none() {
            state.title = headline(&submission.input.prompt, TITLE_CHARS);
        }
        let id = turn.id.clone();
        state.open.reserve_exact(1);
        state.open.push(turn);
        self.log(Some(index), Event::Accepted(submission.input));
        if let Some(taker) = submission.taker {
            self.adopt(&id, taker);
        }
        if index == 0 {
            self.claim();
        }
        Ok(())
    }

    fn claim(&mut self) {
        let state = &mut self.applied.session.state;
        let Some(turn) = state.open.first_mut().filter(|turn| turn.epoch.is_none()) else { return };
        if turn.holder.as_ref() != Some(self.node) {
            return;
        }
        turn.epoch = Some(state.seq + 1);
        self.log(Some(0), Event::Started);
    }

    fn adopt(&mut self, id: &TurnId, taker: Taker) {
        let state = &mut self.applied.session.state;
        let Some(turn) = state.open.iter_mut().find(|turn| turn.id == *id && turn.holder.is_none()) else { return };
        if taker.machine.is_none_or(|ours| *state.machine.get_or_insert_with(|| ours.clone()) == ours) {
            turn.holder = Some(self.node.clone());
            self.applied.changed = true;
        }
    }

    fn claimed(&self, claim: &Claim) -> Result<&TurnRecord> {
        let Session { info, state } = &self.applied.session;
        state.open.first().filter(|turn| turn.id == claim.turn && turn.epoch == Some(claim.epoch)).ok_or_else(|| {
            let message = format!("turn {} is no longer this process's to write", claim.turn);
            Reason::ClaimLost.error(message).at(&info.id, None)
        })
    }

    fn append(&mut self, claim: &Claim, written: u64, events: Vec<Event>, outcome: Option<Outcome>) -> Result<()> {
        let turn = self.claimed(claim)?;
        let stored = usize::try_from(turn.written.saturating_sub(written)).unwrap_or(usize::MAX);
        for event in events.into_iter().skip(stored) {
            self.applied.changed = true;
            let turn = &mut self.state().open[0];
            turn.written += 1;
            match &event {
                Event::Text { offset, text } => turn.text_len = offset + text.len() as u64,
                Event::Usage { usage, cost_usd } => turn.spent.get_or_insert_default().spend(*usage, *cost_usd),
                Event::ToolResult(_) => turn.strikes = 0,
                // A resumed turn asks its gate again, which may be open still or have been answered meanwhile.
                Event::PermissionAsked(Permission { permission_id, .. }) if turn.knows(permission_id) => continue,
                Event::PermissionAsked(permission) => turn.permission = Some(permission.clone()),
                // The runner's own denial at the deadline loses to a caller's answer that came first.
                Event::PermissionDecided { permission_id, allow } => {
                    self.settle(permission_id, *allow);
                    continue;
                }
                _ => {}
            }
            self.log(Some(0), event);
        }
        if let Some(outcome) = outcome {
            self.finish(0, outcome);
        }
        Ok(())
    }

    fn finish(&mut self, index: usize, mut outcome: Outcome) {
        let Session { info, state } = &self.applied.session;
        let (single_turn, ran) = (info.single_turn, state.open[index].epoch.is_some());
        outcome.failure = outcome.failure.map(|error| error.at(&info.id, Some(&state.open[index].id)));
        if ran || outcome.failure.is_some() {
            self.state().failed = outcome.failure.is_some();
        }
        let outcome = Arc::new(outcome);
        self.log(Some(index), Event::Finished(outcome.clone()));
        let turn = self.state().open.remove(index);
        let (holder, activity, permission, decision, spent) = Default::default();
        self.applied.finished.push(TurnRecord {
            outcome: Some(outcome),
            holder,
            activity,
            permission,
            decision,
            spent,
            ..turn
        });
        if single_turn {
            self.close(None);
        }
    }

    fn cancel(&mut self, only: Option<&TurnId>) {
        let mut index = 0;
        while let Some(turn) = self.state().open.get_mut(index) {
            let chosen = only.is_none_or(|id| *id == turn.id);
            if chosen && turn.epoch.is_none() {
                self.give_up(index, Ok(StopReason::Cancelled));
                continue;
            }
            if chosen && !turn.cancel {
                turn.cancel = true;
                turn.permission = None;
                self.log(Some(index), Event::CancelRequested);
            }
            index += 1;
        }
    }

    fn withdraw(&mut self, id: &TurnId, error: Error) {
        if let Some(index) = self.state().open.iter().position(|turn| turn.id == *id && turn.epoch.is_none()) {
            self.give_up(index, Err(error));
        }
    }

    fn settle(&mut self, id: &PermissionId, allow: bool) -> bool {
        let Some(turn) = self.state().open.first_mut() else { return false };
        if turn.permission.take_if(|pending| pending.permission_id == *id).is_none() {
            return false;
        }
        turn.decision = Some((id.clone(), allow));
        self.log(Some(0), Event::PermissionDecided { permission_id: id.clone(), allow });
        true
    }

    fn decide(&mut self, id: PermissionId, allow: bool) -> Result<()> {
        let repeat = self.state().open.first().is_some_and(|turn| turn.decision == Some((id.clone(), allow)));
        if repeat || self.settle(&id, allow) {
            return Ok(());
        }
        let message = format!(
            "permission {:?} is not waiting for an answer: it was answered, ran out of time or never existed; \
             sessions_status shows where the turn stands",
            headline(id.as_str(), 80)
        );
        self.refuse(Reason::PermissionNotFound.error(message))
    }

    fn close(&mut self, reason: Option<String>) {
        if std::mem::replace(&mut self.state().closed, true) {
            return;
        }
        self.cancel(None);
        self.log(None, Event::Closed { reason });
    }

    fn release(&mut self, dead: &NodeId) {
        let mut interrupted = false;
        for turn in &mut self.applied.session.state.open {
            if turn.holder.take_if(|holder| holder == dead).is_some() {
                self.applied.changed = true;
                interrupted |= turn.epoch.is_some();
            }
        }
        let Some(turn) = self.state().open.first_mut().filter(|_| interrupted) else { return };
        turn.strikes += u32::from(turn.permission.is_none());
        let cause = match turn {
            TurnRecord { resumable: false, .. } => "the Callboard process that ran it ended",
            TurnRecord { strikes: MAX_STRIKES.., .. } => "every process that took it up ended before it got further",
            _ => return self.suspend(),
        };
        self.give_up(0, Err(Error::interrupted(cause)));
    }

    fn suspend(&mut self) {
        let turn = &mut self.state().open[0];
        if turn.cancel {
            return self.give_up(0, Ok(StopReason::Cancelled));
        }
        (turn.holder, turn.epoch, turn.written) = (None, None, 0);
        turn.resumed += 1;
        turn.permission.take_if(|question| !question.gate);
        self.log(Some(0), Event::Suspended);
    }

    /// Ends a turn that has no runner to do it.
    fn give_up(&mut self, index: usize, ending: Result<StopReason>) {
        let so_far = self.state().open[index].spent.take().unwrap_or_default();
        self.finish(index, so_far.ending(ending));
    }
}
