use super::*;

#[tokio::test]
async fn after_a_kill_the_session_is_restored_and_no_replay_leaks() {
    let table: [(&[&str], &str); 3] = [
        (&["--load", "--resume"], "session/resume"),
        (&["--load"], "session/load"),
        (&["--load", "--late-replay"], "session/load"),
    ];
    for (flags, method) in table {
        let rig = Rig::new(flags).await;
        let session = rig.session().await;
        rig.say(&session, "first").await;
        rig.kill().await;
        let turn = rig.say(&session, "recall").await;
        assert_eq!((turn.text.as_str(), turn.warnings.len()), ("first", 0), "{flags:?}");
        assert_eq!((&turn.receipt.as_ref().unwrap()["context"], rig.heard(method).len()), (&json!("restored"), 1));
    }
}

#[tokio::test]
async fn a_session_that_cannot_be_restored_goes_on_from_our_transcript_with_a_warning() {
    let table: [(&[&str], &str); 4] = [
        (&[], "offers neither"),
        (&["--load", "--resume", "--forget"], "no record"),
        (&["--load", "--crash-at-load"], "kept crashing"),
        (&["--load", "--hang-at-load"], "hung"),
    ];
    let checks = table.map(async |(flags, cause)| {
        let rig = Rig::with(flags, json!({"startTimeoutMs": 3000}), json!({})).await;
        let session = rig.session().await;
        rig.say(&session, "the word is rhubarb").await;
        rig.kill().await;
        let turn = rig.say(&session, "which word?").await;
        assert_has(&turn.text, &["User: the word is rhubarb\nAssistant: the word is rhubarb\n", "\nwhich word?"]);
        assert_has(turn.warnings.join("\n"), &["lost its context", cause, "transcript"]);

        let next = rig.say(&session, "and now?").await;
        assert_eq!((next.text.as_str(), next.warnings.len()), ("and now?", 0));
    });
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn the_transcript_is_sent_until_a_turn_that_carried_it_is_answered() {
    let rig = Rig::new(&[]).await;
    let session = rig.session().await;
    rig.say(&session, "rhubarb").await;
    rig.kill().await;
    assert!(soon(rig.runtime.prompt(&session, "fail")).await.is_err());
    assert_has(&rig.say(&session, "again").await.text, &["User: rhubarb"]);
}

#[tokio::test]
async fn idle_sessions_are_unloaded_from_a_worker_that_can_restore_them() {
    let rig = Rig::new(&["--resume", "--close"]).await;
    let oldest = rig.session().await;
    rig.say(&oldest, "first").await;
    for _ in 0..16 {
        rig.task("another").await;
    }
    until(async || rig.heard("session/close").len() == 1).await;
    assert_eq!((rig.say(&oldest, "recall").await.text, rig.heard("session/resume").len()), ("first".into(), 1));
}

#[tokio::test]
async fn closing_a_session_frees_it_in_the_worker() {
    let rig = Rig::new(&["--close"]).await;
    soon(rig.runtime.delegate("w", "hello")).await.unwrap();
    until(async || rig.heard("session/close").len() == 1).await;
    assert_eq!(rig.heard("session/close")[0]["sessionId"], rig.heard("session/prompt")[0]["sessionId"]);
}

#[tokio::test]
async fn two_servers_take_turns_on_one_session_and_neither_worker_is_out_of_date() {
    let home = home(&["--resume", "--close"], json!({}));
    let mut servers = [home.serve().await, home.serve().await];
    let session = servers[0].session("w").await;
    let mut said = Vec::new();
    for round in 0..4 {
        let prompt = format!("recall {round}");
        let turn = servers[round % 2].call("sessions_prompt", json!({"sessionId": session, "prompt": prompt})).await;
        assert_eq!(turn["text"], said.join("|"), "{turn}");
        said.push(prompt);
    }
    assert_eq!(heard(home.path(), "session/new").len(), 1);
}

#[tokio::test]
async fn a_session_is_restored_after_callboard_is_killed_in_its_first_turn() {
    let home = home(&["--load"], json!({}));
    let mut first = home.serve().await;
    let session = first.session("w").await;
    first.start("sessions_prompt", json!({"sessionId": session, "prompt": "deaf"})).await;
    until(async || home.path().join("waiting").exists()).await;
    first.child.kill().await.unwrap();
    let turn = home.serve().await.call("sessions_prompt", json!({"sessionId": session, "prompt": "recall"})).await;
    assert_eq!((&turn["text"], &turn["warnings"]), (&json!("deaf"), &Value::Null), "{turn}");
}

#[tokio::test]
async fn a_prompt_that_a_dying_worker_never_read_goes_to_the_next_one() {
    // The second is more than a pipe holds.
    for prompt in ["recall".to_owned(), format!("{}\nrecall", "x".repeat(300_000))] {
        let rig = Rig::new(&["--resume"]).await;
        let session = rig.session().await;
        rig.say(&session, "fade").await;
        assert_eq!(rig.say(&session, prompt).await.text, "fade");
        assert_eq!((rig.health().await.restarts, rig.heard("session/prompt").len()), (1, 2));
    }
}
