//! The jobs that store a new session or a new prompt.

use std::sync::{Arc, atomic::Ordering};

use super::{
    Opening, Request, Submitted, hooks,
    jobs::{Done, Taken},
};
use crate::{
    Attachment, Error, Reason, Result, SessionId, SessionInfo, TurnId, TurnInput,
    kernel::{
        Agent,
        admission::Permit,
        core::Core,
        placement::Place,
        router::Reply,
        store::{Applied, Command, Session, Submission, Taker},
        turn::{Beginning, Seat},
    },
};

/// How many times `maxConcurrentRequests` turns may wait in the store for another node.
const OFFERS: usize = 20;

struct Accepted {
    applied: Applied,
    input: Arc<TurnInput>,
    /// The agent, if this process is to run the turn.
    agent: Option<Arc<dyn Agent>>,
    steered: Option<TurnId>,
}

pub(super) async fn create(core: Arc<Core>, opening: Arc<Opening>, reply: Reply<Session>, _permit: Permit) -> Done {
    let creating = async {
        let info = locate(&core, &opening).await?;
        hooks::open(&core, &opening.place, &info, Command::Create(info.clone())).await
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
    let may_repeat = request.tried.swap(true, Ordering::Relaxed) || request.fingerprint.is_some();
    let acceptance = Acceptance { core: &core, id: &id, request: &request, may_repeat };
    let Accepted { applied, input, agent, steered } = match acceptance.run(known).await {
        Ok(accepted) => accepted,
        Err(error) => return Done::of(&Err(error.clone())).answer(reply, Err(error)),
    };
    let (session, fresh, own) = (applied.session.info.clone(), applied.changed, request.turn.clone());
    let (outlives_call, turn) = (input.background || steered.is_some(), steered.unwrap_or_else(|| own.clone()));
    let seat = permit.map(|_permit| Seat::Running { _permit });
    let beginning = Beginning { seat, parent: request.parent.clone(), text: String::new() };
    Done {
        taken: agent.filter(|_| fresh).map(|agent| Taken { turn: own, agent, input, beginning }),
        then: Some(Box::new(move |live| drop(reply.send(Ok(Submitted { session, turn, outlives_call, fresh, live }))))),
        session: Some(applied.session),
        ..Done::default()
    }
}

struct Acceptance<'a> {
    core: &'a Arc<Core>,
    id: &'a SessionId,
    request: &'a Request,
    may_repeat: bool,
}

