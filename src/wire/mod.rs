//! Plumbing that several protocols share.

pub(crate) mod escapes;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod http;
pub(crate) mod lines;
pub(crate) mod rpc;
mod secrets;

use serde::Serialize;
use serde_json::Value;

pub(crate) use self::secrets::Secrets;

/// Callboard's own types have only string keys, so this cannot fail.
pub(crate) fn json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// The media type and the payload of a base64 `data:` URL.
pub(crate) fn base64_in(url: &str) -> Option<(&str, &str)> {
    let (header, data) = url.strip_prefix("data:")?.split_once(',')?;
    Some((header.strip_suffix(";base64")?.split(';').next()?, data))
}
