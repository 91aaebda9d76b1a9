//! Workers: agents that run in another process and speak the Agent Client Protocol.
//!
//! ```no_run
//! use callboard::{PermissionPolicy, Runtime, workers::Worker};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     callboard::process::reap_if_asked();
//!     tokio::runtime::Runtime::new()?.block_on(async {
//!         let gemini = Worker::new("gemini", "gemini")
//!             .args(["--acp"])
//!             .configure(|config| config.permissions = PermissionPolicy::Deny);
//!         let runtime = Runtime::builder().worker(gemini).start().await?;
//!         println!("{}", runtime.delegate("gemini", "What does this project do?").await?.text);
//!         runtime.shutdown(std::time::Duration::from_secs(5)).await;
//!         Ok(())
//!     })
//! }
//! ```

pub(crate) mod acp;
pub(crate) mod changes;
mod channel;
mod servers;
mod stdiobus;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
pub use callboard_actors::worker::IntoWorker;
use callboard_actors::{
    Offers,
    link::{Attempt, LinkOptions},
    lock,
    rules::Policy,
    worker::{Dialer, Wire, WorkerSpec},
};

use self::servers::McpServer;
pub use crate::config::workers::{Protocol, RestartConfig, Start, WorkerConfig};
use crate::{
    Config, Error, Reason, Result,
    config::lent::LentServers,
    process::Program,
    sandbox::{self, Home},
    wire::http::is_loopback,
};

/// A worker, for [`Builder::worker`](crate::Builder::worker) or [`Runtime::add_worker`](crate::Runtime::add_worker).
pub struct Worker {
    id: String,
    config: WorkerConfig,
    /// The configured folder, made absolute when the worker is added.
    cwd: PathBuf,
    mcp_servers: Vec<McpServer>,
    lent_servers: LentServers,
    withheld: Vec<String>,
    /// What its latest session offered.
    offers: Mutex<Offers>,
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker").field("id", &self.id).field("config", &self.config).finish_non_exhaustive()
    }
}

impl Worker {
    /// The ACP agent that `command` starts, under the name `id`.
    pub fn new(id: impl Into<String>, command: impl Into<String>) -> Self {
        Self::from_config(id, WorkerConfig { command: Some(command.into()), ..WorkerConfig::default() })
    }

    /// A worker as an entry of the config file's `workers` describes it.
    pub fn from_config(id: impl Into<String>, config: WorkerConfig) -> Self {
        Self {
            id: id.into(),
            config,
            cwd: PathBuf::new(),
            mcp_servers: Vec::new(),
            lent_servers: LentServers::default(),
            withheld: Vec::new(),
            offers: Mutex::default(),
        }
    }

    /// Adds arguments to the command.
    #[must_use]
    pub fn args(self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.configure(|config| config.args.extend(args.into_iter().map(Into::into)))
    }

    /// Sets an environment variable. This is the only way for a provider's key to reach the worker.
    #[must_use]
    pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.configure(|config| drop(config.env.insert(name.into(), value.into())))
    }

    /// Changes any other setting.
    #[must_use]
    pub fn configure(mut self, change: impl FnOnce(&mut WorkerConfig)) -> Self {
        change(&mut self.config);
        self
    }

    /// An entry of `config`'s `workers`, with the MCP servers that it names and without the config's secrets.
    pub(crate) fn configured(id: &str, own: &WorkerConfig, config: &Config) -> Result<Self> {
        let mcp_servers = servers::chosen(id, &own.mcp_servers, config)?;
        Ok(Self {
            mcp_servers,
            lent_servers: config.lent_servers.clone(),
            withheld: config.secret_variables.clone(),
            ..Self::from_config(id, own.clone())
        })
    }

    /// What to start for sessions under `policy`, if anything.
    async fn program(&self, policy: &Policy) -> Result<Option<Program>> {
        self.check_bounds(policy)?;
        let Some(command) = self.config.command.clone() else { return Ok(None) };
        let asking = (self.config.protocol == Protocol::Acp).then(|| self.asking_variable(policy)).flatten();
        let program = Program {
            command,
            args: self.config.args.clone(),
            env: self.config.env.clone().into_iter().chain(asking).collect(),
            cwd: Some(self.cwd.clone()),
            withheld: self.withheld.clone(),
            secrets: self.mcp_servers.iter().flat_map(McpServer::secrets).collect(),
            ..Program::default()
        };
        sandbox::confine_worker(program, policy.confinement.as_ref(), self.home()).await.map(Some)
    }

    /// Refuses bounds that a process of this worker could not be held to.
    fn check_bounds(&self, policy: &Policy) -> Result<()> {
        let id = &self.id;
        let has_port = self.config.worker_tcp_port.is_some();
        let cause = match self.config.protocol {
            _ if policy.confinement.is_none() && !policy.is_narrowed() => return Ok(()),
            _ if has_port && (policy.is_sandboxed() || policy.is_narrowed()) => "all its sessions share one port",
            _ if self.config.command.is_none() => "Callboard does not start it",
            Protocol::Stdiobus if policy.is_narrowed() => {
                let message = format!("worker {id:?} speaks stdiobus, which never asks, so rules cannot bind it");
                return Err(Reason::PolicyUnenforceable.error(format!("{message}; give it a sandbox")));
            }
            _ => return Ok(()),
        };
        let reason =
            if policy.confinement.is_some() { Reason::SandboxUnavailable } else { Reason::PolicyUnenforceable };
        let remedy = "give it a command that speaks over stdio, or leave out sandbox and permissions";
        Err(reason
            .error(format!("worker {id:?} cannot have a process with bounds of its own, since {cause}; {remedy}")))
    }

    /// Where it keeps its state and its settings, if it is an agent that we know.
    fn home(&self) -> Home {
        let words = self.config.command.iter().chain(&self.config.args);
        Home::of(&self.id, words.map(String::as_str), &|name| self.variable(name))
    }

    /// A variable as the worker would inherit it, unless it is empty.
    fn variable(&self, name: &str) -> Option<String> {
        self.config.env.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    fn tcp_address(&self) -> Option<(&str, u16)> {
        Some((self.config.worker_tcp_host.as_deref().unwrap_or("127.0.0.1"), self.config.worker_tcp_port?))
    }
}

