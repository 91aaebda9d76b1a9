//! Breaking styled text into lines. All text in the transcript comes through here, and is cleaned here.

use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::cli::terminal::clean;

/// Breaks `spans` at line feeds, and between words where they pass `width`. The first line starts with `first` and
/// the others with `rest`.
pub(super) fn wrap(spans: &[Span], width: usize, first: &Span<'static>, rest: &Span<'static>) -> Vec<Line<'static>> {
    let room = width.saturating_sub(first.width().max(rest.width())).max(2);
    let mut lines = Lines { done: Vec::new(), line: vec![first.clone()], used: 0, rest };
    for span in spans {
        // Markdown can spell a control character as an entity, so text is cleaned after it is parsed too.
        let text = clean(&span.content).replace('\t', "    ");
        for word in text.split_inclusive([' ', '\n']) {
            let body = word.trim_end_matches([' ', '\n']);
            // Text in wide characters has no spaces, and may break anywhere.
            let unbreakable = body.graphemes(true).take_while(|grapheme| grapheme.width() < 2);
            let needed: usize = unbreakable.take(room + 1).map(UnicodeWidthStr::width).sum();
            if needed > 0 && needed <= room && lines.used + needed > room {
                lines.end();
            }
            for grapheme in body.graphemes(true) {
                if lines.used + grapheme.width() > room {
                    lines.end();
                }
                lines.add(grapheme, span);
            }
            match &word[body.len()..] {
                "\n" => lines.end(),
                " " if lines.used < room => lines.add(" ", span),
                _ => {}
            }
        }
    }
    if lines.line.len() > 1 || lines.done.is_empty() {
        lines.end();
    }
    lines.done
}

struct Lines<'a> {
    done: Vec<Line<'static>>,
    line: Vec<Span<'static>>,
    used: usize,
    rest: &'a Span<'static>,
}

impl Lines<'_> {
    fn add(&mut self, grapheme: &str, like: &Span) {
        self.used += grapheme.width();
        match &mut self.line[1..] {
            [.., last] if last.style == like.style => last.content.to_mut().push_str(grapheme),
            _ => self.line.push(Span::styled(grapheme.to_owned(), like.style)),
        }
    }

    fn end(&mut self) {
        self.done.push(std::mem::replace(&mut self.line, vec![self.rest.clone()]).into());
        self.used = 0;
    }
}
