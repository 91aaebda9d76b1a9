//! Isolated workspaces, checks and best of N, through the tools.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{assert_has, is_alive, scripted};
use crate::support::{
    Home, Server,
    repository::{project, shell},
    until, with,
};

/// Each worker's `$FIX` is its own go at the job, and `$FIX` alone is the prompt that sets it to work.
const JOB: &str = "sh eval \"$FIX\"";

async fn rig() -> (Home, Server, PathBuf) {
    let worker = |fix: &str, permissions| scripted(&[], json!({"env": {"FIX": fix}, "permissions": permissions}));
    let home = Home::new(json!({
        "workers": {
            "right": worker("echo 42 > answer", "allow"),
            "wrong": worker("echo 43 > answer", "allow"),
            "wordy": worker("echo 42 > answer; seq 5 > notes", "allow"),
            "asking": worker("echo 42 > answer", "ask"),
            "denied": worker("echo 42 > answer", "deny"),
            "careful": scripted(&[], json!({"workspace": "isolated"})),
            "old": scripted(&["--stdiobus"], json!({"protocol": "stdiobus"})),
        },
        "checks": {
            "test": {"command": "sh", "args": ["test.sh"]},
            "messy": {"command": "touch", "args": ["test.log"]},
            "slow": {"command": "sh", "args": ["-c", "echo begun; sleep 600"], "timeoutMs": 100},
        },
        "limits": {"maxResultChars": 2000},
    }));
    let (server, project) = (home.serve().await, project(home.path()));
    (home, server, project)
}

fn job(project: &Path, more: Value) -> Value {
    with(json!({"agentId": "right", "prompt": JOB, "cwd": project, "workspace": "isolated"}), more)
}

fn about(turn: &Value) -> Value {
    json!({"sessionId": turn["sessionId"]})
}

#[track_caller]
fn assert_refused(result: &Value, reason: &str, words: &[&str]) {
    assert_eq!(result["data"]["reason"], reason, "{result}");
    assert_has(result["error"].as_str().unwrap(), words);
}

#[tokio::test]
async fn a_change_reaches_the_users_tree_only_when_another_process_applies_it() {
    let (home, mut server, project) = rig().await;
    let turn = server.call("tasks_delegate", job(&project, json!({"check": "test"}))).await;
    assert_eq!(turn["success"], true, "{turn}");
    assert_eq!(turn["receipt"]["check"], json!({"passed": true, "exitCode": 0, "attempts": 1, "output": ""}));
    assert_has(turn["next"].as_str().unwrap(), &["sessions_diff", "sessions_apply"]);
    assert_eq!(shell(&project, "cat answer; git status --porcelain"), "41\n");
    server.finish().await;

    let mut server = home.serve().await;
    let diff = server.call("sessions_diff", about(&turn)).await;
    assert_eq!(diff["files"], json!([{"path": "answer", "change": "modified", "additions": 1, "deletions": 1}]));
    assert_has(diff["text"].as_str().unwrap(), &["-41\n+42\n"]);
    for _ in 0..2 {
        let applied = server.call("sessions_apply", about(&turn)).await;
        assert_eq!((&applied["applied"], &applied["files"]), (&json!(true), &diff["files"]), "{applied}");
    }
    assert_eq!(shell(&project, "cat answer"), "42\n");
    assert!(!Path::new(turn["workspace"]["path"].as_str().unwrap()).exists());
}

#[tokio::test]
async fn a_clash_changes_nothing_and_a_discard_removes_the_copy() {
    let (_home, mut server, project) = rig().await;
    let turn = server.call("tasks_delegate", job(&project, json!({"agentId": "wordy"}))).await;
    shell(&project, "echo 40 > answer");
    assert_refused(&server.call("sessions_apply", about(&turn)).await, "conflict", &["answer"]);
    assert_eq!(shell(&project, "git status --porcelain; cat answer"), " M answer\n40\n");
    assert_eq!(server.call("sessions_discard", about(&turn)).await["discarded"], true);
    assert!(!Path::new(turn["workspace"]["path"].as_str().unwrap()).exists());
    assert_refused(&server.call("sessions_diff", about(&turn)).await, "no_workspace", &["discarded"]);
}

#[tokio::test]
async fn a_workers_default_isolates_and_a_copy_with_no_changes_goes_with_its_session() {
    let (_home, mut server, project) = rig().await;
    let session = server.call("sessions_create", json!({"agentId": "careful", "cwd": project})).await;
    let copy = PathBuf::from(session["workspace"]["path"].as_str().unwrap());
    let turn = server.call("sessions_prompt", json!({"sessionId": session["sessionId"], "prompt": "sh pwd -P"})).await;
    assert_eq!(Path::new(turn["text"].as_str().unwrap().trim()), dunce::canonicalize(&copy).unwrap());
    assert_eq!((&turn["receipt"]["unchanged"], &turn["next"]), (&json!(true), &Value::Null));
    server.call("sessions_close", about(&session)).await;
    until(async || !copy.exists()).await;
}

