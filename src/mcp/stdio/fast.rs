//! Parses a plain tool call in one pass. rmcp's parser copies a line into a tree and tries each kind of message on it,
//! which takes as long as the rest of the call. Any line that is not recognised here goes to that parser.

use std::{fmt, marker::PhantomData};

use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage, JsonRpcVersion2_0, RequestId,
    RequestMetaObject,
};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor, value::MapAccessDeserializer},
};

use crate::JsonObject;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: Object<Params>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    name: String,
    arguments: JsonObject,
    #[serde(rename = "_meta")]
    meta: Option<RequestMetaObject>,
}

pub(super) fn tool_call(line: &[u8]) -> Option<ClientJsonRpcMessage> {
    let Object(Call { id, params: Object(Params { name, arguments, meta }), .. }) =
        serde_json::from_slice(line).ok()?;
    let mut request = CallToolRequest::new(CallToolRequestParams::new(name).with_arguments(arguments));
    if let Some(meta) = meta {
        request.extensions.insert(meta);
    }
    Some(ClientJsonRpcMessage::request(request.into(), id))
}

/// A struct that must be written as an object. A derived one would take an array too.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

struct Fields<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields))
    }
}

/// Whether `line` is taken here. It panics if rmcp reads the line in any other way.
#[cfg(any(test, fuzzing))]
pub(super) fn check(line: &[u8]) -> bool {
    let Some(ours) = tool_call(line) else { return false };
    let theirs: Result<ClientJsonRpcMessage, _> = serde_json::from_slice(line);
    let show = |message: &ClientJsonRpcMessage| (format!("{message:?}"), crate::api::json(message));
    assert_eq!(Ok(show(&ours)), theirs.as_ref().map(show).map_err(ToString::to_string));
    true
}

#[cfg(test)]
mod tests {
    use super::check;

    fn call(id: &str, params: &str) -> String {
        format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":{id}}}"#)
    }

    #[test]
    fn plain_calls_of_both_eras_are_taken_and_read_as_rmcp_reads_them() {
        let stateless = r#"{"io.modelcontextprotocol/protocolVersion":"2026-07-28","progressToken":4}"#;
        for line in [
            call("1", r#"{"name":"a","arguments":{"prompt":"\ud83c\udfad","n":[1.5,null,{"_meta":1}]}}"#),
            call(r#""x""#, &format!(r#"{{"_meta":{stateless},"name":"a","arguments":{{}}}}"#)),
            call("-1", r#"{"name":"a","arguments":{"k":1,"k":2}}"#),
        ] {
            assert!(check(line.as_bytes()), "{line}");
        }
    }

    #[test]
    fn anything_else_is_left_to_rmcp() {
        let plain = r#"{"name":"a","arguments":{}}"#;
        for line in [
            call("null", plain),
            call("1.5", plain),
            call("1", r#"["a",{},null]"#),
            call("1", r#"{"name":"a"}"#),
            call("1", r#"{"name":"a","arguments":null}"#),
            call("1", r#"{"name":"a","name":"b","arguments":{}}"#),
            call("1", r#"{"name":"a","arguments":{},"requestState":"s"}"#),
            call("1", plain).replace("tools/call", "prompts/get"),
            call("1", plain).replace("2.0", "1.0"),
            format!(r#"["2.0","tools/call",1,{plain}]"#),
        ] {
            assert!(!check(line.as_bytes()), "{line}");
        }
    }
}