impl Acceptance<'_> {
    async fn run(&self, known: Option<Session>) -> Result<Accepted> {
        let Self { core, id, request, .. } = *self;
        let may_exist = request.opening.is_none() || self.may_repeat;
        // What this actor knows of a turn in another process may be out of date.
        let stored = match known.filter(|_| !request.steer) {
            None if may_exist => core.store.session(id).await?,
            known => known.filter(|_| may_exist),
        };
        if let Some(feature) = stored.as_ref().and_then(|session| session.lacks()) {
            let message = format!("session {id} needs a newer Callboard, for its {feature:?}; upgrade this one");
            return Err(Reason::MixedVersions.error(message).at(id, None));
        }
        if let Some((Session { info, .. }, reach)) = stored.as_ref().zip(request.input.reach.as_ref()) {
            let only_directs = core.agents.get(&info.agent_id).is_some_and(|agent| agent.is_internal());
            reach.admit_again(info, only_directs).map_err(|error| error.at(id, None))?;
        }
        if let Some(session) = stored.as_ref().filter(|_| request.steer)
            && let Some(steered) = Box::pin(self.steer(session)).await?
        {
            return Ok(steered);
        }
        match (stored, &request.opening) {
            (Some(Session { info, state }), _) => {
                let place = core.place(Some(&info.agent_id), state.machine.as_deref());
                self.queue(&info, &place.map_err(|error| error.at(id, None))?, false).await
            }
            (None, Some(opening)) => self.queue(&locate(core, opening).await?, &opening.place, true).await,
            (None, None) => Err(Error::session_not_found(id)),
        }
    }

    async fn queue(&self, info: &Arc<SessionInfo>, place: &Place, is_new: bool) -> Result<Accepted> {
        let Self { core, id, request, .. } = *self;
        // A turn left for another node holds no permit here, so the turns that wait for a node are counted instead.
        let most = core.settings.limits.max_concurrent_requests.saturating_mul(OFFERS);
        if place.here().is_none() && core.offers.count.fetch_add(1, Ordering::Relaxed) >= most {
            let message = format!("the nodes that run {:?} are full; try again shortly", info.agent_id);
            return Err(Error::overloaded(message));
        }
        let mut input = self.input(info).await?;
        if request.background.unwrap_or_else(|| place.here().is_some_and(|agent| agent.prefers_background())) {
            Arc::make_mut(&mut input).background = true;
        }
        let submission = Submission {
            create: request.opening.as_ref().map(|_| info.clone()),
            // A child that went on alone would have nobody to report to.
            resumable: input.depth == 0 && place.is_resumable(),
            ..self.submission(&input)?
        };
        let store = async |node| {
            let taker = place.here().map(|agent| Taker { node, ..core.taker(&**agent, info) });
            let command = Command::Submit(Submission { taker, ..submission });
            if is_new { hooks::open(core, place, info, command).await } else { core.write(id, command).await }
        };
        let (applied, agent) = match core.runner_for(&input).filter(|_| place.here().is_some()) {
            Some(runner) => (Box::pin(runner.reserve(id).await?.hand(|node| store(Some(node)))).await?, None),
            None => (store(None).await?, place.here().cloned()),
        };
        Ok(Accepted { applied, input, agent, steered: None })
    }

    /// Stores the prompt for the running turn of `session`, if it has one. This process need not have its agent.
    async fn steer(&self, Session { info, state }: &Session) -> Result<Option<Accepted>> {
        let Self { core, id, .. } = *self;
        let Some(head) = state.open.first().filter(|head| head.epoch.is_some()) else { return Ok(None) };
        if core.store.is_format_1() {
            return Err(beside_format_1("steer"));
        }
        if core.agents.get(&info.agent_id).is_some_and(|agent| agent.is_internal()) {
            let message = format!("session {id} only directs other sessions; steer one of those, from sessions_list");
            return Err(Error::invalid(message).at(id, None));
        }
        // Should it come too late and run by itself, it is checked and left alone as the turn that it was for.
        let (mut input, running) =
            (self.input(info).await?, core.input(id, head.accepted_seq).await?.unwrap_or_default());
        let own = Arc::make_mut(&mut input);
        own.checking = own.checking.take().or_else(|| running.checking.clone());
        own.runtime_params = running.runtime_params.clone().merge(&own.runtime_params);
        own.background = running.background;
        let steered = Some(head.id.clone());
        match core.write(id, Command::Submit(Submission { steers: steered.clone(), ..self.submission(&input)? })).await
        {
            // The turn has ended since it was read.
            Err(error) if error.is(Reason::RequestNotFound) => Ok(None),
            applied => Ok(Some(Accepted { applied: applied?, input, agent: None, steered })),
        }
    }

    /// The prompt, with its files read, as the hooks leave it.
    async fn input(&self, info: &Arc<SessionInfo>) -> Result<Arc<TurnInput>> {
        let Self { core, id, request, may_repeat } = *self;
        let mut input = request.input.clone();
        // A repeat joins the first turn even if the files have since gone.
        if !request.files.is_empty() && (!may_repeat || core.stored_turn(id, &request.turn).await?.is_none()) {
            let attached = input.attachments.iter().map(Attachment::bytes).sum();
            let room = core.settings.limits.max_attachment_bytes.saturating_sub(attached);
            let files = request.access.clone().read(request.files.clone(), info.cwd.clone(), room).await?;
            Arc::make_mut(&mut input).attachments.extend(files);
        }
        // A repeat is asked about too: its first turn could be removed before the write, which would make it new.
        match &request.hooks {
            Some(hooks) => Box::pin(hooks.before_turn(&request.turn, info, input, &core.settings.limits)).await,
            None => Ok(input),
        }
    }

    /// A turn that nobody takes, in a session that exists.
    fn submission(&self, input: &Arc<TurnInput>) -> Result<Submission> {
        let (request, settings) = (self.request, &self.core.settings);
        // A child's questions and its end come to its parent, which would tell of them again.
        let is_told = input.depth == 0 && !settings.couriers.is_empty();
        Ok(Submission {
            create: None,
            id: request.turn.clone(),
            input: for_store(self.core, input)?,
            timeout_ms: request.timeout_ms,
            fingerprint: request.fingerprint.clone(),
            may_repeat: self.may_repeat,
            profile: settings.profile.clone(),
            max_queued: settings.limits.max_queued_prompts,
            resumable: false,
            taker: None,
            notify: is_told.then(|| settings.couriers.iter().map(|courier| courier.subscription.clone()).collect()),
            steers: None,
            lodges: request.lodges,
        })
    }
}

/// A process of the first format would take up any turn, and ignore what it does not know. So while one lives, a
/// prompt is stored in a form that it runs correctly, or not at all.
fn for_store(core: &Core, input: &Arc<TurnInput>) -> Result<Arc<TurnInput>> {
    if input.requires().is_empty() || !core.store.is_format_1() {
        return Ok(input.clone());
    }
    let older = TurnInput::clone(input).in_format_1();
    let Some(feature) = older.requires().pop() else { return Ok(Arc::new(older)) };
    Err(beside_format_1(&feature))
}

fn beside_format_1(feature: &str) -> Error {
    let message =
        format!("{feature:?} cannot be used while an older Callboard is running on this store; restart that one");
    Reason::MixedVersions.error(message)
}

/// A new session as it is stored, with the real place of its folder.
async fn locate(core: &Core, Opening { info, access, .. }: &Opening) -> Result<Arc<SessionInfo>> {
    if let Some(feature) = info.requires().pop().filter(|_| core.store.is_format_1()) {
        return Err(beside_format_1(&feature));
    }
    let Some(cwd) = info.cwd.clone() else { return Ok(info.clone()) };
    Ok(Arc::new(SessionInfo { cwd: Some(access.clone().folder(cwd).await?), ..SessionInfo::clone(info) }))
}