#[tokio::test]
async fn the_pages_of_a_diff_join_to_the_patch_and_never_mix_two() {
    let (_home, mut server, project) = rig().await;
    let session = server.call("sessions_create", json!({"agentId": "careful", "cwd": project})).await;
    let say = |prompt: &str| json!({"sessionId": session["sessionId"], "prompt": prompt});
    server.call("sessions_prompt", say("sh seq 2000 > long")).await;
    let (mut query, mut patch) = (about(&session), String::new());
    loop {
        let page = server.call("sessions_diff", query.clone()).await;
        patch += page["text"].as_str().unwrap();
        let Some(cursor) = page.get("nextCursor") else { break };
        query["cursor"] = cursor.clone();
    }
    std::fs::write(project.join("patch"), patch).unwrap();
    assert_eq!(shell(&project, "git apply patch; wc -l < long").trim(), "2000");
    server.call("sessions_prompt", say("sh seq 3000 > long")).await;
    assert_refused(&server.call("sessions_diff", query).await, "invalid_arguments", &["start again"]);
}

#[tokio::test]
async fn a_job_that_cannot_be_isolated_or_checked_as_meant_does_not_run() {
    let (home, mut server, project) = rig().await;
    let shared = |more: Value| {
        let mut job = job(&project, more);
        job.as_object_mut().unwrap().remove("workspace");
        job
    };
    for (tool, arguments, reason, words) in [
        ("tasks_delegate", shared(json!({"workSpace": "isolated"})), "invalid_arguments", "\"workspace\""),
        ("tasks_delegate", shared(json!({"isolated": true})), "invalid_arguments", "\"workspace\""),
        ("sessions_create", shared(json!({"work_space": "isolated"})), "invalid_arguments", "\"workspace\""),
        ("sessions_create", shared(json!({"check": "test"})), "invalid_arguments", "check to a prompt"),
        ("tasks_delegate", shared(json!({"checks": "test"})), "invalid_arguments", "\"check\""),
        ("tasks_delegate", job(&project, json!({"workspace": "isolate"})), "invalid_arguments", "isolated"),
        ("tasks_delegate", shared(json!({"check": "sh test.sh"})), "invalid_arguments", "test, messy, slow"),
        ("tasks_delegate", shared(json!({"check": []})), "invalid_arguments", "empty"),
        ("tasks_delegate", shared(json!({"attempts": 2})), "invalid_arguments", "needs a check"),
        ("tasks_delegate", shared(json!({"agentId": "denied", "check": ["true"]})), "not_allowed", "denied"),
        ("tasks_delegate", shared(json!({"agentId": "echo", "check": ["true"]})), "not_allowed", "runs no commands"),
        ("tasks_delegate", job(&project, json!({"agentId": "old"})), "no_workspace", "cannot name a folder"),
        ("tasks_delegate", job(home.path(), json!({})), "not_a_repository", "git"),
    ] {
        assert_refused(&server.call(tool, arguments).await, reason, &[words]);
    }
    assert_eq!(shell(&project, "cat answer"), "41\n");

    let turn = server.call("tasks_delegate", shared(json!({"colour": "blue"}))).await;
    assert_has(turn["warnings"].to_string(), &["colour"]);
    for tool in ["sessions_diff", "sessions_apply", "sessions_discard"] {
        assert_refused(&server.call(tool, about(&turn)).await, "no_workspace", &["workspace"]);
    }
}

