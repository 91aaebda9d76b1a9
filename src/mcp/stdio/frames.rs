//! Splits input into lines. A line past the limit is scanned for its id and thrown away as it arrives.

use bytes::BytesMut;
use tokio_util::codec::Decoder;

use super::envelope::Envelope;

pub(super) enum Frame {
    Line(BytesMut),
    Oversize(Envelope),
}

pub(super) struct Frames {
    pub limit: usize,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    skipping: Option<Envelope>,
}

impl Frames {
    pub fn new(limit: usize) -> Self {
        Self { limit, searched: 0, skipping: None }
    }

    fn take(&mut self, buffer: &mut BytesMut, length: usize) -> Frame {
        self.searched = 0;
        let line = buffer.split_to(length);
        if self.skipping.is_none() && length <= self.limit {
            return Frame::Line(line);
        }
        let mut envelope = self.skipping.take().unwrap_or_default();
        envelope.feed(&line);
        Frame::Oversize(envelope)
    }
}

impl Decoder for Frames {
    type Item = Frame;
    type Error = std::io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Frame>> {
        if let Some(end) = memchr::memchr(b'\n', &buffer[self.searched..]) {
            return Ok(Some(self.take(buffer, self.searched + end + 1)));
        }
        if self.skipping.is_some() || buffer.len() > self.limit {
            self.skipping.get_or_insert_default().feed(buffer);
            buffer.clear();
        }
        self.searched = buffer.len();
        Ok(None)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Frame>> {
        let unfinished = |frames: &Self, buffer: &BytesMut| !buffer.is_empty() || frames.skipping.is_some();
        Ok(self.decode(buffer)?.or_else(|| unfinished(self, buffer).then(|| self.take(buffer, buffer.len()))))
    }
}
