//! Every state change of a session, as one pure function.

mod late;
mod outbox;
mod spending;
mod steering;

use std::sync::Arc;

use super::{
    Amount, Applied, Claim, Command, LastTurn, Pause, Session, SessionState, Submission, Taker, Tally, TurnRecord,
};
use crate::{
    Decision, Entry, Error, Event, JsonObject, NodeId, Outcome, Permission, PermissionId, Reason, Result, SessionId,
    SessionInfo, StopReason, TurnId, headline,
};

/// The memo in which an agent says what its turn needs of a process. Every store format can hold a memo.
pub(crate) const NEEDS: &str = "callboard:needs";
/// The memo that holds the receipt of a turn whose process may be killed before it can write the outcome.
pub(crate) const RECEIPT: &str = "callboard:receipt";
/// The memo by which an agent says that the prompt is about to leave the process.
pub(crate) const BEGUN: &str = "callboard:begun";
/// The most text in one journal entry, so that a page of a long answer is a small read.
pub(crate) const PIECE_BYTES: usize = 32 << 10;
const TITLE_CHARS: usize = 80;
/// How many of its follow-ups a session remembers.
const MAX_FOLLOWERS: usize = 64;
/// How many nodes may die under a resumable turn that gets no further. The turn may be what kills them.
const MAX_STRIKES: u32 = 3;
/// The same for a turn that has reached no agent, which is far less likely to.
const MAX_STRIKES_UNBEGUN: u32 = 20;

/// Runs `command` for `node` on the session `id`, as it is `stored`, at the time `now`.
pub fn apply(
    id: &SessionId,
    stored: Option<Session>,
    earlier: Option<&TurnRecord>,
    command: Command,
    node: &NodeId,
    now: u64,
) -> Result<Applied> {
    let (by, command) = match command {
        Command::Signed(by, command) => (Some(by), *command),
        command => (None, command),
    };
    let created = stored.is_none();
    let (info, state) = match (stored, command.creates()) {
        (Some(Session { info, state }), _) => (info, Arc::unwrap_or_clone(state)),
        (None, Some(info)) => (info.clone(), first_state(info, now)),
        (None, None) => return Err(Error::session_not_found(id)),
    };
    let (entries, finished, tallies, most_turns) = Default::default();
    let mut ledger = Ledger { info, state, changed: created, entries, finished, tallies, most_turns, node, now, by };
    match command {
        Command::Create(_) => {}
        Command::Submit(submission) => ledger.submit(submission, earlier)?,
        Command::Claim => ledger.claim(),
        Command::Adopt(turn, taker) => ledger.adopt(&turn, taker),
        Command::Suspend(claim, pause) => ledger.claimed(&claim).map(drop).map(|()| ledger.pause(pause))?,
        Command::Abandon(claim) => {
            ledger.claimed(&claim).map(drop).map(|()| ledger.lose("its session had to be restarted"))?
        }
        Command::Append { claim, written, events, outcome } => {
            ledger.append(&claim, written, events, outcome.map(|boxed| *boxed))?
        }
        Command::Cancel(turn) => ledger.cancel(turn.as_ref()),
        Command::Withdraw(turn, error) => ledger.withdraw(&turn, error),
        Command::Decide(permission, decision) => ledger.decide(permission, decision)?,
        Command::Expire => ledger.expire(),
        Command::Conclude(unsaved) => ledger.conclude(&unsaved, earlier),
        Command::Close(reason) => ledger.close(reason),
        Command::Retire(version) => ledger.retire(version),
        Command::Signed(..) => return Err(Error::internal("a command was signed twice")),
        Command::Release(dead) => ledger.release(&dead),
        Command::Label(label, on) => ledger.label(label, on),
        Command::Bequeath { heir, with_copy } => ledger.bequeath(heir, with_copy)?,
        Command::Post(seen, posting) => ledger.post(&seen, posting),
    }
    let Ledger { info, mut state, changed, entries, finished, tallies, most_turns, .. } = ledger;
    state.version += u64::from(changed);
    // Stores and actors keep it for as long as the session is open.
    state.open.shrink_to_fit();
    let session = Session { info, state: Arc::new(state) };
    Ok(Applied { session, created, changed, entries, finished, tallies, most_turns })
}

fn first_state(info: &SessionInfo, now: u64) -> SessionState {
    let mut state = SessionState { last_activity_at: now, requires: info.requires(), ..SessionState::default() };
    if let Some(source) = &info.source {
        (state.machine, state.labels) = (source.machine.clone(), source.labels.clone());
    }
    state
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
        Err(Error::key_reused("prompt"))
    }
}