#[tokio::test]
async fn a_callers_command_is_put_to_the_person_before_the_turn() {
    let (_home, mut server, project) = rig().await;
    let check = json!({"agentId": "asking", "check": r#"["sh", "-c", "sh test.sh"]"#});
    let asked = server.call("tasks_delegate", job(&project, check)).await;
    let permission = &asked["permission"];
    assert_eq!((&permission["kind"], &permission["command"]), (&json!("execute"), &json!("sh -c 'sh test.sh'")));
    let permit = json!({"sessionId": asked["sessionId"], "permissionId": permission["permissionId"], "allow": true});
    assert_eq!(server.call("sessions_permit", permit).await["receipt"]["check"]["passed"], true);
}

#[tokio::test]
async fn a_check_that_fails_is_late_or_is_missing_is_no_success() {
    let (_home, mut server, project) = rig().await;
    for (check, attempts, code, output) in [
        (json!("test"), 2, json!(3), "wrong: 43"),
        (json!("slow"), 2, Value::Null, "begun\n\n[it was stopped after 100 ms]"),
        (json!(["no-such-program"]), 1, Value::Null, "is not on PATH"),
    ] {
        let turn = server
            .call("tasks_delegate", job(&project, json!({"agentId": "wrong", "check": check, "attempts": 2})))
            .await;
        let check = &turn["receipt"]["check"];
        assert_eq!(
            (&turn["success"], &check["attempts"], &check["exitCode"]),
            (&json!(false), &json!(attempts), &code)
        );
        assert_has(check["output"].as_str().unwrap(), &[output]);
        assert_eq!(turn["receipt"]["filesChanged"][0]["path"], "answer", "{turn}");
    }
}

#[tokio::test]
async fn a_cancel_or_a_kill_ends_a_check_with_all_that_it_started() {
    for kill in [false, true].into_iter().filter(|kill| !kill || cfg!(target_os = "linux")) {
        let (home, mut server, project) = rig().await;
        let file = home.path().join("pid");
        let check = json!(["sh", "-c", "sleep 600 & echo $! > $0; wait", file]);
        let turn = server.call("tasks_delegate", job(&project, json!({"check": check, "waitMs": 0}))).await;
        let pid = || std::fs::read_to_string(&file).ok().and_then(|pid| pid.trim().parse().ok());
        until(async || pid().is_some()).await;
        assert_refused(&server.call("sessions_apply", about(&turn)).await, "session_busy", &["still working"]);
        if kill {
            drop(server);
        } else {
            server.call("sessions_cancel", about(&turn)).await;
            assert_eq!(server.call("sessions_status", about(&turn)).await["receipt"]["check"]["passed"], false);
        }
        until(async || !is_alive(pid().unwrap())).await;
    }
}

#[tokio::test]
async fn of_several_the_smallest_change_that_passes_is_best() {
    let (_home, mut server, project) = rig().await;
    let fan_out = |agents: &[&str], workspace: &str| {
        let targets: Vec<Value> = agents.iter().map(|agent| json!({"agentId": agent})).collect();
        json!({"prompt": JOB, "cwd": project, "targets": targets, "workspace": workspace, "check": "test"})
    };
    let none = server.call("tasks_fanout", fan_out(&["wrong", "careful"], "isolated")).await;
    assert_eq!((&none["success"], none.get("best")), (&json!(false), None), "{none}");

    let turn = server.call("tasks_fanout", fan_out(&["wrong", "wordy", "right"], "isolated")).await;
    assert_eq!((&turn["success"], &turn["best"]), (&json!(true), &json!(2)), "{turn}");
    assert_has(turn["next"].as_str().unwrap(), &[turn["sessionIds"][2].as_str().unwrap()]);
    assert_eq!(shell(&project, "git status --porcelain"), "");
    assert_refused(&server.call("sessions_apply", about(&turn)).await, "no_workspace", &["results"]);
    server.call("sessions_apply", json!({"sessionId": turn["sessionIds"][2]})).await;
    assert_eq!(shell(&project, "git status --porcelain; sh test.sh"), " M answer\n");

    let shared = server.call("tasks_fanout", fan_out(&["right", "wordy"], "shared")).await;
    assert_has(shared["warnings"].to_string(), &["workspace"]);
}

#[tokio::test]
async fn what_a_check_leaves_behind_does_not_make_an_idle_agent_the_best() {
    let (_home, mut server, project) = rig().await;
    let targets = json!([{"agentId": "careful"}, {"agentId": "wordy"}]);
    let job = json!({"prompt": JOB, "cwd": project, "targets": targets, "workspace": "isolated", "check": "messy"});
    assert_eq!(server.call("tasks_fanout", job).await["best"], 1);
}

#[tokio::test]
async fn a_filtered_file_is_copied_as_the_user_sees_it_and_a_reverted_change_is_applied_again() {
    let (_home, mut server, project) = rig().await;
    shell(
        &project,
        "for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done; echo 's filter=rot' > .gitattributes
         echo hello > s; touch -t 202001010000 s; git add -A",
    );
    let turn = server.call("tasks_delegate", job(&project, json!({"prompt": "sh cat s; echo more >> s"}))).await;
    assert_eq!(turn["text"], "hello\n");
    for _ in 0..2 {
        server.call("sessions_apply", about(&turn)).await;
        assert_eq!(shell(&project, "cat s; git checkout -q s"), "hello\nmore\n");
    }
}

#[tokio::test]
async fn a_commit_that_the_agent_walked_away_from_keeps_its_copy() {
    let (_home, mut server, project) = rig().await;
    let prompt = "sh git checkout -q --detach; touch g; git add g; git -c user.name=t -c user.email=t@example.com \
                  commit -qm g; git checkout -q -";
    let turn = server.call("tasks_delegate", job(&project, json!({"prompt": prompt}))).await;
    assert_has(turn["warnings"].to_string(), &["is kept"]);
    assert!(Path::new(turn["workspace"]["path"].as_str().unwrap()).exists());
}

#[tokio::test]
async fn a_recipes_step_can_be_isolated() {
    let (home, _, project) = rig().await;
    let mut server = Server::ready(home.command(&["serve", "--tools", "core,specialists"])).await;
    let step =
        json!({"id": "fix", "agentId": "right", "workspace": "isolated", "config": {"cwd": project, "prompt": JOB}});
    let run = server.call("workflow_run", json!({"recipe": {"steps": [step]}})).await;
    assert_eq!(shell(&project, "cat answer"), "41\n");
    assert_eq!(server.call("sessions_diff", about(&run["result"])).await["files"][0]["path"], "answer", "{run}");
}
