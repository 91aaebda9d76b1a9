use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::flow::fuzz::{self, judge};

#[test]
fn conditions_mean_what_they_say() {
    let output = json!({"verdict": "fail", "score": 1, "issues": ["a", "b"], "none": [], "ok": false});
    for (text, held) in [
        ("verdict == 'fail'", true),
        ("check.verdict == \"fail\"", true),
        ("verdict==fail", true),
        ("'fail' == verdict", true),
        ("verdict != fail", false),
        ("score == 1.0 && score > payload.bar && score >= -2e3", true),
        ("verdict in [pass, 'fail']", true),
        ("verdict not in ['fail']", false),
        ("issues contains a and 'b' in issues and issues[1] == b", true),
        ("issues.length > 1", true),
        ("issues and not none and !ok and ok == False", true),
        ("ok and ok or score", true),
        ("ok and (ok or score)", false),
        ("later.score > 0 or later.score <= 0 or missing?", false),
    ] {
        assert_eq!(judge(text, &output), Ok(held), "{text}");
    }
}

#[test]
fn a_bad_condition_says_what_is_wrong() {
    for (text, said) in [
        ("", "expected a value at the end"),
        ("a = 1", "compare with \"==\""),
        ("a == 'x", "closing '"),
        ("(a == 1", "expected \")\""),
        ("a == 1 b", "at \"b\""),
        ("chek.a == 1", "did you mean \"check\""),
        ("a < 'x'", "cannot be put in order"),
        ("b == 1", "no \"b\" in"),
        ("exec('rm')", "at \"('rm')\""),
        (&"(".repeat(100), "levels deep"),
        (&"a or ".repeat(1000), "bytes long"),
    ] {
        let fault = judge(text, &json!({"a": 1})).unwrap_err();
        assert!(fault.contains(said), "{text}: {fault}");
    }
}

/// A condition on `{"n": 3}` as text, with its value and how tightly it binds.
fn known() -> impl Strategy<Value = (String, bool, u8)> {
    let leaf = (0..6usize, 0..6i32, " {0,2}").prop_map(|(operator, number, gap)| {
        let held = [3 == number, 3 != number, 3 < number, 3 <= number, 3 > number, 3 >= number][operator];
        (format!("n{gap}{}{gap}{number}", OPERATORS[operator].0), held, 2)
    });
    let within = |(text, _, binds): &(String, bool, u8), needed| {
        if *binds < needed { format!("({text})") } else { text.clone() }
    };
    leaf.prop_recursive(5, 40, 2, move |part| {
        prop_oneof![
            (part.clone(), "not |!").prop_map(move |(a, not)| (format!("{not}{}", within(&a, 2)), !a.1, 2)),
            (part.clone(), " and |&&", part.clone()).prop_map(move |(a, and, b)| (
                format!("{}{and}{}", within(&a, 1), within(&b, 1)),
                a.1 && b.1,
                1
            )),
            (part.clone(), " or |\\|\\|", part).prop_map(|(a, or, b)| (format!("{}{or}{}", a.0, b.0), a.1 || b.1, 0)),
        ]
    })
}

const NOISE: &str =
    "(n|check|payload|length|\\.|==|<|not |and | or |in| contains |1e999|[()\\[\\],'\"\\\\!?*# é🎭1-]){0,5}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn precedence_agrees_with_rust((text, held, _) in known()) {
        prop_assert_eq!(judge(&text, &json!({"n": 3})), Ok(held));
    }

    #[test]
    fn any_string_can_be_quoted(text in "[a'\"\\\\ é🎭()=]{0,12}", quote in "['\"]") {
        let escaped = text.replace('\\', "\\\\").replace(&quote, &format!("\\{quote}"));
        prop_assert_eq!(judge(&format!("s == {quote}{escaped}{quote}"), &json!({"s": text})), Ok(true));
    }

    #[test]
    fn fuzzed_text_never_panics_and_not_inverts(
        start in prop::option::of(known()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..3usize, NOISE), 1..4),
    ) {
        let mut text: Vec<char> = start.map(|(text, ..)| text).unwrap_or_default().chars().collect();
        for (at, removed, added) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + removed), added.chars());
        }
        fuzz::condition(&String::from_iter(text));
    }
}
