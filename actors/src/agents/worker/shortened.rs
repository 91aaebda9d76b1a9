//! As much of a tool call's title, input or output as is journalled.

use std::io;

use serde_json::Value;

pub(super) const KEPT_BYTES: usize = 16 << 10;

/// Keeps the start of the text that is written to it, and counts the rest.
#[derive(Default)]
struct Start {
    kept: Vec<u8>,
    length: usize,
}

impl Start {
    fn add(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(&bytes[..bytes.len().min(KEPT_BYTES - self.kept.len())]);
        self.length += bytes.len();
    }

    fn text(&self) -> String {
        // The cut may have fallen inside a character.
        let kept = self.kept.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        match self.length - kept.len() {
            0 => kept.to_owned(),
            rest => format!("{kept}… [{rest} more bytes]"),
        }
    }
}

impl io::Write for Start {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn shortened(text: &str) -> String {
    let mut start = Start::default();
    start.add(text.as_bytes());
    start.text()
}

/// `value` itself, or if it is too long the start of its JSON as text.
pub(super) fn shortened_json(value: &Value) -> Value {
    let mut start = Start::default();
    let _ = serde_json::to_writer(&mut start, value);
    if start.length > KEPT_BYTES { start.text().into() } else { value.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_too_long_is_cut_between_characters() {
        let long = "é".repeat(KEPT_BYTES);
        let cut = format!("\"{}… [{} more bytes]", &long[..KEPT_BYTES - 2], KEPT_BYTES + 3);
        assert_eq!((shortened_json(&json!(long)), shortened_json(&json!(["é"]))), (json!(cut), json!(["é"])));
        assert_eq!(shortened("é"), "é");
    }
}
