//! The transcript as lines, and the part of them that is in view. A turn is laid out again only when it changes.

use std::ops::Range;

use ratatui::{
    style::Stylize,
    text::{Line, Span},
};

use super::{markdown, wrap::wrap};
use crate::{
    ToolCall, ToolResult,
    cli::{
        transcript::{Exchange, Piece, Transcript},
        wording,
    },
};

#[derive(Default)]
pub(super) struct Pages {
    turns: Vec<Layout>,
    width: usize,
    height: usize,
    /// The first line in view when the end is.
    last_top: usize,
    /// The first line in view, unless the view follows the end.
    top: Option<usize>,
    details: bool,
    /// The lines of the open question.
    question: Option<Range<usize>>,
    /// The view is to move to the start of that question, once it is laid out.
    seeks_question: bool,
}

impl Pages {
    pub fn forget(&mut self) {
        self.turns.clear();
        self.follow_end();
    }

    pub fn follow_end(&mut self) {
        self.top = None;
    }

    /// Goes to the start of the open question, or with none to the end.
    pub fn show_question(&mut self) {
        self.seeks_question = true;
    }

    /// How many lines of the open question are above the view, and how many below.
    pub fn hidden_of_question(&self) -> (usize, usize) {
        let top = self.top.unwrap_or(self.last_top);
        let Some(Range { start, end }) = self.question else { return (0, 0) };
        (top.min(end).saturating_sub(start), end.saturating_sub(start.max(top + self.height)))
    }

    pub fn toggle_details(&mut self) {
        self.details = !self.details;
        self.forget();
    }

    pub fn scroll(&mut self, lines: isize) {
        let top = self.top.unwrap_or(self.last_top).saturating_add_signed(lines);
        self.top = (top < self.last_top).then_some(top);
    }

    pub fn turn(&mut self, pages: isize) {
        self.scroll(pages * self.height.saturating_sub(1).max(1).cast_signed());
    }

    /// How many lines are below the view.
    pub fn below(&self) -> usize {
        self.top.map_or(0, |top| self.last_top.saturating_sub(top))
    }

