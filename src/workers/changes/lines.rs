//! Counts the lines that an edit added and removed. Git cannot: it never saw the uncommitted file that came before.

use std::collections::HashSet;

/// The search takes time with the square of this.
const MAX_MOVED: usize = 2000;

/// Lines added and removed, whatever their ends. There is no count for binary files, or for a thorough shuffle.
pub(super) fn count(old: &[u8], new: &[u8]) -> Option<(u64, u64)> {
    if old.contains(&0) || new.contains(&0) {
        return None;
    }
    let (old, new) = (lines(old), lines(new));
    // A line that only one side has cannot be common to both, and without those a rewrite needs no search.
    let (old_shared, new_shared) = (also_in(&old, &new), also_in(&new, &old));
    let common = (old_shared.len() + new_shared.len() - distance(&old_shared, &new_shared)?) / 2;
    Some(((new.len() - common) as u64, (old.len() - common) as u64))
}

/// A commit may have LF where the disk has CRLF.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)).collect()
}

fn also_in<'a>(lines: &[&'a [u8]], others: &[&[u8]]) -> Vec<&'a [u8]> {
    let others: HashSet<&[u8]> = others.iter().copied().collect();
    lines.iter().copied().filter(|line| others.contains(line)).collect()
}

/// The fewest additions and removals that turn one into the other, by Myers's greedy search.
fn distance(old: &[&[u8]], new: &[&[u8]]) -> Option<usize> {
    // For each diagonal, how far into `old` a path has come. The one with as many additions as removals is the middle.
    let middle = MAX_MOVED + 1;
    let mut reach = vec![0; 2 * middle + 1];
    for edits in 0..=MAX_MOVED {
        let (lowest, highest) = (middle - edits, middle + edits);
        for diagonal in (lowest..=highest).step_by(2) {
            let adds = diagonal == lowest || diagonal != highest && reach[diagonal - 1] < reach[diagonal + 1];
            let mut x = if adds { reach[diagonal + 1] } else { reach[diagonal - 1] + 1 };
            let mut y = x + middle - diagonal;
            while x < old.len() && y < new.len() && old[x] == new[y] {
                (x, y) = (x + 1, y + 1);
            }
            if x >= old.len() && y >= new.len() {
                return Some(edits);
            }
            reach[diagonal] = x;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn longest_common(old: &[u8], new: &[u8]) -> u64 {
        match (old, new) {
            ([a, old @ ..], [b, new @ ..]) if a == b => 1 + longest_common(old, new),
            ([_, less_old @ ..], [_, less_new @ ..]) => {
                longest_common(less_old, new).max(longest_common(old, less_new))
            }
            _ => 0,
        }
    }

    proptest! {
        #[test]
        fn the_counts_are_those_of_the_shortest_edit(old in vec(b'a'..b'e', 0..9), new in vec(b'a'..b'e', 0..9)) {
            let file = |letters: &[u8]| letters.iter().flat_map(|letter| [*letter, b'\n']).collect::<Vec<_>>();
            let common = longest_common(&old, &new);
            prop_assert_eq!(count(&file(&old), &file(&new)), Some((new.len() as u64 - common, old.len() as u64 - common)));
        }
    }

    #[test]
    fn line_ends_do_not_count_and_binary_files_have_no_lines() {
        assert_eq!(count(b"a\nb\n", b"a\r\nb\r\nc"), Some((1, 0)));
        assert_eq!(count(b"a\n", b"a\0"), None);
    }
}
