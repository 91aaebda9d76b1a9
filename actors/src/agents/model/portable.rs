//! Tool names and argument schemas in the form that every provider accepts.
//!
//! One form serves them all, so a conversation can move between providers and keep its tools. The form may allow
//! more than the tool does; arguments are checked against the tool's own schema before it is called.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

/// The longest tool or argument name that OpenAI and Anthropic take.
const MAX_NAME: usize = 64;
/// How deep a schema is followed. Below that it allows anything.
const MAX_DEPTH: usize = 32;
/// How many subschemas may be copied in for references, which can otherwise multiply at each level.
const MAX_INLINED: usize = 4096;

/// `name` if every provider takes it as the name of a tool, else a lookalike that they do.
///
/// The result depends on nothing but `name`, so a call in an old message keeps matching its tool.
///
/// ```
/// # use callboard_actors::model::portable_name;
/// assert_eq!(portable_name("read_file"), "read_file");
/// assert!(portable_name("mail.send").starts_with("mail_send_"));
/// ```
pub fn portable_name(name: &str) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_NAME && name.chars().all(allowed) {
        return Cow::Borrowed(name);
    }
    let digest = short_digest(name);
    let stem = (!starts_well).then_some('_').into_iter().chain(name.chars().map(|c| if allowed(c) { c } else { '_' }));
    Cow::Owned(format!("{}_{digest}", stem.take(MAX_NAME - 1 - digest.len()).collect::<String>()))
}

/// Nine letters and digits that stand for `text`, the same in every process and release (FNV-1a).
#[doc(hidden)]
pub fn short_digest(text: &str) -> String {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    (0..9).filter_map(|place| char::from_digit((hash / 36u64.pow(place) % 36) as u32, 36)).collect()
}

/// `original` with a plain object at the root, no references and no boolean subschemas.
pub(super) fn portable_schema(original: &Value) -> (Value, Renames) {
    let mut root = Rewriter { root: original, open: vec!["#"], inlined: 0 }.rewrite(original, 0);
    flatten(&mut root);
    let (mut properties, mut renames) = (Map::new(), Vec::new());
    for (name, schema) in take_object(&mut root, "properties") {
        let shown = argument_name(&name).into_owned();
        if shown != name {
            renames.push((shown.clone(), name));
        }
        properties.insert(shown, schema);
    }
    let required: Vec<Value> = take_list(&mut root, "required")
        .iter()
        .filter_map(|name| name.as_str().map(argument_name))
        .filter(|name| properties.contains_key(name.as_ref()))
        .map(Value::from)
        .collect();
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    (root.into(), Renames(renames))
}

/// Arguments that models know by another name, as `(shown, real)`.
pub(super) struct Renames(Vec<(String, String)>);

impl Renames {
    /// Gives a model's arguments the names that the tool knows.
    pub(super) fn restore(&self, arguments: &mut Value) {
        let Some(arguments) = arguments.as_object_mut() else { return };
        for (shown, real) in &self.0 {
            if let Some(value) = arguments.shift_remove(shown) {
                arguments.insert(real.clone(), value);
            }
        }
    }
}

/// Anthropic refuses a request in which an argument has any other name than these.
fn argument_name(name: &str) -> Cow<'_, str> {
    let plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_.-".contains(&c));
    if plain && (1..=MAX_NAME).contains(&name.len()) { Cow::Borrowed(name) } else { portable_name(name) }
}

type Schema = Map<String, Value>;

struct Rewriter<'a> {
    root: &'a Value,
    /// The references being copied in; meeting one again is a cycle.
    open: Vec<&'a str>,
    inlined: usize,
}

impl<'a> Rewriter<'a> {
    fn rewrite(&mut self, schema: &'a Value, depth: usize) -> Schema {
        let Some(schema) = schema.as_object().filter(|_| depth < MAX_DEPTH) else { return Schema::new() };
        self.inlined += usize::from(self.open.len() > 1);
        let mut out = schema.get("$ref").and_then(Value::as_str).map(|to| self.follow(to, depth)).unwrap_or_default();
        for (key, value) in schema {
            let mut below = |schema| Value::Object(self.rewrite(schema, depth + 1));
            let value = match (key.as_str(), value) {
                (key, _) if key.starts_with('$') => continue,
                ("definitions" | "dependencies" | "additionalItems", _) => continue,
                ("properties" | "patternProperties" | "dependentSchemas", Value::Object(members)) => {
                    let possible = members.iter().filter(|(_, schema)| **schema != Value::Bool(false));
                    possible.map(|(name, schema)| (name.clone(), below(schema))).collect()
                }
                ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(list)) => list.iter().map(below).collect(),
                ("items", Value::Array(list)) if list.is_empty() => continue,
                ("items", Value::Array(list)) => json!({"anyOf": list.iter().map(below).collect::<Value>()}),
                ("additionalProperties" | "unevaluatedProperties", Value::Bool(_)) => value.clone(),
                ("items" | "contains" | "not" | "if" | "then" | "else" | "propertyNames", _)
                | ("additionalProperties" | "unevaluatedProperties" | "unevaluatedItems", _) => below(value),
                // Spellings of old drafts, which a validator of today's refuses.
                ("required" | "exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) | (_, Value::Null) => continue,
                _ => value.clone(),
            };
            match (out.get_mut(key), value) {
                (Some(Value::Object(inherited)), Value::Object(own)) if key == "properties" => inherited.extend(own),
                (_, value) => drop(out.insert(key.clone(), value)),
            }
        }
        let is_array = |kind: &Value| kind == "array" || kind.as_array().is_some_and(|k| k.contains(&json!("array")));
        if out.get("type").is_some_and(is_array) {
            // OpenAI refuses an array without `items`.
            out.entry("items").or_insert_with(|| json!({}));
        }
        out
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Schema {
        let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) else {
            return Schema::new();
        };
        if self.open.contains(&reference) || self.inlined >= MAX_INLINED {
            let kind = target.get("type").filter(|kind| *kind == "object");
            return kind.map(|kind| ("type".to_owned(), kind.clone())).into_iter().collect();
        }
        self.open.push(reference);
        let schema = self.rewrite(target, depth + 1);
        self.open.pop();
        schema
    }
}

