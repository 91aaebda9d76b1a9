//! From bytes to messages. Real agents share stdout with greetings, logs and terminal escapes.

use bytes::Bytes;
use callboard_actors::weigh_json;
use futures::{Stream, StreamExt};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::io::AsyncRead;

use super::{Answer, INTERNAL_ERROR, PARSE_ERROR, Refusal};
use crate::wire::lines::{Line, Lines, Skim};

/// Room for the largest attachments in base64, which an agent sends back when it replays a session.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
/// A shorter message is parsed in a few milliseconds.
const LONG_BYTES: usize = 128 << 10;
/// How much of a line that is no message is kept, to tell what it was.
const HEAD_BYTES: usize = 2048;

#[derive(Debug, PartialEq)]
pub(crate) enum Incoming {
    /// `params` is null when it is missing, or too heavy or nested too deeply to read.
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The start of a line that is not JSON-RPC.
    Noise(String),
    /// The start of a line that was too long or a notification that was too heavy, and was skipped.
    Oversize(String),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Frame {
    Incoming(Incoming),
    Answer(Option<u64>, Answer),
}

/// The payloads stay raw, so that a fault inside one does not hide whose it is.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// The start of a line.
#[derive(Default)]
struct Head(Vec<u8>);

impl Skim for Head {
    fn feed(&mut self, piece: &[u8]) {
        self.0.extend(piece.iter().take(HEAD_BYTES - self.0.len()));
    }
}

/// The frames in `input`, until it ends or fails. `limit` does not count a line's end.
pub(in crate::wire) fn read(input: impl AsyncRead, limit: usize) -> impl Stream<Item = Frame> {
    let lines = Lines::<Head>::new(limit + 1).read(input);
    lines.filter_map(async |line| {
        // Lines that are already buffered never make this task wait, and a flood of them would starve every other.
        tokio::task::consume_budget().await;
        match line.ok()? {
            Line::Oversize(Head(start)) => Some(Frame::Incoming(Incoming::Oversize(head(&start)))),
            Line::Whole(line) if line.trim_ascii().is_empty() => None,
            Line::Whole(line) => {
                let line = line.freeze();
                Some(parse_aside(line.clone()).await.unwrap_or_else(|| Frame::Incoming(Incoming::Noise(head(&line)))))
            }
        }
    })
}

fn head(line: &[u8]) -> String {
    String::from_utf8_lossy(&line[..line.len().min(HEAD_BYTES)]).trim().to_owned()
}

/// As [`parse`]. A long message gets a thread of its own, since on this one it would hold up every other call.
pub(crate) async fn parse_aside(message: Bytes) -> Option<Frame> {
    let is_long = message.len() > LONG_BYTES;
    let parsing = move || parse(&String::from_utf8_lossy(&message));
    if is_long { tokio::task::spawn_blocking(parsing).await.ok()? } else { parsing() }
}

pub(crate) fn parse(line: &str) -> Option<Frame> {
    let (before, json) = line.split_at(line.find('{')?);
    let Envelope { id, method, params, result, error } = serde_json::from_str(json).ok()?;
    let id = id.map_or(Some(Value::Null), |id| value(id).ok())?;
    let Some(method) = method else {
        let answer = match (error, result) {
            (Some(error), _) => Err(refusal(error)),
            (None, Some(result)) => value(result).map_err(|error| Refusal::new(PARSE_ERROR, error.to_string())),
            (None, None) if id.is_null() => return None,
            (None, None) => Ok(Value::Null),
        };
        return Some(Frame::Answer(id.as_u64().or_else(|| id.as_str()?.parse().ok()), answer));
    };
    // Text that lacks a newline runs into the next message, which still counts. One quoted by a log line does not.
    if before.ends_with([' ', ':', '=', '[']) && !before.trim().is_empty() {
        return None;
    }
    if id.is_null() && weigh_json(json.as_bytes()).is_err() {
        return Some(Frame::Incoming(Incoming::Oversize(head(json.as_bytes()))));
    }
    let params = params.and_then(|params| value(params).ok()).unwrap_or_default();
    Some(Frame::Incoming(match id {
        Value::Null => Incoming::Notification { method, params },
        id => Incoming::Request { id, method, params },
    }))
}

fn refusal(error: &RawValue) -> Refusal {
    let parsed = value(error).and_then(Refusal::deserialize);
    parsed.unwrap_or_else(|_| Refusal::new(INTERNAL_ERROR, head(error.get().as_bytes())))
}

fn value(raw: &RawValue) -> serde_json::Result<Value> {
    weigh_json(raw.get().as_bytes()).map_err(serde::de::Error::custom)?;
    serde_json::from_str(raw.get()).or_else(|_| serde_json::from_str(&without_lone_surrogates(raw.get())))
}

/// JavaScript writes half of a surrogate pair when it cuts a string inside an emoji, and Rust strings cannot hold one.
pub(crate) fn without_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::with_capacity(json.len());
    while let Some(at) = json.find('\\') {
        let (plain, escape) = json.split_at(at);
        let (kept, skipped) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (&escape[..12], 12),
            (Some(0xD800..=0xDFFF), _) => ("\u{fffd}", 6),
            _ => escape.get(..2).map_or(("\\", 1), |pair| (pair, 2)),
        };
        repaired.extend([plain, kept]);
        json = &escape[skipped..];
    }
    repaired + json
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn frames(bytes: &[u8], limit: usize) -> Vec<Frame> {
        read(bytes, limit).collect().await
    }

    fn note(params: Value) -> Frame {
        Frame::Incoming(Incoming::Notification { method: "m".into(), params })
    }

    #[tokio::test]
    async fn a_message_is_read_whatever_surrounds_it() {
        let table: [(&[u8], Frame); 8] = [
            (b"\xef\xbb\xbf{\"method\":\"m\",\"params\":1}\r\n\n", note(json!(1))),
            (b"\x1b]0;title\x07{\"method\":\"m\",\"params\":1}", note(json!(1))),
            (b"{\"method\":\"m\",\"params\":\"a\xffb\"}", note(json!("a\u{fffd}b"))),
            (br#"{"method":"m","params":"\\ud83d \ud83d\ude00 \ud83d"}"#, note(json!("\\ud83d 😀 \u{fffd}"))),
            (br#"Starting... {"id":7,"result":null}"#, Frame::Answer(Some(7), Ok(Value::Null))),
            (br#"{"id":"7","error":"no"}"#, Frame::Answer(Some(7), Err(Refusal::new(INTERNAL_ERROR, "\"no\"")))),
            (br#"sent: {"method":"m"}"#, Frame::Incoming(Incoming::Noise(r#"sent: {"method":"m"}"#.into()))),
            (br#"{"level":"info"}"#, Frame::Incoming(Incoming::Noise(r#"{"level":"info"}"#.into()))),
        ];
        for (bytes, expected) in table {
            assert_eq!(frames(bytes, 1000).await, [expected]);
        }
    }

    #[tokio::test]
    async fn a_request_nested_too_deeply_keeps_its_id() {
        let line = format!(r#"{{"id":0,"method":"m","params":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let request = Incoming::Request { id: json!(0), method: "m".into(), params: Value::Null };
        assert_eq!(frames(line.as_bytes(), MAX_LINE_BYTES).await, [Frame::Incoming(request)]);
    }

    #[tokio::test]
    async fn a_line_past_the_limit_is_skipped_and_the_next_is_read() {
        let fits = r#"{"method":"m","params":1}"#;
        let input = format!("{}\n{fits}\n", "x".repeat(200_000));
        let skipped = Frame::Incoming(Incoming::Oversize("x".repeat(HEAD_BYTES)));
        assert_eq!(frames(input.as_bytes(), fits.len()).await, [skipped, note(json!(1))]);
    }
}
