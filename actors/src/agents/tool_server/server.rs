//! One tool server: its link, its list of tools, and what becomes of a call when the server dies.
//!
//! The actor is the link's. A list belongs to one connection, so a restarted server is asked for it again.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::{Instant, timeout},
};

use super::{CallResult, Dialer, Listed, Listing, ServerSpec, Wire};
use crate::{
    BackendKind, Error, JsonObject, Reason, Result,
    link::{Attempt, Connection, Connector, Fault, Lease, Link, LinkOptions},
    model::{Tool, ToolContext, ToolOutput, ToolSource, ToolSpec},
    supervision::{Child, Children},
};

/// Calls under way at one server.
const MAX_CALLS: usize = 1024;

pub(super) struct Server {
    spec: ServerSpec,
    route: Arc<Route>,
    /// Why the latest attempt to connect failed, if it did.
    failure: watch::Sender<Option<Error>>,
    _actor: Child,
}

/// The way to a server, which its tools share.
struct Route {
    id: String,
    link: Link<Live>,
    calls: Semaphore,
}

/// A connection with what it has listed.
struct Live {
    wire: Box<dyn Wire>,
    /// Held while listing, so that sessions which ask together share one request.
    catalog: Mutex<Option<Catalog>>,
}

struct Catalog {
    version: u64,
    asked_at: Instant,
    fresh_for: Option<Duration>,
    tools: Vec<Arc<ServerTool>>,
}

pub(super) struct ServerTool {
    spec: ToolSpec,
    listed: Listed,
    route: Arc<Route>,
}

impl Server {
    pub fn start(supervisor: &Children, spec: ServerSpec) -> Self {
        let (link, failure) =
            (Link::new(supervisor.monitor(BackendKind::McpServer, &spec.id)), watch::Sender::new(None));
        let connector = Connect { dialer: spec.dialer.clone(), failure: failure.clone() };
        let options = LinkOptions { handshake_timeout: spec.start_timeout, ..LinkOptions::default() };
        let _actor = link.supervise(supervisor, Arc::new(connector), options);
        let route = Arc::new(Route { id: spec.id.clone(), link, calls: Semaphore::new(MAX_CALLS) });
        Self { spec, route, failure, _actor }
    }

    pub async fn restart(&self) -> Result<()> {
        self.failure.send_replace(None);
        let message = format!("MCP server {:?} was restarted on request", self.spec.id);
        self.route.link.restart(Reason::Interrupted.error(message)).await
    }

    /// The tools, after at most one attempt to connect. Every turn asks every server, so a turn must not sit through
    /// the retries of a broken one; those go on in the background.
    pub async fn list(&self) -> Result<Vec<Arc<ServerTool>>> {
        let mut failure = self.failure.subscribe();
        if let Some(error) = failure.borrow_and_update().as_ref().filter(|error| error.is_retryable()) {
            return Err(error.clone());
        }
        let failed = async {
            while failure.changed().await.is_ok() {
                if let Some(error) = failure.borrow_and_update().clone() {
                    return error;
                }
            }
            Error::shutting_down()
        };
        tokio::select! {
            listed = self.list_since(None) => listed,
            error = failed => Err(error),
        }
    }

