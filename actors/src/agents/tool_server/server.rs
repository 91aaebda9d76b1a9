//! One tool server: its link, and its lists of tools and prompts.
//!
//! The actor is the link's. A list belongs to one connection, so a restarted server is asked for it again.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, timeout},
};

use super::{
    Asker, CallResult, Dialer, HostedPrompt, Listed, Listing, ServerSpec, Via, Wire,
    route::{Route, ServerTool, while_alive},
};
use crate::{
    BackendKind, Error, JsonObject, Reason, Result,
    link::{Attempt, Connection, Connector, Fault, Link, LinkOptions},
    model::{Tool, ToolSource, ToolSpec},
    supervision::{Child, Children},
};

pub(super) struct Server {
    spec: ServerSpec,
    route: Arc<Route>,
    /// Why the latest attempt to connect failed, if it did.
    failure: watch::Sender<Option<Error>>,
    _actor: Child,
}

/// A connection with what it has listed.
pub(super) struct Live {
    pub wire: Box<dyn Wire>,
    /// Held while listing, so that sessions which ask together share one request.
    catalog: Mutex<Option<Catalog>>,
}

struct Catalog {
    version: u64,
    asked_at: Instant,
    fresh_for: Option<Duration>,
    tools: Vec<Arc<ServerTool>>,
}

impl Server {
    pub fn start(supervisor: &Children, spec: ServerSpec) -> Self {
        let (link, failure) =
            (Link::new(supervisor.monitor(BackendKind::McpServer, &spec.id)), watch::Sender::new(None));
        let connector = Connect { dialer: spec.dialer.clone(), failure: failure.clone() };
        let options = LinkOptions { handshake_timeout: spec.start_timeout, ..LinkOptions::default() };
        let _actor = link.supervise(supervisor, Arc::new(connector), options);
        let route = Arc::new(Route::new(&spec.id, link));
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
    pub async fn call(&self, name: &str, arguments: Value, asker: Option<Asker>) -> Result<Option<CallResult>> {
        let asked_at = Instant::now();
        let find = |tools: Vec<Arc<ServerTool>>| {
            let own = tools.iter().find(|tool| tool.listed.name == name);
            own.or_else(|| tools.iter().find(|tool| self.prefixed(&tool.listed) == name)).cloned()
        };
        let tool = match find(self.list_since(None).await?) {
            Some(tool) => Some(tool),
            // Not every server announces a new tool.
            None => find(self.list_since(Some(asked_at)).await?),
        };
        let Some(tool) = tool else { return Ok(None) };
        tool.spec.check(&arguments)?;
        let ServerSpec { id, call_timeout, .. } = &self.spec;
        let result = timeout(*call_timeout, tool.run(arguments, asker)).await.map_err(|_| {
            let message = format!(
                "MCP server {id:?} did not finish {:?} within {call_timeout:?}, and was told to cancel; the call may \
                 have taken effect. Raise the server's callTimeoutMs to wait longer",
                tool.listed.name
            );
            Reason::ToolTimeout.error(message)
        });
        result?.map(Some)
    }

    pub async fn prompts(&self) -> Result<Vec<HostedPrompt>> {
        // As with tools, a server that is down must not hold up the others' lists.
        self.list().await?;
        let listing = self.route.send("the request for prompts", |wire| wire.prompts());
        timeout(self.spec.start_timeout, listing).await.map_err(|_| self.slow("list its prompts"))?
    }

    pub async fn prompt(&self, name: &str, arguments: JsonObject) -> Result<CallResult> {
        let filling =
            self.route.send("the request for a prompt", |wire| wire.prompt(name.to_owned(), arguments.clone()));
        timeout(self.spec.start_timeout, filling).await.map_err(|_| self.slow("give the prompt"))?
    }

    /// The tools, from a list that is still fresh and was asked for no earlier than `since`.
    async fn list_since(&self, since: Option<Instant>) -> Result<Vec<Arc<ServerTool>>> {
        let mut may_retry = true;
        loop {
            let lease = self.route.link.acquire().await?;
            let listed = timeout(self.spec.start_timeout, while_alive(&lease, self.read_catalog(&lease, since)));
            match listed.await.map_err(|_| self.slow("list its tools"))? {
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
            |listed| earlier.next().filter(|old| *old.listed == listed).unwrap_or_else(|| self.tool(listed));
        let tools: Vec<_> = tools.into_iter().map(keep_or_make).collect();
        *catalog = Some(Catalog { version, asked_at, fresh_for, tools: tools.clone() });
        Ok(tools)
    }

    fn tool(&self, listed: Listed) -> Arc<ServerTool> {
        let is_prefixed = self.spec.prefix_tools || listed.via == Via::Resources;
        let name = if is_prefixed { self.prefixed(&listed) } else { listed.name.clone() };
        let mut spec =
            ToolSpec::new(name, &listed.description, listed.input_schema.clone()).read_only(listed.read_only);
        (spec.gives_way, spec.alias) = (self.spec.gives_way, (!is_prefixed).then(|| self.prefixed(&listed)));
        Arc::new(ServerTool { spec, listed: listed.into(), route: self.route.clone() })
    }

    fn prefixed(&self, tool: &Listed) -> String {
        format!("{}__{}", self.spec.id, tool.name)
    }

    fn slow(&self, task: &str) -> Error {
        let ServerSpec { id, start_timeout, .. } = &self.spec;
        let message = format!("MCP server {id:?} did not {task} within {start_timeout:?}");
        Reason::ListTimeout.error(message)
    }
}

#[async_trait]
impl ToolSource for Server {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(self.list().await?.into_iter().map(|tool| tool as Arc<dyn Tool>).collect())
    }

    async fn instructions(&self) -> Option<String> {
        self.route.link.current().await?.wire.instructions()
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
