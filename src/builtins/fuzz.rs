//! What holds for any edit. It is made in memory.

use super::replace;

/// `input` is the old text, the new text and the file, parted by `|`.
pub(crate) fn edit(input: &[u8]) {
    let parts: Vec<_> = input.splitn(3, |byte| *byte == b'|').collect();
    let [old @ [_, ..], new, file] = parts[..] else { return };
    let (old, new) = (&*String::from_utf8_lossy(old), &*String::from_utf8_lossy(new));
    let edited = |file: &[u8], everywhere| replace::part(file, old, new, everywhere, usize::MAX).ok();
    replace::whole(file, new);
    assert!(edited(file, false).is_none_or(|once| once.1 == 1 && Some(once) == edited(file, true)));

    // Under either kind of line end, it is a plain replacement.
    let Some(file) = str::from_utf8(file).ok().filter(|file| file.contains('\n') && !input.contains(&b'\r')) else {
        return;
    };
    for end in ["\n", "\r\n"] {
        let expected = file.contains(old).then(|| file.replace(old, new).replace('\n', end).into_bytes());
        assert_eq!(edited(file.replace('\n', end).as_bytes(), true).map(|(changed, _)| changed), expected);
    }
}
