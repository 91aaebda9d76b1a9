//! A path that stands for the run's input, or for what a step gave.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use super::suggestion;
use crate::headline;

pub(crate) const PAYLOAD: &str = "payload";
const ITEM: &str = "item";
/// The field that a failure which was passed over has in the place of an output.
pub(crate) const ERROR: &str = "error";
/// What only a template can name. As whole strings these are text.
const OF_THE_RUN: [&str; 2] = ["run.id", "run.date"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Root {
    Payload,
    /// The element that a `for_each` step is working on.
    Item,
    Run,
    Step(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reference {
    /// As it was written.
    pub text: String,
    pub root: Root,
    /// Keys and indices. `*` is every element of a list, and `#` the index of the current item.
    pub path: Vec<String>,
    /// Written with a final `?`: a path that leads nowhere gives null.
    pub optional: bool,
    /// What it leads into may have failed or been skipped, and the fields of such a gap are null.
    pub crosses_gaps: bool,
}

/// The heads that a reference can have at one place in a recipe.
#[derive(Clone, Copy, Default)]
pub(crate) struct Names<'a> {
    pub steps: &'a [String],
    pub item: bool,
    /// The heads whose values may hold a failure, or a null for what was skipped.
    pub gaps: &'a [Root],
    /// The run was stored before there were templates, so an object with the key `template` is data.
    pub no_templates: bool,
}

/// What references stand for at one moment of a run.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub payload: &'a Value,
    /// The run's `id` and `date`.
    pub run: &'a Value,
    /// Each step's latest output.
    pub outputs: &'a [Option<Arc<Value>>],
    pub item: Option<(usize, &'a Value)>,
}

impl<'a> Names<'a> {
    pub fn heads(self) -> impl Iterator<Item = &'a str> + Clone {
        self.steps.iter().map(String::as_str).chain([PAYLOAD]).chain(self.item.then_some(ITEM))
    }
}

pub(crate) fn is_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|char| char.is_alphanumeric() || matches!(char, '_' | '-'))
}

/// The name in `known` that `typed` is probably a slip for.
#[doc(hidden)]
pub fn near_miss<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let slips = |name: &'a str| {
        let allowed = match name.chars().count() {
            0..3 => 0,
            3..7 => 1,
            _ => 2,
        };
        // The distance takes quadratic time, and a literal can be long.
        let comparable = typed.len().abs_diff(name.len()) <= allowed * 4;
        let distance = comparable.then(|| strsim::osa_distance(&typed, &name.to_lowercase()))?;
        (distance <= allowed).then_some((distance, name))
    };
    known.into_iter().filter_map(slips).min().map(|(_, name)| name)
}

impl Reference {
    /// `word` as a path whose first segment is a key of `root`, if it has the form of a path.
    pub fn within(root: Root, word: &str) -> Option<Self> {
        let bare = word.strip_suffix('?').unwrap_or(word);
        if bare.contains(char::is_whitespace) {
            return None;
        }
        let path: Vec<String> = bare.replace('[', ".").replace(']', "").split('.').map(str::to_owned).collect();
        let well_formed = path.iter().all(|segment| is_name(segment) || segment == "*" || segment == "#");
        let optional = bare.len() < word.len();
        well_formed.then(|| Self { text: word.to_owned(), root, path, optional, crosses_gaps: false })
    }

    /// The same path from `root`.
    pub fn under(self, root: Root, names: Names) -> Self {
        Self { root, crosses_gaps: names.gaps.contains(&root), ..self }
    }

    /// `word`, which stands between braces, as a reference.
    pub fn braced(word: &str, names: Names) -> Result<Self, String> {
        let shown = headline(word, 80);
        let Some(mut reference) = Self::within(Root::Payload, word) else {
            return Err(format!(
                "{shown:?} is in braces, and is no reference; put a backslash before braces that are text"
            ));
        };
        let head = reference.path.remove(0);
        let root = match names.steps.iter().position(|id| *id == head) {
            _ if OF_THE_RUN.contains(&word) => Root::Run,
            _ if head == PAYLOAD => Root::Payload,
            _ if head == ITEM && names.item => Root::Item,
            Some(step) => Root::Step(step),
            None if head == ITEM => return Err(format!("{shown:?} has a meaning only in a step with \"for_each\"")),
            None if head == "run" => {
                return Err(format!("{shown:?} is unknown; a run has {}", OF_THE_RUN.join(" and ")));
            }
            None => {
                let hint = suggestion(&head, names.heads());
                let head = headline(&head, 80);
                return Err(format!("{shown:?} refers to {head:?}, which is unknown; {hint}"));
            }
        };
        Ok(reference.under(root, names))
    }

