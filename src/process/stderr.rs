//! The last lines of a child's stderr. It is always read, so that a child never blocks on a full pipe.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use callboard_actors::lock;
use tokio::{io::AsyncReadExt, process::ChildStderr};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::wire::{Secrets, escapes::clean};

const LINES: usize = 12;
const SHOWN_CHARS: usize = 400;
/// Far more than is shown, so that a secret which straddles the end of the shown part is still whole when masked.
const KEPT_BYTES: usize = 8192;

pub(super) struct Tail {
    lines: Arc<Mutex<Lines>>,
    ended: CancellationToken,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Lines {
    pid: u32,
    secrets: Secrets,
    complete: VecDeque<Vec<u8>>,
    partial: Vec<u8>,
}

impl Tail {
    pub fn follow(mut stderr: ChildStderr, pid: u32, secrets: Secrets) -> Self {
        let lines = Arc::new(Mutex::new(Lines { pid, secrets, ..Lines::default() }));
        let ended = CancellationToken::new();
        let (shared, on_end) = (lines.clone(), ended.clone().drop_guard());
        let reader = tokio::spawn(async move {
            let _on_end = on_end;
            let mut buffer = vec![0; 16 * 1024];
            while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
                lock(&shared).feed(&buffer[..read]);
                // A flood must not starve other tasks.
                tokio::task::yield_now().await;
            }
        });
        Self { lines, ended, _reader: AbortOnDropHandle::new(reader) }
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub fn text(&self) -> String {
        lock(&self.lines).text()
    }

    pub fn add(&self, line: String) {
        lock(&self.lines).push(line.into_bytes());
    }
}

impl Lines {
    fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = KEPT_BYTES - self.partial.len();
            self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.partial);
                self.push(line);
            }
        }
    }

    fn push(&mut self, line: Vec<u8>) {
        if line.trim_ascii().is_empty() {
            return;
        }
        tracing::debug!(pid = self.pid, "stderr: {}", self.readable(&line));
        if self.complete.len() == LINES {
            self.complete.pop_front();
        }
        self.complete.push_back(line);
    }

    /// The unfinished line counts: a login prompt often ends without a newline.
    fn text(&self) -> String {
        let lines = self.complete.iter().chain([&self.partial]).map(|line| self.readable(line));
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn readable(&self, line: &[u8]) -> String {
        // Escapes go first, since a colour in the middle of a secret would keep it from matching.
        let masked = self.secrets.mask(&clean(&String::from_utf8_lossy(line).replace(['\t', '\r'], " ")));
        match masked.trim_end().char_indices().nth(SHOWN_CHARS) {
            Some((end, _)) => format!("{}…", &masked[..end]),
            None => masked.trim_end().to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_lines_are_kept_and_each_is_short() {
        let mut lines = Lines::default();
        (0..1000).for_each(|n| lines.feed(format!("line {n}\n\n").as_bytes()));
        (0..1000).for_each(|_| lines.feed("é".repeat(1000).as_bytes()));
        let text = lines.text();
        assert!(text.starts_with("line 988\nline 989\n"));
        assert!(text.ends_with(&format!("line 999\n{}…", "é".repeat(SHOWN_CHARS))));
    }

    #[test]
    fn secrets_and_escapes_are_removed_wherever_the_reads_fall() {
        let mut lines = Lines { secrets: Secrets::new(["sk-123456"], 8), ..Lines::default() };
        b"\x1b]0;title\x07\x1b[31mbad key sk-\x1b(B\x1b[0m123456\x07 \xff\r\nLog in: "
            .chunks(3)
            .for_each(|bytes| lines.feed(bytes));
        assert_eq!(lines.text(), "bad key [secret] \u{fffd}\nLog in:");
    }
}
