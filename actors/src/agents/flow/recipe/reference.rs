//! A step's inputs: JSON in which some strings stand for the run's input or for what another step gave.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use crate::{JsonObject, headline};

pub(crate) const PAYLOAD: &str = "payload";
const ITEM: &str = "item";
/// What the references in one step's inputs may add up to. One large value can be named many times.
const MAX_FILLED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Root {
    Payload,
    /// The element that a `for_each` step is working on.
    Item,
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
}

/// The heads that a reference can have at one place in a recipe.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub steps: &'a [String],
    pub item: bool,
}

/// What references stand for at one moment of a run.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub payload: &'a Value,
    /// Each step's latest output.
    pub outputs: &'a [Option<Arc<Value>>],
    pub item: Option<(usize, &'a Value)>,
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
        well_formed.then(|| Self { text: word.to_owned(), root, path, optional: bare.len() < word.len() })
    }

    /// `word` as a reference, or `None` if it is plain text.
    pub fn read(word: &str, names: Names) -> Result<Option<Self>, String> {
        let Some(mut reference) = Self::within(Root::Payload, word) else { return refuse_placeholder(word, names) };
        let head = reference.path.remove(0);
        reference.root = match names.steps.iter().position(|id| *id == head) {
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
                let heads = names.steps.iter().map(String::as_str).chain([PAYLOAD]).chain(names.item.then_some(ITEM));
                let Some(meant) = near_miss(&head, heads) else { return Ok(None) };
                return Err(format!(
                    "{word:?} refers to {head:?}, which is unknown; did you mean {meant:?}? If it is text, write \
                     {{\"literal\": {word:?}}}"
                ));
            }
        };
        Ok(Some(reference))
    }

    /// What it stands for. A step that has not run gives null.
    pub fn value<'a>(&self, values: Values<'a>) -> Result<Cow<'a, Value>, String> {
        let root = match self.root {
            Root::Payload => Some(values.payload),
            Root::Item => values.item.map(|(_, item)| item),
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
        match next {
            Some(next) => self.follow(next, rest, values),
            None if self.optional => Ok(Cow::Owned(Value::Null)),
            None => Err(format!("{:?} leads nowhere: there is no {segment:?} in {}", self.text, describe(value))),
        }
    }
}

