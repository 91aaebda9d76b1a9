//! Lines that are nearly right.

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

/// Values of every kind, with those on which parsers tend to differ.
const ODD: &[&str] = &[
    "null",
    "true",
    "0",
    "-0",
    "-1",
    "1.0",
    "1e2",
    "1e999",
    "9223372036854775807",
    "9223372036854775808",
    "\"\"",
    "\"2.0\"",
    "\"tools/call\"",
    "\"ping\"",
    r#""\ud83d""#,
    r#""\u0000é\"}""#,
    "[]",
    "[{}]",
    "{}",
    r#"{"id":1}"#,
    r#"{"_meta":{"a":1}}"#,
    r#"{"progressToken":1.5}"#,
];
const KEYS: &[&str] = &[
    "jsonrpc",
    "id",
    r"\u0069d",
    "method",
    "params",
    "result",
    "error",
    "name",
    "arguments",
    "_meta",
    "task",
    "requestState",
    "inputResponses",
    "progressToken",
    "io.modelcontextprotocol/protocolVersion",
];

fn odd() -> impl Strategy<Value = String> {
    prop::sample::select(ODD).prop_map(str::to_owned)
}

/// An object with these fields in any order, where one may be odd, missing, repeated or extra.
fn object(fields: Vec<(&'static str, BoxedStrategy<String>)>) -> BoxedStrategy<String> {
    let field = |(key, usual): (&'static str, BoxedStrategy<String>)| {
        prop::option::weighted(0.95, (Just(key), prop_oneof![12 => usual, 1 => odd()])).boxed()
    };
    let mut fields: Vec<_> = fields.into_iter().map(field).collect();
    fields.push(prop::option::weighted(0.15, (prop::sample::select(KEYS), odd())).boxed());
    let write = |fields: Vec<Option<(&str, String)>>| {
        let fields: Vec<String> =
            fields.into_iter().flatten().map(|(key, value)| format!("\"{key}\":{value}")).collect();
        format!("{{{}}}", fields.join(","))
    };
    fields.prop_shuffle().prop_map(write).boxed()
}

fn line() -> impl Strategy<Value = Vec<u8>> {
    let text = |text: &str| Just(format!("{text:?}")).boxed();
    let meta =
        object(vec![("progressToken", odd().boxed()), ("io.modelcontextprotocol/protocolVersion", text("2026-07-28"))]);
    let arguments = object(vec![("prompt", text("hello")), ("other", odd().boxed())]);
    let params = object(vec![("name", text("tool")), ("arguments", arguments), ("_meta", meta)]);
    let id = prop_oneof![any::<i32>().prop_map(|id| id.to_string()), text("id")].boxed();
    let call = object(vec![("jsonrpc", text("2.0")), ("id", id), ("method", text("tools/call")), ("params", params)]);
    let byte = prop_oneof![prop::sample::select(&b"{}[]\":,\\ \t\r0-.e"[..]), 11..=255u8];
    let edits = prop::collection::vec((any::<Index>(), 0..3usize, prop::option::of(byte)), 1..4);
    (call, prop::option::weighted(0.4, edits)).prop_map(|(call, edits)| {
        let mut line = call.into_bytes();
        for (at, removed, added) in edits.into_iter().flatten() {
            let at = at.index(line.len() + 1);
            line.splice(at..line.len().min(at + removed), added);
        }
        line
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_fast_path_agrees_with_rmcp_and_every_request_is_answered(line in line(), split: Index, oversize: bool) {
        super::line(&line, split.index(line.len() + 1), if oversize { 10 } else { 1 << 20 });
    }
}
