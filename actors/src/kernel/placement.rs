//! Which agent takes a session's turns, and on which node when the store spans machines.

use std::sync::Arc;

use super::{
    Agent, ECHO,
    core::Core,
    store::{NodeAgent, Taker, TurnRecord, unknown_feature},
};
use crate::{Caller, Error, NewSession, Origin, Reason, Result, RuntimeParams, SessionInfo, Use, Workspace, headline};

/// Where a turn can run.
#[derive(Clone)]
pub(crate) enum Place {
    Here(Arc<dyn Agent>),
    /// Only on another node, which adopts it from the store.
    Elsewhere(Arc<NodeAgent>),
}

impl Place {
    pub fn agent_id(&self) -> &str {
        match self {
            Self::Here(agent) => agent.id(),
            Self::Elsewhere(agent) => &agent.info.id,
        }
    }

    pub fn here(&self) -> Option<&Arc<dyn Agent>> {
        if let Self::Here(agent) = self { Some(agent) } else { None }
    }

    pub fn is_internal(&self) -> bool {
        match self {
            Self::Here(agent) => agent.is_internal(),
            Self::Elsewhere(agent) => agent.internal,
        }
    }

    /// Refuses an internal agent, through which a prompt would reach tools that its caller may not have been offered.
    pub fn for_prompts(self) -> Result<Self> {
        let refusal = || format!("the agent {:?} only serves other tools; see agents_discover", self.agent_id());
        if self.is_internal() { Err(Error::invalid(refusal())) } else { Ok(self) }
    }

    pub fn workspace(&self) -> Workspace {
        match self {
            Self::Here(agent) => agent.footing().workspace,
            Self::Elsewhere(agent) => agent.workspace,
        }
    }

    pub fn is_resumable(&self) -> bool {
        match self {
            Self::Here(agent) => agent.is_resumable(),
            Self::Elsewhere(agent) => agent.resumable,
        }
    }
}

impl Core {
    /// This node's agent `id`, or its default one.
    pub fn agent(&self, id: Option<&str>) -> Result<Arc<dyn Agent>> {
        let listed = || self.agents.all().into_iter().filter(|agent| !agent.is_internal());
        let terms = id.is_none().then(|| self.terms());
        let Some(id) = id.or(terms.as_ref().and_then(|terms| terms.default_agent.as_deref())) else {
            let message =
                "no agent is configured; add a provider or a worker to the config, or name the agent \"echo\"";
            return listed()
                .find(|agent| agent.id() != ECHO)
                .ok_or_else(|| Reason::NoAgent.error(with_remedies(message, &self.settings.advice)));
        };
        self.agents.get(id).ok_or_else(|| {
            let known = listed().map(|agent| agent.id().to_owned()).collect::<Vec<_>>().join(", ");
            let message = format!("there is no agent {:?} here; the agents are: {known}", headline(id, 80));
            Reason::AgentNotFound.error(with_remedies(&message, self.settings.remedies.get(id)))
        })
    }

    /// The agent for work with these settings that names none, if it is not the default one.
    pub fn default_for(&self, new: &NewSession, params: &RuntimeParams) -> Option<String> {
        let agent = self.terms().default_for_models.clone()?;
        let own = new.metadata.get("runtimeParams");
        let in_session = new.metadata.contains_key("provider")
            || own.is_some_and(|own| own.get("model").or(own.get("provider")).is_some());
        (in_session || params.model.is_some() || params.provider.is_some()).then_some(agent)
    }

    /// The first agent that `caller` may use, if it may not use `default`.
    pub fn in_reach(&self, caller: &Caller, default: Option<&str>) -> Option<String> {
        let reach = Some(caller.reach()).filter(|reach| reach.limits(Use::Agent))?;
        if self.place(default, None).is_ok_and(|place| reach.allows(Use::Agent, place.agent_id())) {
            return None;
        }
        let usable = |agent: &&Arc<dyn Agent>| {
            !agent.is_internal() && agent.id() != ECHO && reach.allows(Use::Agent, agent.id())
        };
        self.agents.all().iter().find(usable).map(|agent| agent.id().to_owned())
    }

