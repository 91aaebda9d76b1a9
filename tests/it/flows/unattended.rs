//! The three examples that run unattended, each with a kill in the middle, and schedules in real processes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::recipe;
use super::{Web, assert_has, callboard, crashes::ending, serve, summarize, web::TOKEN};
use crate::support::{Home, Server, until};

async fn start(server: &mut Server, name: &str, input: Value) -> Value {
    let turn = server.call("workflow_run", json!({"name": name, "input": input, "waitMs": 0})).await;
    assert!(turn["error"].is_null(), "{turn}");
    turn["sessionId"].clone()
}

async fn runs(server: &mut Server) -> Vec<Value> {
    let listed = server.call("sessions_list", json!({"agentId": "callboard:workflow", "limit": 100})).await;
    listed["sessions"].as_array().unwrap_or_else(|| panic!("{listed}")).clone()
}

#[tokio::test]
async fn every_example_fits_the_schema_and_is_drawn() {
    let config = json!({"workers": {"claude": {"command": "absent"}}, "checks": {"test": {"command": "true"}}});
    let home = Web::start().await.home(config);
    let schema: Value = serde_json::from_str(&callboard(&home, 0, &["workflow", "schema"]).await.0).unwrap();
    let (validator, mut drawings) = (jsonschema::validator_for(&schema).unwrap(), String::new());
    for name in ["implement", "issue_triage", "label_bugs", "nightly_report", "write_and_verify"] {
        let checked = callboard(&home, 0, &["workflow", "check", &recipe(name), "--json"]).await.0;
        let checked: Value = serde_json::from_str(&checked).unwrap();
        validator.validate(&checked["recipe"]).unwrap();
        assert_eq!(checked["warnings"], json!([]));
        drawings += checked["mermaid"].as_str().unwrap();
    }
    assert!(!validator.is_valid(&json!({"steps": [{"id": "a", "retry": {}}]})));
    assert_has(drawings, &["check: test<br>session: implement", "|\"denied\"|", "when: kinds", "retry: 3", "on_error"]);
}