/// A command under way: the session, and the parts of its [`Applied`] so far.
struct Ledger<'a> {
    info: Arc<SessionInfo>,
    state: SessionState,
    changed: bool,
    entries: Vec<Entry>,
    finished: Vec<Arc<TurnRecord>>,
    tallies: Vec<Tally>,
    most_turns: Option<u32>,
    node: &'a NodeId,
    now: u64,
    /// Who asked for the command, if it is signed.
    by: Option<String>,
}

impl Ledger<'_> {
    fn refuse(&self, error: Error) -> Result<()> {
        Err(error.at(&self.info.id, None))
    }

    /// Journals `event`, for the turn at `index` of the inbox if there is one.
    fn log(&mut self, index: Option<usize>, event: Event) {
        let state = &mut self.state;
        state.seq += 1;
        state.last_activity_at = state.last_activity_at.max(self.now);
        let turn = index.map(|index| {
            let turn = &mut state.open[index];
            turn.activity = event.activity().or(turn.activity.take());
            turn.id.clone()
        });
        self.changed = true;
        self.entries.push(Entry::new(state.seq, self.now, turn, event));
    }

    fn submit(&mut self, submission: Submission, earlier: Option<&TurnRecord>) -> Result<()> {
        let Self { info, state, .. } = &*self;
        if let Some(first) = earlier.or(state.turn(&submission.id)) {
            return first.check_repeat(submission.fingerprint.as_deref()).or_else(|error| self.refuse(error));
        }
        if submission.steers.is_some() {
            return self.steer(submission);
        }
        if state.closed || (info.single_turn && state.latest.is_some()) {
            return self.refuse(Error::session_closed(&info.id));
        }
        let index = state.open.len();
        if index > submission.max_queued {
            return self.refuse(Error::queue_full(&info.id, submission.max_queued));
        }
        // A sequel's work is under way already.
        let needs_place = !submission.lodges && !submission.input.sequel;
        self.most_turns = submission.input.quota.max_concurrent.filter(|_| needs_place);
        let turn = self.record_of(&submission);
        let state = &mut self.state;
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

    /// The turn that `submission` begins, if its prompt is the next entry of the journal.
    fn record_of(&self, submission: &Submission) -> TurnRecord {
        TurnRecord {
            id: submission.id.clone(),
            accepted_seq: self.state.seq + 1,
            accepted_at: self.now,
            text_len: 0,
            timeout_ms: submission.timeout_ms,
            fingerprint: submission.fingerprint.clone(),
            requires: submission.input.requires(),
            profile: submission.profile.clone(),
            needs: None,
            holder: None,
            resumable: submission.resumable,
            unbegun: false,
            parked: false,
            resumed: 0,
            strikes: 0,
            spent: None,
            tallied: None,
            lodges: submission.lodges,
            by: submission.input.by.clone().filter(|by| by != self.info.owner()),
            epoch: None,
            written: 0,
            notify: submission.notify.clone(),
            steers: submission.steers.clone(),
            steering: Vec::new(),
            cancel: false,
            cancelled_by: None,
            activity: Some("queued".into()),
            permission: None,
            decision: None,
            decided: None,
            outcome: None,
            newer: JsonObject::new(),
        }
    }

    fn claim(&mut self) {
        let state = &mut self.state;
        let Some(turn) = state.open.first_mut().filter(|turn| turn.epoch.is_none() && !turn.parked) else { return };
        if turn.holder.as_ref() != Some(self.node) {
            return;
        }
        turn.epoch = Some(state.seq + 1);
        // The runner has these now. They can be large, and every write of a running turn rewrites its record.
        turn.spent.iter_mut().for_each(|so_far| so_far.extra.clear());
        self.log(Some(0), Event::Started);
    }

    fn adopt(&mut self, id: &TurnId, taker: Taker) {
        let state = &mut self.state;
        let Some(turn) = state.open.iter_mut().find(|turn| turn.id == *id && turn.holder.is_none()) else { return };
        if taker.machine.is_none_or(|ours| *state.machine.get_or_insert_with(|| ours.clone()) == ours) {
            (turn.holder, turn.profile) = (taker.node.or_else(|| Some(self.node.clone())), taker.profile);
            turn.unbegun = taker.says_when_it_begins;
            self.changed = true;
        }
    }

    fn claimed(&self, claim: &Claim) -> Result<&TurnRecord> {
        let Self { info, state, .. } = self;
        state.open.first().filter(|turn| turn.id == claim.turn && turn.epoch == Some(claim.epoch)).ok_or_else(|| {
            let message = format!("turn {} is no longer this process's to write", claim.turn);
            Reason::ClaimLost.error(message).at(&info.id, None)
        })
    }

    fn append(&mut self, claim: &Claim, written: u64, events: Vec<Event>, outcome: Option<Outcome>) -> Result<()> {
        let turn = self.claimed(claim)?;
        let stored = usize::try_from(turn.written.saturating_sub(written)).unwrap_or(usize::MAX);
        for event in events.into_iter().skip(stored) {
            self.changed = true;
            let turn = &mut self.state.open[0];
            turn.written += 1;
            match &event {
                Event::Text { offset, text } => turn.text_len = offset + text.len() as u64,
                Event::Usage { usage, cost_usd, model, delegated } => {
                    let so_far = turn.spent.get_or_insert_default();
                    so_far.spend(*usage, *cost_usd);
                    if !delegated {
                        so_far.model = model.clone().or(so_far.model.take());
                        self.charge(model.as_deref(), Amount::of(*usage, *cost_usd));
                    }
                }
                Event::ToolResult(_) => turn.strikes = 0,
                Event::Memo { key, value } if key == NEEDS => turn.needs = Some(Arc::new(value.clone())),
                Event::Memo { key, .. } if key == BEGUN => {
                    turn.unbegun = false;
                    continue;
                }
                Event::Memo { key, value } if key == RECEIPT => {
                    turn.spent.get_or_insert_default().receipt = Some(value.clone());
                    continue;
                }
                Event::Steered { by, .. } => {
                    let by = by.clone();
                    self.log(Some(0), event);
                    self.absorb(&by);
                    continue;
                }
                // The runner asked before it heard of the cancel, and will not wait for the answer.
                Event::PermissionAsked(_) if turn.cancel => continue,
                // A resumed turn asks its gate again, which may be open still or have been answered meanwhile.
                Event::PermissionAsked(Permission { permission_id, .. }) if turn.knows(permission_id) => continue,
                Event::PermissionAsked(permission) => {
                    turn.permission = Some(Box::new(permission.clone()));
                    self.owe_question();
                }
                // The runner's own denial at the deadline loses to a caller's answer that came first.
                Event::PermissionDecided { permission_id, allow, withdrawn, .. } => {
                    self.settle(permission_id, Decision { withdrawn: *withdrawn, ..(*allow).into() });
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
        self.leave_steering(index, &mut outcome);
        let turn = &mut self.state.open[index];
        let canceller = outcome.cancelled_by.take().or(turn.cancelled_by.take());
        outcome.cancelled_by = canceller.filter(|_| outcome.stop_reason == StopReason::Cancelled);
        turn.tallied.take_if(|_| outcome.failure.is_none());
        // One that has an outcome is being ended a second time, by an answer that was saved late.
        if turn.outcome.is_none() && (turn.epoch.is_some() || turn.resumed > 0) {
            self.tally(outcome.model.as_deref(), Amount { turns: 1, ..Amount::default() });
        }
        let Self { info, state, .. } = self;
        let (turn, single_turn) = (&state.open[index], info.single_turn);
        outcome.failure = outcome.failure.map(|error| error.at(&info.id, Some(&turn.id)));
        // A prompt that was only meant for the running turn is no job of its own.
        if turn.steers.is_none() {
            if turn.epoch.is_some() || outcome.failure.is_some() {
                state.failed = outcome.failure.is_some();
            }
            state.last = Some(LastTurn::from(&outcome));
            state.cost_usd = state.cost_usd.into_iter().chain(outcome.cost_usd).reduce(|sum, more| sum + more);
            self.owe_ending(index, &outcome);
        }
        let outcome = Arc::new(outcome);
        self.log(Some(index), Event::Finished(outcome.clone()));
        let turn = self.state.open.remove(index);
        let (holder, profile, needs, notify, activity, permission, decision, decided, spent) = Default::default();
        self.finished.push(Arc::new(TurnRecord {
            outcome: Some(outcome),
            holder,
            profile,
            needs,
            notify,
            activity,
            permission,
            decision,
            decided,
            spent,
            parked: false,
            unbegun: false,
            ..turn
        }));
        if single_turn && self.state.open.is_empty() {
            self.close(None);
        }
    }

    fn cancel(&mut self, only: Option<&TurnId>) {
        let mut index = 0;
        while let Some(turn) = self.state.open.get_mut(index) {
            let chosen = only.is_none_or(|id| *id == turn.id);
            if chosen && !turn.cancel {
                turn.cancelled_by.clone_from(&self.by);
            }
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
        if let Some(index) = self.state.open.iter().position(|turn| turn.id == *id && turn.epoch.is_none()) {
            self.give_up(index, Err(error));
        }
    }

    fn settle(&mut self, id: &PermissionId, decision: Decision) -> bool {
        let Some(turn) = self.state.open.first_mut() else { return false };
        if turn.permission.take_if(|pending| pending.permission_id == *id).is_none() {
            return false;
        }
        (turn.decision, turn.parked) = (Some((id.clone(), decision.allow)), false);
        turn.decided = Some(Box::new(decision.clone()));
        self.log(Some(0), Event::decided(id.clone(), decision));
        true
    }

    fn decide(&mut self, id: PermissionId, decision: Decision) -> Result<()> {
        let repeat = self.state.open.first().is_some_and(|turn| turn.decision == Some((id.clone(), decision.allow)));
        if repeat || self.settle(&id, decision) {
            return Ok(());
        }
        self.refuse(Error::permission_not_found(&id))
    }

    fn close(&mut self, reason: Option<String>) {
        if std::mem::replace(&mut self.state.closed, true) {
            return;
        }
        self.cancel(None);
        self.log(None, Event::Closed { reason, by: self.by.clone() });
    }

    fn retire(&mut self, version: u64) {
        if self.state.version == version && self.state.open.is_empty() {
            self.close(Some("pruned".to_owned()));
        }
    }

    fn label(&mut self, label: &str, on: bool) {
        let labels = &mut self.state.labels;
        if labels.iter().any(|known| known == label) != on {
            labels.retain(|known| known != label);
            labels.extend(on.then(|| label.to_owned()));
            self.changed = true;
        }
    }

    fn bequeath(&mut self, heir: SessionId, with_copy: bool) -> Result<()> {
        let Self { info, state, .. } = &*self;
        match &state.heir {
            Some(first) if *first == heir => return Ok(()),
            Some(first) if with_copy => return Err(Error::passed_on(&info.id, first)),
            _ if state.open.is_empty() => {}
            _ => {
                let remedy = "wait for it with sessions_wait, steer it, or cancel it";
                return self
                    .refuse(Reason::SessionBusy.error(format!("session {} is still working; {remedy}", info.id)));
            }
        }
        self.log(None, Event::FollowedUp { session_id: heir.clone() });
        let followers = &mut self.state.followers;
        followers.drain(..followers.len().saturating_sub(MAX_FOLLOWERS - 1));
        followers.push(heir.clone());
        if with_copy {
            self.close(Some(format!("its workspace has passed to session {heir}")));
            (self.state.heir, self.state.labels) = (Some(heir), Vec::new());
        }
        Ok(())
    }

    fn release(&mut self, dead: &NodeId) {
        let mut interrupted = false;
        for turn in &mut self.state.open {
            if turn.holder.take_if(|holder| holder == dead).is_some() {
                self.changed = true;
                interrupted |= turn.epoch.is_some();
            }
        }
        if interrupted {
            self.lose("the Callboard process that ran it ended");
        }
    }

    /// The running turn has lost its runner, for this `cause`.
    fn lose(&mut self, cause: &str) {
        let turn = &mut self.state.open[0];
        turn.strikes += u32::from(turn.permission.is_none());
        let cause = match turn {
            TurnRecord { unbegun: true, strikes: ..MAX_STRIKES_UNBEGUN, .. } => return self.pause(Pause::Unbegun),
            TurnRecord { resumable: false, .. } => cause,
            TurnRecord { strikes: MAX_STRIKES.., .. } => "every process that took it up ended before it got further",
            _ => {
                (turn.holder, turn.resumed) = (None, turn.resumed + 1);
                return self.requeue();
            }
        };
        self.give_up(0, Err(Error::interrupted(cause)));
    }

    fn pause(&mut self, pause: Pause) {
        let turn = &mut self.state.open[0];
        match pause {
            Pause::Unbegun => turn.holder = None,
            Pause::Leaving(so_far) => (turn.holder, turn.spent, turn.resumed) = (None, Some(so_far), turn.resumed + 1),
            // It stays with its holder, which has the config and the folder that it began with. A decision may have
            // overtaken this command, and then the turn is only queued.
            Pause::Parked(so_far) => {
                turn.parked = turn.permission.as_ref().is_some_and(|question| question.gate);
                (turn.spent, turn.resumed) = (Some(so_far), turn.resumed + 1);
            }
        }
        self.requeue();
    }

    fn requeue(&mut self) {
        let turn = &mut self.state.open[0];
        if turn.cancel {
            return self.give_up(0, Ok(StopReason::Cancelled));
        }
        (turn.epoch, turn.written, turn.tallied) = (None, 0, None);
        turn.permission.take_if(|question| !question.gate);
        // What a parked turn waits for is still the decision.
        let activity = turn.activity.clone().filter(|_| turn.parked);
        self.log(Some(0), Event::Suspended);
        let turn = &mut self.state.open[0];
        turn.activity = activity.or(turn.activity.take());
    }

    /// Ends a turn that has no runner to do it.
    fn give_up(&mut self, index: usize, ending: Result<StopReason>) {
        let so_far = self.state.open[index].spent.take().unwrap_or_default();
        self.finish(index, so_far.ending(ending));
    }
}
