//! A worker's text, with its messages kept apart.

use crate::Turn;

#[derive(Default)]
pub(super) struct Speech {
    /// The last message that holds more than white space.
    last: String,
    /// Where that starts in the turn's text, in bytes.
    offset: usize,
    /// The worker's id for it.
    id: Option<String>,
    /// A tool call began since the last chunk.
    interrupted: bool,
    /// The next chunk begins a message, whatever its id.
    closed: bool,
}

impl Speech {
    /// Takes a chunk of the message `id`, and gives the break that goes before it.
    pub fn add(&mut self, chunk: &str, id: Option<String>) -> &'static str {
        if chunk.is_empty() {
            return "";
        }
        // An id is the worker's own word. Without one, a tool call is the only sign that a message has ended.
        self.closed |= id != self.id || (id.is_none() && self.interrupted);
        (self.id, self.interrupted) = (id, false);
        let mut gap = "";
        if !chunk.trim().is_empty() && std::mem::take(&mut self.closed) && self.has_words() {
            let newlines = |text: &mut dyn Iterator<Item = char>| text.take(2).take_while(|c| *c == '\n').count();
            gap = &"\n\n"[(newlines(&mut self.last.chars().rev()) + newlines(&mut chunk.chars())).min(2)..];
            self.offset += std::mem::take(&mut self.last).len() + gap.len();
        }
        self.last.push_str(chunk);
        gap
    }

    pub fn interrupt(&mut self) {
        self.interrupted = true;
    }

    /// Whether it has said nothing since its last tool call began.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn has_words(&self) -> bool {
        !self.last.trim().is_empty()
    }

    /// Whether the text stops where no answer would.
    pub fn is_cut_short(&self) -> bool {
        self.last.chars().next_back().is_none_or(|last| " ,:;([{".contains(last))
    }

    /// Whether it stops as a sentence or a block of code does. After a digit, a point may be that of a fraction.
    pub fn is_rounded_off(&self) -> bool {
        let text = self.last.trim_end();
        let before_point = text.strip_suffix('.').filter(|text| !text.ends_with(|last: char| last.is_ascii_digit()));
        before_point.is_some() || text.ends_with(['!', '?', '。']) || text.ends_with("\n```")
    }

    /// Gives the turn its `answer`. Unlike the text it is not paged, so one that is longer than a page is pointed at.
    pub fn conclude(&self, turn: &Turn) {
        // An earlier attempt of this turn may have set either.
        ["answer", "answerOffset"].into_iter().for_each(|field| turn.unset_field(field));
        match turn.limits().max_result_chars {
            Some(most) if self.last.encode_utf16().count() > most => {
                turn.set_field("answerOffset", (turn.text_start() + self.offset).into())
            }
            _ => turn.set_field("answer", self.last.as_str().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_parted_by_one_blank_line() {
        // A step is a tool call, or a chunk after its message's id.
        let table: [(&[&str], _, _); 7] = [
            (&["|a", "|b"], "ab", "ab"),
            (&["|a", "tool", "|b", "|c"], "a\n\nbc", "bc"),
            (&["1|a", "2|b", "2|c"], "a\n\nbc", "bc"),
            (&["1|a", "tool", "1|b"], "ab", "ab"),
            (&["1|a\n", "2|\n", "2|b"], "a\n\nb", "b"),
            (&["tool", "|a", "tool", "|"], "a", "a"),
            (&["1|a", "2|\n"], "a\n", "a\n"),
        ];
        for (steps, expected, last) in table {
            let (mut speech, mut text) = (Speech::default(), String::new());
            for step in steps {
                match step.split_once('|') {
                    Some((id, chunk)) => text.extend([speech.add(chunk, (!id.is_empty()).then(|| id.into())), chunk]),
                    None => speech.interrupt(),
                }
            }
            assert_eq!((text.as_str(), speech.last.as_str(), &text[speech.offset..]), (expected, last, last));
        }
    }
}
