use callboard::{AgentStatus, ErrorKind, agent_fn, workers::Worker};

use super::*;

#[tokio::test]
async fn a_lazy_worker_starts_at_its_first_prompt_and_is_gone_after_shutdown() {
    let rig = Rig::new(&["--stay"]).await;
    let session = rig.session().await;
    assert_eq!((rig.health().await.state, rig.health().await.pid), (BackendState::Idle, None));
    let pid = rig.say(&session, "pid").await.text.parse().unwrap();
    assert_eq!((rig.health().await.state, rig.health().await.pid), (BackendState::Ready, Some(pid)));
    soon(rig.runtime.shutdown(Duration::ZERO)).await;
    assert!(!is_alive(pid));
}

#[tokio::test]
async fn an_eager_worker_starts_unasked_and_comes_back_unasked() {
    let rig = Rig::with(&[], json!({"start": "eager"}), json!({})).await;
    rig.reaches(BackendState::Ready).await;
    rig.kill().await;
    until(async || matches!(rig.health().await, BackendStatus { state: BackendState::Ready, restarts: 1, .. })).await;
    assert_has(rig.health().await.last_error.unwrap(), &[if cfg!(unix) { "SIGKILL" } else { "exit code: 1" }]);
}

#[tokio::test]
async fn a_crash_fails_its_turn_with_the_status_and_stderr_and_the_next_prompt_waits_for_the_restart() {
    let rig = Rig::with(&["--resume"], json!({"env": {"SERVICE_KEY": "sk-very-secret"}}), json!({})).await;
    let session = rig.session().await;
    let turn = soon(rig.runtime.submit(&session, "crash").await.unwrap().wait(None)).await.unwrap();
    let error = turn.failure.clone().unwrap();
    assert_eq!((error.kind(), error.reason(), error.is_retryable()), (ErrorKind::Transport, "worker_crashed", true));
    assert_has(error, &[EXITED_WITH_3, "not run again", "fatal: out of cheese, key [secret]"]);
    assert_eq!((turn.text.as_str(), turn.receipt.is_some()), ("so far", true));

    assert_eq!(rig.say(&session, "recall").await.text, "crash");
    assert_eq!((rig.health().await.restarts, rig.heard("session/prompt").len()), (1, 2));
}

#[tokio::test]
async fn a_crash_loop_ends_in_unavailable_and_is_tried_again() {
    let restart = json!({"restart": {"minBackoffMs": 1, "maxRestarts": 2, "retryAfterMs": 1500}});
    let rig = Rig::with(&[], restart, json!({})).await;
    std::fs::write(rig.folder.path().join("broken"), "").unwrap();
    let error = rig.failure("hello").await;
    assert_eq!(error.reason(), "unavailable");
    assert_has(&error, &[EXITED_WITH_3, "out of cheese"]);
    assert_eq!(rig.runtime.agents(None, false).await.unwrap()[0].status, AgentStatus::Unavailable);
    assert_eq!(rig.failure("hello").await.message(), error.message());

    std::fs::remove_file(rig.folder.path().join("broken")).unwrap();
    rig.reaches(BackendState::Ready).await;
    assert_eq!(rig.task("hello").await.text, "hello");
}

