//! Judging a request under a session's whole policy.
//!
//! A request is taken apart into acts, which is the only step that looks at the disk. `judge` is a pure
//! function of them and one set of rules. Each set that binds the session has its say, and the strictest wins, so a
//! caller's rules can take away and never add.

mod acts;
mod command;
mod confinement;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod judge;
mod paths;
mod shell;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, sync::Arc};

use self::{acts::Acts, judge::judge};
pub use self::{
    confinement::{Access, Confinement, Copied, Places, Private},
    judge::{Ruling, Verdict},
    paths::resolve,
};
use crate::{Permission, PermissionPolicy, Rule, Rules};

/// All that binds one session.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The agent's rules.
    pub(crate) own: Arc<Rules>,
    /// Those of the callers of the session and its ancestors.
    pub(crate) narrowed: Vec<Rules>,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// How its programs are held, if at all.
    pub confinement: Option<Confinement>,
}

impl Policy {
    fn sets(&self) -> impl Iterator<Item = &Rules> {
        std::iter::once(&*self.own).chain(&self.narrowed)
    }

    /// What the rules and the sandbox say of `request`. It blocks, to resolve links.
    pub(crate) fn verdict(&self, request: &Permission) -> Verdict {
        self.weigh(request).0
    }

    /// The verdict, and the names under which a decision on the same thing would have been remembered.
    pub(crate) fn weigh(&self, request: &Permission) -> (Verdict, Vec<String>) {
        let acts = Acts::of(request, &self.folder);
        let confined = self.confinement.as_ref().and_then(|confinement| confinement.verdict(&acts));
        let verdicts = confined.into_iter().chain(self.sets().map(|rules| judge(rules, &acts)));
        (verdicts.reduce(Verdict::stricter).unwrap_or_default(), acts.grants)
    }

    /// The answer to any request of this `kind`, where its detail can make no difference.
    pub(crate) fn blanket(&self, kind: &str) -> Option<bool> {
        if self.is_sandboxed() || !self.sets().all(Rules::is_only_a_default) {
            return None;
        }
        self.sets().map(|rules| Ruling::by_default(rules, kind)).max()?.answer()
    }

    /// Whether a search must leave out the file at `path`, since reading it is restricted. It blocks.
    pub fn withholds(&self, path: &std::path::Path) -> bool {
        let request = Permission { paths: vec![path.to_string_lossy().into_owned()], ..Permission::new("", "read") };
        let verdict = self.verdict(&request);
        verdict.ruling != Ruling::Allow && verdict.is_explicit()
    }

    /// Whether a rule in so many words restricts the hosted tool `name` more than it does `other`.
    pub(crate) fn restricts_more(&self, kind: &str, name: &str, other: &str) -> bool {
        let of = |name: &str| self.verdict(&Permission { tool: Some(name.to_owned()), ..Permission::new("", kind) });
        let verdict = of(name);
        verdict.is_explicit() && verdict.ruling > of(other).ruling
    }

    /// Whether the kernel holds its programs.
    pub fn is_sandboxed(&self) -> bool {
        self.confinement.as_ref().is_some_and(|confinement| confinement.sandbox.is_on())
    }

    /// Whether no request would be refused or put to anybody, so that an agent need not make any.
    pub fn allows_all(&self) -> bool {
        self.sets().all(|rules| rules.fallback() == PermissionPolicy::Allow && rules.restrictions().next().is_none())
    }

    /// Whether it promises that nothing is done but what a rule names.
    pub fn denies_the_rest(&self) -> bool {
        self.sets().any(|rules| rules.fallback() == PermissionPolicy::Deny)
    }

    /// Whether a caller has added rules.
    pub fn is_narrowed(&self) -> bool {
        !self.narrowed.is_empty()
    }

    /// How messages name it.
    pub fn name(&self) -> String {
        match !self.is_narrowed() && self.own.is_only_a_default() {
            true => format!("the policy {}", serde_json::json!(self.own.fallback())),
            false => "the rules".to_owned(),
        }
    }

    /// The rules that restrict requests of this `kind`, each with whether it denies them.
    pub fn restricting<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a Rule, bool)> {
        let all = self.sets().flat_map(|rules| rules.restrictions().map(|rule| (rule, rules.deny.contains(rule))));
        all.filter(move |(rule, _)| rule.kind == kind)
    }
}