/// Other tools fill in `{{payload.topic}}` within a sentence. Here it would reach the model as it stands.
fn refuse_placeholder(text: &str, names: Names) -> Result<Option<Reference>, String> {
    let is_head =
        |head: &str| head == PAYLOAD || (head == ITEM && names.item) || names.steps.iter().any(|id| id == head);
    let mut braced = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim()));
    let is_reference = |word: &&str| {
        Reference::within(Root::Payload, word).is_some_and(|found| found.path.len() > 1 && is_head(&found.path[0]))
    };
    braced.find(is_reference).map_or(Ok(None), |word| {
        Err(format!(
            "{word:?} is in braces, which are not filled in; a reference is a whole string, so make it an input of its \
             own. If it is text, wrap the string in {{\"literal\": …}}"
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

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Template {
    Literal(Value),
    Reference(Reference),
    List(Vec<Template>),
    Object(Vec<(String, Template)>),
    /// A list, and what to give for each of its elements. Only a recipe's `result` can be one.
    Each(Box<[Template; 2]>),
}

impl Template {
    /// Reads `value`, and tells `found` of each reference or near miss, with its place under `place`.
    pub fn read(
        value: &Value,
        place: &str,
        names: Names,
        found: &mut impl FnMut(&str, Result<&Reference, String>),
    ) -> Self {
        match value {
            Value::String(word) => match Reference::read(word, names) {
                Ok(Some(reference)) => {
                    found(place, Ok(&reference));
                    Self::Reference(reference)
                }
                Ok(None) => Self::Literal(value.clone()),
                Err(fault) => {
                    found(place, Err(fault));
                    Self::Literal(value.clone())
                }
            },
            Value::Array(items) => {
                let read = |(index, item)| Self::read(item, &format!("{place}[{index}]"), names, found);
                Self::List(items.iter().enumerate().map(read).collect())
            }
            Value::Object(fields) => match fields.get("literal").filter(|_| fields.len() == 1) {
                Some(literal) => Self::Literal(literal.clone()),
                None => Self::Object(Self::read_fields(fields, place, names, found)),
            },
            _ => Self::Literal(value.clone()),
        }
    }

    pub fn read_fields(
        fields: &JsonObject,
        place: &str,
        names: Names,
        found: &mut impl FnMut(&str, Result<&Reference, String>),
    ) -> Vec<(String, Self)> {
        let read =
            |(key, field): (&String, _)| (key.clone(), Self::read(field, &format!("{place}.{key}"), names, found));
        fields.iter().map(read).collect()
    }

    /// Its value, if it holds no reference.
    pub fn constant(&self) -> Option<Value> {
        match self {
            Self::Literal(value) => Some(value.clone()),
            Self::Reference(_) | Self::Each(_) => None,
            Self::List(items) => items.iter().map(Self::constant).collect(),
            Self::Object(fields) => fields.iter().map(|(key, field)| Some((key.clone(), field.constant()?))).collect(),
        }
    }

    /// Its value, with every reference replaced.
    pub fn fill(&self, values: Values) -> Result<Value, String> {
        let mut room = MAX_FILLED_BYTES;
        self.fill_within(values, &mut room)
    }

    fn fill_within(&self, values: Values, room: &mut usize) -> Result<Value, String> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Reference(reference) => {
                let value = reference.value(values)?;
                take(room, &value).map(|()| value.into_owned())
            }
            Self::List(items) => items.iter().map(|item| item.fill_within(values, room)).collect(),
            Self::Object(fields) => {
                fields.iter().map(|(key, field)| Ok((key.clone(), field.fill_within(values, room)?))).collect()
            }
            Self::Each(parts) => match parts[0].fill_within(values, room)? {
                Value::Array(items) => {
                    let row = |item| {
                        let row = parts[1].fill(Values { item: Some(item), ..values })?;
                        take(room, &row).map(|()| row)
                    };
                    items.iter().enumerate().map(row).collect()
                }
                other => Err(format!("for_each needs a list, and got {}", describe(&other))),
            },
        }
    }
}

fn take(room: &mut usize, value: &Value) -> Result<(), String> {
    let too_much = || format!("the references come to over {} MiB; pass less", MAX_FILLED_BYTES >> 20);
    *room = room.checked_sub(weight(value)).ok_or_else(too_much)?;
    Ok(())
}

/// About the length of `value` as JSON.
fn weight(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + weight(field)).sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fill(template: Value) -> Result<Value, String> {
        let steps = ["summary", "a", "later"].map(String::from);
        let mut fault = None;
        let template = Template::read(&template, "inputs", Names { steps: &steps, item: true }, &mut |place, found| {
            fault = found.err().map(|fault| format!("{place}: {fault}")).or(fault.take());
        });
        let outputs = [Some(json!({"text": "short"})), Some(json!({"items": [{"n": 1}, {"n": 2}]})), None];
        let (outputs, payload) = (outputs.map(|output| output.map(Arc::new)), json!({"größe": [[7]]}));
        fault.map_or_else(
            || template.fill(Values { payload: &payload, outputs: &outputs, item: Some((1, &json!("x"))) }),
            Err,
        )
    }

    #[test]
    fn references_are_filled_at_any_depth() {
        for (template, value) in [
            (json!({"deep": [{"er": "summary.text"}]}), json!({"deep": [{"er": "short"}]})),
            (json!(["payload.größe.0.0", "payload.größe[0][0]"]), json!([7, 7])),
            (json!(["a.items.*.n", "a.items.#.n", "a.items.length"]), json!([[1, 2], 2, 2])),
            (json!(["summary.*", "item", "payload"]), json!([{"text": "short"}, "x", {"größe": [[7]]}])),
            (json!(["later.text", "payload.none?"]), json!([null, null])),
            (json!({"literal": ["summary.text", "sumary.text"]}), json!(["summary.text", "sumary.text"])),
        ] {
            assert_eq!(fill(template), Ok(value));
        }
    }

    #[test]
    fn text_that_only_looks_like_a_reference_stays_text() {
        let text = json!([
            "summary",
            "README.md",
            "b.txt",
            "example.com",
            "summary.text is good",
            "summary.",
            "{a} {b.c}",
            ""
        ]);
        assert_eq!(fill(text.clone()), Ok(text));
    }

    #[test]
    fn an_item_is_known_only_under_for_each() {
        let names = Names { steps: &[], item: false };
        assert!(Reference::read("item.title", names).unwrap_err().contains("for_each"));
        assert_eq!(Reference::read("item", names), Ok(None));
    }

    #[test]
    fn a_slip_or_a_dead_end_is_an_error() {
        for (word, said) in [
            ("sumary.text", "did you mean \"summary\""),
            ("Summary.text", "did you mean \"summary\""),
            ("paylaod.x", "did you mean \"payload\""),
            ("Shorten {{ summary.text }}, please", "\"summary.text\" is in braces"),
            ("${payload.x}", "is in braces"),
            ("a.items.2", "no \"2\" in a list of 2"),
            ("summary.txt", "no \"txt\" in an object with text"),
        ] {
            let fault = fill(json!({"x": [word]})).unwrap_err();
            assert!(fault.contains(said), "{fault}");
        }
    }
}
