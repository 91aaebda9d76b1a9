//! From a line to a message for rmcp, or to the refusal that rmcp would not have sent.

use rmcp::model::{ClientJsonRpcMessage, ErrorCode, JsonRpcMessage};
use serde::de::IgnoredAny;
use serde_json::{Value, json, value::RawValue};

use super::{envelope::Envelope, fast};
use crate::{Error, api, wire::lines::Line};

/// Batch members that get a refusal of their own.
const MAX_BATCH: usize = 1000;

pub(super) enum Incoming {
    Message(Box<ClientJsonRpcMessage>),
    Refused(Value),
    Nothing,
}

pub(super) fn decode(line: Line<Envelope>, limit: usize) -> Incoming {
    match line {
        Line::Whole(line) => decode_line(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii()),
        Line::Oversize(envelope) => {
            let message = format!("the message is over {limit} bytes; send less, or pass large content through files");
            Incoming::Refused(refusal(envelope.request_id(), ErrorCode::INVALID_REQUEST, &Error::too_large(message)))
        }
    }
}

fn decode_line(line: &[u8]) -> Incoming {
    if line.is_empty() {
        return Incoming::Nothing;
    }
    if let Err(error) = callboard_actors::weigh_json(line) {
        return Incoming::Refused(refusal(Envelope::of(line).request_id(), ErrorCode::INVALID_REQUEST, &error));
    }
    if let Some(call) = fast::tool_call(line) {
        return Incoming::Message(Box::new(call));
    }
    if line.starts_with(b"[")
        && let Ok(batch) = serde_json::from_slice::<Vec<&RawValue>>(line)
    {
        return Incoming::Refused(refuse_batch(&batch));
    }
    let envelope = match serde_json::from_slice::<ClientJsonRpcMessage>(line) {
        // A request whose id rmcp cannot hold would pass for a notification.
        Ok(message @ JsonRpcMessage::Notification(_)) => match Envelope::of(line) {
            envelope if envelope.request_id().is_some() => envelope,
            _ => return Incoming::Message(Box::new(message)),
        },
        Ok(message) => return Incoming::Message(Box::new(message)),
        Err(_) => Envelope::of(line),
    };
    let (code, message) = match serde_json::from_slice::<Value>(line) {
        Ok(value) if value.get("id").is_none() && value["method"].is_string() => return Incoming::Nothing,
        Ok(_) => (
            ErrorCode::INVALID_REQUEST,
            "this is not a JSON-RPC request: it needs \"jsonrpc\": \"2.0\", a method, a string or integer id, and params that are an object".to_owned(),
        ),
        // The grammar is right, so it is an escape or the nesting that cannot be represented.
        Err(error) if serde_json::from_slice::<IgnoredAny>(line).is_ok() => (
            ErrorCode::PARSE_ERROR,
            format!("the JSON cannot be read ({error}); it must be UTF-8, nest at most 127 levels and have no lone surrogate escape"),
        ),
        Err(error) => (ErrorCode::PARSE_ERROR, format!("the line is not JSON ({error}); send one JSON-RPC message a line")),
    };
    Incoming::Refused(refusal(envelope.request_id(), code, &Error::invalid(message)))
}

fn refuse_batch(batch: &[&RawValue]) -> Value {
    let error = Error::invalid("JSON-RPC batches are not supported; send each message on a line of its own");
    let refuse = |id: Option<&Value>| refusal(id, ErrorCode::INVALID_REQUEST, &error);
    let members = batch.iter().take(MAX_BATCH).map(|member| Envelope::of(member.get().as_bytes()));
    let refusals: Vec<Value> = members.filter_map(|member| Some(refuse(Some(member.request_id()?)))).collect();
    if refusals.is_empty() { refuse(None) } else { refusals.into() }
}

pub(super) fn refusal(id: Option<&Value>, code: ErrorCode, error: &Error) -> Value {
    let id = id.filter(|id| id.is_string() || id.is_number());
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": error.message(), "data": api::json(error)["data"]}})
}
