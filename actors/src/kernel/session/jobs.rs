//! The session actor's I/O: store writes, agent hooks and file reads. Each job reports one [`Done`].

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::FutureExt;

use super::Reply;
use crate::{
    Agent, Attachment, Error, Event, Outcome, Reason, Result, SessionId, SessionInfo, TurnId, TurnInput,
    admission::Permit,
    files::Access,
    placement::Place,
    runtime::Core,
    store::{Applied, Claim, Command, Session, Submission},
    supervision::catch_panic,
    turn::{Beginning, Live},
};

/// How long an agent's create or close hook may take.
const HOOK_DEADLINE: Duration = Duration::from_secs(30);
/// How many times `maxConcurrentRequests` turns may wait in the store for another node.
const OFFERS: usize = 20;

/// A session about to be created.
pub(crate) struct Opening {
    pub info: SessionInfo,
    pub place: Place,
    pub access: Access,
}

/// A prompt about to be accepted.
pub(crate) struct Request {
    pub opening: Option<Opening>,
    pub turn: TurnId,
    pub input: TurnInput,
    pub files: Vec<PathBuf>,
    pub access: Access,
    pub timeout_ms: Option<u64>,
    pub fingerprint: Option<String>,
    pub parent: Option<Arc<Live>>,
}

pub(crate) struct Submitted {
    pub session: Arc<SessionInfo>,
    /// False when the call joined an earlier turn.
    pub fresh: bool,
    /// Set when this call's turn is held by this process.
    pub live: Option<Arc<Live>>,
}

pub(crate) struct Controlled {
    pub applied: Applied,
    /// The actor stopped its running turn, which may have ended before the command was written.
    pub stopped: bool,
}

/// A turn for the actor to hold.
pub(super) struct Taken {
    pub turn: TurnId,
    pub agent: Arc<dyn Agent>,
    pub input: Arc<TurnInput>,
    pub beginning: Beginning,
}

type Then = Box<dyn FnOnce(Option<Arc<Live>>) + Send>;

#[derive(Default)]
pub(crate) struct Done {
    pub(super) session: Option<Session>,
    pub(super) closed_it: bool,
    pub(super) taken: Option<Taken>,
    /// Answers the caller, after the actor has taken in the rest.
    pub(super) then: Option<Then>,
    /// The store failed, and may or may not have made the change.
    pub(super) failure: Option<Error>,
}

impl Done {
    pub(super) fn failed(error: Error) -> Self {
        Self { failure: Some(error), ..Self::default() }
    }

    fn of(result: &Result<Applied>) -> Self {
        match result {
            Ok(applied) => Self {
                session: Some(applied.session.clone()),
                closed_it: applied.entries.iter().any(|entry| matches!(entry.event, Event::Closed { .. })),
                ..Self::default()
            },
            Err(error) if error.is(Reason::StoreFailed) => Self::failed(error.clone()),
            Err(_) => Self::default(),
        }
    }

    fn answer<T: Send + 'static>(mut self, reply: Reply<T>, result: Result<T>) -> Self {
        self.then = Some(Box::new(|_| drop(reply.send(result))));
        self
    }
}

pub(super) async fn read(core: Arc<Core>, id: SessionId) -> Done {
    core.store.session(&id).await.map_or_else(Done::failed, |session| Done { session, ..Done::default() })
}

/// A write of the actor's own. If it fails, the actor reads the session again before it plans another.
pub(super) async fn write(core: Arc<Core>, id: SessionId, command: Command) -> Done {
    match core.write(&id, command).await {
        Err(error) => Done::failed(error),
        result => Done::of(&result),
    }
}

pub(super) async fn abandon(core: Arc<Core>, id: SessionId, claim: Claim) -> Done {
    let outcome = Some(Outcome::default().ending(Err(Error::interrupted("its session had to be restarted"))));
    write(core, id, Command::Append { claim, written: 0, events: Vec::new(), outcome: outcome.map(Box::new) }).await
}

pub(super) async fn control(
    core: Arc<Core>,
    id: SessionId,
    command: Command,
    stopped: bool,
    reply: Reply<Controlled>,
    _permit: Permit,
) -> Done {
    let result = core.write(&id, command).await;
    Done::of(&result).answer(reply, result.map(|applied| Controlled { applied, stopped }))
}

pub(super) async fn adopt(core: Arc<Core>, session: Session, agent: Arc<dyn Agent>, permit: Option<Permit>) -> Done {
    let (id, head) = (&session.info.id, &session.state.open[0]);
    let input = match core.store.journal(id, head.accepted_seq - 1, 1).await.map(|mut entries| entries.pop()) {
        Ok(Some(crate::Entry { event: Event::Accepted(input), .. })) => input,
        Ok(_) => {
            let error = Error::internal("the turn's prompt is missing from the journal; send it again");
            return write(core.clone(), id.clone(), Command::Withdraw(head.id.clone(), error)).await;
        }
        Err(error) => return Done::failed(error),
    };
    let text = match head.text_len {
        0 => String::new(),
        length => match core.store.text(id, &head.id, 0..length).await {
            Ok((_, text)) => text,
            Err(error) => return Done::failed(error),
        },
    };
    let done = write(core.clone(), id.clone(), Command::Adopt(head.id.clone(), core.taker(&*agent))).await;
    // Another node may have had a go at the turn in between, and then the next plan reads its text again.
    let now = done.session.as_ref().and_then(|session| session.state.turn(&head.id));
    let beginning = Beginning { permit, parent: None, text };
    let taken = now.filter(|now| now.text_len == head.text_len).map(|_| Taken {
        turn: head.id.clone(),
        agent,
        input,
        beginning,
    });
    Done { taken, ..done }
}

