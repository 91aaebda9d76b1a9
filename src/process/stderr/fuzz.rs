//! What holds for anything on a child's stderr.

use super::{Lines, Secrets};
use crate::wire::fuzz::{SECRET, assert_printable, whole_and_split};

pub(crate) fn stderr(input: &[u8]) {
    let [whole, split] = whole_and_split(input).map(|pieces| {
        let mut lines = Lines { secrets: Secrets::new([SECRET], 1), ..Lines::default() };
        pieces.for_each(|piece| lines.feed(piece));
        lines.text()
    });
    assert_eq!(whole, split);
    assert_printable(&whole, "\n");
    assert!(!whole.contains(SECRET), "{whole}");
}
