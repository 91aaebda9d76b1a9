//! Measuring JSON, as text and once it is built. As a tree, tiny values take up to a hundred times the room of their text.

use serde_json::Value;

use super::{Error, Result};

/// The most that a document's tree may take beside its strings. Building that much takes about 50 ms.
const MAX_TREE_BYTES: usize = 64 << 20;
/// About what a tree takes for each value, for each key, and for each table that an object or an array allocates.
const VALUE_BYTES: usize = 96;
const KEY_BYTES: usize = 64;
const TABLE_BYTES: usize = 384;

/// Refuses `json` if it has too many values to be built. Whether it is JSON at all is for the parser to say.
#[doc(hidden)]
pub fn weigh_json(json: &[u8]) -> Result<()> {
    if json.len() <= MAX_TREE_BYTES / TABLE_BYTES {
        return Ok(());
    }
    let (mut rest, mut tree) = (json, 0);
    while let Some((byte, after)) = rest.split_first() {
        rest = if *byte == b'"' { after_string(after) } else { after };
        tree += match byte {
            b'{' | b'[' => TABLE_BYTES,
            b',' => VALUE_BYTES,
            b':' => KEY_BYTES,
            _ => 0,
        };
        if tree > MAX_TREE_BYTES {
            return Err(Error::too_large(
                "the JSON has too many values (the limit is about 100,000 objects, or 700,000 numbers and strings); \
                 send less, or send it as text",
            ));
        }
    }
    Ok(())
}

/// `text` as a tree, if it is JSON and not too heavy.
#[doc(hidden)]
pub fn json_in(text: &str) -> Option<Value> {
    weigh_json(text.as_bytes()).ok().and_then(|()| serde_json::from_str(text).ok())
}

/// About how long `value` is as JSON. It does not read the strings.
pub(crate) fn json_bytes(value: &Value) -> usize {
    2 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(json_bytes).sum(),
        Value::Object(members) => members.iter().map(|(key, value)| key.len() + 4 + json_bytes(value)).sum(),
        _ => 2,
    }
}

/// Whether there are more than `most` of these values and those inside them. It stops counting there.
#[doc(hidden)]
pub fn number_over<'a>(values: impl IntoIterator<Item = &'a Value>, most: usize) -> bool {
    fn spend(value: &Value, left: usize) -> Option<usize> {
        let left = left.checked_sub(1)?;
        match value {
            Value::Array(items) => items.iter().try_fold(left, |left, item| spend(item, left)),
            Value::Object(fields) => fields.values().try_fold(left, |left, field| spend(field, left)),
            _ => Some(left),
        }
    }
    values.into_iter().try_fold(most, |left, value| spend(value, left)).is_none()
}

/// Whether `value` has more than `levels` of arrays and objects.
#[doc(hidden)]
pub fn nests_deeper(value: &Value, levels: usize) -> bool {
    let deeper = |inner: &Value| nests_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(deeper),
        Value::Object(fields) => levels == 0 || fields.values().any(deeper),
        _ => false,
    }
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_counts_and_strings_do_not() {
        let objects = |count: usize| format!("[{}0]", r#"{"a":"\\"},"#.repeat(count));
        let as_text = serde_json::to_string(&objects(200_000)).unwrap();
        let fits = |json: &str| weigh_json(json.as_bytes()).is_ok();
        assert_eq!([fits(&objects(100_000)), fits(&objects(200_000)), fits(&as_text)], [true, false, true]);
    }

    #[test]
    fn values_are_counted_at_every_depth() {
        let five = serde_json::json!({"a": [1, {"b": "text"}]});
        assert_eq!([4, 5].map(|most| number_over([&five], most)), [true, false]);
    }
}
