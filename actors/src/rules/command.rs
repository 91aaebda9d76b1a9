//! Matching one command's words against a pattern's, in which a lone `*` stands for any number of words.

use super::{judge::Fit, shell::Word};
use crate::Wild;

/// Programs that run the command which follows them.
pub(super) const LAUNCHERS: [&str; 18] = [
    "builtin", "busybox", "command", "doas", "env", "exec", "find", "flock", "ionice", "nice", "nohup", "setsid",
    "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
];

/// Word for word, for a rule that allows.
pub(super) fn is_exactly(pattern: &[(String, Wild)], words: &[Word]) -> bool {
    // `reached[n]` says that the words so far can be what the first n of the pattern stand for.
    let mut reached = vec![false; pattern.len() + 1];
    reached[0] = true;
    pass_stars(pattern, &mut reached);
    for word in words {
        let mut next = vec![false; reached.len()];
        for (index, (text, wild)) in pattern.iter().enumerate().filter(|(index, _)| reached[*index]) {
            next[index + usize::from(text != "*")] |= wild.matches(&word.text);
        }
        reached = next;
        pass_stars(pattern, &mut reached);
    }
    reached[pattern.len()]
}

/// For a rule that restricts. The program may have a path, variables or a launcher before it, options may come between
/// the pattern's words, and the pattern's own options may come anywhere later.
pub(super) fn resembles(pattern: &[(String, Wild)], words: &[Word]) -> Fit {
    let end = pattern.len();
    let is_open = pattern.last().is_some_and(|(text, _)| text.ends_with('*') || text.starts_with('-'));
    let mut reached = vec![Fit::No; end + 1];
    let (mut may_start, mut is_launched, mut follows_option) = (true, false, false);
    for word in words {
        if may_start {
            reached[0] = Fit::Yes;
            pass_stars(pattern, &mut reached);
        }
        let (mut next, is_option) = (vec![Fit::No; end + 1], word.text.starts_with('-'));
        let mut reach = |index: usize, fit: Fit| next[index] = next[index].max(fit);
        for (index, fit) in reached.iter().copied().enumerate().filter(|(_, fit)| *fit != Fit::No) {
            let wanted = pattern.get(index);
            let starts =
                |wild: &Wild| index == 0 && (wild.matches(word.program()) || wild.matches(&word.loose_program()));
            if wanted.is_some_and(|(_, wild)| wild.matches(&word.text) || starts(wild)) {
                reach(index + 1, fit);
            }
            let is_loose = wanted.map_or(is_open, |(text, _)| text == "*" || text.starts_with('-'));
            if is_loose || (index > 0 && (is_option || follows_option)) {
                reach(index, fit);
            }
            // It may turn into any words, or none.
            if !word.is_sure && !word.is_assignment() {
                (index..=end).for_each(|later| reach(later, Fit::Maybe));
            }
        }
        reached = next;
        pass_stars(pattern, &mut reached);
        is_launched |= may_start && LAUNCHERS.contains(&word.program());
        may_start = is_launched || (may_start && word.is_assignment());
        follows_option = is_option && !word.text.contains('=');
    }
    reached[end]
}

/// A lone `*` may stand for no word.
fn pass_stars<T: Ord + Copy>(pattern: &[(String, Wild)], reached: &mut [T]) {
    for (index, _) in pattern.iter().enumerate().filter(|(_, (text, _))| text == "*") {
        reached[index + 1] = reached[index + 1].max(reached[index]);
    }
}
