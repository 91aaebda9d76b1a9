//! Shares the screen between an answer on stdout, and the spinner and remarks on stderr.

use std::time::Duration;

use callboard_actors::millis;
use console::{Style, Term, style, truncate_str};
use futures::{Stream, TryStreamExt};
use tokio::time::{Instant, timeout_at};

use super::{
    terminal::{self, Cleaner},
    wording,
};
use crate::{Entry, Error, PermissionId, Result};

/// How often the spinner moves.
const FRAME: Duration = Duration::from_millis(100);

pub(super) struct Screen {
    cleaner: Cleaner,
    started: Instant,
    next_frame: Instant,
    /// What the turn is doing.
    activity: String,
    /// The latest question that closed while it was shown.
    pub withdrawn: Option<PermissionId>,
    spinning: bool,
    /// The cursor is behind text that a spinner would overwrite.
    mid_line: bool,
    /// The answer so far does not end with a line feed.
    unended: bool,
}

impl Screen {
    pub fn new() -> Self {
        let started = Instant::now();
        Self {
            cleaner: Cleaner::default(),
            started,
            next_frame: started + 2 * FRAME,
            activity: "queued".into(),
            withdrawn: None,
            spinning: false,
            mid_line: false,
            unended: false,
        }
    }

    /// Keeps the spinner moving until a turn's next entry comes.
    pub async fn next(&mut self, entries: &mut (impl Stream<Item = Result<Entry>> + Unpin)) -> Result<Entry> {
        loop {
            if let Ok(entry) = timeout_at(self.next_frame, entries.try_next()).await {
                let entry = entry?.ok_or_else(Error::shutting_down)?;
                if let Some(activity) = entry.event.activity() {
                    self.activity = activity.into_owned();
                }
                return Ok(entry);
            }
            self.next_frame = Instant::now() + FRAME;
            self.spin();
        }
    }

    /// Prints more of the answer.
    pub async fn answer(&mut self, piece: &str) -> Result<()> {
        let mut text = self.cleaner.push(piece);
        if self.ended_by_remark() && text.starts_with('\n') {
            text.remove(0);
            self.unended = false;
        }
        if text.is_empty() {
            return Ok(());
        }
        self.stop_spinner();
        self.unended = !text.ends_with('\n');
        self.mid_line = self.unended;
        // A pager that stops reading must not stop the actors, which share this thread.
        let written = tokio::task::spawn_blocking(move || terminal::write(&text)).await;
        written.unwrap_or_else(|_| Err(Error::shutting_down()))
    }

    /// Ends the answer's last line, and puts the cursor on a clear one.
    pub async fn end(&mut self) -> Result<()> {
        if self.unended {
            self.answer("\n").await?;
        }
        self.clear_line();
        Ok(())
    }

    /// Whether the answer's open line is on a terminal where a remark has ended it already.
    fn ended_by_remark(&self) -> bool {
        self.unended && !self.mid_line && Term::stdout().is_term()
    }

    /// Moves the spinner on, if there is a terminal and a free line for it.
    fn spin(&mut self) {
        if self.mid_line || !terminal::attended() || console::is_dumb() {
            return;
        }
        let (frame, words) = wording::progress(&self.activity, millis(self.started.elapsed()));
        let (frame, words) = (style(frame).for_stderr().cyan(), fit(&words, 5));
        terminal::write_stderr(format_args!("\r{frame} {}\x1b[K", style(words).for_stderr().dim()));
        self.spinning = true;
    }

    /// Shows a step of the work on one line, on a terminal only. `text` must be clean.
    pub fn step(&mut self, mark: &str, colour: Style, text: &str) {
        if terminal::attended() {
            self.clear_line();
            let text = fit(text, mark.chars().count() + 2);
            let (mark, text) = (colour.for_stderr().apply_to(mark), style(text).for_stderr().dim());
            terminal::write_stderr(format_args!("{mark} {text}\n"));
        }
    }

    /// Ends the line of a question that was withdrawn.
    pub fn withdraw(&mut self, question: &PermissionId) {
        self.withdrawn = Some(question.clone());
        self.mid_line = true;
        self.clear_line();
    }

    /// Puts the cursor at the start of an empty line, for a remark.
    pub fn clear_line(&mut self) {
        self.stop_spinner();
        if terminal::attended() && std::mem::take(&mut self.mid_line) {
            terminal::write_stderr("\n");
        }
    }

    fn stop_spinner(&mut self) {
        if std::mem::take(&mut self.spinning) {
            terminal::write_stderr("\r\x1b[K");
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.stop_spinner();
    }
}

/// Cuts `text` to the terminal's width, less `margin`.
fn fit(text: &str, margin: usize) -> String {
    truncate_str(text, usize::from(Term::stderr().size().1).saturating_sub(margin).max(2), "…").into_owned()
}
