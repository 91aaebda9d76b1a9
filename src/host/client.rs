//! One connection to a server, after its handshake.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use async_trait::async_trait;
use callboard_actors::{
    link::{Attempt, Connection, Fault},
    supervision::Task,
    tool_server::{CallResult, Listed, Listing, Wire},
};
use rmcp::{
    ClientHandler, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, Implementation, ListToolsRequest,
        PaginatedRequestParams, ProtocolVersion, SubscriptionFilter,
    },
    service::{ClientLifecycleMode, NotificationContext, RunningService, serve_client_with_lifecycle},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    Handshake,
    line::{Line, MAX_MESSAGE_BYTES, Trouble},
    peer::{self, Peer, Place},
};
use crate::{Error, ErrorKind, JsonObject, Reason, Result, wire};

/// The most tools, and the most pages of them, that one server may list.
const MAX_TOOLS: usize = 10_000;
/// The pause before a subscription that has ended is opened again.
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(1);
/// How long the request that ends an HTTP session may take.
const GOODBYE: Duration = Duration::from_secs(2);

pub(super) struct Client {
    peer: Peer,
    service: RunningService<RoleClient, Handler>,
    _subscription: Option<Task>,
}

/// What is known of changes to the list of tools.
#[derive(Default)]
struct Changes {
    version: AtomicU64,
    is_subscribed: AtomicBool,
}

struct Handler(Arc<Changes>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("callboard", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.version.fetch_add(1, SeqCst);
    }
}

impl Client {
    pub async fn start(peer: Peer, line: Line, handshake: Handshake, attempt: &Attempt) -> Result<Self> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let mode = match handshake {
            Handshake::Auto => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
            Handshake::Initialize => ClientLifecycleMode::Initialize,
            Handshake::Discover => ClientLifecycleMode::Discover { preferred_versions },
        };
        let changes = Arc::<Changes>::default();
        let shaking = async {
            tokio::select! {
                biased;
                served = serve_client_with_lifecycle(Handler(changes.clone()), line, mode) => match served {
                    Ok(service) => Ok(service),
                    Err(error) => Err(peer.handshake_failed(error).await),
                },
                // A child that has exited can leave its stdout open in a descendant.
                error = peer.lost() => Err(error),
            }
        };
        let service = match attempt.within("answer the handshake", shaking).await {
            Ok(service) => service,
            Err(mut error) => {
                if error.kind() == ErrorKind::Timeout {
                    let remedy = "check that it is an MCP server, or raise its startTimeoutMs";
                    error = error.map_message(|message| peer.with_stderr(&format!("{message}; {remedy}")));
                }
                peer.stop().await;
                return Err(error);
            }
        };
        // Before 2026-07-28, a server announces changes unasked.
        let must_subscribe = service.peer_info().is_some_and(|info| {
            let announces = info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
            announces && !info.protocol_version.has_initialize()
        });
        let subscription = must_subscribe.then(|| Task::new(tokio::spawn(subscribe(service.peer().clone(), changes))));
        Ok(Self { peer, service, _subscription: subscription })
    }

    /// One page as JSON, so that one malformed tool does not hide the others.
    async fn page(&self, cursor: Option<String>) -> Result<Value, ServiceError> {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        Ok(wire::json(&self.service.send_request(ClientRequest::ListToolsRequest(request)).await?))
    }

    fn fault(&self, what: &str, error: ServiceError) -> Fault {
        Fault::Failed(match error {
            ServiceError::McpError(error) => self.peer.refused(what, &error),
            ServiceError::TransportSend(error) => match peer::trouble(&error) {
                trouble @ (Trouble::Unreachable(_) | Trouble::Forgotten | Trouble::Unwritable) => {
                    self.peer.ending.declare(trouble);
                    return Fault::Unsent;
                }
                _ if self.peer.ending.has_come() => return Fault::Gone,
                Trouble::Cut(_) => self.cut(what),
                trouble => self.peer.error(&trouble),
            },
            ServiceError::TransportClosed if self.peer.ending.has_come() => return Fault::Gone,
            // Over HTTP one answer can break off while the others go on.
            ServiceError::TransportClosed => self.cut(what),
            ServiceError::UnexpectedResponse => self.peer.nonsense(format!("gave an answer to {what} that is not MCP")),
            error => self.peer.nonsense(format!("failed at {what}: {error}")),
        })
    }

    fn cut(&self, what: &str) -> Error {
        let words = format!("broke off its answer to {what}, which may have taken effect, and was not repeated");
        Reason::Interrupted.error(self.peer.says(words))
    }
}

