//! The prompt that is being typed. The cursor moves by what a person sees as one character.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::cli::terminal::clean;

const HISTORY_LINES: usize = 200;

#[derive(Default)]
pub(super) struct Draft {
    text: String,
    /// A byte offset.
    cursor: usize,
    history: Vec<String>,
    /// The place in the history, and what was being typed before going there.
    recalled: Option<(usize, String)>,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn has_lines(&self) -> bool {
        self.text.contains('\n')
    }

    pub fn insert(&mut self, text: &str) {
        let text = clean(text);
        self.text.insert_str(self.cursor, &text);
        self.cursor += text.len();
    }

    /// Empties it. What was in it goes to the history.
    pub fn take(&mut self) -> String {
        let text = std::mem::take(&mut self.text);
        (self.cursor, self.recalled) = (0, None);
        if !text.trim().is_empty() && self.history.last() != Some(&text) {
            self.history.drain(..self.history.len().saturating_sub(HISTORY_LINES - 1));
            self.history.push(text.clone());
        }
        text
    }

    pub fn key(&mut self, KeyEvent { code, modifiers, .. }: KeyEvent) {
        use KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};
        let (before, after) = self.text.split_at(self.cursor);
        let left = self.cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let right = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let home = before.rfind('\n').map_or(0, |at| at + 1);
        let end = self.cursor + after.find('\n').unwrap_or(after.len());
        let word_left = before.trim_end().trim_end_matches(|char: char| !char.is_whitespace()).len();
        let word_right = self.text.len() - after.trim_start().trim_start_matches(|c: char| !c.is_whitespace()).len();
        // AltGr arrives as Control and Alt together on Windows, and types a character.
        let (control, alt) = (modifiers == KeyModifiers::CONTROL, modifiers == KeyModifiers::ALT);
        match (code, control, alt) {
            (Left, false, false) | (Char('b'), true, _) => self.cursor = left,
            (Right, false, false) | (Char('f'), true, _) => self.cursor = right,
            (Left, ..) | (Char('b'), _, true) => self.cursor = word_left,
            (Right, ..) | (Char('f'), _, true) => self.cursor = word_right,
            (Home, ..) | (Char('a'), true, _) => self.cursor = home,
            (End, ..) | (Char('e'), true, _) => self.cursor = end,
            (Up, ..) => self.cursor = home.saturating_sub(1),
            (Down, ..) => self.cursor = (end + 1).min(self.text.len()),
            (Backspace, _, true) | (Char('w'), true, _) => self.delete(word_left, self.cursor),
            (Backspace, ..) | (Char('h'), true, _) => self.delete(left, self.cursor),
            (Delete, ..) | (Char('d'), true, _) => self.delete(self.cursor, right),
            (Char('u'), true, _) => self.delete(home, self.cursor),
            (Char('k'), true, _) => self.delete(self.cursor, end),
            (Char('p'), true, _) => self.recall(-1),
            (Char('n'), true, _) => self.recall(1),
            (Enter, ..) | (Char('j'), true, _) => self.insert("\n"),
            (Char(char), false, false) => self.insert(char.encode_utf8(&mut [0; 4])),
            _ => {}
        }
    }

    fn delete(&mut self, from: usize, to: usize) {
        self.text.drain(from..to);
        self.cursor = from;
    }

    fn recall(&mut self, step: isize) {
        let (place, typed) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.text.clone()));
        let place = place.saturating_add_signed(step);
        self.text = self.history.get(place).unwrap_or(&typed).clone();
        self.recalled = (place < self.history.len()).then_some((place, typed));
        self.cursor = self.text.len();
    }

    /// Its rows at `width`, and the cursor's column and row.
    pub fn rows(&self, width: usize) -> (Vec<String>, (usize, usize)) {
        let (mut rows, mut row, mut used, mut cursor) = (Vec::new(), String::new(), 0, None);
        // The space stands for the cell that the cursor takes at the end.
        for (at, grapheme) in self.text.grapheme_indices(true).chain([(self.text.len(), " ")]) {
            let shown = if matches!(grapheme, "\t" | "\n") { " " } else { grapheme };
            if used > 0 && used + shown.width() > width {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            cursor = cursor.or((at >= self.cursor).then_some((used, rows.len())));
            row.push_str(shown);
            used += shown.width();
            if grapheme == "\n" {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
        }
        rows.push(row);
        (rows, cursor.unwrap_or_default())
    }
}