#[tokio::test]
async fn triage_labels_only_the_bugs_past_a_bad_issue_and_a_kill() {
    let web = Web::start().await;
    let github = json!({"baseUrl": format!("{}/gh", web.url), "token": TOKEN});
    let integrations = json!({"github": github, "act": {"allowWorkflows": ["label_bugs"]}});
    let home = web.home(json!({"workflows": {"label_bugs": recipe("label_bugs")}, "integrations": integrations}));
    web.log().stalls_on = Some("Title 244");
    web.log().filters = Some("Title 248");
    let mut first = serve(&home).await;
    let id = start(&mut first, "label_bugs", json!({"repo": "o/r", "limit": 5})).await;
    until(async || web.asked("Title 244") == 1).await;
    first.child.kill().await.unwrap();

    let turn = ending(&mut serve(&home).await, &id).await;
    let rows = turn["result"].as_array().unwrap_or_else(|| panic!("{turn}"));
    let rows: Value = rows.iter().map(|row| json!([row["kind"], row["labelled"], row["error"].is_string()])).collect();
    let (bug, question) = (json!(["bug", "done", false]), json!(["question", null, false]));
    assert_eq!(rows, json!([bug, [null, null, true], question, question, bug]));
    web.log().labels.sort_by_key(|(number, _)| *number);
    assert_eq!(web.log().labels, [244, 250].map(|number| (number, json!({"labels": ["bug"]}))));
    assert_eq!(web.log().requests.iter().filter(|line| line.starts_with("GET")).count(), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_change_is_implemented_tested_fixed_sent_back_and_approved_past_two_kills() {
    use crate::support::{
        example,
        repository::{project, shell},
    };

    // The worker obeys the last line that starts with `sh`, be it in the task, the tests' output or the review.
    let worker = json!({"command": example("scripted-worker"), "args": ["--resume", "--any-line"]});
    let test = json!({"command": "sh", "args": ["-c", "grep -qx 42 answer || { echo 'sh echo 42 > answer'; false; }"]});
    let home = Home::new(
        json!({"workers": {"claude": worker}, "checks": {"test": test}, "workflows": {"it": recipe("implement")}}),
    );
    let (project, began) = (project(home.path()), home.path().join("began"));
    let task = format!("sh echo try >> tries; test -e {0} || {{ touch {0}; sleep 100; }}", began.display());
    let mut server = serve(&home).await;
    let id = start(&mut server, "it", json!({"repo": project, "task": task})).await;
    until(async || began.exists()).await;
    server.child.kill().await.unwrap();

    let mut server = serve(&home).await;
    let paused = ending(&mut server, &id).await;
    assert_has(paused["permission"]["diff"].as_str().unwrap_or_else(|| panic!("{paused}")), &["+42", "+try\n+try"]);
    server.child.kill().await.unwrap();

    let id = id.as_str().unwrap();
    callboard(&home, 0, &["sessions", "permit", id, "--deny", "--reason", "sh echo because > NOTES"]).await;
    assert_has(callboard(&home, 1, &["workflow", "run", "--continue", id]).await.1, &["✓ fix#2", "+because"]);
    assert_eq!(shell(&project, "git status --porcelain"), "");
    callboard(&home, 0, &["sessions", "permit", id, "--allow"]).await;
    let result: Value =
        serde_json::from_str(&callboard(&home, 0, &["workflow", "run", "--continue", id]).await.0).unwrap();
    assert_eq!((&result["approved"], &result["by"]), (&json!(true), &json!("local")));
    callboard(&home, 0, &["sessions", "apply", result["session"].as_str().unwrap()]).await;
    assert_eq!(shell(&project, "cat answer NOTES"), "42\nbecause\n");
}

#[tokio::test]
async fn the_nightly_report_is_started_by_its_schedule_and_written_past_a_kill() {
    let web = Web::start().await;
    let mut config = json!({
        "roots": ["."],
        "workflows": {"report": recipe("nightly_report")},
        "integrations": {"github": {"baseUrl": format!("{}/gh", web.url)}, "act": {"allowWorkflows": ["report"]}},
        "schedules": {"nightly": {"cron": "* * * * * *", "timezone": "Pacific/Auckland", "workflow": "report", "input": {"repo": "o/r"}}},
    });
    let home = web.home(config.clone());
    web.log().stalls_on = Some("Summarize");
    assert_has(callboard(&home, 0, &["workflow", "check"]).await.0, &["schedule nightly: next at 2"]);
    let mut first = serve(&home).await;
    until(async || web.asked("Summarize") == 1).await;
    first.child.kill().await.unwrap();

    // So that no later run writes the file.
    config["schedules"] = json!({});
    std::fs::copy(web.home(config).path().join("callboard.json"), home.path().join("callboard.json")).unwrap();
    let mut second = serve(&home).await;
    let runs = runs(&mut second).await;
    let (turn, title) = (ending(&mut second, &runs[0]["sessionId"]).await, runs[0]["title"].as_str().unwrap());
    assert!(runs.len() == 1 && turn["stopReason"] == "end_turn" && web.log().requests.len() == 1, "{turn}");
    let date = &title.strip_prefix("schedule nightly at ").unwrap()[..10];
    let report = std::fs::read_to_string(home.path().join(format!("issues-{date}.md"))).unwrap();
    assert!(report.starts_with(&format!("# o/r on {date}\n\nsum([\"Title 250\"")), "{report}");
}

/// Three servers on the `store` have one schedule.
pub async fn each_time_gets_one_run(store: &str) {
    let web = Web::start().await;
    let stamp = json!({"id": "a", "agentId": "model", "inputs": {"prompt": {"template": "{{run.id}}"}}});
    let schedules = json!({"tick": {"cron": "* * * * * *", "workflow": "r"}});
    let home = web.home(json!({"store": store, "workflows": {"r": {"steps": [stamp]}}, "schedules": schedules}));
    let (mut first, _second, _third) = tokio::join!(serve(&home), serve(&home), serve(&home));
    until(async || web.asked("") >= 3).await;
    let prompts = web.log().prompts.clone();
    let runs = runs(&mut first).await;
    assert_eq!(prompts.iter().collect::<BTreeSet<_>>().len(), prompts.len());
    let times: BTreeSet<_> = runs.iter().map(|run| run["title"].as_str()).collect();
    assert!(times.len() == runs.len() && runs.len() >= 3, "{runs:?}");
}

#[tokio::test]
async fn each_time_gets_one_run_among_processes_on_one_file() {
    each_time_gets_one_run("sqlite").await;
}

#[tokio::test]
async fn a_scheduled_recipe_that_cannot_run_is_a_failed_run_and_doctor_says_so() {
    let schedules = json!({"tick": {"cron": "* * * * * *", "workflow": "r"}});
    let home =
        Home::new(json!({"workflows": {"r": {"steps": [summarize("a", "payload.text")]}}, "schedules": schedules}));
    assert_has(callboard(&home, 1, &["doctor"]).await.0, &["failed   schedule tick", "payload.text"]);
    let mut server = serve(&home).await;
    until(async || !runs(&mut server).await.is_empty()).await;
    let id = runs(&mut server).await[0]["sessionId"].take();
    assert_has(&ending(&mut server, &id).await["failure"]["error"], &["payload.text"]);
}