impl IntoWorker for Worker {
    fn into_spec(mut self) -> Result<WorkerSpec> {
        let (id, config) = (self.id.clone(), self.config.clone());
        config.check().map_err(|fault| Error::config(format!("workers.{id}{fault}")))?;
        self.cwd = std::path::absolute(config.cwd.as_deref().unwrap_or(".".as_ref()))
            .map_err(|error| Error::config(format!("workers.{id}.cwd: {error}")))?;
        // Without a command the worker may be on another machine, and this one's files say nothing about it.
        let shares_disk = config.command.is_some() || self.tcp_address().is_some_and(|(host, _)| is_loopback(host));
        let strays = match config.protocol {
            Protocol::Stdiobus => Some("its protocol cannot name a folder"),
            Protocol::Acp => (!shares_disk).then_some("it may be on another machine"),
        };
        let disk = changes::GitDisk { withheld: self.withheld.clone() };
        Ok(WorkerSpec {
            strays,
            workspace: config.workspace,
            background: config.background,
            id,
            cwd: config.cwd.clone(),
            instances: config.instances,
            rules: Arc::new(config.rules.or(config.permissions)),
            sandbox: config.sandbox.clone(),
            state: self.home().state,
            silence_timeout: config.silence_timeout_ms.map(Duration::from_millis),
            link: config.link_options(),
            description: config.description,
            capabilities: config.capabilities,
            dialer: Arc::new(Dial(Arc::new(self))),
            disk: if shares_disk { Some(Arc::new(disk)) } else { None },
        })
    }
}

struct Dial(Arc<Worker>);

#[async_trait]
impl Dialer for Dial {
    async fn dial(&self, attempt: &Attempt, policy: &Arc<Policy>) -> Result<Box<dyn Wire>> {
        // An agent whose state we do not know dies at its start, with words that do not name the sandbox.
        let explained = |error: Error| {
            let held = policy.confinement.as_ref().filter(|_| !error.is(Reason::SandboxUnavailable));
            match held.and_then(|held| held.suspect(error.message())) {
                Some(cause) => {
                    error.map_message(|said| format!("{said}\nIt was probably stopped by the sandbox{cause}"))
                }
                None => error,
            }
        };
        Ok(match self.0.config.protocol {
            Protocol::Acp => {
                Box::new(acp::Acp::connect(self.0.clone(), policy.clone(), attempt).await.map_err(explained)?)
            }
            Protocol::Stdiobus => Box::new(stdiobus::Stdiobus::connect(&self.0, policy, attempt).await?),
        })
    }

    fn offers(&self) -> Offers {
        lock(&self.0.offers).clone()
    }
}

impl WorkerConfig {
    fn link_options(&self) -> LinkOptions {
        let mut options = LinkOptions::default();
        options.eager = self.start == Start::Eager;
        options.idle_timeout = self.idle_timeout_ms.filter(|_| !options.eager).map(Duration::from_millis);
        options.handshake_timeout = Duration::from_millis(self.start_timeout_ms);
        let (policy, own) = (&mut options.restart, &self.restart);
        policy.min_backoff = Duration::from_millis(own.min_backoff_ms);
        policy.max_backoff = Duration::from_millis(own.max_backoff_ms);
        policy.max_restarts = own.max_restarts;
        policy.window = Duration::from_millis(own.window_ms);
        policy.retry_after = Duration::from_millis(own.retry_after_ms);
        options
    }
}
