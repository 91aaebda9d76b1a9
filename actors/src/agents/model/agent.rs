//! The agent that answers with a model: it asks, runs the tools that are called, and asks again.

use std::{slice, sync::Arc};

use async_trait::async_trait;
use futures::future::join_all;
use tokio_util::task::TaskTracker;

use super::{
    Fallback, ModelAgent, Providers, ToolSources,
    backend::Backend,
    call::{Failed, Round, Said, Target},
    route::{Catalog, route},
    toolbox::Toolbox,
};
use crate::{
    Agent, AgentStatus, Error, Message, Part, ProviderInfo, Reason, Reply, Result, RuntimeParams, SessionInfo,
    StopReason, Turn, headline, kernel::Through,
};

pub(crate) struct Assistant {
    id: String,
    settings: ModelAgent,
    /// `settings.defaults`, with the agent's system prompt.
    defaults: RuntimeParams,
    providers: Arc<Providers>,
    sources: Arc<ToolSources>,
    /// Turns under way.
    busy: TaskTracker,
}

impl Catalog for Arc<Backend> {
    fn id(&self) -> &str {
        &self.id
    }

    fn lists(&self, model: &str) -> bool {
        Backend::lists(self, model)
    }

    fn has_default_model(&self) -> bool {
        self.first_model().is_some()
    }
}

impl Assistant {
    pub fn new(id: String, settings: ModelAgent, providers: Arc<Providers>, sources: Arc<ToolSources>) -> Result<Self> {
        let mut defaults = settings.defaults.clone();
        let own_prompt = settings.system_prompt.clone().filter(|prompt| !prompt.is_empty());
        defaults.system_prompt = defaults.system_prompt.or(own_prompt);
        let agent = Self { id, settings, defaults, providers, sources, busy: TaskTracker::new() };
        agent.check().map_err(|error| Error::config(format!("agents.{}.{error}", agent.id)))?;
        Ok(agent)
    }

    /// Finds the mistakes in the settings. A message starts with the key at fault.
    fn check(&self) -> Result<()> {
        let settings = &self.settings;
        let among = |key: &str, id: &str, known: Vec<String>| match known.iter().any(|known| known == id) {
            true => Ok(()),
            false if known.is_empty() => Err(Error::config(format!("{key} names {id:?}, but none is configured"))),
            false => Err(Error::config(format!("{key} names {id:?}, which is not one of: {}", known.join(", ")))),
        };
        let ids = |backends: Vec<Arc<Backend>>| backends.iter().map(|backend| backend.id.to_string()).collect();
        let all = || ids(self.providers.select(None));
        settings.providers.iter().flatten().try_for_each(|id| among("providers", id, all()))?;
        settings.fallback.iter().try_for_each(|fallback| among("fallback", fallback.parts().0, all()))?;
        settings.default_provider_id.iter().try_for_each(|id| among("defaultProviderId", id, ids(self.backends())))?;
        settings.defaults.provider.iter().try_for_each(|id| among("defaults.provider", id, ids(self.backends())))?;
        let sources = || self.sources.select(None).into_iter().map(|(id, _)| id).collect();
        settings.mcp_servers.iter().flatten().try_for_each(|id| among("mcpServers", id, sources()))?;
        if settings.tool_timeout_ms == 0 || settings.max_tool_result_chars == 0 {
            let key = if settings.tool_timeout_ms == 0 { "toolTimeoutMs" } else { "maxToolResultChars" };
            return Err(Error::config(format!("{key} is 0; it must be at least 1")));
        }
        settings.defaults.check("defaults")
    }

    fn backends(&self) -> Vec<Arc<Backend>> {
        self.providers.select(self.settings.providers.as_deref())
    }

