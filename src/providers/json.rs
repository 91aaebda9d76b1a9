//! Request bodies that borrow their text, so that a long history is copied once: into the bytes that are sent.

use std::borrow::Cow;

use serde::ser::{Serialize, Serializer};
use serde_json::Value;

/// A JSON value whose leaves are borrowed.
#[derive(Debug, Clone)]
pub(super) enum Json<'a> {
    /// Leaves out the member that has it as its value.
    Absent,
    Text(Cow<'a, str>),
    Value(Cow<'a, Value>),
    List(Vec<Json<'a>>),
    Object(Vec<(&'a str, Json<'a>)>),
}

/// Builds a [`Json::Object`]. A member whose value is `None` is left out.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::providers::json::Json::Object(vec![$(($key, $crate::providers::json::Json::from($value))),*])
    };
}
pub(super) use object;

impl<'a> Json<'a> {
    /// A list, or nothing when it would be empty: several services refuse an empty list.
    pub(super) fn some<T: Into<Json<'a>>>(items: impl IntoIterator<Item = T>) -> Self {
        let items: Vec<_> = items.into_iter().map(Into::into).collect();
        if items.is_empty() { Self::Absent } else { Self::List(items) }
    }

    /// This object, or nothing when it has no members.
    pub(super) fn or_absent(self) -> Self {
        match &self {
            Self::Object(members) if members.iter().all(|(_, value)| matches!(value, Self::Absent)) => Self::Absent,
            _ => self,
        }
    }

    /// Sets the member `key` of this object.
    pub(super) fn set(&mut self, key: &'a str, value: impl Into<Json<'a>>) {
        if let Self::Object(members) = self {
            members.retain(|(name, _)| *name != key);
            members.push((key, value.into()));
        }
    }

    /// The last item of this list.
    pub(super) fn last_mut(&mut self) -> Option<&mut Self> {
        if let Self::List(items) = self { items.last_mut() } else { None }
    }

    /// Lays `value` over the member `key`: objects are merged, `null` removes, anything else replaces.
    pub(super) fn overlay(&mut self, key: &'a str, value: &'a Value) {
        let Self::Object(members) = self else { return };
        let index = members.iter().position(|(name, _)| *name == key).unwrap_or_else(|| {
            members.push((key, Self::Absent));
            members.len() - 1
        });
        match (&mut members[index].1, value) {
            (ours @ Self::Object(_), Value::Object(theirs)) => {
                theirs.iter().for_each(|(key, value)| ours.overlay(key, value));
            }
            // A service's own tools, such as web search, go beside ours.
            (Self::List(ours), Value::Array(theirs)) if key == "tools" => ours.extend(theirs.iter().map(Self::from)),
            (ours, Value::Null) => *ours = Self::Absent,
            (ours, _) => *ours = value.into(),
        }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Absent => serializer.serialize_unit(),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Value(value) => value.serialize(serializer),
            Self::List(items) => serializer.collect_seq(items),
            Self::Object(members) => serializer.collect_map(
                members.iter().filter(|(_, value)| !matches!(value, Self::Absent)).map(|(key, value)| (key, value)),
            ),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident($convert:expr)),* $(,)?) => {
        $(impl<'a> From<$from> for Json<'a> {
            fn from(value: $from) -> Self {
                Self::$variant($convert(value))
            }
        })*
    };
}

fn owned<'a>(value: impl Into<Value>) -> Cow<'a, Value> {
    Cow::Owned(value.into())
}

conversions! {
    &'a str => Text(Cow::from),
    &'a String => Text(Cow::from),
    String => Text(Cow::from),
    Cow<'a, str> => Text(Cow::from),
    &'a Value => Value(Cow::Borrowed),
    Value => Value(owned),
    bool => Value(owned),
    u32 => Value(owned),
    u64 => Value(owned),
    f64 => Value(owned),
    Vec<Json<'a>> => List(Vec::from),
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_overlay_merges_objects_and_null_removes() {
        let extra = json!({"options": {"seed": 1, "stop": null}, "think": true, "store": null});
        let mut body = object! {"options": object! {"top_k": 3u32, "stop": "x"}, "store": false, "no": None::<bool>};
        extra.as_object().unwrap().iter().for_each(|(key, value)| body.overlay(key, value));
        assert_eq!(json!(body), json!({"options": {"top_k": 3, "seed": 1}, "think": true}));
    }
}
