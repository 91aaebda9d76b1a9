//! A store that fails as a turn ends, a disk that is full, and a folder that is deleted.

use std::process::Stdio;

use serde_json::json;

use super::{assert_has, ended, health, limit_files, under_way};
use crate::support::{Home, Model, example, soon, until};

#[tokio::test]
async fn an_answer_that_cannot_be_saved_is_given_and_a_later_process_saves_it() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({})));
    let mut server = home.serve().await;
    let running = under_way(&mut server, json!({"prompt": "slow 2000"})).await;
    limit_files(&server, true);
    let turn = ended(&mut server, &running).await;
    assert_eq!(json!([turn["text"], turn["success"], turn["unsaved"]]), json!(["so far, done", true, true]), "{turn}");
    let health = health(&mut server).await;
    assert!(health["healthy"] == false && health["warnings"].to_string().contains("not saved"), "{health}");
    server.child.kill().await.unwrap();

    let turn = ended(&mut home.serve().await, &running).await;
    assert_eq!(json!([turn["text"], turn["success"], turn["unsaved"]]), json!(["so far, done", true, null]), "{turn}");
    assert_eq!(
        (model.heard().len(), home.path().join("state/callboard.db-unsaved").read_dir().unwrap().count()),
        (1, 0)
    );
}

#[tokio::test]
async fn a_command_prints_an_answer_that_cannot_be_saved() {
    let home = Home::new(json!({"workers": {"w": {"command": example("scripted-worker")}}}));
    let mut run = home.command(&["run", "sh", "touch begun; until test -e go; do sleep 0.05; done; echo done"]);
    let run = run.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until(async || home.path().join("begun").exists()).await;
    let _held = super::lock_store(&home);
    std::fs::write(home.path().join("go"), "").unwrap();
    let output = soon(run.wait_with_output()).await.unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"done\n"[..]), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("not saved yet"), "{output:?}");
}

#[tokio::test]
async fn a_state_folder_that_is_deleted_is_noticed() {
    let home = Home::new(json!({}));
    let mut server = home.serve().await;
    std::fs::remove_dir_all(home.path().join("state")).unwrap();
    assert_has(
        &server.call("tasks_delegate", json!({"agentId": "echo", "prompt": "hi"})).await["error"],
        &["was deleted"],
    );
    assert_has(&health(&mut server).await["problem"], &["was deleted"]);
}

#[tokio::test]
#[ignore = "needs the right to mount a file system in a namespace; .ci/run runs it"]
async fn a_session_can_be_removed_from_a_full_disk() {
    let home = Home::new(json!({}));
    let script = r#"
        mkdir state; mount -t tmpfs -o size=16m none state
        yes | head -c 900000 | "$0" run -a echo >/dev/null
        cat /dev/zero > state/filler || true
        if yes | head -c 900000 | "$0" run -a echo >/dev/null; then exit 3; fi
        cat /dev/zero >> state/filler || true
        "$0" sessions rm $("$0" sessions list | awk 'NR > 1 { print $1 }')
        "$0" run -a echo room again </dev/null"#;
    let args = ["--map-root-user", "--mount", "sh", "-ec", script, env!("CARGO_BIN_EXE_callboard")];
    let output = soon(home.program("unshare", &args).output()).await.unwrap();
    assert_eq!(output.stdout, b"room again\n", "{output:?}");
}
