//! What holds for any text that is laid out on the screen.

use ratatui::text::{Line, Span};

use super::{markdown, wrap::wrap};
use crate::wire::{escapes::clean, fuzz::assert_printable};

pub(crate) fn screen(text: &str) {
    let width = 4 + text.len() % 61;
    let wrapped = wrap(&[text.into()], width, &Span::default(), &Span::default());
    let ink = |text: &str| text.replace([' ', '\t', '\n'], "");
    assert_eq!(ink(&wrapped.iter().map(Line::to_string).collect::<String>()), ink(&clean(text)));

    let (settled, growing) = markdown::split_last_block(text);
    for line in [wrapped, markdown::render(settled, width), markdown::render(growing, width)].concat() {
        let shown = line.to_string();
        assert_printable(&shown, "");
        // In other scripts, one cluster of characters can be wider than a line.
        assert!(line.width() <= width || !shown.replace(['▌', '│', '•', '─'], "").is_ascii(), "{shown:?} in {width}");
    }
}
