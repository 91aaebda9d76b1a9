//! `callboard workflow` and `callboard call`, and the recipes in `examples/`.

use serde_json::{Value, json};

use super::recipe;
use super::{Web, assert_has, callboard, say, summarize, with};

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[tokio::test]
async fn the_triage_example_gives_a_row_for_each_issue() {
    let web = Web::start().await;
    let input = r#"{"repo": "o/r", "components": ["docs", "core"]}"#;
    let command = ["workflow", "run", &recipe("issue_triage"), "--input", input, "--set", "limit:=3"];
    let (out, err) = callboard(&web.home(json!({})), 0, &command).await;
    let rows = parsed(&out);
    let facts = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["issue"], row["kind"], row["component"], row["escalate"]]));
    let expected = json!([
        ["o/r#250", "bug", "core", true],
        ["o/r#248", "bug", "core", true],
        ["o/r#247", "question", "core", false]
    ]);
    assert_eq!(facts.collect::<Value>(), expected);
    assert_has(&rows[2]["summary"], &["Title 247"]);
    assert_has(err, &["● issues", "✓ kinds[2]", "✓ owners ", "✓ digests "]);
    assert_eq!(web.asked(""), 9);
}

#[tokio::test]
async fn the_writing_example_revises_with_the_findings_until_it_passes() {
    let web = Web::start().await;
    let home = web.home(json!({"workflows": {"post": recipe("write_and_verify")}}));
    let (out, err) = callboard(&home, 0, &["workflow", "run", "post", "--set", "topic=v2", "--set", "notes=a=b"]).await;
    assert_eq!((&*out, web.asked("a=b")), ("rough fixed for [\"tone\"]\n", 4));
    assert_has(err, &["✓ draft#2", "✓ check#2"]);
    assert_has(callboard(&home, 2, &["workflow", "run", "post"]).await.1, &["payload.topic", "payload.notes"]);
}

#[tokio::test]
async fn check_draws_a_good_recipe_and_lists_the_faults_of_a_bad_one() {
    let web = Web::start().await;
    let home = web.home(json!({"workflows": {"good": recipe("write_and_verify"), "bad": {"steps": [{"id": "a", "specialist": "rank"}]}}}));
    let drawing = "flowchart TD\n    s0[\"draft<br>write\"]\n    s1[\"check<br>verify\"]\n    s0 --> s1\n    s1 -.->|\"verdict == 'fail'\"| s0\n";
    assert_eq!(callboard(&home, 0, &["workflow", "check", &recipe("write_and_verify"), "--mermaid"]).await.0, drawing);
    let (out, err) = callboard(&home, 2, &["workflow", "check"]).await;
    assert_eq!(out, "good: ok\n");
    assert_has(err, &["workflows.bad", "\"item\"", "\"scoring\""]);
    assert_has(callboard(&home, 2, &["workflow", "check", "god"]).await.1, &["did you mean \"good\""]);
    assert_has(callboard(&home, 2, &["workflow", "check", "none.json"]).await.1, &["none.json: cannot read"]);
}

#[tokio::test]
async fn with_no_terminal_a_run_is_left_at_its_gate_for_other_commands() {
    let web = Web::start().await;
    let steps = [with(summarize("a", "one"), json!({"gate": true})), say("b", "echo", "a.summary")];
    let home = web.home(json!({"workflows": {"gated": {"steps": steps}}}));
    let (out, err) = callboard(&home, 1, &["workflow", "run", "gated", "--json"]).await;
    let paused = parsed(&out);
    let id = paused["run_id"].as_str().unwrap();
    assert_has(err, &[&format!("callboard sessions permit {id} --allow")]);
    callboard(&home, 0, &["run", "--agent", "echo", "a later session"]).await;
    // Each of these takes the run up and exits at once, so that its shutdown races its claim.
    for _ in 0..20 {
        assert_has(callboard(&home, 1, &["workflow", "run", "--continue", "last"]).await.1, &[id]);
    }
    callboard(&home, 0, &["sessions", "permit", id, "--allow"]).await;
    assert_eq!(callboard(&home, 0, &["workflow", "run", "--continue", id]).await.0, "sum(one)\n");
    assert_eq!(web.asked(""), 1);

    assert_eq!(callboard(&home, 0, &["workflow", "run", "gated", "--permissions", "allow"]).await.0, "sum(one)\n");
    assert_has(callboard(&home, 1, &["workflow", "run", "gated", "--permissions", "deny"]).await.1, &["was denied"]);
}

#[tokio::test]
async fn compose_prints_a_recipe_that_a_later_command_runs_by_name() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    assert_eq!(parsed(&callboard(&home, 0, &["workflow", "compose", "shorten", "it"]).await.0)["name"], "digest");
    assert_eq!(web.asked(""), 1);
    assert_has(callboard(&home, 0, &["workflow", "run", "digest", "--set", "text=one"]).await.0, &["sum(one)"]);
    assert_has(
        callboard(&home, 0, &["workflow", "compose", "shorten it", "--run", "--set", "text=two"]).await.0,
        &["sum(two)"],
    );
    let call = r#"{"use_case": "shorten it", "input": {"text": "three"}}"#;
    assert_eq!(
        parsed(&callboard(&home, 0, &["call", "compose_and_run", call]).await.0)["result"]["summary"],
        "sum(three)"
    );
}

#[tokio::test]
async fn call_takes_a_specialists_fields_with_or_without_input() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    for arguments in [r#"{"input": {"text": "t", "brief": "b"}}"#, r#"{"text": "t", "brief": "b"}"#] {
        assert_eq!(parsed(&callboard(&home, 0, &["call", "summarize", arguments]).await.0)["summary"], "sum(t)");
    }
    assert_has(callboard(&home, 2, &["call", "summarize", r#"{"text": "t"}"#]).await.1, &["\"brief\" is a required"]);
    assert_has(callboard(&home, 2, &["call", "summarise", "{}"]).await.1, &["did you mean \"summarize\""]);
}
