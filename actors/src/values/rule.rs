//! One permission rule, as it is written: `KIND` or `KIND(PATTERN)`.

use std::{borrow::Cow, fmt, path::Path, str::FromStr, sync::Arc};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use wildmatch::WildMatchPattern;

use super::{Error, Result, headline};

const MAX_BYTES: usize = 1024;
/// ACP's kinds of tool call, and `tool` for a model agent's hosted tools.
const KINDS: [&str; 11] =
    ["read", "search", "edit", "delete", "move", "execute", "fetch", "think", "switch_mode", "other", "tool"];

/// Whether the system's usual file systems take `.git` and `.GIT` for one name.
pub(crate) const IGNORES_CASE: bool = cfg!(any(windows, target_os = "macos"));

/// Text in which `*` stands for any characters. Nothing stands for just one, so `?` is itself.
#[doc(hidden)]
pub type Wild = WildMatchPattern<'*', '\0'>;

/// Names requests by their kind, and perhaps by what they touch.
///
/// ```
/// let rule: callboard_actors::Rule = "execute(cargo test *)".parse()?;
/// # Ok::<(), callboard_actors::Error>(())
/// ```
#[derive(Clone)]
pub struct Rule {
    text: Arc<str>,
    pub(crate) kind: &'static str,
    pub(crate) pattern: Option<Arc<Pattern>>,
}

pub(crate) enum Pattern {
    /// The words of one command, each as it was written and as it is matched.
    Words(Vec<(String, Wild)>),
    /// Paths from the session's folder.
    Inside(GlobSet),
    /// Paths from the root.
    Absolute(GlobSet),
    Address(GlobSet),
    Name(Wild),
}

impl Rule {
    /// What it has in brackets.
    #[doc(hidden)]
    pub fn argument(&self) -> Option<&str> {
        Some(self.text.split_once('(')?.1.strip_suffix(')')?.trim())
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        read(text).map_err(|fault| Error::invalid(format!("the rule {:?} {fault}", headline(text, 100))))
    }
}

fn read(text: &str) -> Result<Rule, String> {
    if text.len() > MAX_BYTES || text.contains(char::is_control) {
        return Err(format!("must be one line of at most {MAX_BYTES} bytes"));
    }
    let (kind, pattern) = match text.split_once('(') {
        Some((kind, rest)) => (kind.trim(), Some(rest.strip_suffix(')').ok_or("does not end with \")\"")?.trim())),
        None => (text, None),
    };
    let unknown = || format!("starts with no kind of request; the kinds are: {}", KINDS.join(", "));
    let kind = KINDS.into_iter().find(|known| *known == kind).ok_or_else(unknown)?;
    let pattern = pattern.map(|pattern| match kind {
        _ if pattern.is_empty() => Err(format!("has an empty pattern; {kind:?} alone names all such requests")),
        "execute" => words(pattern),
        "read" | "search" | "edit" | "delete" | "move" => paths(pattern),
        "fetch" if pattern.contains("://") => globs(pattern, false).map(Pattern::Address),
        "fetch" => Err("needs a whole address, as in fetch(https://docs.rs/**)".to_owned()),
        "tool" => Ok(Pattern::Name(Wild::new(pattern))),
        _ => Err(format!("has a pattern, which {kind:?} does not take")),
    });
    Ok(Rule { text: text.into(), kind, pattern: pattern.transpose()?.map(Arc::new) })
}

fn words(pattern: &str) -> Result<Pattern, String> {
    let words = shlex::split(pattern).filter(|words| !words.is_empty()).ok_or("has a quote that is not closed")?;
    // Such a rule could never match, and a denial that never matches is a danger.
    let is_operator = |word: &String| ["&&", "||", "|", "&", ";", ">", ">>", "<"].contains(&word.as_str());
    if words.iter().any(is_operator) {
        return Err("has a shell operator; commands are judged one by one, so write a rule for each".to_owned());
    }
    Ok(Pattern::Words(words.into_iter().map(|word| (word.clone(), Wild::new(&word))).collect()))
}

fn paths(pattern: &str) -> Result<Pattern, String> {
    let forward = |text: &str| if cfg!(windows) { text.replace('\\', "/") } else { text.to_owned() };
    let (pattern, globs) = (&forward(pattern), |pattern: &str| globs(pattern, IGNORES_CASE));
    if pattern.split('/').any(|part| part == "..") {
        return Err("has \"..\"; for a place outside the session's folder, start with / or ~/".to_owned());
    }
    let parts: Vec<_> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match &parts[..] {
        // On Windows a path from the root is one on any drive, and two slashes start a server's name.
        _ if cfg!(windows) && pattern.starts_with("//") => {
            globs(&format!("{{//,//?/UNC/}}{}", parts.join("/"))).map(Pattern::Absolute)
        }
        _ if pattern.starts_with('/') => {
            globs(&format!("{}/{}", if cfg!(windows) { "?:" } else { "" }, parts.join("/"))).map(Pattern::Absolute)
        }
        _ if Path::new(pattern).is_absolute() => globs(&parts.join("/")).map(Pattern::Absolute),
        ["~", rest @ ..] => {
            let home = std::env::home_dir().ok_or("starts with ~, and this user has no home folder")?;
            // Requests are matched with their links resolved.
            let home = globset::escape(&forward(&dunce::canonicalize(&home).unwrap_or(home).to_string_lossy()));
            globs(&format!("{}/{}", home.trim_end_matches('/'), rest.join("/"))).map(Pattern::Absolute)
        }
        [] => globs("**").map(Pattern::Inside),
        _ => globs(&parts.join("/")).map(Pattern::Inside),
    }
}

/// `*` stays within one part of a path. `a`, `a/` and `a/**` each name `a` and all that is in it.
fn globs(pattern: &str, ignores_case: bool) -> Result<GlobSet, String> {
    let base = pattern.strip_suffix("/**").unwrap_or(pattern).trim_end_matches('/');
    let ends_wild = base.rsplit('/').next().is_some_and(|last| last.contains('*'));
    let forms = if ends_wild { vec![pattern.to_owned()] } else { vec![base.to_owned(), format!("{base}/**")] };
    let unreadable = |error: globset::Error| format!("has a pattern that cannot be read: {}", error.kind());
    let mut set = GlobSetBuilder::new();
    for form in forms {
        set.add(
            GlobBuilder::new(&form)
                .literal_separator(true)
                .case_insensitive(ignores_case)
                .build()
                .map_err(unreadable)?,
        );
    }
    set.build().map_err(unreadable)
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Rule {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Rule".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": "string", "examples": ["read", "edit(src/**)", "execute(cargo test *)"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_that_could_never_match_is_refused() {
        for (text, fault) in [
            ("Bash(git push)", "the kinds are"),
            ("", "the kinds are"),
            ("execute(git push", "does not end"),
            ("execute()", "empty pattern"),
            ("execute(echo 'a)", "not closed"),
            ("execute(curl * | sh)", "shell operator"),
            ("edit(../x)", "has \"..\""),
            ("edit(a[)", "cannot be read"),
            ("fetch(docs.rs)", "whole address"),
            ("think(hard)", "does not take"),
        ] {
            let error = text.parse::<Rule>().unwrap_err();
            assert!(error.message().contains(fault), "{error}");
        }
    }
}
