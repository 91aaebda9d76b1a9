//! How the runtime and its agents are doing.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Core, Runtime};
use crate::{
    AgentInfo, AgentStatus, Result, millis,
    router::RouterMsg,
    supervision::{BackendKind, BackendStatus, catch_panic},
};

const REFRESH_DEADLINE: Duration = Duration::from_secs(30);

/// The result of `bridge_health`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Health {
    /// Whether it can take work and store it.
    pub healthy: bool,
    /// Why it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Agents.
    pub agents: AgentCounts,
    /// Sessions in memory.
    pub sessions: SessionCounts,
    /// Turns running or queued in this process.
    pub requests: RequestCounts,
    /// Milliseconds since it started.
    pub uptime: u64,
    /// Each model provider.
    pub providers: Vec<BackendStatus>,
    /// Each worker process.
    pub workers: Vec<BackendStatus>,
    /// Each hosted MCP server.
    pub mcp_servers: Vec<BackendStatus>,
}

/// How many agents there are.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentCounts {
    /// All of them, `echo` included.
    pub total: usize,
    /// Those that can take work.
    pub ready: usize,
}

/// How many sessions are in memory.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionCounts {
    /// Those there now.
    pub active: usize,
    /// `limits.maxSessions`.
    pub capacity: usize,
}

/// How many turns are running or queued.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RequestCounts {
    /// Those there now.
    pub active: usize,
    /// `limits.maxConcurrentRequests`.
    pub capacity: usize,
}

/// What an agent says of itself. One that panics here must not take the router with it.
fn status(agent: &dyn crate::Agent) -> AgentStatus {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| agent.status())).unwrap_or(AgentStatus::Unavailable)
}

impl Health {
    pub(crate) fn of(core: &Core) -> Self {
        let (agents, backends, limits) =
            (core.registry.agents(), core.registry.backends().statuses(), core.registry.limits());
        let of_kind = |kind: BackendKind| backends.iter().filter(|backend| backend.kind == kind).cloned().collect();
        let draining = core.draining.is_cancelled().then(crate::Error::shutting_down);
        let problem = draining.or_else(|| core.store.fault()).map(|error| error.to_string());
        let ready = agents.iter().filter(|agent| status(&***agent) != AgentStatus::Unavailable).count();
        let active = core.store.resident().unwrap_or_else(|| core.sessions.len());
        Self {
            healthy: problem.is_none(),
            problem,
            agents: AgentCounts { total: agents.len(), ready },
            sessions: SessionCounts { active, capacity: limits.max_sessions },
            requests: RequestCounts { active: core.admission.turns.in_use(), capacity: limits.max_concurrent_requests },
            uptime: millis(core.started.elapsed()),
            providers: of_kind(BackendKind::Provider),
            workers: of_kind(BackendKind::Worker),
            mcp_servers: of_kind(BackendKind::McpServer),
        }
    }
}

impl Runtime {
    /// How the runtime is doing. It answers under full load, and waits on neither the store nor any backend.
    pub async fn health(&self) -> Result<Health> {
        let permit = self.control()?;
        self.ask(|reply| RouterMsg::Health(reply, permit)).await
    }

    /// The agents, or those with `capability`. With `refresh`, their providers are asked for their models.
    pub async fn agents(&self, capability: Option<&str>, refresh: bool) -> Result<Vec<AgentInfo>> {
        let default = self.registry().agent(None).ok().map(|agent| agent.id().to_owned());
        let describe = self.registry().agents().into_iter().map(|agent| {
            let default = default.as_deref() == Some(agent.id());
            let capability = capability.map(str::to_owned);
            catch_panic("an agent", async move {
                let capabilities = agent.capabilities();
                if capability.is_some_and(|wanted| !capabilities.contains(&wanted)) {
                    return Ok(None);
                }
                let providers =
                    tokio::time::timeout(REFRESH_DEADLINE, agent.providers(refresh)).await.unwrap_or_default();
                let (id, description) = (agent.id().to_owned(), agent.description());
                Ok(Some(AgentInfo { id, capabilities, status: status(&*agent), description, default, providers }))
            })
        });
        let all = futures::future::try_join_all(describe);
        Ok(self.read(|_| all).await?.into_iter().flatten().collect())
    }
}
