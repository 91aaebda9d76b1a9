//! Reading text, and quoting it in messages and prompts.

/// `text` between tags, for a prompt. A closing tag inside it cannot end the section early.
pub(crate) fn section(name: &str, text: &str) -> String {
    format!("<{name}>\n{}\n</{name}>\n", text.replace(&format!("</{name}>"), &format!("<\\/{name}>")))
}

/// The first line of `text` that is not blank, cut to `max_chars` with a visible mark.
#[doc(hidden)]
pub fn headline(text: &str, max_chars: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    match line.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// Text as people save it: UTF-8, or UTF-16 with a byte-order mark. Anything else is binary or of unknown encoding.
#[doc(hidden)]
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    (!damaged && !text.contains('\0')).then(|| text.into_owned())
}
