//! Cuts a response body into JSON documents.
//!
//! A stock event-stream parser will not do: Gemini reports a failure in mid-stream as bare JSON between events,
//! and some compatible servers ignore `stream` and answer with one plain document. Such a parser drops both.

use std::io::BufRead;

const DATA: &[u8] = b"data:";
const SKIPPED: [&[u8]; 4] = [b":", b"event:", b"id:", b"retry:"];

/// How a format separates its documents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    /// Server-sent events.
    Events,
    /// A document on each line.
    Lines,
}

pub(super) struct Frames {
    framing: Framing,
    /// The line that has not ended yet.
    line: Vec<u8>,
    /// The data of the event that has not ended yet.
    event: Vec<u8>,
    /// Lines that belong to no event.
    bare: Vec<u8>,
}

/// What is left when a body ends.
pub(super) struct Rest {
    /// The data of an event that lacks its blank line.
    pub event: Vec<u8>,
    /// The text outside any event, or a line that lacks its end.
    pub bare: Vec<u8>,
}

impl Frames {
    pub(super) fn new(framing: Framing) -> Self {
        Self { framing, line: Vec::new(), event: Vec::new(), bare: Vec::new() }
    }

    /// Takes the next bytes of the body, and hands `emit` each document that they complete.
    pub(super) fn push<E>(&mut self, mut bytes: &[u8], mut emit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        while bytes.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            self.end_line(&mut emit)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Rest {
        if self.framing == Framing::Lines {
            self.bare.append(&mut self.line);
        } else if !SKIPPED.iter().chain([&DATA]).any(|field| field.starts_with(self.line.trim_ascii())) {
            self.sort_line();
        }
        Rest { event: self.event, bare: self.bare }
    }

    fn end_line<E>(&mut self, emit: &mut impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let line = self.line.trim_ascii();
        let is_inside = matches!(self.bare.first(), Some(b'{' | b'[' | b'<'));
        match self.framing {
            // A line inside a document or a page is none by itself. Anything else before it was a gateway's noise.
            Framing::Lines if line.starts_with(b"{") && line.ends_with(b"}") && !is_inside => {
                self.bare.clear();
                emit(line)?;
            }
            Framing::Lines => self.bare.extend_from_slice(line),
            Framing::Events => {
                // Some gateways leave out the blank line. Inside one document, no object starts where another ends.
                let starts_anew = |data: &[u8]| data.starts_with(b"{") || data == b"[DONE]";
                let data = line.strip_prefix(DATA).map(<[u8]>::trim_ascii);
                if line.is_empty() || data.is_some_and(starts_anew) && self.event.trim_ascii().ends_with(b"}") {
                    if !self.event.trim_ascii().is_empty() {
                        emit(self.event.trim_ascii())?;
                    }
                    self.event.clear();
                }
                if !line.is_empty() {
                    self.sort_line();
                }
            }
        }
        self.line.clear();
        Ok(())
    }

    fn sort_line(&mut self) {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if let Some(data) = line.strip_prefix(DATA) {
            self.event.extend_from_slice(data);
        } else if !SKIPPED.iter().any(|field| line.starts_with(field)) {
            self.bare.extend_from_slice(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn documents(framing: Framing, pieces: &[&[u8]]) -> Vec<String> {
        let mut frames = Frames::new(framing);
        let mut found = Vec::new();
        for piece in pieces {
            let keep = |document: &[u8]| {
                found.push(document.to_vec());
                Ok::<(), ()>(())
            };
            frames.push(piece, keep).unwrap();
        }
        let Rest { event, bare } = frames.finish();
        found.extend([event, bare].into_iter().filter(|rest| !rest.is_empty()));
        found.iter().map(|document| String::from_utf8_lossy(document).trim().to_owned()).collect()
    }

    #[test]
    fn the_documents_are_the_same_wherever_the_body_is_split() {
        let cases: [(Framing, &str, &[&str]); 7] = [
            (Framing::Events, "\u{feff}data: é\r\n\r\n: hi\n\nevent: x\ndata:1\ndata: 2\n\ndata:\n\n", &["é", "1\n 2"]),
            (Framing::Events, "data: 1\n\n{\n \"error\": 2\n}\n", &["1", "{\n \"error\": 2\n}"]),
            (Framing::Events, "data: 1\n\ndata: [DONE]", &["1", "[DONE]"]),
            (Framing::Lines, "{\"a\":1}\r\n\n{\"b\":2}", &["{\"a\":1}", "{\"b\":2}"]),
            (Framing::Events, "data: {}\ndata: {}\ndata: [DONE]\n", &["{}", "{}", "[DONE]"]),
            (Framing::Lines, ": ping\n{\"a\":1}\n", &["{\"a\":1}"]),
            (Framing::Lines, "{\n \"a\":\n {}\n}\n", &["{\"a\":{}}"]),
        ];
        for (framing, body, expected) in cases {
            for at in 0..=body.len() {
                let (head, tail) = body.as_bytes().split_at(at);
                assert_eq!(documents(framing, &[head, tail]), expected, "{body:?} split at {at}");
            }
        }
    }
}