pub(super) async fn create(core: Arc<Core>, opening: Opening, reply: Reply<Session>, _permit: Permit) -> Done {
    let place = opening.place.clone();
    let result = async {
        let info = locate(opening).await?;
        open(&core, &place, &info, Command::Create(info.clone())).await
    };
    let result = result.await;
    Done::of(&result).answer(reply, result.map(|applied| applied.session))
}

pub(super) async fn submit(
    core: Arc<Core>,
    id: SessionId,
    known: Option<Session>,
    mut request: Box<Request>,
    reply: Reply<Submitted>,
    permit: Option<Permit>,
) -> Done {
    let (turn, parent) = (request.turn.clone(), request.parent.take());
    let (applied, place, input) = match accept(&core, &id, known, request).await {
        Ok(accepted) => accepted,
        Err(error) => return Done::of(&Err(error.clone())).answer(reply, Err(error)),
    };
    let (session, fresh) = (applied.session.info.clone(), applied.changed);
    let beginning = Beginning { permit, parent, text: String::new() };
    Done {
        taken: place.here().filter(|_| fresh).map(|agent| Taken { turn, agent: agent.clone(), input, beginning }),
        then: Some(Box::new(move |live| drop(reply.send(Ok(Submitted { session, fresh, live }))))),
        session: Some(applied.session),
        ..Done::default()
    }
}

async fn accept(
    core: &Core,
    id: &SessionId,
    known: Option<Session>,
    request: Box<Request>,
) -> Result<(Applied, Place, Arc<TurnInput>)> {
    let Request { opening, turn, mut input, files, access, timeout_ms, fingerprint, .. } = *request;
    let may_exist = opening.is_none() || fingerprint.is_some();
    let stored = match known {
        None if may_exist => core.store.session(id).await?,
        known => known.filter(|_| may_exist),
    };
    let create = opening.is_some();
    let (info, place) = match (&stored, opening) {
        (Some(Session { info, state }), _) => {
            let place = core.place(Some(&info.agent_id), state.machine.as_deref());
            (info.clone(), place.map_err(|error| error.at(id, None))?)
        }
        (None, Some(opening)) => {
            let place = opening.place.clone();
            (locate(opening).await?, place)
        }
        (None, None) => return Err(Error::session_not_found(id)),
    };

    let limits = core.registry.limits();
    // A turn left for another node holds no permit here, so the turns that wait for a node are counted instead.
    if place.here().is_none()
        && core.offered.fetch_add(1, Ordering::Relaxed) >= limits.max_concurrent_requests.saturating_mul(OFFERS)
    {
        return Err(Error::overloaded(format!("the nodes that run {:?} are full; try again shortly", info.agent_id)));
    }
    // A repeat joins the first turn even if the files have since gone.
    if !files.is_empty() && (fingerprint.is_none() || core.stored_turn(id, &turn).await?.is_none()) {
        let room = limits.max_attachment_bytes.saturating_sub(input.attachments.iter().map(Attachment::bytes).sum());
        input.attachments.extend(access.read(files, info.cwd.clone(), room).await?);
    }
    let input = Arc::new(input);
    let submission = Submission {
        create: create.then(|| info.clone()),
        id: turn,
        input: input.clone(),
        timeout_ms,
        fingerprint,
        max_queued: limits.max_queued_prompts,
        // A child that went on alone would have nobody to report to.
        resumable: input.depth == 0 && place.is_resumable(),
        taker: place.here().map(|agent| core.taker(&**agent)),
    };
    let command = Command::Submit(submission);
    let applied =
        if stored.is_some() { core.write(id, command).await? } else { open(core, &place, &info, command).await? };
    Ok((applied, place, input))
}

async fn locate(Opening { mut info, access, .. }: Opening) -> Result<Arc<SessionInfo>> {
    if let Some(cwd) = info.cwd.take() {
        info.cwd = Some(access.folder(cwd).await?);
    }
    Ok(Arc::new(info))
}

/// Runs the create hook and then `command`. An agent that prepared for a session that was not stored is told to close it.
async fn open(core: &Core, place: &Place, info: &SessionInfo, command: Command) -> Result<Applied> {
    let Some(agent) = place.here() else { return core.write(&info.id, command).await };
    hook("the agent's create hook", agent.create_session(info)).await?;
    let result = core.write(&info.id, command).await;
    if result.is_err() {
        close_hook(&**agent, info).await;
    }
    result
}

pub(super) async fn close(core: Arc<Core>, info: Arc<SessionInfo>) -> Done {
    if let Some(agent) = core.registry.find(&info.agent_id) {
        close_hook(&*agent, &info).await;
    }
    Done::default()
}

async fn close_hook(agent: &dyn Agent, info: &SessionInfo) {
    let closing = async {
        agent.close_session(info).await;
        Ok(())
    };
    if let Err(error) = hook("the agent's close hook", closing).await {
        tracing::warn!(session = %info.id, %error, "the session closed all the same");
    }
}

fn hook(name: &str, work: impl Future<Output = Result<()>>) -> impl Future<Output = Result<()>> {
    let late = move |_| Reason::Timeout.error(format!("{name} took over {} s", HOOK_DEADLINE.as_secs()));
    tokio::time::timeout(HOOK_DEADLINE, catch_panic(name, work)).map(move |result| result.map_err(late)?)
}
