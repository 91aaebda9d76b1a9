//! A prompt in the journal, which a newer Callboard may have written.
//!
//! It is read as far as this version can, so that the conversation goes on, and is written back as it was.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use super::{JsonObject, TurnInput};

pub(super) fn serialize<S: Serializer>(input: &Arc<TurnInput>, serializer: S) -> Result<S::Ok, S::Error> {
    if input.is_understood() { input.serialize(serializer) } else { input.newer.serialize(serializer) }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<TurnInput>, D::Error> {
    let whole = JsonObject::deserialize(deserializer)?;
    if let Some(input) = TurnInput::deserialize(&whole).ok().filter(TurnInput::is_understood) {
        return Ok(Arc::new(input));
    }
    let mut known = Value::Object(whole.clone());
    loop {
        match serde_path_to_error::deserialize(&known) {
            Ok(input) => return Ok(Arc::new(TurnInput { newer: whole, ..input })),
            Err(error) => remove(&mut known, error.path()).ok_or_else(|| D::Error::custom(&error))?,
        };
    }
}

fn remove(value: &mut Value, path: &Path) -> Option<Value> {
    let mut segments = path.iter();
    let last = segments.next_back()?;
    let parent = segments.try_fold(value, |value, segment| match segment {
        Segment::Seq { index } => value.get_mut(index),
        Segment::Map { key } => value.get_mut(key),
        _ => None,
    })?;
    match (parent, last) {
        (Value::Array(items), Segment::Seq { index }) => Some(items.remove(*index)),
        (Value::Object(fields), Segment::Map { key }) => fields.shift_remove(key),
        _ => None,
    }
}
