//! The agent that answers with a model: its settings, and what it gathers for a turn.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use tokio_util::task::TaskTracker;

use super::{
    ModelAgent, Providers, ToolSources,
    backend::Backend,
    builtin::{Bench, BuiltinTool, Kit},
    chain::Chain,
    dialogue::Dialogue,
    round::Round,
    route::{Catalog, route},
    toolbox::Toolbox,
};
use crate::{
    Agent, AgentStatus, Error, ProviderInfo, Reason, Reply, Result, RuntimeParams, SessionInfo, StopReason, Turn,
    headline,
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
    rules: Arc<crate::Rules>,
    kit: Option<Kit>,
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
        let place = format!("agents.{id}");
        let misconfigured = |error| Error::config(format!("{place}.{error}"));
        let kit = Kit::new(&settings.tools, crate::lock(&sources.toolkit).clone().as_ref()).map_err(misconfigured)?;
        let rules = settings.all_rules()?.into();
        let agent = Self { id, settings, defaults, providers, sources, busy: TaskTracker::new(), rules, kit };
        agent.check().map_err(misconfigured)?;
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
        settings.sandbox.fault().map_or(Ok(()), |fault| Err(Error::config(format!("sandbox: {fault}"))))?;
        if !settings.workspace.is_shared() && settings.tools.is_empty() {
            return Err(Error::config("workspace is isolated, which needs built-in tools; list some under tools"));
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

    async fn converse(&self, turn: &Turn, bench: Option<&Bench<'_>>) -> Result<StopReason> {
        let (session, prompt) = (turn.session().params()?, &turn.input().runtime_params);
        let (route, params) = (self.route(&session, prompt)?, self.defaults.clone().merge(&session).merge(prompt));

        // A repair does not see the calls that were made, and would make them again.
        let chosen = self.settings.mcp_servers.as_deref();
        let sources = if turn.is_repair() { Vec::new() } else { self.sources.select_for(&turn.session().id, chosen) };
        let toolbox = Toolbox::gather(turn, &self.settings, sources, bench).await?;
        let params = toolbox.guide(params, &route.0.settings.defaults);
        let chain = Chain::new(&self.settings, &self.providers, route, params, turn).await;
        let round = Round::first(turn, toolbox.tools.clone()).await?;
        turn.begin().await?;
        Dialogue { chain, toolbox, round }.hold(self.settings.max_tool_rounds).await
    }
}

#[async_trait]
impl Agent for Assistant {
    fn id(&self) -> &str {
        &self.id
    }

    fn says_when_it_begins(&self) -> bool {
        true
    }

    fn prefers_background(&self) -> bool {
        self.settings.background
    }

    fn footing(&self) -> crate::Footing {
        crate::Footing {
            workspace: self.settings.workspace,
            strays: self
                .kit
                .is_none()
                .then_some("it has no built-in tools, and hosted ones work in folders of their own"),
            runs_commands: self.settings.tools.contains(&BuiltinTool::Execute),
            rules: Some(self.rules.clone()),
            sandbox: self.settings.sandbox.clone(),
            ..Default::default()
        }
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        let _working = self.busy.token();
        let Some(kit) = self.kit.as_ref().filter(|_| !turn.is_repair()) else {
            return self.converse(&turn, None).await.map(Reply::from);
        };
        let bench = kit.set_up(&turn).await?;
        let ending = Box::pin(self.converse(&turn, Some(&bench))).await;
        bench.ledger.issue().await;
        ending.map(Reply::from)
    }

    async fn cancel(&self, _: &Turn) {
        if let Some(kit) = &self.kit {
            kit.late_receipts().await;
        }
    }

    fn stays_on_machine(&self) -> bool {
        self.kit.is_some()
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
