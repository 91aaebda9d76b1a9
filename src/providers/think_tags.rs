//! Reasoning that a server leaves at the start of the answer, as `<think>…</think>`.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// How much white space may come before the tag.
const MAX_LEAD: usize = 64;

/// A piece of what the model wrote.
#[derive(Debug, PartialEq)]
pub(super) enum Sorted<'a> {
    Thought(&'a str),
    Answer(&'a str),
}

#[derive(Default)]
pub(super) struct ThinkTags {
    phase: Phase,
    /// All the text until the answer begins.
    held: String,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    /// It cannot be told yet whether the text opens with the tag.
    #[default]
    Opening,
    /// Inside the tags. The text up to this offset has been passed on.
    Thinking(usize),
    /// The white space after them.
    Gap,
    Answering,
}

impl ThinkTags {
    /// Takes the next piece of text, and hands `emit` what can now be sorted.
    pub(super) fn push(&mut self, text: &str, emit: &mut impl FnMut(Sorted)) {
        match self.phase {
            Phase::Answering => emit(Sorted::Answer(text)),
            Phase::Gap if text.trim_start().is_empty() => {}
            Phase::Gap => {
                self.phase = Phase::Answering;
                emit(Sorted::Answer(text.trim_start()));
            }
            Phase::Opening => {
                self.held.push_str(text);
                let start = self.held.trim_start();
                let lead = self.held.len() - start.len();
                if lead > MAX_LEAD || !start.starts_with(OPEN) && !OPEN.starts_with(start) {
                    self.phase = Phase::Answering;
                    emit(Sorted::Answer(&std::mem::take(&mut self.held)));
                } else if start.starts_with(OPEN) {
                    self.phase = Phase::Thinking(lead + OPEN.len());
                    self.push("", emit);
                }
            }
            Phase::Thinking(from) => {
                self.held.push_str(text);
                if let Some(at) = self.held[from..].find(CLOSE) {
                    let held = std::mem::take(&mut self.held);
                    emit(Sorted::Thought(&held[from..from + at]));
                    self.phase = Phase::Gap;
                    return self.push(&held[from + at + CLOSE.len()..], emit);
                }
                // The last bytes may be the start of the closing tag.
                let sure = self.held.floor_char_boundary(self.held.len().saturating_sub(CLOSE.len())).max(from);
                emit(Sorted::Thought(&self.held[from..sure]));
                self.phase = Phase::Thinking(sure);
            }
        }
    }

    /// The text that is still held, which is the answer after all. A tag that an answer never closes was only part
    /// of it, unless that answer `was_cut`.
    pub(super) fn finish(self, was_cut: bool) -> String {
        if was_cut && matches!(self.phase, Phase::Thinking(_)) { String::new() } else { self.held }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_block_is_taken_out_wherever_the_text_is_split() {
        for (text, thought, answer) in [
            ("\n<think>é or è</think>\n\n{\"a\": 1}", Some("é or è"), "{\"a\": 1}"),
            ("<think></think>", Some(""), ""),
            (" Use <think>a</think>", Some(""), " Use <think>a</think>"),
            ("<thin", Some(""), "<thin"),
            ("<think> is a tag", None, "<think> is a tag"),
        ] {
            for at in (0..=text.len()).filter(|at| text.is_char_boundary(*at)) {
                let (mut tags, mut sorted) = (ThinkTags::default(), [String::new(), String::new()]);
                for piece in [&text[..at], &text[at..]] {
                    tags.push(piece, &mut |piece| match piece {
                        Sorted::Thought(text) => sorted[0].push_str(text),
                        Sorted::Answer(text) => sorted[1].push_str(text),
                    });
                }
                sorted[1].push_str(&tags.finish(false));
                assert!(sorted[1] == answer && thought.is_none_or(|all| sorted[0] == all), "{text:?}: {sorted:?}");
            }
        }
    }
}
