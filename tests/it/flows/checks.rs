//! Check steps, and steps that share a session and its workspace.

use callboard::{Config, Runtime};
use serde_json::{Value, json};

use super::{assert_has, callboard, run, say, serve, with};
use crate::support::{
    Home, example,
    repository::{project, shell},
};

fn sh(script: &str) -> Value {
    json!({"command": "sh", "args": ["-c", script]})
}

async fn checking(checks: Value) -> Runtime {
    let config: Config = json!({"store": "memory", "checks": checks}).to_string().parse().unwrap();
    config.builder().await.unwrap().start().await.unwrap()
}

#[tokio::test]
async fn a_check_gets_its_inputs_as_variables_and_stdin_in_the_folder_that_the_input_names() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = checking(json!({"show": sh(r#"echo "$INPUT_TITLE|$INPUT_PATH|$(cat)|$(ls)"; exit 3"#)})).await;
    std::fs::write(folder.path().join("only"), "").unwrap();
    let inputs = json!({"title": "payload.title", "PATH": [1], "stdin": "payload.body"});
    let recipe = json!({"steps": [{"id": "a", "check": "show", "config": {"cwd": "payload.dir"}, "inputs": inputs}]});
    let input = json!({"title": "$(touch x); `touch y`", "body": "a\nb", "dir": folder.path()});
    let turn = run(&runtime, recipe.clone(), input.clone()).await;
    assert_eq!(
        turn.extra["result"],
        json!({"passed": false, "exitCode": 3, "output": "$(touch x); `touch y`|[1]|a\nb|only"})
    );
    assert_has(&turn.warnings[0], &["did not pass"]);

    let huge = run(&runtime, recipe.clone(), with(input.clone(), json!({"title": "x".repeat(200_000)}))).await;
    assert_has(huge.failure.as_ref().unwrap(), &["inputs.title", "stdin"]);
    let confined = run(&runtime.as_caller(callboard::Caller::default().remote()), recipe, input).await;
    assert_has(confined.failure.as_ref().unwrap(), &["outside the allowed folders"]);
}

#[tokio::test]
async fn a_flaky_check_is_retried_and_an_agent_whose_check_fails_has_failed() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = checking(json!({"flaky": sh("test -e seen || { touch seen; false; }"), "never": sh("false")})).await;
    let flaky = json!({"id": "a", "check": "flaky", "config": {"cwd": folder.path()}, "retry": {"attempts": 2, "backoffMs": 0}});
    assert_eq!(run(&runtime, json!({"steps": [flaky]}), json!({})).await.extra["result"]["passed"], true);

    let checked = with(say("a", "echo", "x"), json!({"check": "never", "attempts": 2}));
    let next = say("b", "echo", "a.receipt.check.attempts");
    let turn = run(&runtime, json!({"steps": [checked, next]}), json!({})).await;
    assert_eq!(turn.failure.as_ref().unwrap().reason(), "check_failed");
    let heeding = with(next, json!({"when": "not a.receipt.check.passed"}));
    assert_eq!(run(&runtime, json!({"steps": [checked, heeding]}), json!({})).await.text, "2");
}

fn workshop() -> Home {
    let worker = json!({"command": example("scripted-worker"), "args": ["--resume", "--close"]});
    Home::new(json!({"workers": {"w": worker}, "checks": {"test": {"command": "sh", "args": ["test.sh"]}}}))
}

#[tokio::test]
async fn an_agent_remembers_its_last_visit_and_steps_share_its_workspace() {
    let home = workshop();
    let (project, mut server) = (project(home.path()), serve(&home).await);
    let count = "sh echo $(($(cat answer) + 1)) > answer";
    let first = json!({"workspace": "isolated", "config": {"cwd": "payload.repo"}});
    let recipe = json!({
        "steps": [
            with(say("start", "w", "sh echo 39 > answer"), first),
            with(say("fix", "w", count), json!({"session": "start"})),
            {"id": "test", "check": "test", "session": "fix"},
            with(say("tell", "w", "recall"), json!({"session": "start", "gate": true})),
        ],
        "edges": [
            {"from": "start", "to": "fix"}, {"from": "fix", "to": "test"},
            {"from": "test", "to": "fix", "when": "not passed"}, {"from": "test", "to": "tell", "when": "passed"},
        ],
    });
    let paused = server.call("workflow_run", json!({"recipe": recipe, "input": {"repo": project}})).await;
    let (gate, heard) = (&paused["permission"], ["sh echo 39 > answer", count, count, count].join("|"));
    assert_eq!(gate["detail"]["text"], heard, "{paused}");
    assert_has(gate["diff"].as_str().unwrap(), &["-41\n+42"]);
    assert_eq!(shell(&project, "cat answer"), "41\n");
    callboard(&home, 0, &["sessions", "apply", gate["detail"]["sessionId"].as_str().unwrap()]).await;
    let permit = json!({"sessionId": paused["sessionId"], "permissionId": gate["permissionId"], "allow": true});
    assert_eq!(server.call("sessions_permit", permit).await["stopReason"], "end_turn");
    assert_eq!(shell(&project, "cat answer"), "42\n");
}

#[tokio::test]
async fn a_check_on_a_session_is_held_as_its_agent_is() {
    let worker = json!({"command": example("scripted-worker"), "sandbox": {"mode": "off", "cleanEnv": true}});
    let home = Home::new(json!({"workers": {"w": worker}, "checks": {"show": sh("echo $INPUT_A $OUTSIDE")}}));
    let show = json!({"id": "free", "check": "show", "inputs": {"a": "given"}});
    let steps = json!([say("a", "w", "hello"), show, with(show.clone(), json!({"id": "held", "session": "a"}))]);
    let call = json!({"recipe": {"steps": steps, "result": ["free.output", "held.output"]}}).to_string();
    let output = home.command(&["call", "workflow_run", &call]).env("OUTSIDE", "seen").output().await.unwrap();
    let turn: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(turn["result"], json!(["given seen", "given"]));
}

#[tokio::test]
async fn a_check_finds_a_copy_that_nothing_was_changed_in_and_never_falls_back_on_the_users_tree() {
    let home = workshop();
    let (project, mut server) = (project(home.path()), serve(&home).await);
    let idle = with(say("a", "w", "nothing"), json!({"workspace": "isolated", "when": "payload.runs"}));
    let recipe = json!({"steps": [idle, {"id": "test", "check": "test", "session": "a"}]});
    let turn = server.call("workflow_run", json!({"recipe": recipe, "cwd": project, "input": {"runs": true}})).await;
    assert_eq!(turn["result"]["output"], "wrong: 41", "{turn}");
    assert_eq!(server.call("sessions_list", json!({"unapplied": true})).await["sessions"], json!([]));
    let turn = server.call("workflow_run", json!({"recipe": recipe, "cwd": project, "input": {"runs": false}})).await;
    assert_has(&turn["error"], &["has no session"]);
}
