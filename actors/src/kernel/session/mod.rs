//! The session actor.
//!
//! It owns the turns of one session that this process holds, the task that runs the first of them, their timers and
//! the cached transcript. It takes calls from the router (create, submit, cancel, close, decide, sync), the reports
//! of its own tasks, and timeouts. Its store writes run one at a time as jobs, which keeps prompts in order. After
//! every message it compares the stored inbox with what it holds, and does what [`plan::next`] says.
//!
//! The store has the truth. If the actor dies, its turns are dropped, and its supervisor has a new one started. That
//! one interrupts or resumes the running turn, and takes up the queued ones.

mod accept;
mod calls;
mod hooks;
mod jobs;
mod plan;
mod supervisor;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;

pub(crate) use calls::{Call, Control, Controlled, Nudge, Opening, Request, Submitted};
use jobs::{Done, Taken};
use plan::Step;
pub(crate) use supervisor::{Revive, SessionSupervisor};

use super::{
    Agent, Turn,
    core::Core,
    memory::COPIES,
    placement::Place,
    router::{RouterMsg, Ticket},
    store::{Claim, Command, Session},
    turn::{self, Live, Seat, Transcript},
};
use crate::{
    Error, Result, SessionId, StopReason, TurnId, TurnInput, now_ms,
    supervision::{Task, catch_panic, local_message, send_after, spawn_reporting},
};

/// The wait before the actor reads the store again after a failure of its own.
const RETRY: Duration = Duration::from_millis(500);
/// How many jobs that need not wait may be finished in the handler of one message.
const JOBS_IN_PLACE: usize = 4;

/// Large parts are boxed, since an idle actor keeps room for several messages.
pub(crate) enum SessionMsg {
    /// Forget the session that ended, and serve this one.
    Serve(SessionId),
    Call(Call, Ticket),
    JobDone(Result<Box<Done>>),
    TurnEnded(TurnId, Result<Session>),
    Timeout(TurnId),
    Retry,
}
local_message!(SessionMsg);

pub(crate) struct SessionActor;

pub(crate) struct State {
    core: Arc<Core>,
    id: SessionId,
    myself: ActorRef<SessionMsg>,
    stored: Option<Session>,
    stale: bool,
    held: Vec<Held>,
    runner: Option<(TurnId, Task)>,
    job: Option<Task>,
    jobs: VecDeque<BoxFuture<'static, Done>>,
    retry: Option<Task>,
    transcript: Option<Arc<tokio::sync::Mutex<Transcript>>>,
    /// This actor saw the session open, so it is the one to call the agent's close hook.
    owes_close: bool,
    /// A queued turn with a prompt that only a newer Callboard can read.
    declined: Option<TurnId>,
    /// Kept while there is work, so that the router does not unload the actor.
    ticket: Option<Ticket>,
    on_idle: Vec<oneshot::Sender<()>>,
}

/// A turn that this process accepted or adopted.
struct Held {
    core: Arc<Core>,
    live: Arc<Live>,
    agent: Arc<dyn Agent>,
    input: Arc<TurnInput>,
    _timer: Option<Task>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.core.live.remove_if(&self.live.id, |_, live| Arc::ptr_eq(live, &self.live));
        self.live.detach();
    }
}

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for SessionActor {
    type Msg = SessionMsg;
    type State = Box<State>;
    type Arguments = (Arc<Core>, SessionId);

    async fn pre_start(
        &self,
        myself: ActorRef<SessionMsg>,
        (core, id): Self::Arguments,
    ) -> Result<Box<State>, ActorProcessingErr> {
        Ok(Box::new(State::new(core, id, myself)))
    }

    async fn handle(
        &self,
        myself: ActorRef<SessionMsg>,
        message: SessionMsg,
        state: &mut Box<State>,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            SessionMsg::Serve(id) => **state = State::new(state.core.clone(), id, myself),
            SessionMsg::Call(call, ticket) => state.call(call, ticket),
            SessionMsg::JobDone(done) => state.job_done(done.map(|done| *done)),
            SessionMsg::TurnEnded(turn, result) => state.turn_ended(&turn, result),
            SessionMsg::Timeout(turn) => state.time_out(turn),
            SessionMsg::Retry => state.retry = None,
        }
        state.advance();
        Ok(())
    }
}