#[tokio::test]
async fn a_missing_program_is_a_config_error_that_says_where_we_looked() {
    let rig = Rig::with(&[], json!({"command": "no-such-agent", "env": {"PATH": "/here:/there"}}), json!({})).await;
    let error = rig.failure("hello").await;
    assert_eq!((error.kind(), rig.health().await.state), (ErrorKind::Config, BackendState::Unavailable));
    assert_has(error, &[r#""no-such-agent" is not on PATH (looked in /here:/there)"#, "workers.w"]);
}

#[tokio::test]
async fn a_silent_start_times_out_with_the_stage_and_what_was_printed() {
    let table = [
        ("--wait-for-login", ["did not answer initialize", "Open the browser to log in:"]),
        ("--hang-at-new", ["did not open a session", "startTimeoutMs"]),
    ];
    let checks = table.map(async |(flag, parts)| {
        let error = Rig::with(&[flag], json!({"startTimeoutMs": 2000}), json!({})).await.failure("hello").await;
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_has(error, &parts);
    });
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn an_idle_worker_stops_and_its_session_goes_on_later() {
    let rig = Rig::with(&["--resume"], json!({"idleTimeoutMs": 100}), json!({})).await;
    let session = rig.session().await;
    let pid = rig.say(&session, "pid").await.text.parse().unwrap();
    rig.reaches(BackendState::Idle).await;
    until(async || !is_alive(pid)).await;
    assert_eq!((rig.say(&session, "recall").await.text, rig.health().await.restarts), ("pid".into(), 0));
}

#[tokio::test]
async fn sessions_spread_over_instances_and_stay_there() {
    let rig = Rig::with(&[], json!({"instances": 2}), json!({})).await;
    let (one, two) = (rig.session().await, rig.session().await);
    let (first, second) = (rig.say(&one, "pid").await.text, rig.say(&two, "pid").await.text);
    assert_ne!(first, second);
    let running = rig.begin(&two, "wait").await;
    assert_eq!(rig.say(&one, "pid").await.text, first);

    assert!(soon(rig.runtime.prompt(&one, "crash")).await.is_err());
    assert!(running.cancel().await.unwrap());
    assert_eq!(rig.say(&two, "pid").await.text, second);
    assert_eq!(rig.runtime.health().await.unwrap().workers[1].instance, Some(1));
}

#[tokio::test]
async fn a_host_adds_checks_restarts_and_removes_a_worker() {
    let (folder, runtime) = (tempfile::tempdir().unwrap(), Runtime::builder().start().await.unwrap());
    let worker = Worker::new("w", example("scripted-worker").to_str().unwrap()).args(["--resume"]);
    runtime.add_worker(worker.configure(|config| config.cwd = Some(folder.path().into()))).unwrap();
    let rig = Rig { runtime, folder };
    soon(rig.runtime.check_worker("w")).await.unwrap();
    let session = rig.session().await;
    let turn = rig.begin(&session, "wait").await;
    rig.runtime.restart_worker("w").await.unwrap();
    assert_has(soon(turn.finished()).await.unwrap_err(), &["restarted on request"]);

    let pid = rig.say(&session, "pid").await.text.parse().unwrap();
    assert!(soon(rig.runtime.remove_agent("w")).await && !is_alive(pid));
    assert_eq!(rig.runtime.restart_worker("w").await.unwrap_err().reason(), "agent_not_found");
}

#[tokio::test]
async fn an_in_process_agent_wins_over_a_worker_with_its_id() {
    let builder = Runtime::builder().worker(Worker::new("a", "no-such-agent"));
    let runtime = builder.agent(agent_fn("a", async |_| Ok("in process"))).start().await.unwrap();
    assert_eq!(runtime.delegate("a", "who?").await.unwrap().text, "in process");
}

#[tokio::test]
async fn a_wrong_worker_entry_is_refused_with_its_place() {
    let table = [
        (json!({}), "workers.w needs a command"),
        (json!({"command": "a", "instances": 0}), "workers.w.instances must be from 1"),
        (json!({"command": "a", "workerTcpHost": "localhost"}), "workers.w.workerTcpHost needs workerTcpPort"),
        (json!({"command": "a", "workerTcpPort": 1, "instances": 2}), "share one port"),
        (json!({"command": "a", "mcpServers": ["fs"]}), r#"workers.w.mcpServers: there is no "fs""#),
        (json!({"command": "a", "permissions": "yes"}), "workers.w.permissions"),
        (json!({"comand": "a"}), "command"),
    ];
    for (worker, expected) in table {
        let config = json!({"store": "memory", "workers": {"w": worker}}).to_string();
        let error = async { config.parse::<Config>()?.builder().await?.start().await }.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_has(error, &[expected]);
    }
}
