//! What one set of rules says of a request.

use indexmap::IndexSet;
use serde::Serialize;

use super::{
    acts::{Act, Acts, Role, Subject},
    command,
};
use crate::{Pattern, Rule, Rules};

/// What a verdict names in place of a rule.
const DEFAULT: &str = "default";

/// What happens to a request. Each is stricter than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ruling {
    /// It goes ahead.
    Allow,
    /// It is put to the caller.
    #[default]
    Ask,
    /// It is refused.
    Deny,
}

impl Ruling {
    pub(super) fn by_default(rules: &Rules, kind: &str) -> Self {
        match rules.fallback().decide(matches!(kind, "read" | "search" | "think")) {
            Some(true) => Self::Allow,
            None => Self::Ask,
            Some(false) => Self::Deny,
        }
    }

    pub(crate) fn answer(self) -> Option<bool> {
        (self != Self::Ask).then_some(self == Self::Allow)
    }
}

/// What would happen to a request, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// What would happen.
    #[serde(rename = "decision")]
    pub ruling: Ruling,
    /// The rule as it was written, `default` or `sandbox`. A command line may need several to be allowed. There is none
    /// under a policy of one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The part of the request that it is about, and what was doubtful in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Verdict {
    pub(crate) fn is_explicit(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule != DEFAULT)
    }

    /// Of two that agree, the one that says more.
    pub(super) fn stricter(self, other: Self) -> Self {
        let rank = |verdict: &Self| (verdict.ruling, verdict.is_explicit());
        if rank(&other) > rank(&self) { other } else { self }
    }

    /// Why it was denied, as the end of a sentence.
    pub(crate) fn cause(&self) -> Option<String> {
        Some(match (self.rule.as_deref()?, &self.note) {
            (DEFAULT, Some(note)) => format!("no rule allows {note}"),
            (DEFAULT, None) => "no rule allows it".to_owned(),
            (super::confinement::RULE, Some(note)) => note.clone(),
            (rule, _) => format!("the rule {rule} forbids it"),
        })
    }
}

/// How well a rule that restricts fits an act, some of which may be unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    Maybe,
    Yes,
}

/// Each act must be allowed by itself, and one that is denied denies the whole.
pub(super) fn judge(rules: &Rules, acts: &Acts) -> Verdict {
    let runs_anything = rules.allow.iter().any(|rule| rule.kind == "execute" && rule.pattern.is_none());
    let (mut strictest, mut allowing) = (Verdict { ruling: Ruling::Allow, rule: None, note: None }, IndexSet::new());
    for act in &acts.all {
        let must_be_allowed = act.role == Role::Main || (act.role == Role::Redirection && !runs_anything);
        match judge_act(rules, act, must_be_allowed) {
            Verdict { ruling: Ruling::Allow, rule, .. } => allowing.extend(rule),
            verdict => strictest = strictest.stricter(verdict),
        }
    }
    match strictest.ruling {
        ruling if rules.is_only_a_default() => Verdict { ruling, rule: None, note: None },
        Ruling::Allow => Verdict { rule: Some(Vec::from_iter(allowing).join(", ")), ..strictest },
        _ => strictest,
    }
}

fn judge_act(rules: &Rules, act: &Act, must_be_allowed: bool) -> Verdict {
    let verdict = |ruling, rule: String| Verdict { ruling, rule: Some(rule), note: Some(act.to_string()) };
    let mut doubt = None;
    for (ruling, list) in [(Ruling::Deny, &rules.deny), (Ruling::Ask, &rules.ask)] {
        for rule in list {
            match restricts(rule, act) {
                Fit::Yes => return verdict(ruling, rule.to_string()),
                Fit::Maybe => doubt = doubt.or(Some(rule)),
                Fit::No => {}
            }
        }
    }
    let otherwise = match rules.allow.iter().find(|rule| allows(rule, act)) {
        _ if !must_be_allowed => Verdict { ruling: Ruling::Allow, rule: None, note: None },
        Some(rule) => verdict(Ruling::Allow, rule.to_string()),
        None => verdict(Ruling::by_default(rules, &act.kind), DEFAULT.to_owned()),
    };
    match doubt.filter(|_| otherwise.ruling == Ruling::Allow) {
        Some(rule) => Verdict {
            note: Some(format!("{act}, which the rule may or may not name")),
            ..verdict(Ruling::Ask, rule.to_string())
        },
        None => otherwise,
    }
}

/// Reads a rule narrowly: only what it surely names is allowed.
fn allows(rule: &Rule, act: &Act) -> bool {
    match (rule.pattern.as_deref(), &act.subject) {
        (None, Subject::Tool(_)) if rule.kind == "tool" => true,
        (Some(Pattern::Name(pattern)), Subject::Tool(name)) => pattern.matches(name),
        _ if rule.kind != act.kind => false,
        (None, _) => true,
        (Some(Pattern::Words(pattern)), Subject::Command(words)) => command::is_exactly(pattern, words),
        (Some(Pattern::Inside(globs)), Subject::File { real, .. }) => {
            real.inside.as_ref().is_some_and(|path| globs.is_match(path))
        }
        (Some(Pattern::Absolute(globs)), Subject::File { real, .. }) => globs.is_match(&real.absolute),
        (Some(Pattern::Address(globs)), Subject::Address(address)) => globs.is_match(address),
        _ => false,
    }
}

/// Reads a rule widely: it holds for a file under either of its names, and for the kinds that do the same harm.
fn restricts(rule: &Rule, act: &Act) -> Fit {
    let is_kin = matches!((rule.kind, &*act.kind), ("edit", "delete" | "move") | ("read", "search"));
    let fits = match (rule.pattern.as_deref(), &act.subject) {
        (None | Some(Pattern::Name(_)), Subject::Tool(_)) => allows(rule, act),
        _ if rule.kind != act.kind && !is_kin => false,
        (None, _) => true,
        (Some(Pattern::Words(pattern)), Subject::Command(words)) => return command::resembles(pattern, words),
        (Some(Pattern::Inside(globs)), Subject::File { real, named }) => [real, named].into_iter().any(|place| {
            let is_anywhere = rule.argument().is_some_and(|pattern| pattern.starts_with("**"));
            place.inside.as_ref().or(is_anywhere.then_some(&place.absolute)).is_some_and(|path| globs.is_match(path))
        }),
        (Some(Pattern::Absolute(globs)), Subject::File { real, named }) => {
            globs.is_match(&real.absolute) || globs.is_match(&named.absolute)
        }
        (Some(Pattern::Address(globs)), Subject::Address(address)) => globs.is_match(address),
        // A search that names no place is in the session's folder, and is no reading of one file.
        (Some(_), Subject::Unknown) if (rule.kind, &*act.kind) != ("read", "search") => return Fit::Maybe,
        _ => false,
    };
    if fits { Fit::Yes } else { Fit::No }
}
