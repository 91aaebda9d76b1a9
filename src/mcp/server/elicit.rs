//! A request for permission as an MCP elicitation.

use std::time::Duration;

use rmcp::{
    Peer, RoleServer,
    model::{
        CancelledNotificationParam, ElicitRequest, InputRequest, InputRequests, ProtocolVersion, RequestId,
        ServerRequest,
    },
    service::PeerRequestOptions,
};
use serde_json::Value;
use tokio::time::Instant;

use super::{Context, form};
use crate::{Decision, Error, Permission, Result, SessionId, api};

/// Nobody reads a form and turns it down this fast. A client that runs unattended, such as `codex exec`, does, and
/// nothing else in its answer or its handshake tells it from a person.
const REFLEX: Duration = Duration::from_millis(500);

/// The warning that goes with a request whose form was [`Reply::Unseen`].
pub(super) const UNSEEN: &str = "your client turned down the form for this request at once, so no person has seen it; \
it is still open, and sessions_permit answers it";

/// What a client made of a form.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reply {
    Decided(bool),
    /// Allowed, for the rest of the session.
    Remembered,
    /// Allowed, with values for a hosted server's form.
    Filled(crate::JsonObject),
    Dismissed,
    /// The client turned it down by itself.
    Unseen,
}

impl Reply {
    /// Reads the `response` to a form that was out for `elapsed`.
    pub fn of(response: &Value, elapsed: Duration) -> Self {
        let is_ticked = |field: &str| response["content"][field] == true;
        let values = form::filled_in(&response["content"]);
        match response["action"].as_str() {
            Some("accept") if is_ticked("allow") && !values.is_empty() => Self::Filled(values),
            Some("accept") if is_ticked("allow") && is_ticked("remember") => Self::Remembered,
            Some("accept") => response["content"]["allow"].as_bool().map_or(Self::Dismissed, Self::Decided),
            _ if elapsed < REFLEX => Self::Unseen,
            Some("decline") => Self::Decided(false),
            _ => Self::Dismissed,
        }
    }

    pub fn decision(self) -> Option<Decision> {
        match self {
            Self::Decided(allow) => Some(allow.into()),
            Self::Remembered => Some(Decision::from(true).with_remember(true)),
            Self::Filled(values) => Some(Decision::from(true).with_values(values)),
            Self::Dismissed | Self::Unseen => None,
        }
    }
}

/// Whether the client can show a form. One that names no mode can.
pub(super) fn possible(context: &Context) -> bool {
    let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// From 2026-07-28 a server sends no requests, and asks through a call's result.
pub(super) fn is_stateless(context: &Context) -> bool {
    context.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

fn request(session: &SessionId, permission: &Permission, context: &Context) -> Result<ElicitRequest> {
    let room = context.client_info().and_then(|client| form::room(&client.name));
    let params = serde_json::from_value(form::params(session, permission, room));
    params.map(ElicitRequest::new).map_err(|error| Error::internal(error.to_string()))
}

/// The question, keyed by its id.
pub(super) fn requests(session: &SessionId, permission: &Permission, context: &Context) -> Result<InputRequests> {
    let request = InputRequest::Elicitation(request(session, permission, context)?);
    Ok([(permission.permission_id.to_string(), request)].into())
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
pub(super) async fn ask(session: &SessionId, permission: &Permission, context: &Context) -> Option<Reply> {
    let request = ServerRequest::ElicitRequest(request(session, permission, context).ok()?);
    let sent = context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok()?;
    let (mut dialog, since) = (Dialog(Some((context.peer.clone(), sent.id.clone()))), Instant::now());
    let response = sent.await_response().await;
    dialog.0 = None;
    Some(Reply::of(&api::json(&response.ok()?), since.elapsed()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Duration, REFLEX, Reply, Reply::*};

    #[test]
    fn only_a_refusal_that_took_a_persons_time_denies() {
        for (response, at_once, later) in [
            (json!({"action": "accept", "content": {"allow": true}}), Decided(true), Decided(true)),
            (json!({"action": "accept", "content": {"allow": false}}), Decided(false), Decided(false)),
            (json!({"action": "accept", "content": {"allow": true, "remember": true}}), Remembered, Remembered),
            (
                json!({"action": "accept", "content": {"allow": false, "remember": true}}),
                Decided(false),
                Decided(false),
            ),
            (json!({"action": "accept", "content": {}}), Dismissed, Dismissed),
            (json!({"action": "decline"}), Unseen, Decided(false)),
            (json!({"action": "cancel"}), Unseen, Dismissed),
        ] {
            assert_eq!([Duration::ZERO, REFLEX].map(|elapsed| Reply::of(&response, elapsed)), [at_once, later]);
        }
    }
}
