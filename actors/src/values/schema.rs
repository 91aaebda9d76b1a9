//! Checking values against JSON Schemas, in bounded time.
//!
//! To say whether a value matches is cheap. To say why not, the validator lists the faults of every branch, and under a
//! recursive schema their number is multiplied at each level. So that work is estimated first.

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use super::{Error, Result, headline};

const FAULTS_SHOWN: usize = 8;
const FAULT_CHARS: usize = 300;
/// How often a subschema may be held against a value to explain a mismatch.
const MAX_VISITS: usize = 50_000;
/// How many subschemas may lead up to one. The estimate recurses that far.
const MAX_NESTING: usize = 300;
/// For a pattern with look-around, the only sort that backtracks.
const MAX_BACKTRACKS: usize = 100_000;

/// A compiled schema. References to other documents are refused, never fetched.
pub(crate) struct Schema {
    source: Value,
    validator: Validator,
}

/// Something wrong with a value.
pub(crate) struct Mismatch {
    /// A JSON pointer into the value.
    pub place: String,
    pub what: String,
}

impl Schema {
    pub fn compile(source: &Value) -> Result<Self, String> {
        let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
        match jsonschema::options().with_pattern_options(patterns).build(source) {
            Ok(validator) => Ok(Self { source: source.clone(), validator }),
            Err(error) => Err(format!("not a usable JSON Schema: {}", headline(&error.to_string(), FAULT_CHARS))),
        }
    }

    pub fn matches(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
    }

    fn can_explain(&self, value: &Value) -> bool {
        Estimate { root: &self.source, left: MAX_VISITS }.visit(&self.source, value, 0).is_some()
    }

    /// JSON pointers to what is wrong in `value`, if that can be said.
    pub fn wrong_places<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = String> + 'a {
        let faults = (!self.matches(value) && self.can_explain(value)).then(|| self.validator.iter_errors(value));
        faults.into_iter().flatten().map(|fault| fault.instance_path().to_string())
    }

    /// The first few things that are wrong with `value`.
    pub fn mismatches(&self, value: &Value) -> Vec<Mismatch> {
        self.mismatches_but(value, |_| false)
    }

    /// The same, without those that are `excused`.
    pub fn mismatches_but(&self, value: &Value, excused: impl Fn(&ValidationError<'_>) -> bool) -> Vec<Mismatch> {
        if self.matches(value) {
            return Vec::new();
        }
        if !self.can_explain(value) {
            let what = "it does not match the schema, and the two are too intricate to say where".to_owned();
            return vec![Mismatch { place: String::new(), what }];
        }
        let describe = |fault: ValidationError<'_>| Mismatch {
            place: fault.instance_path().to_string(),
            what: headline(&fault.to_string(), FAULT_CHARS),
        };
        self.validator.iter_errors(value).filter(|fault| !excused(fault)).take(FAULTS_SHOWN).map(describe).collect()
    }
}

/// Compiles a caller's `outputSchema`.
pub(crate) fn compile_schema(schema: &Value) -> Result<Schema> {
    Schema::compile(schema).map_err(|fault| Error::invalid(format!("outputSchema is {fault}")))
}

/// Walks a schema and a value as the validator would if every branch failed.
struct Estimate<'a> {
    root: &'a Value,
    left: usize,
}

impl<'a> Estimate<'a> {
    /// Gives `None` once a limit is passed.
    fn visit(&mut self, schema: &'a Value, value: &Value, nesting: usize) -> Option<()> {
        self.left = self.left.checked_sub(1).filter(|_| nesting < MAX_NESTING)?;
        let (root, nesting) = (self.root, nesting + 1);
        if let Value::Array(branches) = schema {
            return branches.iter().try_for_each(|branch| self.visit(branch, value, nesting));
        }
        for (keyword, inner) in schema.as_object().into_iter().flatten() {
            let mut visit = |schema: &'a Value, value: &Value| self.visit(schema, value, nesting);
            match keyword.as_str() {
                // Where an anchor or an id leads is not worked out, so the work behind one is unknown.
                "$ref" | "$dynamicRef" | "$recursiveRef" => {
                    visit(root.pointer(inner.as_str()?.strip_prefix('#')?)?, value)
                }
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => visit(inner, value),
                "dependencies" | "dependentSchemas" => children(inner).try_for_each(|schema| visit(schema, value)),
                "properties" => (value.as_object().into_iter().flatten())
                    .try_for_each(|(name, field)| inner.get(name).map_or(Some(()), |schema| visit(schema, field))),
                "patternProperties" => {
                    children(inner).try_for_each(|schema| children(value).try_for_each(|field| visit(schema, field)))
                }
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "propertyNames"
                | "additionalProperties"
                | "unevaluatedProperties" => children(value).try_for_each(|child| visit(inner, child)),
                _ => Some(()),
            }?;
        }
        Some(())
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mismatch_is_explained_unless_that_would_be_exponential() {
        for keyword in ["anyOf", "oneOf", "allOf"] {
            let branch = json!({"type": "object", "properties": {"a": {"$ref": "#/$defs/node"}}});
            let node = json!({keyword: vec![branch; 4]});
            let schema = Schema::compile(&json!({"$ref": "#/$defs/node", "$defs": {"node": node}})).unwrap();
            let first = |depth| schema.mismatches(&(0..depth).fold(json!(1), |inner, _| json!({"a": inner}))).remove(0);
            assert!(!first(2).what.contains("too intricate") && first(40).what.contains("too intricate"), "{keyword}");
        }
    }

    #[test]
    fn a_long_list_still_has_its_wrong_element_named() {
        let item = json!({"properties": {"n": {"type": "integer"}}});
        let schema = Schema::compile(&json!({"items": {"$ref": "#/$defs/item"}, "$defs": {"item": item}})).unwrap();
        let mut list = vec![json!({"n": 1}); 2000];
        list[1234]["n"] = "one".into();
        assert_eq!(schema.mismatches(&list.into())[0].place, "/1234/n");
    }
}
