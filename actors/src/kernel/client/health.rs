//! How the runtime and its agents are doing.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Serialize;

use super::Kernel;
use crate::{
    BackendKind, BackendState, BackendStatus, Error, Result,
    kernel::{Agent, AgentInfo, AgentStatus, Courier, RunnerStatus, core::Core, store::NodeAgent},
    millis,
    supervision::catch_panic,
};

const REFRESH_DEADLINE: Duration = Duration::from_secs(30);
/// Runners are found in a folder, and health must not hang with a disk.
const RUNNERS_DEADLINE: Duration = Duration::from_secs(1);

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
    /// What is amiss, though it can take work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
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
    /// Each receiver of notices, with how many wait for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<BackendStatus>,
    /// This user's processes that run background turns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runners: Vec<RunnerStatus>,
    /// Each of the runtime's own actors and threads that has ever died.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub core: Vec<BackendStatus>,
    /// With a store that spans machines, the living nodes, this one first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeSummary>,
}

/// One process of a cluster.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct NodeSummary {
    /// Its id, which is new at every start.
    pub id: String,
    /// Its machine.
    pub machine: String,
    /// The agents that it runs.
    pub agents: Vec<String>,
}

fn nodes(core: &Core, agents: &[Arc<dyn Agent>]) -> Vec<NodeSummary> {
    let Some(machine) = core.store.machine() else { return Vec::new() };
    let agents = agents.iter().map(|agent| agent.id().to_owned()).collect();
    let mut nodes = vec![NodeSummary { id: core.store.node().to_string(), machine: machine.to_owned(), agents }];
    nodes.extend(core.store.peers().iter().map(|node| NodeSummary {
        id: node.id.to_string(),
        machine: node.machine.clone(),
        agents: node.agents.iter().filter(|agent| !agent.internal).map(|agent| agent.info.id.clone()).collect(),
    }));
    nodes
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
    /// Turns that wait for a person, and so are not active.
    pub waiting: usize,
}

/// What an agent says of itself. One that panics here must not fail the whole report.
fn status(agent: &dyn Agent) -> AgentStatus {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| agent.status())).unwrap_or(AgentStatus::Unavailable)
}

impl Health {
    fn of(core: &Core, runners: Vec<RunnerStatus>) -> Self {
        let agents: Vec<_> = core.agents.all().into_iter().filter(|agent| !agent.is_internal()).collect();
        let (backends, limits) = (core.backends.statuses(), &core.settings.limits);
        let of_kind = |kind: BackendKind| backends.iter().filter(|backend| backend.kind == kind).cloned().collect();
        let mut own = core.top.statuses();
        own.retain(|part| part.last_error.is_some());
        let down = own.iter().find(|part| part.state != BackendState::Ready).map(
            |BackendStatus { id, last_error, .. }| {
                format!("the {id} died, and is being started again: {}", last_error.as_deref().unwrap_or_default())
            },
        );
        let draining = core.draining.is_cancelled().then(Error::shutting_down);
        let problem = draining.or_else(|| core.store.fault()).map(|error| error.to_string()).or(down);
        let ready = agents.iter().filter(|agent| status(&***agent) != AgentStatus::Unavailable).count();
        let concerns = [core.memory.warning(), core.unsaved.warning(), core.settings.concern.and_then(|ask| ask())];
        let active = core.store.resident().unwrap_or_else(|| core.routes.loaded());
        Self {
            healthy: problem.is_none(),
            problem,
            warnings: concerns.into_iter().flatten().chain(core.store.warnings()).collect(),
            agents: AgentCounts { total: agents.len(), ready },
            sessions: SessionCounts { active, capacity: limits.max_sessions },
            requests: RequestCounts {
                active: core.admission.active(),
                capacity: limits.max_concurrent_requests,
                waiting: core.admission.waiting.in_use(),
            },
            notify: core.settings.couriers.iter().map(Courier::status).collect(),
            runners,
            core: own,
            nodes: nodes(core, &agents),
            uptime: millis(core.started.elapsed()),
            providers: of_kind(BackendKind::Provider),
            workers: of_kind(BackendKind::Worker),
            mcp_servers: of_kind(BackendKind::McpServer),
        }
    }
}

impl Kernel {
    pub async fn health(&self) -> Result<Health> {
        self.read(|core| async move {
            let runners = match &core.settings.runner {
                Some(runner) => tokio::time::timeout(RUNNERS_DEADLINE, runner.living()).await.unwrap_or_default(),
                None => Vec::new(),
            };
            Ok(Health::of(&core, runners))
        })
        .await
    }

    pub async fn agents(&self, capability: Option<&str>, refresh: bool) -> Result<Vec<AgentInfo>> {
        let (capability, caller) = (capability.map(str::to_owned), self.caller.clone());
        self.read(|core| async move {
            let mut agents = core.describe_agents(capability.as_deref(), refresh).await?;
            let default = core.place(None, None).ok();
            for remote in core.store.peers().iter().flat_map(|node| &node.agents) {
                let wanted = capability.as_ref().is_none_or(|wanted| remote.info.capabilities.contains(wanted));
                if wanted && agents.iter().all(|known| known.info.id != remote.info.id) {
                    let default = default.as_ref().is_some_and(|place| place.agent_id() == remote.info.id);
                    agents.push(NodeAgent { info: AgentInfo { default, ..remote.info.clone() }, ..*remote });
                }
            }
            let own_default = core.in_reach(&caller, None);
            agents.retain(|agent| !agent.internal && caller.reach().allows(crate::Use::Agent, &agent.info.id));
            agents.iter_mut().for_each(|agent| agent.info.default |= own_default.as_ref() == Some(&agent.info.id));
            Ok(agents.into_iter().map(|agent| agent.info).collect())
        })
        .await
    }
}

impl Core {
    /// This node's agents.
    pub async fn describe_agents(&self, capability: Option<&str>, refresh: bool) -> Result<Vec<NodeAgent>> {
        let default = self.agent(None).ok();
        let describe = async |agent: Arc<dyn Agent>| {
            let capabilities = agent.capabilities();
            if capability.is_some_and(|wanted| capabilities.iter().all(|has| has != wanted)) {
                return Ok(None);
            }
            let providers = tokio::time::timeout(REFRESH_DEADLINE, agent.providers(refresh)).await.unwrap_or_default();
            let default = default.as_ref().is_some_and(|default| default.id() == agent.id());
            let (id, description) = (agent.id().to_owned(), agent.description());
            let (status, crate::Offers { models, modes, options }) = (status(&*agent), agent.offers());
            let info = AgentInfo { id, capabilities, status, description, default, providers, models, modes, options };
            Ok(Some(NodeAgent {
                info,
                resumable: agent.is_resumable(),
                internal: agent.is_internal(),
                workspace: agent.footing().workspace,
            }))
        };
        let all: Vec<_> = self.agents.all().into_iter().map(|agent| catch_panic("an agent", describe(agent))).collect();
        Ok(futures::future::try_join_all(all).await?.into_iter().flatten().collect())
    }
}
