//! The lines of a file that match, within the room that a result has.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read},
};

use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use tokio_util::sync::CancellationToken;

/// The longest line that is read, as in a minified bundle.
const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_RESULT_BYTES: usize = 50_000;
/// What a result leaves free for its last lines, which say what is odd about it and how to get more.
const NOTE_BYTES: usize = 200;
const NOT_UTF8: &str = "[bytes that are not UTF-8 are shown as \u{fffd}]\n";
const BARE_RETURN: &str = "[a carriage return with no line feed does not end a line]\n";

/// Reads UTF-8, and UTF-16 with a byte-order mark, and stops at the first sign that a file is binary.
pub(super) struct Scanner {
    searcher: Searcher,
    matcher: RegexMatcher,
    abandoned: CancellationToken,
}

impl Scanner {
    pub fn new(matcher: RegexMatcher, abandoned: CancellationToken) -> Self {
        let mut searcher = SearcherBuilder::new();
        searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE_BYTES));
        Self { searcher: searcher.build(), matcher, abandoned }
    }

    /// Gives `take` each line that matches, with its number, for as long as it says true. Gives false for a binary file.
    pub fn scan(&mut self, file: File, take: impl FnMut(u64, &[u8]) -> bool) -> io::Result<bool> {
        let mut lines = Lines { take, is_text: true };
        self.searcher.search_reader(&self.matcher, Wanted(file, &self.abandoned), &mut lines)?;
        Ok(lines.is_text)
    }
}

struct Lines<F> {
    take: F,
    is_text: bool,
}

impl<F: FnMut(u64, &[u8]) -> bool> Sink for Lines<F> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        Ok((self.take)(line.line_number().unwrap_or_default(), line.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_text = false;
        Ok(false)
    }
}

/// A file that ends early once nobody waits for it.
struct Wanted<'a>(File, &'a CancellationToken);

impl Read for Wanted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}

/// A result that is being filled, line by line.
pub(super) struct Page {
    text: String,
    /// Why its lines may not be what an editor shows.
    oddities: BTreeSet<&'static str>,
    lines_left: u64,
    max_bytes: usize,
    /// Whether a line did not fit.
    pub is_full: bool,
}

impl Page {
    pub fn new(max_lines: u64, max_chars: usize) -> Self {
        let max_bytes = max_chars.min(MAX_RESULT_BYTES).saturating_sub(NOTE_BYTES);
        Self { text: String::new(), oddities: BTreeSet::new(), lines_left: max_lines, max_bytes, is_full: false }
    }

    /// Adds a line, and says whether it fitted. The first always does.
    pub fn add(&mut self, line: &str) -> bool {
        self.is_full |=
            self.lines_left == 0 || (!self.text.is_empty() && self.text.len() + line.len() > self.max_bytes);
        if !self.is_full {
            self.text.extend([line, "\n"]);
            self.lines_left -= 1;
        }
        !self.is_full
    }

    /// As [`Page::add`], for a file's `line` after a `label`. It loses its end, and is cut after `max_bytes` with a mark.
    pub fn quote(&mut self, label: &str, line: &[u8], max_bytes: usize) -> bool {
        let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
        let (kept, rest) = line.split_at(line.len().min(max_bytes));
        let mark = if rest.is_empty() { String::new() } else { format!("… [{} more bytes]", rest.len()) };
        let has_fitted = self.add(&format!("{label}{}{mark}", String::from_utf8_lossy(kept)));
        if has_fitted {
            self.oddities.extend(str::from_utf8(line).is_err().then_some(NOT_UTF8));
            self.oddities.extend(line.contains(&b'\r').then_some(BARE_RETURN));
        }
        has_fitted
    }

    /// Its text, with `more` after it if it is full, or `nothing` if it is empty.
    pub fn finish(mut self, nothing: &str, more: &str) -> String {
        self.text.extend(self.oddities);
        match self.text.is_empty() {
            true => format!("[{nothing}]"),
            false if self.is_full => format!("{}[{more}]", self.text),
            false => self.text,
        }
    }
}
