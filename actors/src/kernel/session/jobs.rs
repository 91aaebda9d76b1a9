//! The session actor's I/O: store writes, agent hooks and file reads. Each job reports one [`Done`].

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::FutureExt;

use super::{Control, Controlled, Opening, Request, Submitted};
use crate::{
    Attachment, Error, Event, Reason, Result, SessionId, SessionInfo, TurnId, TurnInput,
    kernel::{
        Agent,
        admission::Permit,
        core::Core,
        placement::Place,
        router::Reply,
        store::{Applied, Command, Session, Submission},
        turn::{Beginning, Live, Seat},
    },
    supervision::catch_panic,
};

/// How long an agent's create or close hook may take.
const HOOK_DEADLINE: Duration = Duration::from_secs(30);
/// How many times `maxConcurrentRequests` turns may wait in the store for another node.
const OFFERS: usize = 20;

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
    /// A turn to leave for a newer Callboard.
    pub(super) declined: Option<TurnId>,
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

pub(super) async fn control(
    core: Arc<Core>,
    id: SessionId,
    control: Arc<Control>,
    allowed: bool,
    report: impl FnOnce(Applied) -> Controlled,
    reply: Reply<Controlled>,
) -> Done {
    let writing = async {
        if !allowed {
            core.visible(&id, &control.caller).await?;
        }
        core.write(&id, control.command.clone()).await
    };
    let result = writing.await;
    Done::of(&result).answer(reply, result.map(report))
}

