//! The targets of `tests/fuzz` that are in this crate. Each panics if a parser breaks a promise.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{
    Caller, ErrorKind, ListQuery, Runtime, StatusQuery, TurnView, UsageQuery, agent_fn, flow, parse_age, rules, runtime,
};

const ANSWER: &str = "aé語🎭 and so on";

/// For the parsers that only a runtime reaches. It is started once, and no input changes it.
struct Stage {
    tokio: tokio::runtime::Runtime,
    runtime: Runtime,
    turn: TurnView,
}

static STAGE: LazyLock<Stage> = LazyLock::new(|| {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("an executor");
    let inner = json!({"steps": [{"id": "say", "agentId": "a", "inputs": {"prompt": "payload.line"}}]});
    let builder = Runtime::builder().agent(agent_fn("a", |_| async { Ok(ANSWER) })).recipe("inner", inner);
    let runtime = tokio.block_on(builder.start()).expect("a runtime");
    let turn = tokio.block_on(runtime.delegate("a", "hello")).expect("a turn");
    Stage { tokio, runtime, turn }
});

/// Permission rules, and after a blank line a request.
pub fn rules(input: &[u8]) {
    rules::fuzz::policy(&String::from_utf8_lossy(input));
}

/// A command line. It is only judged.
pub fn shell(input: &[u8]) {
    rules::fuzz::command_line(&String::from_utf8_lossy(input));
}

/// A recipe, or one of its parts: a condition, a template or a schedule's times.
pub fn recipe(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    flow::fuzz::condition(text);
    flow::fuzz::template(&json!([text, {"template": text}]));
    runtime::fuzz::times(text);

    let Ok(json) = serde_json::from_str::<Value>(text) else { return };
    flow::fuzz::template(&json);
    let recipe = json.into();
    match (STAGE.runtime.check_recipe(&recipe), STAGE.runtime.draw_recipe(&recipe)) {
        (Ok(()), Ok(chart)) => {
            let is_one_node_or_edge = |line: &str| line.starts_with("    s") && line.matches('"').count() <= 2;
            assert!(chart.lines().skip(1).all(is_one_node_or_edge), "a label breaks out of {chart}");
        }
        (Err(error), Err(_)) => assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
        differing => panic!("only one of checking and drawing passes: {differing:?}"),
    }
}

/// An age, a time, a `traceparent` or a cursor.
pub fn strings(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    let since = UsageQuery::parse(None, Some(text));
    if let Ok(age) = parse_age(text) {
        assert_eq!(parse_age(&format!("{}s", age.as_secs())), Ok(age));
        assert!(since.is_ok(), "an age is refused as `since`");
    }
    if let Some(kept) = Caller::default().traced(text).traceparent {
        assert!(kept.len() == 55 && kept.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'), "{kept:?}");
    }

    let Stage { tokio, runtime, turn } = &*STAGE;
    for cursor in [text.to_owned(), format!("{}:{text}", turn.request_id)] {
        match tokio.block_on(runtime.status(&turn.session_id, StatusQuery::default().with_cursor(cursor))) {
            Ok(view) => assert!(view.turn.is_some_and(|page| ANSWER.ends_with(&page.text))),
            Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
        }
    }
    let listed = tokio.block_on(runtime.list(ListQuery { cursor: Some(text.to_owned()), ..ListQuery::default() }));
    assert!(listed.err().is_none_or(|error| error.message().contains("cursor")));
}

#[cfg(test)]
#[path = "../../tests/support/seeds.rs"]
mod seeds;

#[test]
fn the_seeds_pass() {
    for (name, target) in ["rules", "shell", "recipe", "strings"].into_iter().zip([rules, shell, recipe, strings]) {
        seeds::of(name, "").iter().for_each(|seed| target(seed));
    }
}