    /// Where the agent `id`, or the default one, can take a session that is bound to `machine`, if to any.
    pub fn place(&self, id: Option<&str>, machine: Option<&str>) -> Result<Place> {
        let Some(ours) = self.store.machine() else { return self.agent(id).map(Place::Here) };
        let terms = self.terms();
        let id = id.or(terms.default_agent.as_deref());
        let local = match machine.filter(|machine| *machine != ours) {
            None => self.agent(id),
            Some(machine) => Err(machine_gone(id.unwrap_or_default(), machine)),
        };
        local.map(Place::Here).or_else(|error| {
            let peers = self.store.peers();
            let near = peers.iter().filter(|node| machine.is_none_or(|machine| node.machine == machine));
            let wanted = |agent: &&NodeAgent| id.map_or(agent.info.default, |id| agent.info.id == id);
            near.flat_map(|node| &node.agents)
                .find(wanted)
                .map(|agent| Place::Elsewhere(Arc::new(agent.clone())))
                .ok_or(error)
        })
    }

    /// This node, as the one that runs a turn of `agent` in `session`.
    pub fn taker(&self, agent: &dyn Agent, session: &SessionInfo) -> Taker {
        let stays = agent.stays_on_machine() || !session.workspace.is_shared();
        let machine = self.store.machine().filter(|_| stays).map(str::to_owned);
        // A child that went on alone would have nobody to report to.
        let says_when_it_begins = agent.says_when_it_begins() && session.parent().is_none();
        Taker { machine, profile: self.settings.profile.clone(), node: None, says_when_it_begins }
    }

    /// Where a new session at `place` begins: where its `parent` did, or else here.
    pub fn origin(&self, place: &Place, caller: &Caller, parent: Option<&SessionInfo>) -> Option<Arc<Origin>> {
        let super::files::Access { roots, remote } = self.access(caller);
        let (here, root) = match parent {
            Some(parent) => parent.origin.as_ref().map(|origin| (origin.here.as_ref(), origin.root.as_ref()))?,
            None => {
                let here = self.settings.here.as_ref();
                let inside = here.filter(|here| roots.iter().any(|root| here.starts_with(root)));
                (here, inside.or(roots.first()).filter(|root| remote && root.to_str().is_some()))
            }
        };
        // A node's own folder means nothing on another machine, or to a caller who could have reached any node.
        let here = here.filter(|_| self.store.machine().is_none() || (!remote && place.here().is_some()));
        let own = place.here().and_then(|agent| agent.footing().folder).filter(|own| own.to_str().is_some());
        here.or(root).map(|_| Arc::new(Origin { here: here.cloned(), root: root.cloned(), own }))
    }

    /// What a queued `turn` waits for, if this process may not take it up.
    pub fn obstacle(&self, session: &SessionInfo, turn: &TurnRecord) -> Option<String> {
        if let Some(feature) = unknown_feature(&turn.requires) {
            return Some(format!("a newer Callboard, which it needs for {feature:?}"));
        }
        let foreign = turn
            .profile
            .as_ref()
            .filter(|_| turn.profile != self.settings.profile && !self.wanted.contains(&session.id));
        let profile = foreign.map(|profile| format!("the profile {profile:?}"));
        profile.or_else(|| self.lacks(session, turn)).map(|lack| format!("a Callboard that has {lack}"))
    }

    /// An agent, a server or the like that `turn` names and that is not to be had from here.
    pub fn lacks(&self, session: &SessionInfo, turn: &TurnRecord) -> Option<String> {
        match self.place(Some(&session.agent_id), None) {
            Ok(place) => place.here()?.lacks(turn.needs.as_ref()?),
            Err(_) => Some(format!("the agent {:?}", session.agent_id)),
        }
    }
}

fn with_remedies<'a>(message: &str, remedies: impl IntoIterator<Item = &'a String>) -> String {
    remedies.into_iter().fold(message.to_owned(), |message, remedy| format!("{message}; {remedy}"))
}

fn machine_gone(agent: &str, machine: &str) -> Error {
    let message = format!(
        "this session of {agent:?} has its context and files on the machine {machine:?}, where no node with that agent \
         is running; start one there, or create a new session"
    );
    Reason::MachineGone.error(message)
}
