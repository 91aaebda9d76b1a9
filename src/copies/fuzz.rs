//! What holds for any list of changes from git.

use super::trees::parse;
use crate::git::{fields, joined};

/// No name of a file passes for a record.
pub(crate) fn changes(input: &[u8]) {
    parse(input);
    let Some(name) = fields(input).next() else { return };
    let raw: [&[u8]; 5] = [b":100644 100644 a b R90", name, name, b":100644 000000 a 0 D", name];
    let counts: [&[u8]; 4] = [b"1\t2\t", name, name, &[b"0\t3\t", name].concat()];
    let changes = parse(&joined(raw.iter().chain(&counts))).expect("two changes");
    let names: Vec<_> = changes.iter().map(|change| (change.from.as_deref(), &*change.path)).collect();
    assert_eq!(names, [(Some(name), name), (None, name)]);
}
