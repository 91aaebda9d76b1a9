//! Files that must be refused, and disks that fail.

use std::{fs, process::Stdio};

use serde_json::json;

use super::database;
use crate::support::{Home, Model, until};

#[tokio::test]
async fn a_newer_damaged_or_foreign_file_is_refused_and_left_untouched() {
    let home = Home::new(json!({}));
    let mut server = home.serve().await;
    server.call("tasks_delegate", json!({"agentId": "echo", "prompt": "hi"})).await;
    server.finish().await;
    let sound = fs::read(database(&home)).unwrap();
    let with = |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    for (bytes, cause) in [
        (with(60, &99u32.to_be_bytes()), "newer"),
        (with(68, b"else"), "another program"),
        (b"these are my notes".repeat(100), "damaged"),
        (sound[..sound.len() / 2].to_vec(), "damaged"),
        (with(4096, &[0x55; 4096]), "damaged"),
    ] {
        fs::write(database(&home), &bytes).unwrap();
        let output = home.command(&["serve"]).stdin(Stdio::null()).output().await.unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && stderr.contains(cause) && stderr.contains("callboard.db"),
            "{cause}: {stderr}"
        );
        assert!(fs::read(database(&home)).unwrap() == bytes, "{cause}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_state_is_readable_by_its_user_alone() {
    use std::os::unix::fs::PermissionsExt;
    let home = Home::new(json!({}));
    let mut server = home.serve().await;
    server.session("echo").await;
    let state = home.path().join("state");
    for path in fs::read_dir(&state).unwrap().map(|entry| entry.unwrap().path()).chain([state]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_fails_calls_and_health_until_it_can() {
    let home = Home::new(json!({}));
    // Permission bits would not stop root, and a file in the folder's place stops everyone.
    fs::write(home.path().join("state"), "").unwrap();
    let mut server = home.serve_quietly().await;
    let task = json!({"agentId": "echo", "prompt": "hi"});
    let failed = server.call("tasks_delegate", task.clone()).await;
    assert!(
        failed["data"]["reason"] == "store_failed" && failed["error"].as_str().unwrap().contains("CALLBOARD_STATE_DIR")
    );
    let health = server.call("bridge_health", json!({})).await;
    assert!(health["healthy"] == false && health["problem"] == failed["error"], "{health}");

    fs::remove_file(home.path().join("state")).unwrap();
    assert_eq!(server.call("tasks_delegate", task).await["text"], "hi");
    assert_eq!(server.call("bridge_health", json!({})).await["healthy"], true);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn past_a_limit_on_file_size_the_answer_is_marked_and_saved_when_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let model = Model::start().await;
    let home = Home::new(model.config(json!({})));
    let mut server = home.serve_quietly().await;
    let pid = Pid::from_raw(server.child.id().unwrap() as i32);
    let limit = |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

    limit(Some(500_000));
    let failed = server.call("tasks_delegate", json!({"prompt": "big 100000"})).await;
    assert_eq!(failed["unsaved"], true);
    assert_eq!(server.call("bridge_health", json!({})).await["healthy"], false);

    limit(None);
    let query = json!({"sessionId": failed["sessionId"]});
    until(async || server.call("sessions_status", query.clone()).await["unsaved"].is_null()).await;
    assert_eq!(server.call("sessions_status", query).await["success"], true);
    assert_eq!(server.call("bridge_health", json!({})).await["healthy"], true);
    assert_eq!(model.heard().len(), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_turns_writes_do_not_grow_with_the_history() {
    let home = Home::new(json!({}));
    let mut server = home.serve().await;
    let id = server.session("echo").await;
    let io = format!("/proc/{}/io", server.child.id().unwrap());
    let written = || {
        fs::read_to_string(&io)
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix("wchar: ")?.parse::<u64>().ok())
            .unwrap()
    };
    let mut costs = Vec::new();
    for _ in 0..200 {
        let before = written();
        server.call("sessions_prompt", json!({"sessionId": id, "prompt": "x".repeat(2000)})).await;
        costs.push(written() - before);
    }
    let median = |costs: &mut [u64]| *costs.select_nth_unstable(costs.len() / 2).1;
    assert!(median(&mut costs[180..]) < median(&mut costs[..20]) * 3 / 2, "{costs:?}");
}