    /// `word` as a reference, or `None` if it is plain text.
    pub fn read(word: &str, names: Names) -> Result<Option<Self>, String> {
        let Some(mut reference) = Self::within(Root::Payload, word) else { return refuse_placeholder(word, names) };
        let head = reference.path.remove(0);
        let root = match names.steps.iter().position(|id| *id == head) {
            _ if head == PAYLOAD => Root::Payload,
            _ if head == ITEM && names.item => Root::Item,
            // A lone word is too likely to be meant as text, even if a step has that name.
            _ if reference.path.is_empty() => return Ok(None),
            Some(step) => Root::Step(step),
            None if head == ITEM => {
                return Err(format!(
                    "{word:?} has a meaning only in the inputs of a step with \"for_each\". If it is text, write \
                     {{\"literal\": {word:?}}}"
                ));
            }
            None => {
                let Some(meant) = near_miss(&head, names.heads()) else { return Ok(None) };
                return Err(format!(
                    "{word:?} refers to {head:?}, which is unknown; did you mean {meant:?}? If it is text, write \
                     {{\"literal\": {word:?}}}"
                ));
            }
        };
        Ok(Some(reference.under(root, names)))
    }

    /// What it stands for. A step that has not run gives null.
    pub fn value<'a>(&self, values: Values<'a>) -> Result<Cow<'a, Value>, String> {
        let root = match self.root {
            Root::Payload => Some(values.payload),
            Root::Item => values.item.map(|(_, item)| item),
            Root::Run => Some(values.run),
            Root::Step(step) => values.outputs[step].as_deref(),
        };
        root.map_or(Ok(Cow::Owned(Value::Null)), |root| self.follow(root, &self.path, values))
    }

    fn follow<'a>(&self, value: &'a Value, path: &[String], values: Values) -> Result<Cow<'a, Value>, String> {
        let Some((segment, rest)) = path.split_first() else { return Ok(Cow::Borrowed(value)) };
        let next = match (value, segment.as_str()) {
            (_, "*") if rest.is_empty() => Some(value),
            (Value::Array(items), "*") => {
                let each = items.iter().map(|item| self.follow(item, rest, values).map(Cow::into_owned));
                return each.collect::<Result<Value, _>>().map(Cow::Owned);
            }
            (Value::Array(items), "length") if rest.is_empty() => return Ok(Cow::Owned(items.len().into())),
            (Value::Array(items), "#") => values.item.and_then(|(index, _)| items.get(index)),
            (Value::Array(items), index) => index.parse().ok().and_then(|index: usize| items.get(index)),
            (value, key) => value.get(key),
        };
        let is_gap = || value.is_null() || segment == ERROR || value.get(ERROR).is_some();
        match next {
            Some(next) => self.follow(next, rest, values),
            None if self.optional || (self.crosses_gaps && is_gap()) => Ok(Cow::Owned(Value::Null)),
            None => Err(format!("{:?} leads nowhere: there is no {segment:?} in {}", self.text, describe(value))),
        }
    }
}

/// Outside a template, `{{payload.topic}}` would reach the model as it stands.
fn refuse_placeholder(text: &str, names: Names) -> Result<Option<Reference>, String> {
    let is_head = |head: &str| names.heads().any(|known| known == head);
    let mut braced = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim()));
    let is_reference = |word: &&str| {
        Reference::within(Root::Payload, word).is_some_and(|found| found.path.len() > 1 && is_head(&found.path[0]))
    };
    braced.find(is_reference).map_or(Ok(None), |word| {
        Err(format!(
            "{word:?} is in braces, which are filled in only in {{\"template\": …}}. If it is text, wrap the \
             string in {{\"literal\": …}}"
        ))
    })
}

/// What sort of value this is, without its content.
pub(crate) fn describe(value: &Value) -> String {
    match value {
        Value::Object(fields) if fields.is_empty() => "an empty object".to_owned(),
        Value::Object(fields) => {
            let keys: Vec<&str> = fields.keys().map(String::as_str).take(20).collect();
            format!("an object with {}", headline(&keys.join(", "), 300))
        }
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::String(_) => "a string".to_owned(),
        other => other.to_string(),
    }
}
