//! Making text from models, tools and peers safe to put on a terminal.
//!
//! Safety rests on dropping every control character. Sequences are recognised only so that their remains, such as
//! `[31m`, do not litter the answer.

/// Removes escape sequences and control characters, except line feeds and tabs, from text that comes in pieces.
#[derive(Clone, Copy, Default)]
pub(crate) enum Cleaner {
    #[default]
    Text,
    /// After a carriage return, which was shown as a line feed.
    Return,
    /// After ESC.
    Escape,
    /// After ESC and an intermediate character, as in `ESC ( B`.
    Intermediate,
    /// Inside a control sequence, such as a colour.
    Sequence,
    /// Inside a control string, such as a window title or a clipboard write.
    String,
}

impl Cleaner {
    /// What may be shown of the next piece.
    pub fn push(&mut self, piece: &str) -> String {
        piece.chars().filter(|char| self.shows(*char)).map(|char| if char == '\r' { '\n' } else { char }).collect()
    }

    fn shows(&mut self, char: char) -> bool {
        let shown;
        (*self, shown) = match (*self, char) {
            (Self::Return, '\r') => (Self::Return, false),
            (Self::Return, '\n') => (Self::Text, false),
            // By itself it ends a line too. Left in, it would let the next line hide this one.
            (_, '\r') => (Self::Return, true),
            // A sequence that is never closed costs the rest of its line, and not the rest of the answer.
            (_, '\n') => (Self::Text, true),
            (_, '\x1b') => (Self::Escape, false),
            (Self::String, '\x07' | '\u{9c}') => (Self::Text, false),
            (Self::String, _) => (Self::String, false),
            (_, '\u{9b}') | (Self::Escape, '[') | (Self::Sequence, ' '..='?') => (Self::Sequence, false),
            (Self::Escape, ']' | 'P' | 'X' | '^' | '_') => (Self::String, false),
            (Self::Escape | Self::Intermediate, ' '..='/') => (Self::Intermediate, false),
            (Self::Escape | Self::Intermediate | Self::Sequence, '0'..='~') => (Self::Text, false),
            (_, char) => (Self::Text, char == '\t' || !char.is_control()),
        };
        shown
    }
}

/// `text` without escape sequences and control characters. Line feeds and tabs stay.
pub(crate) fn clean(text: &str) -> String {
    Cleaner::default().push(text)
}

/// `text` with nothing left out: characters that control, hide or reorder are spelled as JSON spells them. It is for
/// what a person approves, where removing a sequence would hide part of a command.
pub(crate) fn spelled_out(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for char in text.chars() {
        if is_unseen(char) || (char.is_control() && char != '\n') {
            shown.extend(char.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            shown.push(char);
        }
    }
    shown
}

/// Whether `char` takes no room, or reorders its neighbours. Joiners are left alone, since emoji and several scripts
/// need them.
fn is_unseen(char: char) -> bool {
    let reorders =
        matches!(char, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // The last are tags, a copy of ASCII that a model reads and no screen shows.
    reorders || matches!(char, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// A Markdown code block that `text` cannot close. It is cleaned first, which may join two runs of backticks.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let text = clean(text);
    let longest = text.split(|char| char != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn sequences_go_and_text_stays() {
        for (text, expected) in [
            ("\x1b[1;31mred\x1b[0m", "red"),
            ("a\x1b]0;title\x07b", "ab"),
            ("a\x1b]52;c;aGk=\x1b\\b", "ab"),
            ("a\x1bPq#0\x1b\\b", "ab"),
            ("a\x1b(Bb\x1bcc", "abc"),
            ("a\u{9b}2Jb\u{9d}c", "abc"),
            ("one\r\ntwo\x08\x07\0\x7f\t三 👩‍🔬", "one\ntwo\t三 👩‍🔬"),
            ("old\rmac\r\r\nboth\n\n", "old\nmac\nboth\n\n"),
            ("a\x1b]never closed\nnext", "a\nnext"),
            ("\x1b語\x1b[語", "語語"),
        ] {
            assert_eq!(clean(text), expected, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn pieces_give_the_same_as_the_whole(pieces in prop::collection::vec("[\\x1b\\[\\]\\\\(;1mP\\x07\\x9b\\r\\n語]{0,6}", 0..8)) {
            let mut cleaner = Cleaner::default();
            let joined: String = pieces.iter().map(|piece| cleaner.push(piece)).collect();
            prop_assert!(joined.chars().all(|char| char == '\n' || !char.is_control()));
            prop_assert_eq!(joined, clean(&pieces.concat()));
        }
    }

    #[test]
    fn a_text_cannot_close_its_own_fence() {
        assert_eq!(fenced("", "a\n``\x07``\nb\n"), "`````\na\n````\nb\n`````");
    }

    #[test]
    fn unseen_characters_are_spelled_so_that_json_keeps_its_meaning() {
        let text = "a\u{61c}\u{2060}\u{feff}\u{e0041}👩‍🔬";
        assert_eq!(spelled_out(text), "a\\u061c\\u2060\\ufeff\\udb40\\udc41👩‍🔬");
        assert_eq!(serde_json::from_str::<String>(&spelled_out(&format!("\"{text}\""))).unwrap(), text);
    }

    #[test]
    fn what_is_approved_hides_nothing() {
        assert_eq!(super::spelled_out("ls\x1b]; rm x\x07\u{202e}\n語"), "ls\\u001b]; rm x\\u0007\\u202e\n語");
    }
}
