use callboard::{Attachment, Usage};

use super::*;

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[tokio::test]
async fn a_stdiobus_worker_prompts_cancels_closes_and_goes_on_after_a_crash() {
    let rig = Rig::with(&["--stdiobus"], json!({"protocol": "stdiobus"}), json!({})).await;
    let session = rig.session().await;
    let turn = rig.say(&session, Prompt::new("hello").with_attachment(Attachment::text("notes"))).await;
    assert_eq!((turn.text.as_str(), turn.usage), ("hello\n\nnotes", Some(Usage::new(7, 3))));
    assert_eq!((rig.heard("initialize").len(), rig.heard("session/new")), (0, vec![json!({"agentId": "w"})]));

    let turn = rig.runtime.submit(&session, "wait").await.unwrap();
    until(async || rig.folder.path().join("waiting").exists()).await;
    turn.cancel().await.unwrap();
    assert_eq!((rig.say(&session, "recall").await.text, rig.health().await.restarts), ("notes|wait".into(), 0));

    rig.kill().await;
    assert_has(&rig.say(&session, "again").await.text, &["User: hello", "\nagain"]);
    rig.runtime.close(&session, None).await.unwrap();
    until(async || rig.heard("session/close").len() == 1).await;
}

#[tokio::test]
async fn a_worker_that_we_start_can_be_reached_over_tcp() {
    for (flag, protocol) in [("--resume", "acp"), ("--stdiobus", "stdiobus")] {
        let port = free_port();
        let worker = json!({"protocol": protocol, "workerTcpPort": port, "env": {"PORT": port.to_string()}});
        let rig = Rig::with(&[flag], worker, json!({})).await;
        assert_has(rig.failure("crash").await, &[EXITED_WITH_3, "out of cheese"]);
        assert_eq!(rig.task("hello").await.text, "hello");
    }
}

#[tokio::test]
async fn a_worker_that_somebody_else_runs_is_dialled_again_and_never_signalled() {
    let port = free_port();
    let restart = json!({"minBackoffMs": 1, "maxRestarts": 1, "retryAfterMs": 200});
    let worker = json!({"command": null, "workerTcpHost": "127.0.0.1", "workerTcpPort": port, "restart": restart});
    let rig = Rig::with(&[], worker, json!({})).await;
    assert_has(rig.failure("hello").await, &[&format!("could not be reached at 127.0.0.1:{port}")]);

    let mut command = tokio::process::Command::new(example("scripted-worker"));
    let mut theirs = command
        .arg("--stay")
        .env("PORT", port.to_string())
        .current_dir(&rig.folder)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    rig.reaches(BackendState::Ready).await;
    assert_eq!((rig.task("hello").await.text, rig.health().await.pid), ("hello".into(), None));
    soon(rig.runtime.shutdown(Duration::ZERO)).await;
    assert!(theirs.try_wait().unwrap().is_none());
}