pub(super) async fn adopt(core: Arc<Core>, session: Session, agent: Arc<dyn Agent>, seat: Option<Seat>) -> Done {
    let (id, head) = (&session.info.id, &session.state.open[0]);
    let input = match core.input(id, head.accepted_seq).await {
        Ok(Some(input)) if input.is_understood() => input,
        Ok(Some(_)) => return Done { declined: Some(head.id.clone()), ..Done::default() },
        Ok(None) => {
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
    let done =
        write(core.clone(), id.clone(), Command::Adopt(head.id.clone(), core.taker(&*agent, &session.info))).await;
    // Another node may have had a go at the turn in between, and then the next plan reads its text again.
    let now = done.session.as_ref().and_then(|session| session.state.turn(&head.id));
    let beginning = Beginning { seat, parent: None, text };
    let taken = now.filter(|now| now.text_len == head.text_len && !now.parked).map(|_| Taken {
        turn: head.id.clone(),
        agent,
        input,
        beginning,
    });
    Done { taken, ..done }
}

pub(super) async fn create(core: Arc<Core>, opening: Arc<Opening>, reply: Reply<Session>, _permit: Permit) -> Done {
    let creating = async {
        let info = locate(&opening).await?;
        open(&core, &opening.place, &info, Command::Create(info.clone())).await
    };
    let result = creating.await;
    Done::of(&result).answer(reply, result.map(|applied| applied.session))
}

pub(super) async fn submit(
    core: Arc<Core>,
    id: SessionId,
    known: Option<Session>,
    request: Arc<Request>,
    reply: Reply<Submitted>,
    permit: Option<Permit>,
) -> Done {
    let (applied, place, input) = match accept(&core, &id, known, &request).await {
        Ok(accepted) => accepted,
        Err(error) => return Done::of(&Err(error.clone())).answer(reply, Err(error)),
    };
    let (session, fresh, turn) = (applied.session.info.clone(), applied.changed, request.turn.clone());
    let seat = permit.map(|_permit| Seat::Running { _permit });
    let beginning = Beginning { seat, parent: request.parent.clone(), text: String::new() };
    Done {
        taken: place.here().filter(|_| fresh).map(|agent| Taken { turn, agent: agent.clone(), input, beginning }),
        then: Some(Box::new(move |live| drop(reply.send(Ok(Submitted { session, fresh, live }))))),
        session: Some(applied.session),
        ..Done::default()
    }
}

async fn accept(
    core: &Arc<Core>,
    id: &SessionId,
    known: Option<Session>,
    request: &Request,
) -> Result<(Applied, Place, Arc<TurnInput>)> {
    let may_repeat = request.tried.swap(true, Ordering::Relaxed) || request.fingerprint.is_some();
    let may_exist = request.opening.is_none() || may_repeat;
    let stored = match known {
        None if may_exist => core.store.session(id).await?,
        known => known.filter(|_| may_exist),
    };
    if let Some(feature) = stored.as_ref().and_then(|session| session.lacks()) {
        let message = format!("session {id} needs a newer Callboard, for its {feature:?}; upgrade this one");
        return Err(Reason::MixedVersions.error(message).at(id, None));
    }
    let (info, place) = match (&stored, &request.opening) {
        (Some(Session { info, state }), _) => {
            let place = core.place(Some(&info.agent_id), state.machine.as_deref());
            (info.clone(), place.map_err(|error| error.at(id, None))?)
        }
        (None, Some(opening)) => (locate(opening).await?, opening.place.clone()),
        (None, None) => return Err(Error::session_not_found(id)),
    };

    let limits = &core.settings.limits;
    // A turn left for another node holds no permit here, so the turns that wait for a node are counted instead.
    if place.here().is_none()
        && core.offers.count.fetch_add(1, Ordering::Relaxed) >= limits.max_concurrent_requests.saturating_mul(OFFERS)
    {
        return Err(Error::overloaded(format!("the nodes that run {:?} are full; try again shortly", info.agent_id)));
    }
    let mut input = request.input.clone();
    // A repeat joins the first turn even if the files have since gone.
    if !request.files.is_empty() && (!may_repeat || core.stored_turn(id, &request.turn).await?.is_none()) {
        let room = limits.max_attachment_bytes.saturating_sub(input.attachments.iter().map(Attachment::bytes).sum());
        let files = request.access.clone().read(request.files.clone(), info.cwd.clone(), room).await?;
        Arc::make_mut(&mut input).attachments.extend(files);
    }
    let command = Command::Submit(Submission {
        create: request.opening.as_ref().map(|_| info.clone()),
        id: request.turn.clone(),
        input: for_store(core, &input)?,
        timeout_ms: request.timeout_ms,
        fingerprint: request.fingerprint.clone(),
        may_repeat,
        profile: core.settings.profile.clone(),
        max_queued: limits.max_queued_prompts,
        // A child that went on alone would have nobody to report to.
        resumable: input.depth == 0 && place.is_resumable(),
        taker: place.here().map(|agent| core.taker(&**agent, &info)),
    });
    let applied =
        if stored.is_some() { core.write(id, command).await? } else { open(core, &place, &info, command).await? };
    Ok((applied, place, input))
}

/// A process of the first format would take up any turn, and ignore what it does not know. So while one lives, a
/// prompt is stored in a form that it runs correctly, or not at all.
fn for_store(core: &Arc<Core>, input: &Arc<TurnInput>) -> Result<Arc<TurnInput>> {
    if input.requires().is_empty() || !core.store.is_format_1() {
        return Ok(input.clone());
    }
    let older = TurnInput::clone(input).in_format_1();
    let Some(feature) = older.requires().pop() else { return Ok(Arc::new(older)) };
    Err(beside_format_1(&feature))
}

fn beside_format_1(feature: &str) -> crate::Error {
    let message =
        format!("{feature:?} cannot be used while an older Callboard is running on this store; restart that one");
    Reason::MixedVersions.error(message)
}

async fn locate(Opening { info, access, .. }: &Opening) -> Result<Arc<SessionInfo>> {
    let Some(cwd) = info.cwd.clone() else { return Ok(info.clone()) };
    Ok(Arc::new(SessionInfo { cwd: Some(access.clone().folder(cwd).await?), ..SessionInfo::clone(info) }))
}

/// Runs the create hook and then `command`. An agent that prepared for a session that was not stored is told to close it.
async fn open(core: &Arc<Core>, place: &Place, info: &SessionInfo, command: Command) -> Result<Applied> {
    if let Some(feature) = info.requires().pop().filter(|_| core.store.is_format_1()) {
        return Err(beside_format_1(&feature));
    }
    let Some(agent) = place.here() else { return core.write(&info.id, command).await };
    if let Some(layer) = &core.settings.layer {
        hook("preparing the session", layer.create_session(&**agent, info)).await?;
    }
    hook("the agent's create hook", agent.create_session(info)).await?;
    let result = core.write(&info.id, command).await;
    if result.is_err() {
        close_hook(&**agent, info).await;
    }
    result
}

pub(super) async fn close(core: Arc<Core>, info: Arc<SessionInfo>) -> Done {
    if let Some(agent) = core.agents.get(&info.agent_id) {
        close_hook(&*agent, &info).await;
    }
    if let Some(layer) = &core.settings.layer
        && let Err(error) = hook("tidying up after the session", layer.close_session(&info)).await
    {
        tracing::warn!(session = %info.id, %error, "the session closed all the same");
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
