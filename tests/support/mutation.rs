//! Damages a sample of JSON-like text, for the tests with `fuzz` in their names.
//!
//! `PROPTEST_CASES` raises the number of cases, and `PROPTEST_RNG_SEED` changes the seed.

use std::ops::Range;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde::de::IgnoredAny;

const SYNTAX: &[&[u8]] = &[
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"\"",
    b"'",
    b"\\",
    b"\\u",
    b"\n",
    b"\r",
    b"\n\n",
    b"\0",
    b"\xff",
    b"\xf0\x9f",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"//",
    b"/*",
    b"-",
    b"e9",
    b"\xc3\xa9",
];
const VALUES: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "-1",
    "1",
    "0.5",
    "1e999",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
    "[]",
    "{}",
    "[null]",
    "[[]]",
    "[{}]",
    r#"{"":{}}"#,
    r#""""#,
    r#"" ""#,
    r#""\u0000""#,
    r#""\ud83c""#,
    r#""\u001b[2J""#,
    r#""é🎭""#,
];

/// One change. Most keep the syntax whole, since broken syntax seldom gets past the first stage.
#[derive(Clone, Debug)]
pub enum Mutation {
    OddValue(Index, Index),
    /// Puts one of the sample's values, or one of its keys, in the place of another.
    Transplant(Index, Index),
    /// Puts one of the caller's words in a string's place, or inside it.
    Word(Index, Index, bool),
    Nest(Index, usize),
    DropLine(Index),
    CopyLine(Index, Index),
    Insert(Index, Index),
    Overwrite(Index, u8),
    Delete(Index, usize),
    Truncate(Index),
}

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn mutations() -> impl Strategy<Value = Vec<Mutation>> {
    let at = any::<Index>;
    let one = prop_oneof![
        6 => (at(), at()).prop_map(|(a, b)| Mutation::OddValue(a, b)),
        4 => (at(), at()).prop_map(|(a, b)| Mutation::Transplant(a, b)),
        6 => (at(), at(), any::<bool>()).prop_map(|(a, b, inside)| Mutation::Word(a, b, inside)),
        1 => (at(), prop_oneof![1..3usize, 110..130usize, 500..520usize]).prop_map(|(a, depth)| Mutation::Nest(a, depth)),
        3 => at().prop_map(Mutation::DropLine),
        2 => (at(), at()).prop_map(|(a, b)| Mutation::CopyLine(a, b)),
        1 => (at(), at()).prop_map(|(a, b)| Mutation::Insert(a, b)),
        1 => (at(), any::<u8>()).prop_map(|(a, byte)| Mutation::Overwrite(a, byte)),
        1 => (at(), 1..24usize).prop_map(|(a, length)| Mutation::Delete(a, length)),
        1 => at().prop_map(Mutation::Truncate),
    ];
    prop::collection::vec(one, 1..4)
}

/// `sample` after `mutations`. `words` are strings that mean something to the parser.
pub fn mutate(sample: &str, words: &[&str], mutations: &[Mutation]) -> Vec<u8> {
    let mut text = sample.as_bytes().to_vec();
    for mutation in mutations {
        if let Some((place, replacement)) = mutation.edit(&text, words) {
            text.splice(place, replacement);
        }
    }
    text
}

impl Mutation {
    fn edit(&self, text: &[u8], words: &[&str]) -> Option<(Range<usize>, Vec<u8>)> {
        let (keys, values): (Vec<_>, Vec<_>) = spans(text).partition(|span| text.get(span.end) == Some(&b':'));
        let all = [&keys[..], &values].concat();
        let strings: Vec<_> = all.iter().filter(|span| text[span.start] == b'"').cloned().collect();
        let mut start = 0;
        let lines = text.split_inclusive(|byte| *byte == b'\n').map(|line| {
            start += line.len();
            start - line.len()..start
        });
        let lines: Vec<_> = lines.collect();
        let pick = |at: &Index, among: &[Range<usize>]| (!among.is_empty()).then(|| at.get(among).clone());
        let bytes = |at: &Index, length: usize| {
            let start = at.index(text.len() + 1);
            start..text.len().min(start + length)
        };
        Some(match self {
            Self::OddValue(at, value) => (pick(at, &values)?, value.get(VALUES).as_bytes().into()),
            Self::Transplant(at, from) => {
                let place = pick(at, &all)?;
                let donor = pick(from, if keys.contains(&place) { &keys } else { &values })?;
                (place, text[donor].into())
            }
            Self::Word(at, word, inside) => {
                let Range { start, end } = pick(at, &strings)?;
                (if *inside { end - 1 } else { start + 1 }..end - 1, word.get(words).as_bytes().into())
            }
            Self::Nest(at, depth) => {
                let place = pick(at, &values)?;
                (place.clone(), [&b"{\"a\":".repeat(*depth), &text[place], &b"}".repeat(*depth)].concat())
            }
            Self::DropLine(at) => (pick(at, &lines)?, Vec::new()),
            Self::CopyLine(to, from) => {
                (pick(to, &lines).map(|to| to.start..to.start)?, text[pick(from, &lines)?].into())
            }
            Self::Insert(at, syntax) => (bytes(at, 0), syntax.get(SYNTAX).to_vec()),
            Self::Overwrite(at, byte) => (bytes(at, 1), vec![*byte]),
            Self::Delete(at, length) => (bytes(at, *length), Vec::new()),
            Self::Truncate(at) => (bytes(at, text.len()), Vec::new()),
        })
    }
}

/// Where keys and values seem to be: whatever parses as JSON after a bracket, a colon or a comma.
fn spans(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    (1..text.len()).filter(|at| b"{[:,".contains(&text[at - 1])).filter_map(|at| {
        let rest = text[at..].trim_ascii_start();
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let start = text.len() - rest.len();
        Some(start..start + values.byte_offset())
    })
}
