//! The `http` section.

pub(crate) type HttpConfig = serde_json::Value;