    fn route<'a>(
        &'a self,
        session: &'a RuntimeParams,
        prompt: &'a RuntimeParams,
    ) -> Result<(Arc<Backend>, Option<&'a String>)> {
        let (backends, id) = (self.backends(), &self.id);
        let wanted = self.settings.default_provider_id.as_deref();
        let Some(default) = backends.iter().find(|backend| wanted.is_none_or(|wanted| *backend.id == *wanted)) else {
            let message = format!("agent {id:?} has no provider; add one under \"providers\" in the config");
            return Err(Reason::UnknownProvider.error(message));
        };
        let (backend, model) = route(&backends, default, [&self.defaults, session, prompt]).map_err(|unknown| {
            let known = backends.iter().map(|backend| &*backend.id).collect::<Vec<_>>().join(", ");
            let message =
                format!("agent {id:?} has no provider {:?}; its providers are: {known}", headline(unknown, 80));
            Reason::UnknownProvider.error(message)
        })?;
        Ok((backend.clone(), model))
    }

    async fn converse(&self, turn: &Turn) -> Result<StopReason> {
        let (session, prompt) = (turn.session().params()?, &turn.input().runtime_params);
        let (backend, model) = self.route(&session, prompt)?;
        let params = self.defaults.clone().merge(&session).merge(prompt);
        let target = Target::new(backend, model, &params, turn).await;
        let mut chain = Chain { agent: self, params, target, rest: self.settings.fallback.iter() };

        // A repair does not see the calls that were made, and would make them again.
        let chosen = self.settings.mcp_servers.as_deref();
        let sources = if turn.is_repair() { Vec::new() } else { self.sources.select_for(&turn.session().id, chosen) };
        let toolbox = Toolbox::gather(turn, &self.settings, sources).await?;
        let mut round = Round {
            turn: turn.clone(),
            history: turn.history().await?,
            own: Arc::new(vec![Message::User(turn.input().clone())]),
            tools: toolbox.tools.clone(),
            follows_text: false,
        };
        let mut rounds = 0;
        loop {
            while let Some(steering) = turn.steering().await? {
                turn.steered(&steering, Through::NextRequest);
                Arc::make_mut(&mut round.own).push(Message::User(steering.input));
            }
            let Said { mut parts, mut held, stop } = chain.ask(&round).await?;
            round.follows_text |= !parts.is_empty();

            let calls = held.iter().any(|part| matches!(part, Part::Call(_)));
            let max_rounds = self.settings.max_tool_rounds;
            match (calls, stop) {
                (true, StopReason::EndTurn) if rounds < max_rounds => rounds += 1,
                (true, StopReason::EndTurn) => {
                    turn.warn(format!(
                        "the model's last tool calls were not run, because maxToolRounds is {max_rounds}"
                    ));
                    return Ok(StopReason::MaxTurns);
                }
                // The calls of an answer that was cut short may be cut short themselves.
                (true, stop) => {
                    turn.warn(format!("the model's last tool calls were not run, because it stopped with {stop}"));
                    return Ok(stop);
                }
                (false, stop) => {
                    for part in &held {
                        if let Part::Opaque(state) = part {
                            turn.opaque(state.clone());
                        }
                    }
                    // A second answer after one that has to be JSON would spoil both.
                    let may_go_on = stop == StopReason::EndTurn && turn.input().output_schema.is_none();
                    if may_go_on && turn.steering().await?.is_some() {
                        parts.append(&mut held);
                        Arc::make_mut(&mut round.own).extend((!parts.is_empty()).then_some(Message::Assistant(parts)));
                        continue;
                    }
                    if !round.follows_text && stop != StopReason::Budget {
                        turn.warn("the model ended its turn with no text");
                    }
                    return Ok(stop);
                }
            }
            let results = toolbox.run(&mut held, &round.messages()).await?;
            parts.append(&mut held);
            // The call has let go of its share by now, so nothing is copied.
            Arc::make_mut(&mut round.own).extend([Message::Assistant(parts), Message::ToolResults(results)]);
        }
    }
}

/// The provider that a turn is using, and those that may take over. One that took over keeps the turn.
struct Chain<'a> {
    agent: &'a Assistant,
    params: RuntimeParams,
    target: Result<Target>,
    rest: slice::Iter<'a, Fallback>,
}

impl Chain<'_> {
    async fn ask(&mut self, round: &Round) -> Result<Said> {
        loop {
            let Failed { error, has_text } = match &mut self.target {
                Ok(target) => match target.ask(round, self.rest.len() > 0).await {
                    Ok(said) => return Ok(said),
                    Err(failed) => failed,
                },
                Err(error) => error.clone().into(),
            };
            let Some((backend, model)) = self.next().filter(|_| error.is_retryable() && !has_text) else {
                return Err(error);
            };
            round.turn.warn(format!("provider {:?} took over, because {error}", backend.id));
            if self.target.as_ref().is_ok_and(|failed| failed.backend.id != backend.id)
                && self.params.provider_specific.take().is_some()
            {
                round.turn.warn("providerSpecific was left out, because it was meant for the provider that failed");
            }
            self.target = Target::new(backend, model.as_ref(), &self.params, &round.turn).await;
        }
    }

    /// The next fallback that is not what has just failed.
    fn next(&mut self) -> Option<(Arc<Backend>, Option<String>)> {
        self.rest.find_map(|fallback| {
            let (id, model) = fallback.parts();
            let backend = self.agent.providers.find(id)?;
            let model = model.or(backend.first_model()).cloned();
            let same = |failed: &Target| {
                *failed.backend.id == *id && model.as_ref().is_none_or(|model| *model == failed.model)
            };
            (!self.target.as_ref().is_ok_and(same)).then_some((backend, model))
        })
    }
}

#[async_trait]
impl Agent for Assistant {
    fn id(&self) -> &str {
        &self.id
    }

    fn prefers_background(&self) -> bool {
        self.settings.background
    }

    fn footing(&self) -> crate::Footing {
        crate::Footing { strays: Some("its tools work in folders of their own"), ..Default::default() }
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        let _working = self.busy.token();
        self.converse(&turn).await.map(Reply::from)
    }

    fn capabilities(&self) -> Vec<String> {
        self.settings.capabilities.clone()
    }

    fn description(&self) -> Option<String> {
        self.settings.description.clone().filter(|description| !description.is_empty())
    }

    fn status(&self) -> AgentStatus {
        let fallbacks = self.settings.fallback.iter().filter_map(|fallback| self.providers.find(fallback.parts().0));
        match self.backends().into_iter().chain(fallbacks).any(|backend| backend.is_available()) {
            false => AgentStatus::Unavailable,
            true if !self.busy.is_empty() => AgentStatus::Busy,
            true => AgentStatus::Ready,
        }
    }

    async fn providers(&self, refresh: bool) -> Vec<ProviderInfo> {
        join_all(self.backends().iter().map(|backend| backend.info(refresh))).await
    }

    async fn create_session(&self, session: &SessionInfo) -> Result<()> {
        self.route(&session.params()?, &RuntimeParams::default()).map(drop)
    }
}
