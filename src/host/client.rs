//! One connection to a server, after its handshake.

use std::{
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
    tool_server::{Asker, CallResult, HostedPrompt, Listed, Listing, Via, Wire},
};
use rmcp::{
    ClientHandler, ErrorData, RoleClient, ServiceError,
    model::{
        ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProtocolVersion, ServerCapabilities,
        SubscriptionFilter,
    },
    service::{ClientLifecycleMode, NotificationContext, RequestContext, RunningService, serve_client_with_lifecycle},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    Handshake,
    elicit::{self, Callers},
    line::{Line, Trouble},
    listing::listed,
    peer::{self, Peer, Place},
    resources,
};
use crate::{Error, ErrorKind, JsonObject, Reason, Result, config::servers::ServerConfig, wire};

/// The pause before a subscription that has ended is opened again.
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(1);
/// How long the request that ends an HTTP session may take.
const GOODBYE: Duration = Duration::from_secs(2);

pub(super) struct Client {
    pub peer: Peer,
    pub service: RunningService<RoleClient, Handler>,
    config: Arc<ServerConfig>,
    _subscription: Option<Task>,
}

/// What is known of changes to the list of tools.
#[derive(Default)]
struct Changes {
    version: AtomicU64,
    is_subscribed: AtomicBool,
}

pub(super) struct Handler {
    server: String,
    changes: Arc<Changes>,
    pub callers: Callers,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(elicit::capabilities(), Implementation::new("callboard", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changes.version.fetch_add(1, SeqCst);
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let params = wire::json(&params);
        let answer = context.ct.run_until_cancelled(self.callers.answer(&self.server, &params)).await;
        serde_json::from_value(answer.unwrap_or_default())
            .map_err(|_| ErrorData::internal_error("it was withdrawn", None))
    }
}

impl Client {
    pub async fn start(
        peer: Peer,
        config: Arc<ServerConfig>,
        line: Line,
        handshake: Handshake,
        attempt: &Attempt,
    ) -> Result<Self> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let mode = match handshake {
            Handshake::Auto => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
            Handshake::Initialize => ClientLifecycleMode::Initialize,
            Handshake::Discover => ClientLifecycleMode::Discover { preferred_versions },
        };
        let changes = Arc::<Changes>::default();
        let handler = Handler { server: peer.id.clone(), changes: changes.clone(), callers: Callers::default() };
        let shaking = async {
            tokio::select! {
                biased;
                served = serve_client_with_lifecycle(handler, line, mode) => match served {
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
        Ok(Self { peer, service, config, _subscription: subscription })
    }

    fn declares(&self, capability: impl Fn(&ServerCapabilities) -> bool) -> bool {
        self.service.peer_info().is_some_and(|info| capability(&info.capabilities))
    }

    pub fn nonsense(&self, words: String) -> Fault {
        Fault::Failed(self.peer.nonsense(words))
    }

    pub fn fault(&self, what: &str, error: ServiceError) -> Fault {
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
        self.service.service().changes.version.load(SeqCst)
    }

    async fn list(&self) -> Result<Listing, Fault> {
        // Some servers have tools without declaring them, so each is asked.
        let pages = self.pages("tools/list", "tools", self.declares(|has| has.tools.is_some())).await?;
        let mut tools: Vec<_> = pages.entries.into_iter().filter_map(listed).collect();
        let reader = resources::tool(&self.peer.id);
        if self.declares(|has| has.resources.is_some()) && tools.iter().all(|tool| tool.name != reader.name) {
            tools.push(reader);
        }
        // Every call finds its tool in this list, whoever makes it.
        tools.retain(|tool| self.config.offers(&self.peer.id, &tool.name));
        let is_subscribed = self.service.service().changes.is_subscribed.load(SeqCst);
        Ok(Listing { tools, fresh_for: pages.fresh_for.filter(|_| !is_subscribed) })
    }

    async fn call(&self, tool: Arc<Listed>, arguments: JsonObject, asker: Option<Asker>) -> Result<CallResult, Fault> {
        if tool.via == Via::Resources {
            return self.resources(&arguments, asker.as_ref()).await;
        }
        let mut params = json!({"name": tool.name, "arguments": arguments});
        // From 2026-07-28 it is the server that makes a task of a call.
        if tool.via == Via::Task && self.service.peer_info().is_some_and(|info| info.protocol_version.has_initialize())
        {
            params["task"] = json!({});
        }
        let what = format!("the call to {:?}", tool.name);
        let answer = self.exchange(&what, "tools/call", params, asker.as_ref()).await?;
        call_result(answer).ok_or_else(|| self.nonsense(format!("gave an answer to {what} that is not MCP")))
    }

    fn instructions(&self) -> Option<String> {
        self.service.peer_info()?.instructions.clone()
    }

    async fn prompts(&self) -> Result<Vec<HostedPrompt>, Fault> {
        if !self.declares(|has| has.prompts.is_some()) {
            return Ok(Vec::new());
        }
        let listed = self.pages("prompts/list", "prompts", true).await?.entries.into_iter();
        let mut prompts: Vec<HostedPrompt> = listed.filter_map(|prompt| serde_json::from_value(prompt).ok()).collect();
        prompts.iter_mut().for_each(|prompt| prompt.server.clone_from(&self.peer.id));
        Ok(prompts)
    }

    async fn prompt(&self, name: String, arguments: JsonObject) -> Result<CallResult, Fault> {
        let what = format!("the prompt {name:?}");
        let filled = self.exchange(&what, "prompts/get", json!({"name": name, "arguments": arguments}), None).await?;
        let messages = filled["messages"].as_array().map(Vec::as_slice).unwrap_or_default();
        // A turn has one prompt, so a prompt that is a dialogue is quoted as one.
        let is_dialogue = messages.iter().any(|message| message["role"] == "assistant");
        let mut result = CallResult::default();
        for message in messages {
            let speaker = message["role"].as_str().filter(|_| is_dialogue);
            result.content.extend(speaker.map(|role| json!({"type": "text", "text": format!("{role}:")})));
            result.content.push(message["content"].clone());
        }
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

/// All that can be used of a result. One with nothing in it is legal, but one with only other fields is something else.
fn call_result(answer: Value) -> Option<CallResult> {
    let Value::Object(mut fields) = answer else { return None };
    fields.retain(|key, _| key != "_meta" && key != "resultType");
    if !fields.is_empty() && !["content", "structuredContent", "isError"].iter().any(|key| fields.contains_key(*key)) {
        return None;
    }
    let mut result = CallResult::default();
    result.content = match fields.remove("content") {
        Some(Value::Array(blocks)) => blocks,
        None | Some(Value::Null) => Vec::new(),
        Some(Value::String(text)) => vec![json!({"type": "text", "text": text})],
        Some(block) => vec![block],
    };
    result.structured_content = fields.remove("structuredContent");
    result.is_error = fields.get("isError").is_some_and(|failed| failed == true);
    Some(result)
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
