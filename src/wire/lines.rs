//! Splits input into lines. A line past the limit is skimmed and thrown away as it arrives.

use bytes::BytesMut;
use tokio::io::AsyncRead;
use tokio_util::codec::{Decoder, FramedRead};

const READ_BUFFER: usize = 64 << 10;

/// What is kept of a line that is too long.
pub(crate) trait Skim: Default {
    fn feed(&mut self, piece: &[u8]);
}

pub(crate) enum Line<S> {
    Whole(BytesMut),
    Oversize(S),
}

pub(crate) struct Lines<S> {
    /// The most bytes in a line, with its end.
    pub limit: usize,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    skipping: Option<S>,
}

impl<S: Skim> Lines<S> {
    pub fn new(limit: usize) -> Self {
        Self { limit, searched: 0, skipping: None }
    }

    pub fn read<R: AsyncRead>(self, input: R) -> FramedRead<R, Self> {
        FramedRead::with_capacity(input, self, READ_BUFFER)
    }

    fn take(&mut self, buffer: &mut BytesMut, length: usize) -> Line<S> {
        self.searched = 0;
        let line = buffer.split_to(length);
        // The rest shares the room that a long line needed, and would keep it for as long as the connection lasts.
        if length > 16 * READ_BUFFER || self.skipping.is_some() {
            let rest = std::mem::replace(buffer, BytesMut::with_capacity(READ_BUFFER));
            buffer.extend_from_slice(&rest);
        }
        if self.skipping.is_none() && length <= self.limit {
            return Line::Whole(line);
        }
        let mut skim = self.skipping.take().unwrap_or_default();
        skim.feed(&line);
        Line::Oversize(skim)
    }
}

impl<S: Skim> Decoder for Lines<S> {
    type Item = Line<S>;
    type Error = std::io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Line<S>>> {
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

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Line<S>>> {
        let unfinished = |lines: &Self, buffer: &BytesMut| !buffer.is_empty() || lines.skipping.is_some();
        Ok(self.decode(buffer)?.or_else(|| unfinished(self, buffer).then(|| self.take(buffer, buffer.len()))))
    }
}
