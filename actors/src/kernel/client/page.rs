//! Cutting a turn's text into pages. The text only ever grows, so a byte offset stays valid while the turn runs.

use std::{fmt, ops::Range, str::FromStr};

use super::Kernel;
use crate::{Error, PermissionId, Result, TurnId};

pub(super) struct Cursor {
    pub turn: TurnId,
    pub offset: u64,
    /// Set if the pages are those of this question, and not of the turn's text.
    pub question: Option<PermissionId>,
}

pub(super) fn bad_cursor() -> Error {
    Error::invalid("cursor is not one that this call gave out; pass nextCursor exactly as it came")
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.turn, self.offset)?;
        self.question.iter().try_for_each(|question| write!(f, ":{question}"))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(cursor: &str) -> Result<Self> {
        let (turn, offset) = cursor.split_once(':').ok_or_else(bad_cursor)?;
        let (offset, question) =
            offset.split_once(':').map_or((offset, None), |(offset, id)| (offset, Some(id.into())));
        Ok(Self { turn: turn.into(), offset: offset.parse().map_err(|_| bad_cursor())?, question })
    }
}

/// The part of the text that a caller wants.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub from: u64,
    /// Counted in UTF-16 units, the longest that any client's idea of a character makes it.
    pub max_chars: Option<usize>,
}

pub(super) struct Page {
    pub text: String,
    pub next: Option<u64>,
}

impl Window {
    /// Bytes that are sure to cover the page, in a text of `total` bytes.
    pub fn bytes(self, total: u64) -> Range<u64> {
        let most = self.max_chars.map_or(u64::MAX, |chars| (chars as u64).saturating_mul(4));
        self.from..self.from.saturating_add(most).min(total)
    }

    /// Cuts the page from `text`, which starts at the offset `base` of a text of `total` bytes.
    pub fn cut(self, base: u64, text: &str, total: u64) -> Result<Page> {
        let within = |offset: u64| usize::try_from(offset.checked_sub(base)?).ok();
        let range = within(self.from).zip(within(total));
        let rest = range.and_then(|(from, end)| text.get(from..end.min(text.len()))).ok_or_else(bad_cursor)?;
        let end = self.max_chars.filter(|max| rest.len() > *max).and_then(|max| {
            let mut units = 0;
            let past = rest.char_indices().find(|(index, char)| {
                units += char.len_utf16();
                units > max && *index > 0
            });
            past.map(|(index, _)| index)
        });
        let text = &rest[..end.unwrap_or(rest.len())];
        let next = self.from + text.len() as u64;
        Ok(Page { text: text.to_owned(), next: (next < total).then_some(next) })
    }
}

impl Kernel {
    /// This caller's page of `text` that starts at `from`, and where the next one starts.
    pub fn page(&self, text: &str, from: u64) -> Result<(String, Option<u64>)> {
        let max_chars = self.limits().max_result_chars.filter(|_| self.caller.paged);
        Window { from, max_chars }.cut(0, text, text.len() as u64).map(|page| (page.text, page.next))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn pages_fit_and_join_to_the_whole(text in "[aé語🎭\\n\\x00]{0,60}", max in 1usize..12) {
            let (total, mut joined, mut next) = (text.len() as u64, String::new(), Some(0));
            while let Some(from) = next {
                let window = Window { from, max_chars: Some(max) };
                let stored = &text[from as usize..text.ceil_char_boundary(window.bytes(total).end as usize)];
                let page = window.cut(from, stored, total).unwrap();
                prop_assert!(page.text.encode_utf16().count() <= max || page.text.chars().count() == 1);
                joined += &page.text;
                next = page.next;
            }
            prop_assert_eq!(joined, text);
        }
    }

    #[test]
    fn an_offset_inside_a_character_or_past_the_end_is_refused() {
        for from in [1, 5] {
            assert!(Window { from, max_chars: Some(4) }.cut(0, "語a", 4).is_err());
        }
    }
}
