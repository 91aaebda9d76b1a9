//! What holds for any line from a client.

#[cfg(test)]
mod tests;

use bytes::BytesMut;
use rmcp::model::JsonRpcMessage;
use serde_json::Value;
use tokio_util::codec::Decoder;

use super::{
    decode::{Incoming, decode},
    envelope::MAX_TOKEN,
    fast,
};
use crate::{api, wire::lines::Lines};

/// Too heavy to be built, unless it is inside a string.
static BRACKETS: [u8; 180_000] = [b'['; _];

pub(crate) fn input(input: &[u8]) {
    for text in input.split(|byte| *byte == b'\n') {
        line(text, text.len() / 2, 1 << 20);
        line(text, text.len() / 3, 10);
    }
    if serde_json::from_slice::<Value>(input).is_ok() {
        let weighed = callboard_actors::weigh_json(&[input, b"\"", &BRACKETS].concat());
        assert!(weighed.is_ok(), "the scale has lost track of the strings");
    }
}

/// The fast path agrees with rmcp, and a request is answered under its id.
fn line(line: &[u8], split: usize, limit: usize) {
    fast::check(line);
    let answered = answered_id(line, split, limit);
    let message: Value = serde_json::from_slice(line).unwrap_or_default();
    let is_request = message["method"].is_string() && message.get("result").or(message.get("error")).is_none();
    if is_request && (message["id"].is_string() || message["id"].is_number()) {
        let same = |id: &Value| *id == message["id"] || id.is_number() && id.as_f64() == message["id"].as_f64();
        // A refusal leaves out an id that is too long to keep.
        let is_right = |id: &Value| same(id) || id.is_null() && line.len() > MAX_TOKEN;
        assert!(answered.as_ref().is_some_and(is_right), "{answered:?} for {}", String::from_utf8_lossy(line));
    }
}

/// The id that is answered, or will be, when `line` arrives in two pieces.
fn answered_id(line: &[u8], split: usize, limit: usize) -> Option<Value> {
    let (mut frames, mut buffer) = (Lines::new(limit), BytesMut::from(&line[..split]));
    assert!(matches!(frames.decode(&mut buffer), Ok(None)));
    buffer.extend([&line[split..], b"\n"].concat());
    match decode(frames.decode(&mut buffer).ok().flatten().expect("a line"), limit) {
        Incoming::Message(message) => match *message {
            JsonRpcMessage::Request(request) => Some(api::json(&request.id)),
            _ => None,
        },
        Incoming::Refused(refusal) => Some(refusal["id"].clone()),
        Incoming::Nothing => None,
    }
}