impl State {
    fn new(core: Arc<Core>, id: SessionId, myself: ActorRef<SessionMsg>) -> Self {
        let (stored, stale, held, runner, job, jobs, retry, transcript, owes_close, declined, ticket, on_idle) =
            Default::default();
        Self {
            core,
            id,
            myself,
            stored,
            stale,
            held,
            runner,
            job,
            jobs,
            retry,
            transcript,
            owes_close,
            declined,
            ticket,
            on_idle,
        }
    }

    fn call(&mut self, call: Call, ticket: Ticket) {
        self.ticket = Some(ticket);
        let (core, id) = (self.core.clone(), self.id.clone());
        match call {
            Call::Create { opening, reply, permit } => self.queue(accept::create(core, opening, reply, permit)),
            Call::Submit { request, reply, permit } => {
                let known = self.stored.clone();
                self.queue(accept::submit(core, id, known, request, reply, permit));
            }
            Call::Control(control, reply) => {
                // The work stops now, whether or not the store is slow or failing. An actor that runs a turn knows
                // whose session it is.
                let is_own = |session: &Session| control.caller.sees(&session.info);
                let allowed = control.caller.only().is_none() || self.stored.as_ref().is_some_and(is_own);
                let by = Some(control.caller.label());
                let stopped = match &control.command {
                    Command::Cancel(turn) if allowed => self.cancel_running(turn.as_ref(), by),
                    Command::Close(_) if allowed => self.cancel_running(None, by),
                    _ => false,
                };
                let (on_idle, idle) = oneshot::channel();
                self.on_idle.retain(|waiter| !waiter.is_closed());
                self.on_idle.push(on_idle);
                let report = move |applied| Controlled { applied, stopped, idle };
                self.queue(jobs::control(core, id, control, (allowed, stopped), report, reply));
            }
            Call::Nudge(nudge, reply) => {
                match nudge {
                    Nudge::Abort => {
                        self.cancel_running(None, None);
                        self.queue(jobs::write(core, id, Command::Cancel(None)));
                    }
                    Nudge::Sync => self.stale = true,
                }
                reply.map(|reply| reply.send(Ok(())));
            }
        }
    }

    fn queue(&mut self, job: impl Future<Output = Done> + Send + 'static) {
        self.jobs.push_back(Box::pin(job));
    }

    fn held(&self, turn: &TurnId) -> Option<&Held> {
        self.held.iter().find(|held| held.live.id == *turn)
    }

    fn cancel_running(&self, only: Option<&TurnId>, by: Option<&str>) -> bool {
        let running = self.runner.as_ref().map(|(turn, _)| turn).filter(|turn| only.is_none_or(|only| only == *turn));
        running.and_then(|turn| self.held(turn)).is_some_and(|held| held.live.cancel(by))
    }

    fn time_out(&mut self, turn: TurnId) {
        let Some(held) = self.held(&turn) else { return };
        let error = Error::timed_out(held.live.state().record.timeout_ms.unwrap_or_default());
        held.live.stop(Err(error.clone()));
        if self.runner.as_ref().is_none_or(|(running, _)| *running != turn) {
            self.queue(jobs::write(self.core.clone(), self.id.clone(), Command::Withdraw(turn, error)));
        }
    }

    fn job_done(&mut self, done: Result<Done>) {
        self.job = None;
        let Done { session, closed_it, taken, declined, then, failure } = done.unwrap_or_else(Done::failed);
        self.owes_close |= closed_it;
        self.declined = declined.or(self.declined.take());
        let live = taken.zip(session.as_ref()).and_then(|(taken, session)| self.hold(taken, session));
        if let Some(session) = session {
            self.observe(session);
        }
        if let Some(error) = failure {
            self.try_later(&error);
        }
        if let Some(then) = then {
            then(live);
        }
    }

    fn turn_ended(&mut self, turn: &TurnId, result: Result<Session>) {
        self.runner = None;
        self.held.retain(|held| held.live.id != *turn);
        match result {
            Ok(session) => self.observe(session),
            Err(error) => self.try_later(&error),
        }
    }