    /// The lines in view, of the transcript followed by `tail`.
    pub fn view(&mut self, log: &Transcript, tail: &[Line<'static>], size: (usize, usize)) -> Vec<Line<'static>> {
        if size.0 != self.width {
            self.turns.clear();
        }
        (self.width, self.height) = size;
        self.turns.resize_with(log.turns.len(), Default::default);
        let mut above = 0;
        self.question = None;
        for (turn, layout) in log.turns.iter().zip(&mut self.turns) {
            (layout.width, layout.details) = (self.width, self.details);
            layout.update(turn);
            if let Some(lines) = layout.question.as_ref().filter(|_| self.question.is_none()) {
                self.question = Some(above + lines.start..above + lines.end);
            }
            above += layout.lines.len();
        }
        if std::mem::take(&mut self.seeks_question) {
            self.top = self.question.as_ref().map(|lines| lines.start);
        }
        let lines = || self.turns.iter().flat_map(|layout| &layout.lines).chain(tail);
        let shown = lines().count() - usize::from(tail.is_empty() && !self.turns.is_empty());
        self.last_top = shown.saturating_sub(self.height);
        self.top = self.top.filter(|top| *top < self.last_top);
        lines().skip(self.top.unwrap_or(self.last_top)).take(self.height).cloned().collect()
    }
}

/// One turn's lines, the last of them blank.
#[derive(Default)]
struct Layout {
    lines: Vec<Line<'static>>,
    width: usize,
    details: bool,
    /// The last entry that is in the lines.
    seq: u64,
    /// How much of the last piece of text is laid out for good: its bytes, and the lines up to there.
    settled: (usize, usize),
    /// The lines of the question that it waits on.
    question: Option<Range<usize>>,
}

impl Layout {
    fn update(&mut self, turn: &Exchange) {
        match turn.pieces.last() {
            _ if self.seq == turn.latest_seq => {}
            Some(Piece::Text(text)) if self.seq >= turn.reshaped_seq => self.lengthen(text),
            _ => self.turn(turn),
        }
        self.seq = turn.latest_seq;
    }

    /// Lays out only the end of a growing answer, so that a long one does not get slower as it streams.
    fn lengthen(&mut self, text: &str) {
        let (bytes, lines) = self.settled;
        let (whole, growing) = markdown::split_last_block(&text[bytes..]);
        self.lines.truncate(lines);
        if !whole.is_empty() {
            self.lines.extend(markdown::render(whole, self.width).into_iter().chain([Line::default()]));
        }
        self.settled = (bytes + whole.len(), self.lines.len());
        self.lines.extend(markdown::render(growing, self.width).into_iter().chain([Line::default()]));
    }

    fn turn(&mut self, turn: &Exchange) {
        self.lines.clear();
        self.question = None;
        self.block("› ".cyan().bold(), turn.input.prompt.as_str().cyan().bold());
        turn.input.attachments.iter().for_each(|part| self.block("+ ".dim(), wording::attachment(part).dim()));
        let mut after_text = true;
        for piece in &turn.pieces {
            let is_text = matches!(piece, Piece::Text(_));
            if std::mem::replace(&mut after_text, is_text) || is_text {
                self.lines.push(Line::default());
            }
            self.settled = (0, self.lines.len());
            self.piece(piece, turn.outcome.is_none());
        }
        if let Some(outcome) = &turn.outcome {
            outcome.failure.iter().for_each(|error| self.block("✗ ".red(), error.message().red()));
            wording::cut_short(outcome).into_iter().for_each(|words| self.block("! ".yellow(), words.yellow()));
            let mut facts = wording::facts(outcome);
            facts.push(wording::span(turn.latest_at.saturating_sub(turn.accepted_at)));
            self.block("".into(), facts.join(" · ").dim());
        }
        self.lines.push(Line::default());
    }

    fn piece(&mut self, piece: &Piece, running: bool) {
        match piece {
            Piece::Text(text) => self.lines.extend(markdown::render(text, self.width)),
            Piece::Thought(text) => self.aside("~ ".dim(), text.trim().dim().italic()),
            Piece::Plan(steps) => steps.iter().for_each(|step| self.block("· ".dim(), wording::step(step).dim())),
            Piece::Call(call, result) => self.call(call, result.as_ref()),
            Piece::Warning(text) => self.block("! ".yellow(), text.as_str().yellow()),
            Piece::Question(asked, None) if running => {
                let (start, (heading, detail)) = (self.lines.len(), wording::question(asked));
                self.block("? ".yellow().bold(), heading.yellow().bold());
                for (sign, line) in wording::signed(&detail) {
                    let line = match sign {
                        Some('+') => line.green(),
                        Some(_) => line.red(),
                        None => line.into(),
                    };
                    self.block("    ".into(), line);
                }
                self.question = Some(start..self.lines.len());
            }
            Piece::Question(asked, verdict) => {
                self.aside(
                    "? ".dim(),
                    format!("{}: {}", verdict.unwrap_or(wording::UNANSWERED), wording::topic(asked)).dim(),
                );
            }
        }
    }

    fn call(&mut self, call: &ToolCall, result: Option<&ToolResult>) {
        let whole = self.details && !call.arguments.is_null();
        self.aside(
            "● ".cyan(),
            if whole { format!("{} {:#}", call.name, call.arguments) } else { wording::call(call) }.into(),
        );
        if let Some(result) = result {
            let text = if self.details { result.text.clone() } else { wording::result(result) };
            self.aside(if result.is_error { "  ✗ ".red() } else { "  ✓ ".green() }, text.dim());
        }
    }

    /// Text with a mark before its first line.
    fn block(&mut self, mark: Span<'static>, text: Span) {
        self.lines.extend(wrap(&[text], self.width, &mark, &" ".repeat(mark.width()).into()));
    }

    /// As [`Self::block`], but cut to one line unless details are shown.
    fn aside(&mut self, mark: Span<'static>, text: Span) {
        if self.details {
            return self.block(mark, text);
        }
        let start = crate::cli::terminal::one_line(&text.content[..text.content.floor_char_boundary(self.width * 8)]);
        let cut = console::truncate_str(&start, self.width.saturating_sub(mark.width()).max(2), "…");
        self.block(mark, Span::styled(cut, text.style));
    }
}