    /// Calls a tool by its own name or its prefixed one, waiting for the server if it is restarting. It gives
    /// `None` if there is no such tool.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<Option<CallResult>> {
        let asked_at = Instant::now();
        let find = |tools: Vec<Arc<ServerTool>>| {
            let own = tools.iter().find(|tool| tool.listed.name == name);
            own.or_else(|| tools.iter().find(|tool| tool.spec.name() == name)).cloned()
        };
        let tool = match find(self.list_since(None).await?) {
            Some(tool) => Some(tool),
            // Not every server announces a new tool.
            None => find(self.list_since(Some(asked_at)).await?),
        };
        let Some(tool) = tool else { return Ok(None) };
        tool.spec.check(&arguments)?;
        let ServerSpec { id, call_timeout, .. } = &self.spec;
        let result = timeout(*call_timeout, tool.run(arguments)).await.map_err(|_| {
            let message = format!(
                "MCP server {id:?} did not finish {:?} within {call_timeout:?}, and was told to cancel; the call may \
                 have taken effect. Raise the server's callTimeoutMs to wait longer",
                tool.listed.name
            );
            Reason::ToolTimeout.error(message)
        });
        result?.map(Some)
    }

    /// The tools, from a list that is still fresh and was asked for no earlier than `since`.
    async fn list_since(&self, since: Option<Instant>) -> Result<Vec<Arc<ServerTool>>> {
        let mut may_retry = true;
        loop {
            let lease = self.route.link.acquire().await?;
            let listed = timeout(self.spec.start_timeout, while_alive(&lease, self.read_catalog(&lease, since)));
            match listed.await.map_err(|_| self.slow_list())? {
                Ok(tools) => return Ok(tools),
                Err(Fault::Failed(error)) => return Err(error),
                // Listing has no effects, so it is safe to ask the next connection.
                Err(Fault::Unsent | Fault::Gone) => {
                    let cause = lease.ended().await;
                    if !std::mem::take(&mut may_retry) {
                        return Err(cause);
                    }
                }
            }
        }
    }

    async fn read_catalog(&self, live: &Live, since: Option<Instant>) -> Result<Vec<Arc<ServerTool>>, Fault> {
        let wanted_at = Instant::now();
        let mut catalog = live.catalog.lock().await;
        let version = live.wire.list_version();
        if let Some(known) = &*catalog
            && known.version == version
            && since.is_none_or(|since| known.asked_at >= since)
            && known.fresh_for.is_none_or(|limit| wanted_at.saturating_duration_since(known.asked_at) <= limit)
        {
            return Ok(known.tools.clone());
        }
        let asked_at = Instant::now();
        let Listing { tools, fresh_for } = live.wire.list().await?;
        // A tool that has not changed is kept, with its compiled schema.
        let mut earlier = catalog.take().into_iter().flat_map(|known| known.tools);
        let keep_or_make =
            |listed| earlier.next().filter(|old| old.listed == listed).unwrap_or_else(|| self.tool(listed));
        let tools: Vec<_> = tools.into_iter().map(keep_or_make).collect();
        *catalog = Some(Catalog { version, asked_at, fresh_for, tools: tools.clone() });
        Ok(tools)
    }

    fn tool(&self, listed: Listed) -> Arc<ServerTool> {
        let name =
            if self.spec.prefix_tools { format!("{}__{}", self.spec.id, listed.name) } else { listed.name.clone() };
        let spec = ToolSpec::new(name, &listed.description, listed.input_schema.clone()).read_only(listed.read_only);
        Arc::new(ServerTool { spec, listed, route: self.route.clone() })
    }

    fn slow_list(&self) -> Error {
        let ServerSpec { id, start_timeout, .. } = &self.spec;
        let message = format!("MCP server {id:?} did not list its tools within {start_timeout:?}");
        Reason::ListTimeout.error(message)
    }
}

#[async_trait]
impl ToolSource for Server {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(self.list().await?.into_iter().map(|tool| tool as Arc<dyn Tool>).collect())
    }
}

impl ServerTool {
    /// A call that the server may have seen is never sent again.
    async fn run(&self, arguments: Value) -> Result<CallResult> {
        let Route { id, link, calls } = &*self.route;
        let full =
            |_| Error::overloaded(format!("MCP server {id:?} has {MAX_CALLS} calls under way; try again shortly"));
        let _place = calls.try_acquire().map_err(full)?;
        let arguments = if let Value::Object(fields) = arguments { fields } else { JsonObject::new() };
        let mut may_retry = true;
        loop {
            let lease = link.acquire().await?;
            match while_alive(&lease, lease.wire.call(&self.listed.name, arguments.clone())).await {
                Ok(result) => {
                    lease.proved();
                    return Ok(result);
                }
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::Unsent) => {
                    let cause = lease.ended().await;
                    if !std::mem::take(&mut may_retry) {
                        return Err(cause);
                    }
                }
                Err(Fault::Gone) => {
                    let name = &self.listed.name;
                    return Err(lease.ended().await.map_message(|cause| {
                        format!("the call to {name:?} may have taken effect, and was not repeated: {cause}")
                    }));
                }
            }
        }
    }
}

#[async_trait]
impl Tool for ServerTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, _: &ToolContext) -> Result<ToolOutput> {
        Ok(self.run(arguments).await?.output(true))
    }
}

async fn while_alive<T>(lease: &Lease<Live>, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    tokio::select! {
        biased;
        done = work => done,
        _ = lease.ended() => Err(Fault::Gone),
    }
}

struct Connect {
    dialer: Arc<dyn Dialer>,
    failure: watch::Sender<Option<Error>>,
}

#[async_trait]
impl Connector for Connect {
    type Connection = Live;

    async fn connect(&self, attempt: &Attempt) -> Result<Live> {
        let wire = self.dialer.dial(attempt).await;
        self.failure.send_replace(wire.as_ref().err().cloned());
        Ok(Live { wire: wire?, catalog: Mutex::default() })
    }
}

#[async_trait]
impl Connection for Live {
    async fn lost(&self) -> Error {
        self.wire.lost().await
    }

    async fn close(&self) {
        self.wire.close().await;
    }
}
