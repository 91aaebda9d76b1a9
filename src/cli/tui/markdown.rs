//! Markdown as styled lines of a given width.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use super::wrap::wrap;
use crate::cli::terminal::clean;

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH);

type Cell = Vec<Span<'static>>;

pub(super) fn render(text: &str, width: usize) -> Vec<Line<'static>> {
    let mut page = Page { width, ..Page::default() };
    Parser::new_ext(&clean(text), OPTIONS).for_each(|event| page.take(event));
    page.flush();
    page.lines
}

/// Splits `text` before the line on which its last block starts, if a block comes before that.
pub(super) fn split_last_block(text: &str) -> (&str, &str) {
    let (mut end, mut last) = (0, 0);
    // An open line may yet turn out to belong to the block above it, as `|` does to a table.
    let ended_lines = &text[..text.rfind('\n').map_or(0, |at| at + 1)];
    for (_, range) in Parser::new_ext(ended_lines, OPTIONS).into_offset_iter() {
        if range.start >= end {
            (last, end) = (if end == 0 { 0 } else { range.start }, range.end);
        }
    }
    text.split_at(text[..last].rfind('\n').map_or(0, |at| at + 1))
}

#[derive(Default)]
struct Page {
    width: usize,
    lines: Vec<Line<'static>>,
    /// The paragraph or cell so far.
    spans: Cell,
    styles: Vec<Style>,
    /// For each quote, item and code block around this place: the margin of its next line, and of later ones.
    margins: Vec<(String, String)>,
    /// For each list around this place, its next number.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Vec<Cell>>,
    /// A blank line is due before the next one.
    gap: bool,
}

impl Page {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Code(code) => self.spans.push(Span::styled(code.into_string(), self.style().yellow())),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            // Models break lines where they mean to.
            Event::SoftBreak | Event::HardBreak => self.write("\n"),
            Event::Rule => {
                self.flush();
                self.spans.push("─".repeat(self.room().min(40)).dim());
                self.end_block();
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        let style = self.style();
        self.styles.push(match &tag {
            Tag::Heading { .. } => style.bold().magenta(),
            Tag::Strong | Tag::TableHead => style.bold(),
            Tag::Emphasis => style.italic(),
            Tag::Strikethrough => style.crossed_out(),
            Tag::CodeBlock(_) => style.yellow(),
            Tag::Link { .. } | Tag::Image { .. } => style.underlined(),
            _ => style,
        });
        match tag {
            Tag::BlockQuote(_) => self.indent("▌ ".into(), "▌ ".into()),
            Tag::CodeBlock(_) => self.indent("│ ".into(), "│ ".into()),
            Tag::List(first) => {
                self.flush();
                self.lists.push(first);
            }
            Tag::Item => {
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let mark = number.map_or("• ".into(), |number| format!("{number}. "));
                self.indent(mark.clone(), " ".repeat(mark.width()));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.into_string()),
            Tag::Paragraph | Tag::Heading { .. } | Tag::HtmlBlock | Tag::Table(_) => self.flush(),
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Item => {
                self.flush();
                self.margins.pop();
                self.gap |= tag != TagEnd::Item;
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.gap |= self.lists.is_empty();
            }
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().filter(|url| self.spans.last().is_none_or(|text| text.content != *url));
                self.spans.extend(address.map(|url| format!(" ({url})").dim()));
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.spans);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str) {
        self.spans.push(Span::styled(text.to_owned(), self.style()));
    }

    fn indent(&mut self, first: String, rest: String) {
        self.flush();
        self.separate();
        self.margins.push((first, rest));
    }

    /// Nesting takes at most half of the width, however deep it goes.
    fn margin(&self, pick: impl Fn(&(String, String)) -> &str) -> Span<'static> {
        self.margins.iter().flat_map(|margin| pick(margin).chars()).take(self.width / 2).collect::<String>().dim()
    }

    fn room(&self) -> usize {
        self.width - self.margin(|(_, rest)| rest).width()
    }

    fn separate(&mut self) {
        if std::mem::take(&mut self.gap) && !self.lines.is_empty() {
            self.lines.push(self.margin(|(_, rest)| rest).into());
        }
    }

    fn flush(&mut self) {
        if self.spans.is_empty() {
            return;
        }
        self.separate();
        let (first, rest) = (self.margin(|(first, _)| first), self.margin(|(_, rest)| rest));
        self.lines.extend(wrap(&std::mem::take(&mut self.spans), self.width, &first, &rest));
        self.margins.iter_mut().take(self.width).for_each(|(first, rest)| first.clone_from(rest));
    }

    fn end_block(&mut self) {
        self.flush();
        self.gap = true;
    }

    /// Columns where they fit, and otherwise each row as a list of its fields.
    fn end_table(&mut self) {
        let rows = std::mem::take(&mut self.table);
        let Some((head, body)) = rows.split_first() else { return };
        let width = |cell: &Cell| cell.iter().map(Span::width).sum::<usize>();
        let widest = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
        let widths: Vec<usize> = (0..head.len()).map(widest).collect();
        if body.is_empty() || widths.iter().map(|width| width + 2).sum::<usize>() <= self.room() + 2 {
            for row in &rows {
                for (cell, column) in row.iter().zip(&widths) {
                    self.spans.extend(cell.iter().cloned().chain([" ".repeat(column + 2 - width(cell)).into()]));
                }
                self.flush();
            }
        } else {
            for row in body {
                for (name, cell) in head.iter().zip(row) {
                    self.spans.extend(name.iter().cloned().chain([": ".into()]).chain(cell.iter().cloned()));
                    self.flush();
                }
                self.gap = true;
            }
        }
        self.gap = true;
    }
}
