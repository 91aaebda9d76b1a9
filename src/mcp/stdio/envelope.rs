//! Finds the id of a message that cannot be parsed, so that the refusal reaches its caller.
//!
//! The id may come after a gigabyte of parameters, so this reads a piece at a time and keeps almost nothing.

use serde_json::Value;

use crate::wire::lines::Skim;

/// The longest key or id that is kept.
pub(super) const MAX_TOKEN: usize = 1024;

#[derive(Default)]
pub(super) struct Envelope {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level key or scalar being read.
    token: Vec<u8>,
    in_id: bool,
    id: Option<Value>,
    is_reply: bool,
}

impl Envelope {
    pub fn of(line: &[u8]) -> Self {
        let mut envelope = Self::default();
        envelope.feed(line);
        envelope
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.token.len() < MAX_TOKEN {
            self.token.push(byte);
        }
    }

    fn take_token(&mut self) -> Option<Value> {
        serde_json::from_slice(&std::mem::take(&mut self.token)).ok()
    }

    fn end_key(&mut self) {
        let key = self.take_token().unwrap_or_default();
        self.in_id = key == "id";
        self.is_reply |= key == "result" || key == "error";
    }

    fn end_value(&mut self) {
        let value = self.take_token();
        if std::mem::take(&mut self.in_id) {
            self.id = Some(value.unwrap_or_default());
        }
    }

    /// The id, unless this is a notification or a reply of the client's, whose ids are ours.
    pub fn request_id(&self) -> Option<&Value> {
        self.id.as_ref().filter(|_| !self.is_reply)
    }
}

impl Skim for Envelope {
    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                _ if self.in_string => {
                    self.in_string = self.escaped || byte != b'"';
                    self.escaped = !self.escaped && byte == b'\\';
                    self.keep(byte);
                }
                b'{' | b'[' => self.depth += 1,
                b':' if self.depth == 1 => self.end_key(),
                b',' if self.depth == 1 => self.end_value(),
                b'}' | b']' => {
                    if self.depth == 1 {
                        self.end_value();
                    }
                    self.depth = self.depth.saturating_sub(1);
                }
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_top_level_id_counts_however_the_line_is_split() {
        for (line, id) in [
            (r#"{"params":{"id":1,"a":["}",{"id":2}],"s":"\\\",\"id\":3"}, "id" : "a:b" }"#, Some(json!("a:b"))),
            (r#"{"id":7,"params":{"text":"\ud83d"#, Some(json!(7))),
            (r#"{"method":"id","params":{"id":1}}"#, None),
            (r#"{"id":1,"result":{}}"#, None),
            ("hello } ] {", None),
        ] {
            for split in 0..line.len() {
                let mut envelope = Envelope::of(&line.as_bytes()[..split]);
                envelope.feed(&line.as_bytes()[split..]);
                assert_eq!(envelope.request_id(), id.as_ref(), "{line}");
            }
        }
    }
}