    fn try_later(&mut self, error: &Error) {
        tracing::debug!(session = %self.id, %error, "the session will read the store again");
        self.stale = true;
        self.retry = Some(send_after(&self.myself, RETRY, SessionMsg::Retry));
    }

    fn hold(&mut self, Taken { turn, agent, input, beginning }: Taken, session: &Session) -> Option<Arc<Live>> {
        let record =
            session.state.turn(&turn).filter(|record| record.holder.as_ref() == Some(self.core.store.node()))?;
        let timer = record.timeout_ms.map(|limit| {
            let left = limit.saturating_sub(now_ms().saturating_sub(record.accepted_at));
            send_after(&self.myself, Duration::from_millis(left), SessionMsg::Timeout(turn.clone()))
        });
        let mut memory = self.core.memory.share();
        memory.set(input.bytes() * COPIES);
        let room = (self.core.settings.limits.max_answer_bytes, memory);
        let live = Arc::new(Live::new(session, record, room, input.budget, beginning));
        self.core.wanted.remove(&self.id);
        self.core.live.insert(turn, live.clone());
        self.held.push(Held { core: self.core.clone(), live: live.clone(), agent, input, _timer: timer });
        Some(live)
    }

    /// Takes in a copy of the stored session, and passes on to the held turns what others did to them.
    fn observe(&mut self, session: Session) {
        let newest = match self.stored.take() {
            Some(known) if known.info == session.info && known.state.version > session.state.version => known,
            _ => session,
        };
        let state = &newest.state;
        self.owes_close |= !state.closed;
        let running = self.runner.as_ref().map(|(turn, _)| turn);
        self.held.retain(|Held { live, .. }| match state.turn(&live.id) {
            Some(record) => {
                live.observe(|| record.clone().into(), state.version);
                let ours = record.holder.as_ref() == Some(self.core.store.node());
                if record.cancel {
                    live.stop(Ok(StopReason::Cancelled));
                } else if !ours {
                    live.stop(Err(Error::interrupted("another process took this one for dead")));
                }
                ours || running == Some(&live.id)
            }
            // The runner has either just committed its outcome or lost its claim. It reports both.
            None => {
                live.stop(Err(Error::interrupted("another process took this one for dead")));
                running == Some(&live.id)
            }
        });
        // The turns behind one that waits for a person wait for that person too.
        if let Some(asking) = state.open.first().filter(|head| head.permission.is_some()) {
            for Held { live, .. } in self.held.iter().filter(|held| held.live.id != asking.id) {
                live.stand_aside(&self.core.admission);
            }
        }
        self.stored = Some(newest);
    }

    fn advance(&mut self) {
        if self.core.halted.is_cancelled() {
            self.halt();
        }
        let mut in_place = JOBS_IN_PLACE;
        while self.job.is_none() {
            if self.retry.is_none() {
                self.plan();
            }
            let Some(mut job) = self.jobs.pop_front() else {
                if self.held.is_empty() && self.retry.is_none() {
                    self.rest();
                }
                return;
            };
            // A job gets a task only if it has to wait, which most hooks and the memory store never do.
            let attempt = || catch_panic("a task of Callboard's", (&mut job).map(Ok)).now_or_never();
            match (in_place > 0).then(attempt).flatten() {
                Some(done) => {
                    in_place -= 1;
                    self.job_done(done);
                }
                None => self.job = Some(spawn_reporting(&self.myself, job.map(Box::new).map(Ok), SessionMsg::JobDone)),
            }
        }
    }

    fn plan(&mut self) {
        let (core, id) = (self.core.clone(), self.id.clone());
        let quiet = self.jobs.is_empty();
        if quiet && std::mem::take(&mut self.stale) {
            return self.queue(jobs::read(core, id));
        }
        let Some(session) = self.stored.as_ref().filter(|_| self.runner.is_none()) else { return };
        match plan::next(&session.state, core.store.node(), |turn| self.held(turn).is_some()) {
            Step::Run(claim) => self.start(claim),
            // A cancel that waits among the jobs goes ahead of the next turn.
            _ if !quiet => {}
            Step::Abandon(claim) => self.queue(jobs::write(core, id, Command::Abandon(claim))),
            Step::Close if std::mem::take(&mut self.owes_close) => self.queue(hooks::close(core, session.info.clone())),
            _ if core.halted.is_cancelled() => {}
            Step::Claim => self.queue(jobs::write(core, id, Command::Claim)),
            Step::Adopt => self.adopt(session.clone()),
            Step::Close | Step::Wait => {}
        }
    }