/// Folds the alternatives at the root into one object with the properties of them all.
fn flatten(root: &mut Schema) {
    let mut properties = take_object(root, "properties");
    let mut required = take_list(root, "required");
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let mut demands = Vec::new();
        for branch in take_list(root, keyword) {
            let Value::Object(mut branch) = branch else { continue };
            flatten(&mut branch);
            demands.push(take_list(&mut branch, "required"));
            for (name, schema) in take_object(&mut branch, "properties") {
                match properties.get_mut(&name) {
                    Some(known) => widen(known, schema),
                    None => drop(properties.insert(name, schema)),
                }
            }
        }
        for name in demands.iter().flatten() {
            let always = keyword == "allOf" || demands.iter().all(|demand| demand.contains(name));
            if always && !required.contains(name) {
                required.push(name.clone());
            }
        }
    }
    for keyword in ["not", "enum", "const", "if", "then", "else"] {
        root.shift_remove(keyword);
    }
    root.insert("properties".into(), properties.into());
    root.insert("required".into(), required.into());
}

fn widen(known: &mut Value, other: Value) {
    if *known == other {
        return;
    }
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(choices) if choices.contains(&other) => {}
        Some(choices) => choices.push(other),
        None => *known = json!({"anyOf": [known.take(), other]}),
    }
}

fn take_object(schema: &mut Schema, key: &str) -> Schema {
    if let Some(Value::Object(members)) = schema.shift_remove(key) { members } else { Schema::new() }
}

fn take_list(schema: &mut Schema, key: &str) -> Vec<Value> {
    if let Some(Value::Array(items)) = schema.shift_remove(key) { items } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn schemas_become_plain_objects() {
        let text = json!({"type": "string"});
        let cases = [
            (json!(true), json!({"type": "object", "properties": {}})),
            (
                json!({"$schema": "x", "$ref": "#/$defs/a", "$defs": {"a": {"properties": {"to": {"$ref": "#/$defs/b"}}}, "b": text}}),
                json!({"type": "object", "properties": {"to": text}}),
            ),
            (
                json!({"oneOf": [
                    {"properties": {"kind": {"const": "a"}, "a": text}, "required": ["kind", "a"]},
                    {"properties": {"kind": {"const": "b"}}, "required": ["kind"]},
                ]}),
                json!({"type": "object", "required": ["kind"],
                    "properties": {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": text}}),
            ),
            (
                json!({"type": "object", "properties": {"any": true, "never": false, "list": {"type": "array"},
                    "child": {"$ref": "#"}, "far": {"$ref": "other.json"}, "$ref": text}}),
                json!({"type": "object", "properties": {"any": {}, "list": {"type": "array", "items": {}},
                    "child": {"type": "object"}, "far": {}, portable_name("$ref"): text}}),
            ),
        ];
        for (original, expected) in cases {
            assert_eq!(portable_schema(&original).0, expected);
        }
    }

    #[test]
    fn a_renamed_argument_gets_its_name_back() {
        let (schema, renames) = portable_schema(&json!({"properties": {"ids[]": {}}, "required": ["ids[]"]}));
        let shown = schema["required"][0].as_str().unwrap();
        assert!(shown.starts_with("ids__"));
        let mut arguments = json!({shown: [1]});
        renames.restore(&mut arguments);
        assert_eq!(arguments, json!({"ids[]": [1]}));
    }

    #[test]
    fn references_that_multiply_stay_small() {
        let level = |n: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
            (n.to_string(), json!({"properties": {"a": next, "b": next, "c": next, "d": next}}))
        };
        let schema = json!({"$ref": "#/$defs/0", "$defs": (0..40).map(level).collect::<Value>()});
        assert!(portable_schema(&schema).0.to_string().len() < 200_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_becomes_legal_and_stays_its_own(a in ".{0,90}", b in "[a-c./]{0,70}") {
            let name = portable_name(&a);
            prop_assert!(name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'));
            prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-'));
            prop_assert_eq!(portable_name(&name), name.as_ref());
            let other = b.replace('.', "/");
            prop_assert_eq!(portable_name(&b) == portable_name(&other), b == other);
        }
    }
}
