//! The main job with no shell, so that it runs on every system.

use std::fs;

use serde_json::json;

use crate::support::{Home, example, repository::project};

#[tokio::test]
async fn a_change_is_made_in_a_copy_checked_read_and_applied() {
    let check = json!({"command": "git", "args": ["grep", "-q", "--untracked", "42", "--", "src"]});
    let home =
        Home::new(json!({"workers": {"w": {"command": example("scripted-worker")}}, "checks": {"has42": check}}));
    let (project, mut server) = (project(home.path()), home.serve().await);
    fs::write(project.join("notes"), "the user's own").unwrap();
    let mut turns = Vec::new();
    for (text, background) in [(41, false), (42, true)] {
        let prompt = format!("write src/né.txt {text}");
        let job = json!({"prompt": prompt, "cwd": project, "workspace": "isolated", "check": "has42", "background": background});
        turns.push(server.call("tasks_delegate", job).await);
    }
    assert_eq!([&turns[0]["success"], &turns[1]["success"]], [false, true], "{turns:?}");
    let [failed, passed] = [0, 1].map(|at| json!({"sessionId": turns[at]["sessionId"]}));
    assert!(server.call("sessions_diff", passed.clone()).await.to_string().contains("+42"));
    assert!(!project.join("src").exists());

    let applied = server.call("sessions_apply", passed).await;
    assert_eq!(applied["applied"], true, "{applied}");
    assert!(server.call("sessions_apply", failed.clone()).await.to_string().contains("src/né.txt"));
    assert_eq!(fs::read_to_string(project.join("src/né.txt")).unwrap().trim(), "42");
    assert_eq!(fs::read_to_string(project.join("notes")).unwrap(), "the user's own");

    let copy = std::path::Path::new(turns[0]["workspace"]["path"].as_str().unwrap());
    assert!(copy.exists());
    let discarded = server.call("sessions_discard", failed).await;
    assert!(discarded["discarded"] == true && !copy.exists(), "{discarded}");
}
