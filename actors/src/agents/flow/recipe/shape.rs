//! Reading a recipe's JSON field by field, so that one bad field does not hide the others.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::suggestion;
use crate::{JsonObject, headline, parse_at};

/// What is wrong with a recipe, each line starting with its place.
#[derive(Default)]
pub(super) struct Faults {
    pub errors: Vec<String>,
    /// These do not keep it from running.
    pub warnings: Vec<String>,
}

impl Faults {
    pub fn add(&mut self, place: &str, fault: impl std::fmt::Display) {
        self.errors.push(format!("{}: {fault}", if place.is_empty() { "recipe" } else { place }));
    }

    pub fn warn(&mut self, place: &str, doubt: impl std::fmt::Display) {
        self.warnings.push(headline(&format!("{place}: {doubt}"), 1000));
    }

    /// `value` as an object that may have only the keys in `known`.
    pub fn object<'a>(&mut self, place: &str, value: &'a Value, known: &[&str]) -> Option<Fields<'a>> {
        let Some(fields) = value.as_object() else {
            self.add(place, format!("expected an object, found {}", super::describe(value)));
            return None;
        };
        let fields = Fields { place: place.to_owned(), fields };
        for key in fields.fields.keys().filter(|key| !known.contains(&key.as_str())) {
            let hint = suggestion(key, known.iter().copied());
            self.add(&fields.at(&headline(key, 60)), format!("unknown key; {hint}"));
        }
        Some(fields)
    }
}

pub(super) struct Fields<'a> {
    pub place: String,
    fields: &'a JsonObject,
}

impl<'a> Fields<'a> {
    /// The place of the field `key`.
    pub fn at(&self, key: &str) -> String {
        if self.place.is_empty() { key.to_owned() } else { format!("{}.{key}", self.place) }
    }

    /// The field, unless it is absent or null.
    pub fn raw(&self, key: &str) -> Option<&'a Value> {
        self.fields.get(key).filter(|value| !value.is_null())
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str, faults: &mut Faults) -> Option<T> {
        parse_at(&self.at(key), self.raw(key)?).map_err(|error| faults.errors.push(error.to_string())).ok()
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str, faults: &mut Faults) -> Option<T> {
        if self.raw(key).is_none() {
            faults.add(&self.at(key), "it is missing");
        }
        self.get(key, faults)
    }

    /// A whole number from 1 to `most`.
    pub fn count(&self, key: &str, most: u32, faults: &mut Faults) -> Option<u32> {
        let fits = |count: &f64| count.fract() == 0.0 && (1.0..=most.into()).contains(count);
        let count = self.raw(key)?.as_f64().filter(fits);
        if count.is_none() {
            faults.add(&self.at(key), format!("it must be a whole number from 1 to {most}, with no quotes"));
        }
        count.map(|count| count as u32)
    }
}