#[async_trait]
impl Wire for Client {
    fn list_version(&self) -> u64 {
        self.service.service().0.version.load(SeqCst)
    }

    async fn list(&self) -> Result<Listing, Fault> {
        // Some servers have tools without declaring them, so each is asked.
        let has_tools = self.service.peer_info().is_some_and(|info| info.capabilities.tools.is_some());
        let is_subscribed = self.service.service().0.is_subscribed.load(SeqCst);
        let (mut listing, mut cursor, mut seen, mut bytes) = (Listing::default(), None, HashSet::new(), 0);
        loop {
            let mut page = match self.page(cursor).await {
                Err(ServiceError::McpError(_)) if !has_tools => return Ok(listing),
                page => page.map_err(|error| self.fault("tools/list", error))?,
            };
            bytes += page.to_string().len();
            match page.get_mut("tools").map(Value::take) {
                Some(Value::Array(tools)) => listing.tools.extend(tools.into_iter().filter_map(listed)),
                _ if !has_tools => return Ok(listing),
                _ => return Err(Fault::Failed(self.peer.nonsense("answered tools/list without a list of tools"))),
            }
            let fresh_for = page["ttlMs"].as_u64().filter(|_| !is_subscribed).map(Duration::from_millis);
            listing.fresh_for = listing.fresh_for.into_iter().chain(fresh_for).min();
            if listing.tools.len().max(seen.len()) > MAX_TOOLS || bytes > MAX_MESSAGE_BYTES {
                let words = format!("lists more than {MAX_TOOLS} tools or pages, or {} MiB", MAX_MESSAGE_BYTES >> 20);
                return Err(Fault::Failed(Error::too_large(self.peer.says(words))));
            }
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            match &cursor {
                // An empty cursor is a legal one, but many servers send it to mean the end.
                None => return Ok(listing),
                Some(next) if next.is_empty() => return Ok(listing),
                Some(next) if seen.insert(next.clone()) => {}
                Some(_) => return Err(Fault::Failed(self.peer.nonsense("gave one cursor twice in its list of tools"))),
            }
        }
    }

    async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallResult, Fault> {
        if self.peer.ending.has_come() {
            return Err(Fault::Unsent);
        }
        let called = self.service.call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments));
        let answer = called.await.map_err(|error| self.fault(&format!("the call to {tool:?}"), error))?;
        let mut result = CallResult::default();
        result.content = answer.content.iter().map(wire::json).collect();
        (result.structured_content, result.is_error) = (answer.structured_content, answer.is_error == Some(true));
        Ok(result)
    }
}

#[async_trait]
impl Connection for Client {
    async fn lost(&self) -> Error {
        self.peer.lost().await
    }

    async fn close(&self) {
        self.service.cancellation_token().cancel();
        if let Place::Remote(_) = self.peer.place {
            let _ = timeout(GOODBYE, self.peer.ending.wait()).await;
        }
        self.peer.stop().await;
    }
}

fn listed(mut tool: Value) -> Option<Listed> {
    let name = tool["name"].as_str().filter(|name| !name.is_empty())?.to_owned();
    Some(Listed {
        name,
        description: tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default().to_owned(),
        read_only: tool["annotations"]["readOnlyHint"] == true,
        input_schema: Some(tool["inputSchema"].take()).filter(Value::is_object).unwrap_or(json!({"type": "object"})),
    })
}

/// Listens for changes for as long as the server lets us. A change may be missed before and after, so both count as one.
async fn subscribe(server: rmcp::Peer<RoleClient>, changes: Arc<Changes>) {
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = Some(true);
    let note = |is_subscribed| {
        changes.is_subscribed.store(is_subscribed, SeqCst);
        changes.version.fetch_add(1, SeqCst);
    };
    while let Ok(mut subscription) = server.listen(filter.clone()).await {
        if subscription.acknowledged().tools_list_changed != Some(true) {
            return;
        }
        note(true);
        while let Ok(Some(_)) = subscription.next().await {
            note(true);
        }
        note(false);
        tokio::time::sleep(RESUBSCRIBE_AFTER).await;
    }
}
