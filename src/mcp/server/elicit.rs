//! A request for permission as an MCP elicitation.

use rmcp::{
    Peer, RoleServer,
    model::{
        CancelledNotificationParam, ElicitRequest, InputRequest, InputRequests, ProtocolVersion, RequestId,
        ServerRequest,
    },
    service::PeerRequestOptions,
};
use serde_json::{Value, json};

use super::Context;
use crate::{Error, Permission, Result, api};

/// Whether the client can show a form. One that names no mode can.
pub(super) fn possible(context: &Context) -> bool {
    let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// From 2026-07-28 a server sends no requests, and asks through a call's result.
pub(super) fn is_stateless(context: &Context) -> bool {
    context.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

fn request(agent: &str, Permission { title, kind, detail, .. }: &Permission) -> Result<ElicitRequest> {
    let detail = if detail.is_null() { String::new() } else { format!("\n{detail}") };
    let params = json!({
        "mode": "form",
        "message": format!("The agent {agent:?} asks for permission ({kind}): {title}{detail}"),
        "requestedSchema": {
            "type": "object",
            "properties": {"allow": {"type": "boolean", "title": "Allow this once"}},
            "required": ["allow"],
        },
    });
    serde_json::from_value(params).map(ElicitRequest::new).map_err(|error| Error::internal(error.to_string()))
}

/// The question, keyed by its id.
pub(super) fn requests(agent: &str, permission: &Permission) -> Result<InputRequests> {
    Ok([(permission.permission_id.to_string(), InputRequest::Elicitation(request(agent, permission)?))].into())
}

/// The user's decision, or `None` if they made none.
pub(super) fn answer(response: &Value) -> Option<bool> {
    match response["action"].as_str()? {
        "accept" => response["content"]["allow"].as_bool(),
        "decline" => Some(false),
        _ => None,
    }
}

/// Closes the client's dialog when nobody waits for it any more.
struct Dialog(Option<(Peer<RoleServer>, RequestId)>);

impl Drop for Dialog {
    fn drop(&mut self) {
        if let Some((peer, id)) = self.0.take() {
            let reason = Some("the question no longer waits on this dialog".to_owned());
            tokio::spawn(async move { peer.notify_cancelled(CancelledNotificationParam::new(Some(id), reason)).await });
        }
    }
}

/// Asks a handshake-era client. It may never answer, so race this with something.
pub(super) async fn ask(agent: &str, permission: &Permission, context: &Context) -> Option<bool> {
    let request = ServerRequest::ElicitRequest(request(agent, permission).ok()?);
    let sent = context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok()?;
    let mut dialog = Dialog(Some((context.peer.clone(), sent.id.clone())));
    let response = sent.await_response().await;
    dialog.0 = None;
    answer(&api::json(&response.ok()?))
}
