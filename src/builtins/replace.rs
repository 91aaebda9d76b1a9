//! What a file becomes. Models write `\n` whatever the file has, so line ends are the file's and never theirs.
//!
//! It works on bytes, so that text in another encoding stays as it is around the change.

use memchr::memmem;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// `text` in place of all of `file`, with that file's line ends and byte-order mark.
pub(super) fn whole(file: &[u8], text: &str) -> Vec<u8> {
    let mark = if file.starts_with(BOM) && !text.as_bytes().starts_with(BOM) { BOM } else { &[] };
    // A file with no line end has no style to keep.
    let text = if file.contains(&b'\n') { with_ends(text, is_crlf(file, 0)) } else { text.to_owned() };
    [mark, text.as_bytes()].concat()
}

/// `file` with `new` in place of `old`, and how often that was. It must be there once, unless `everywhere`.
pub(super) fn part(
    file: &[u8],
    old: &str,
    new: &str,
    everywhere: bool,
    max_bytes: usize,
) -> Result<(Vec<u8>, usize), String> {
    let (plain, returns) = without_returns(file);
    let old = with_ends(old, false);
    let starts: Vec<_> = memmem::find_iter(&plain, &old).collect();
    match starts[..] {
        [] => {
            return Err(
                "oldText is not in the file; read it again, and copy the text exactly, without line numbers".into()
            );
        }
        [first, ..] if !everywhere && memmem::rfind(&plain, old.as_bytes()) != Some(first) => {
            let count = starts.len().max(2);
            return Err(format!("oldText is in the file {count} times; add the lines around it, or set replaceAll"));
        }
        _ if starts.len().saturating_mul(new.len()) > max_bytes => return Err("the file would grow too large".into()),
        _ => {}
    }
    let in_file = |at: usize| at + returns.partition_point(|feed| *feed < at);
    let (styles, feeds) =
        ([with_ends(new, false), with_ends(new, true)], Vec::from_iter(memchr::memchr_iter(b'\n', file)));
    let (mut changed, mut done) = (Vec::with_capacity(file.len()), 0);
    for start in &starts {
        let from = in_file(*start);
        // In a file of mixed ends, the line that the change starts on decides.
        let feed = feeds.get(feeds.partition_point(|feed| *feed < from)).or(feeds.last());
        changed.extend(&file[done..from]);
        changed.extend(styles[usize::from(feed.is_some_and(|feed| is_crlf(file, feed.saturating_sub(1))))].as_bytes());
        done = in_file(start + old.len());
    }
    changed.extend(&file[done..]);
    Ok((changed, starts.len()))
}

/// `file` with `\n` for each `\r\n`, and where in the result those are.
fn without_returns(file: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let (mut plain, mut returns, mut done) = (Vec::with_capacity(file.len()), Vec::new(), 0);
    for at in memmem::find_iter(file, b"\r\n") {
        plain.extend(&file[done..at]);
        returns.push(plain.len());
        done = at + 1;
    }
    plain.extend(&file[done..]);
    (plain, returns)
}

/// Whether the first line end from `at` on is `\r\n`.
fn is_crlf(file: &[u8], at: usize) -> bool {
    let rest = &file[at..];
    memchr::memchr(b'\n', rest).is_some_and(|feed| rest[..feed].ends_with(b"\r"))
}

fn with_ends(text: &str, crlf: bool) -> String {
    let plain = text.replace("\r\n", "\n");
    if crlf { plain.replace('\n', "\r\n") } else { plain }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_takes_the_line_ends_around_it_and_leaves_every_other_byte() {
        let cases: [(&[u8], &str, &str, &[u8]); 7] = [
            (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
            (b"a\r\nb\r\nc", "a\nb\n", "d\n", b"d\r\nc"),
            (b"a\r\nb\r\nc", "\nb", "", b"a\r\nc"),
            (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            (b"a\nb\r\nc\n", "b", "1\n2", b"a\n1\r\n2\r\nc\n"),
            (b"\xef\xbb\xbfa", "a", "b", b"\xef\xbb\xbfb"),
            (b"Jos\xe9 = 1\n", "= 1", "= 2", b"Jos\xe9 = 2\n"),
        ];
        for (file, old, new, changed) in cases {
            assert_eq!(part(file, old, new, false, 100).unwrap(), (changed.to_vec(), 1), "{old:?}");
        }
        assert_eq!(whole("\u{feff}a\r\n".as_bytes(), "b\nc\n"), "\u{feff}b\r\nc\r\n".as_bytes());
        assert_eq!(whole(b"", "b\r\n"), b"b\r\n");
    }

    #[test]
    fn a_text_that_is_not_there_exactly_once_changes_nothing_unless_all_are_meant() {
        assert!(part(b"a", "b", "c", true, 100).unwrap_err().contains("not in the file"));
        assert!(part(b"a a a", "a", "c", false, 100).unwrap_err().contains("3 times"));
        assert!(part(b"aaa", "aa", "c", false, 100).unwrap_err().contains("2 times"));
        assert!(part(b"a a a", "a", "long", true, 10).unwrap_err().contains("too large"));
        assert_eq!(part(b"a\r\na\n", "a", "b\n", true, 100).unwrap(), (b"b\r\n\r\nb\n\n".to_vec(), 2));
    }
}
