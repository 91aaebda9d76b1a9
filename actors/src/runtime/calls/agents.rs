//! Listing and changing the agents, and the workers and providers behind them.

use std::sync::Arc;

use crate::{
    Put, Result,
    agents::{
        model::{ModelAgent, Provider, ProviderSettings},
        worker::IntoWorker,
    },
    kernel::{Agent, AgentInfo},
    runtime::{Runtime, Sort},
};

impl Runtime {
    /// The agents, or those with `capability`, of every node. With `refresh`, this node's providers are asked for
    /// their models.
    pub async fn agents(&self, capability: Option<&str>, refresh: bool) -> Result<Vec<AgentInfo>> {
        self.kernel.agents(capability, refresh).await
    }

    /// The id of the agent that would take a new session for `id`, or for none.
    #[doc(hidden)]
    pub fn find_agent(&self, id: Option<&str>) -> Result<String> {
        self.kernel.find_agent(id)
    }

    /// Adds an agent while running.
    pub fn add_agent(&self, agent: impl Agent) -> Result<()> {
        self.administer()?.add_agent(Arc::new(agent), Put::Add)
    }

    /// Adds a model agent while running.
    pub fn add_model_agent(&self, id: &str, agent: ModelAgent) -> Result<()> {
        self.administer()?.add_model_agent(id.to_owned(), agent, Put::Add)
    }

    /// Adds a worker while running. [`Runtime::remove_agent`] removes it.
    pub fn add_worker(&self, worker: impl IntoWorker) -> Result<()> {
        self.administer()?.add_worker(worker.into_spec()?, Put::Add)
    }

    /// Removes an agent or a worker, and stops its processes. Its sessions stay readable. Returns whether it did.
    pub async fn remove_agent(&self, id: &str) -> bool {
        self.administer().is_ok() && self.catalog.remove_agent(id).await
    }

    /// Replaces a worker's processes, also when it is unavailable. Turns that run on them fail with
    /// `worker_crashed`, and sessions are restored at their next prompt.
    pub async fn restart_worker(&self, id: &str) -> Result<()> {
        let worker = self.administer()?.worker(id)?;
        self.kernel.call_backend(async move { worker.restart(None).await }).await
    }

    /// As [`Runtime::restart_worker`], for the one process that has this `instance` in [`Runtime::health`].
    pub async fn restart_worker_instance(&self, id: &str, instance: usize) -> Result<()> {
        let worker = self.administer()?.worker(id)?;
        self.kernel.call_backend(async move { worker.restart(Some(instance)).await }).await
    }

    /// Starts a worker and opens an empty session on it, which shows whether it is installed and takes its model,
    /// mode and options. Some agents also report a missing login here, and others only at a prompt.
    pub async fn check_worker(&self, id: &str) -> Result<()> {
        self.worker_warnings(id).await.map(drop)
    }

    /// As [`check_worker`](Self::check_worker), with the warnings that a turn would have.
    #[doc(hidden)]
    pub async fn worker_warnings(&self, id: &str) -> Result<Vec<String>> {
        let worker = self.administer()?.worker(id)?;
        self.kernel.call_backend(async move { worker.check().await }).await
    }

    /// Adds a provider while running. Agents that list no providers of their own can use it from their next turn.
    pub fn add_provider(&self, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()> {
        self.administer()?.add_provider(id, provider, settings, Put::Add)
    }

    /// Puts a provider in the place of `id`, or adds it. Running turns finish with the one that they began with.
    pub fn replace_provider(&self, id: &str, provider: impl Provider, settings: ProviderSettings) -> Result<()> {
        self.administer()?.add_provider(id, provider, settings, Put::Replace)
    }

    /// Removes a provider, and returns whether there was one. Running turns finish with it.
    pub fn remove_provider(&self, id: &str) -> Result<bool> {
        Ok(self.administer()?.forget(&(Sort::Provider, id.to_owned())))
    }

    /// Contacts the provider `id` now, and returns its models or the reason why it does not work.
    pub async fn check_provider(&self, id: &str) -> Result<Vec<String>> {
        let (catalog, id) = (self.administer()?.clone(), id.to_owned());
        self.kernel.call_backend(async move { catalog.providers.check(&id).await }).await
    }
}
