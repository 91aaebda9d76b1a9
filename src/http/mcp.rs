//! MCP over Streamable HTTP, with nothing kept between requests, so that any node can take any of them.
//!
//! From 2026-07-28 that is the protocol, and rmcp does it all. The handshake revisions differ in how a call is
//! cancelled: by a notification in a request of its own, and not by hanging up. Their session id is therefore only a
//! random name, by which such a notification finds a call that is open on this node.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderValue, request::Parts},
    response::Response,
};
use callboard_actors::Latest;
use dashmap::DashMap;
use futures::{SinkExt, StreamExt, channel::mpsc};
use rmcp::{
    model::{ProtocolVersion, RequestId},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{App, refusal::Refusal};
use crate::{Caller, mcp::Server, wire::http::header};

const SESSION_ID: &str = "mcp-session-id";

pub(super) struct Endpoint {
    service: StreamableHttpService<Server, NeverSessionManager>,
    server: Arc<Latest<Server>>,
    calls: DashMap<Call, CancellationToken>,
}

/// Names a handshake-era call: its caller, its session id and its request id.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Call(Option<String>, String, RequestId);

impl Call {
    fn new(parts: &Parts, id: Option<RequestId>) -> Option<Self> {
        let caller = parts.extensions.get::<Caller>()?.only().map(str::to_owned);
        Some(Self(caller, header(&parts.headers, SESSION_ID)?.to_owned(), id?))
    }
}

/// As much of a message as decides its way. rmcp reports what is wrong with it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    method: String,
    id: Option<RequestId>,
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    request_id: Option<RequestId>,
}

impl Endpoint {
    pub fn new(server: Server, closing: CancellationToken) -> Self {
        // The guard has checked the host, the origin and the size.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(closing);
        let server = Arc::new(Latest::new(server));
        let latest = server.clone();
        let service = StreamableHttpService::new(move || Ok(Server::clone(&latest.get())), Arc::default(), config);
        Self { service, server, calls: DashMap::new() }
    }

    /// The tools' descriptions name the recipes and the checks.
    pub fn describe_anew(&self) {
        self.server.set(self.server.get().described_anew());
    }

    pub async fn handle(self: Arc<Self>, app: Arc<App>, request: Request) -> Result<Response, Refusal> {
        let (parts, body) = request.into_parts();
        let body = app.guard.read(body, app.runtime.memory()).await?;
        let handshake_era = header(&parts.headers, "mcp-protocol-version")
            .is_none_or(|version| version < ProtocolVersion::V_2026_07_28.as_str());
        let outline = handshake_era.then(|| serde_json::from_slice(&body).ok()).flatten();
        let Outline { method, id, params } = outline.unwrap_or_default();
        let (own, named) = (Call::new(&parts, id), Call::new(&parts, params.request_id));

        let mut response = self.service.handle(Request::from_parts(parts, Body::from(body))).await.map(Body::new);
        match method.as_str() {
            _ if !response.status().is_success() => {}
            "initialize" => {
                let name = HeaderValue::try_from(uuid::Uuid::new_v4().to_string());
                response.headers_mut().extend(name.map(|name| (axum::http::HeaderName::from_static(SESSION_ID), name)));
            }
            "notifications/cancelled" => {
                named.and_then(|call| self.calls.remove(&call)).inspect(|(_, cancel)| cancel.cancel());
            }
            "tools/call" => return Ok(response.map(|body| self.hold(own, body))),
            _ => {}
        }
        Ok(response)
    }

    /// rmcp cancels a call whose response is dropped. This reads the response to its end whether or not the client
    /// stays, and drops it only for a cancellation.
    fn hold(self: Arc<Self>, call: Option<Call>, body: Body) -> Body {
        let cancel = CancellationToken::new();
        if let Some(call) = &call {
            self.calls.insert(call.clone(), cancel.clone());
        }
        let (mut client, relayed) = mpsc::channel(0);
        let relay = async move {
            let mut chunks = body.into_data_stream();
            while let Some(chunk) = chunks.next().await {
                let _ = client.send(chunk).await;
            }
        };
        tokio::spawn(async move {
            cancel.run_until_cancelled(relay).await;
            call.and_then(|call| self.calls.remove(&call));
        });
        Body::from_stream(relayed)
    }
}
