//! What holds for any bytes from a peer, and what the checks of the other layers share.

use std::{io, slice::Chunks};

use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;
use tokio_util::io::StreamReader;

use super::{
    escapes::{Cleaner, clean, spelled_out},
    rpc::frame::{self, Frame},
};

/// What no error may show. The dictionaries have it too.
pub(crate) const SECRET: &str = "sk-test-0123456789";
/// Low, so that some lines are past it.
const MAX_LINE_BYTES: usize = 1024;

/// `input` in one piece, and in small ones whose size depends on it.
pub(crate) fn whole_and_split(input: &[u8]) -> [Chunks<'_, u8>; 2] {
    [usize::MAX, 1 + input.len() % 61].map(|size| input.chunks(size))
}

/// Panics if `text` has a control character that is not among the `allowed`.
pub(crate) fn assert_printable(text: &str, allowed: &str) {
    assert!(text.chars().all(|char| !char.is_control() || allowed.contains(char)), "{text:?}");
}

/// The frames of JSON-RPC in `input`, which must be the same however it arrives.
pub(crate) fn frames(input: &[u8]) -> Vec<Frame> {
    let [whole, split] = whole_and_split(input).map(|pieces| {
        let reader = StreamReader::new(stream::iter(pieces.map(io::Result::Ok)));
        frame::read(reader, MAX_LINE_BYTES).collect::<Vec<_>>().now_or_never().expect("nothing to wait for")
    });
    assert_eq!(whole, split);
    for line in String::from_utf8_lossy(input).lines() {
        let repaired = serde_json::from_str::<Value>(&frame::without_lone_surrogates(line)).ok();
        assert!(serde_json::from_str(line).ok().is_none_or(|sound| repaired == Some(sound)), "sound JSON is changed");
    }
    whole
}

pub(crate) fn escapes(text: &str) {
    let (cleaned, mut cleaner) = (clean(text), Cleaner::default());
    assert_printable(&cleaned, "\n\t");
    assert_eq!(clean(&cleaned), cleaned);
    assert_eq!(text.split_inclusive(|_| true).map(|char| cleaner.push(char)).collect::<String>(), cleaned);

    let spelled = spelled_out(text);
    assert_printable(&spelled, "\n");
    assert!(spelled.len() >= text.len(), "something is left out of {spelled:?}");
}