    fn adopt(&mut self, session: Session) {
        let (core, id, head) = (self.core.clone(), self.id.clone(), &session.state.open[0]);
        if session.lacks().is_some() || self.declined.as_ref() == Some(&head.id) {
            return;
        }
        // It was parked by this process or handed to it, or held by an actor that died.
        let ours = head.holder.is_some();
        // Turns of our own behind it already count against the limit, and would wait for ever.
        let blocks_ours = !self.held.is_empty();
        // A runner is handed its turns in the store, and has them in memory only once they are first.
        let has_some = session.state.open.iter().any(|turn| turn.holder.as_ref() == Some(core.store.node()));
        let wanted = blocks_ours || core.adopts(Some(&id)) || (has_some && !core.draining.is_cancelled());
        let agent = match core.place(Some(&session.info.agent_id), session.state.machine.as_deref()) {
            Ok(Place::Here(agent)) if wanted && core.obstacle(&session.info, head).is_none() => agent,
            _ if ours && !blocks_ours => {
                let release = Command::Release(core.store.node().clone());
                return self.queue(jobs::write(core, id, release));
            }
            _ => return,
        };
        // A turn that a decision has woken need not wait for a place here, since it can queue for one.
        let (admission, caller) = (&core.admission, session.info.principal.as_deref());
        let queued = || admission.waiting.take(caller).ok().filter(|_| head.decision.is_some());
        let running = admission.turns.take(caller).ok().map(|_permit| Seat::Running { _permit });
        let seat = running.or_else(|| queued().map(|_permit| Seat::Waiting { _permit }));
        // Otherwise it stays in the store, and the watcher offers it again.
        if seat.is_some() || blocks_ours {
            self.queue(jobs::adopt(core, session, agent, seat));
        }
    }

    fn start(&mut self, claim: Claim) {
        let transcript = self.transcript.get_or_insert_default().clone();
        let Some(held) = self.held(&claim.turn) else { return };
        let turn = Turn::new(self.core.clone(), held.live.clone(), held.input.clone(), transcript, claim.epoch - 1);
        let (id, ended) = (claim.turn.clone(), claim.turn.clone());
        // Its agent may have been replaced while it was queued. The store has what the earlier one said of itself.
        let traits = |agent: &dyn Agent| (agent.says_when_it_begins(), agent.stays_on_machine(), agent.is_resumable());
        let latest = self.core.agents.get(held.agent.id()).filter(|latest| traits(&**latest) == traits(&*held.agent));
        let work = turn::run(latest.unwrap_or_else(|| held.agent.clone()), turn, claim);
        self.runner = Some((id, spawn_reporting(&self.myself, work, |result| SessionMsg::TurnEnded(ended, result))));
    }

    /// Shutdown's deadline has passed. Queued turns stay in the store for the next process.
    fn halt(&mut self) {
        self.retry = None;
        self.stale = false;
        // A write under way may be a claim. Its turn then has to be here, for its runner to put it back.
        let may_be_claimed = self.job.is_some();
        self.held.retain(|Held { live, .. }| {
            live.stop(Err(Error::interrupted("Callboard shut down")));
            may_be_claimed || live.state().record.epoch.is_some()
        });
    }

    fn rest(&mut self) {
        self.on_idle.clear();
        self.transcript.take_if(|_| !self.core.memory.has_room_for_caches());
        self.jobs.shrink_to_fit();
        self.held.shrink_to_fit();

        let is_over =
            |Session { state, .. }: &Session| state.closed || state.open.first().is_some_and(|head| head.parked);
        // If this is lost, the router's sweep unloads the session later.
        if self.ticket.take().is_some() && self.stored.as_ref().is_none_or(is_over) {
            self.transcript = None;
            let _ = self.core.routes.router.try_send(RouterMsg::Unload(self.id.clone()));
        }
    }
}
