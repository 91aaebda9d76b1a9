//! A step's inputs: JSON in which some strings are references, and some objects are text with references in it.

use serde_json::Value;

use super::reference::{Names, Reference, Values, describe};
use crate::{JsonObject, flow::plain, headline, json_bytes};

/// What the references in one step's inputs may add up to. One large value can be named many times.
const MAX_FILLED_BYTES: usize = 32 << 20;

/// What reading a template comes upon.
pub(crate) enum Found<'a> {
    /// A string that is a reference as a whole.
    Whole(&'a Reference),
    /// A reference between `{{` and `}}`.
    Braced(&'a Reference),
    Fault(String),
    /// Something that works, though hardly as it was meant.
    Doubt(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Template {
    Literal(Value),
    Reference(Reference),
    /// Parts that are joined as text.
    Text(Vec<Template>),
    List(Vec<Template>),
    Object(Vec<(String, Template)>),
    /// A list, and what to give for each of its elements. Only a recipe's `result` can be one.
    Each(Box<[Template; 2]>),
}

impl Template {
    /// Reads `value`, and tells `found` of each reference or near miss, with its place under `place`.
    pub fn read(value: &Value, place: &str, names: Names, found: &mut impl FnMut(&str, Found)) -> Self {
        match value {
            Value::String(word) => match Reference::read(word, names) {
                Ok(Some(reference)) => {
                    found(place, Found::Whole(&reference));
                    Self::Reference(reference)
                }
                Ok(None) => Self::Literal(value.clone()),
                Err(fault) => {
                    found(place, Found::Fault(fault));
                    Self::Literal(value.clone())
                }
            },
            Value::Array(items) => {
                let read = |(index, item)| Self::read(item, &format!("{place}[{index}]"), names, found);
                Self::List(items.iter().enumerate().map(read).collect())
            }
            Value::Object(fields) => {
                let only = |key: &str| fields.get(key).filter(|_| fields.len() == 1);
                let text = only("template").and_then(Value::as_str).filter(|_| !names.no_templates);
                (only("literal").cloned().map(Self::Literal))
                    .or_else(|| Self::read_text(text?, place, names, found))
                    .unwrap_or_else(|| Self::Object(Self::read_fields(fields, place, names, found)))
            }
            _ => Self::Literal(value.clone()),
        }
    }

    /// `text` as a template, unless it is only data.
    fn read_text(text: &str, place: &str, names: Names, found: &mut impl FnMut(&str, Found)) -> Option<Self> {
        let (pieces, rest) = split(text);
        // A tool may take a template of its own, such as `Dear {{name}}`, and recipes that pass one on must go on working.
        let is_foreign = |word: &str| !word.contains('.') && Reference::braced(word, names).is_err();
        if pieces.iter().all(|(_, word)| is_foreign(word)) {
            let word = headline(pieces.first()?.1, 80);
            let doubt = format!(
                "{word:?} is no reference, so the template is passed on as data; name a path such as payload.x"
            );
            found(place, Found::Doubt(doubt));
            return None;
        }
        let literal = |text: &str| Self::Literal(text.replace(r"\{{", "{{").into());
        let mut parts = Vec::new();
        for (before, word) in pieces {
            parts.push(literal(before));
            match Reference::braced(word, names) {
                Ok(reference) => {
                    found(place, Found::Braced(&reference));
                    parts.push(Self::Reference(reference));
                }
                Err(fault) => found(place, Found::Fault(fault)),
            }
        }
        parts.push(literal(rest));
        Some(Self::Text(parts))
    }

    fn read_fields(
        fields: &JsonObject,
        place: &str,
        names: Names,
        found: &mut impl FnMut(&str, Found),
    ) -> Vec<(String, Self)> {
        let read =
            |(key, field): (&String, _)| (key.clone(), Self::read(field, &format!("{place}.{key}"), names, found));
        fields.iter().map(read).collect()
    }

    /// Its value, if it holds no reference.
    pub fn constant(&self) -> Option<Value> {
        match self {
            Self::Literal(value) => Some(value.clone()),
            Self::Reference(_) | Self::Text(_) | Self::Each(_) => None,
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
            // Only the recipe's own text was ever searched for braces, so what is filled in cannot name anything.
            Self::Text(parts) => {
                let text = |value: Value| if value.is_null() { String::new() } else { plain(&value) };
                parts
                    .iter()
                    .map(|part| part.fill_within(values, room).map(text))
                    .collect::<Result<String, _>>()
                    .map(Value::from)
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

/// Each `{{word}}` of `text` with the text before it, and then what follows the last.
fn split(text: &str) -> (Vec<(&str, &str)>, &str) {
    let (mut pieces, mut start, mut searched) = (Vec::new(), 0, 0);
    while let Some(close) = text[searched..].find("}}").map(|at| searched + at) {
        // The last opening counts, so that JSON can be written around it.
        let open = text[searched..close].rfind("{{").map(|at| searched + at);
        searched = close + 2;
        if let Some(open) = open.filter(|open| !text[..*open].ends_with('\\')) {
            pieces.push((&text[start..open], text[open + 2..close].trim()));
            start = searched;
        }
    }
    (pieces, &text[start..])
}

fn take(room: &mut usize, value: &Value) -> Result<(), String> {
    let too_much = || format!("the references come to over {} MiB; pass less", MAX_FILLED_BYTES >> 20);
    *room = room.checked_sub(json_bytes(value)).ok_or_else(too_much)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    fn fill(template: Value) -> Result<Value, String> {
        let steps = ["summary", "a", "later"].map(String::from);
        let (names, mut fault) = (Names { steps: &steps, item: true, ..Names::default() }, None);
        let template = Template::read(&template, "inputs", names, &mut |place, found| {
            if let Found::Fault(found) = found {
                fault = Some(format!("{place}: {found}"));
            }
        });
        let outputs = [Some(json!({"text": "short"})), Some(json!({"items": [{"n": 1}, {"n": 2}]})), None];
        let outputs = outputs.map(|output| output.map(Arc::new));
        let (payload, run) = (json!({"größe": [[7]]}), json!({"id": "{{summary.text}}", "date": "2030-01-02"}));
        let values = Values { payload: &payload, run: &run, outputs: &outputs, item: Some((1, &json!("x"))) };
        fault.map_or_else(|| template.fill(values), Err)
    }

    #[test]
    fn a_template_gives_text_and_is_filled_once() {
        for (template, text) in [
            ("é {{ summary.text }}, {{item}}{{a.items.#.n}}", "é short, x2"),
            ("{{a.items.*.n}} {{summary}} [{{later.text}}]", r#"[1,2] {"text":"short"} []"#),
            ("{{run.date}} {{run.id}}", "2030-01-02 {{summary.text}}"),
            (r#"{"a": {"b": {{item}}}} {{{item}}} {{"#, r#"{"a": {"b": x}} {x} {{"#),
            (r"$\{{ secrets.key }} {{item}}", "${{ secrets.key }} x"),
        ] {
            assert_eq!(fill(json!({"template": template})), Ok(json!(text)));
        }
        for (template, said) in [
            ("{{sumary.text}}", "did you mean \"summary\""),
            ("{{nothing.known}}", "which is unknown"),
            ("{{item}} {{a | b}}", "is no reference"),
            ("{{run.time}}", "run.id and run.date"),
        ] {
            assert!(fill(json!({"template": template})).unwrap_err().contains(said), "{template}");
        }
    }

    #[test]
    fn an_object_that_names_nothing_stays_data() {
        let data = json!([{"template": "plain"}, {"template": "Dear {{name}}"}, {"template": 1}, "run.id"]);
        assert_eq!(fill(data.clone()), Ok(data));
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
        let names = Names::default();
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
