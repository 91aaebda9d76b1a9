//! Turns that outlive the server or the command that took them.

use super::*;

/// A job that goes on until the file `go` is there.
fn job(more: Value) -> Value {
    let prompt = play(json!(["begun, ", {"await": "go"}, "done"]));
    with(json!({"agentId": "w", "prompt": prompt, "background": true, "waitMs": 0}), more)
}

fn go(home: &Home) {
    std::fs::write(home.path().join("go"), "").unwrap();
}

async fn runners(server: &mut Server) -> Vec<u32> {
    let health = server.call("bridge_health", json!({})).await;
    health["runners"].as_array().into_iter().flatten().map(|runner| runner["pid"].as_u64().unwrap() as u32).collect()
}

/// The parent, the process group and the session of `pid`.
#[cfg(target_os = "linux")]
fn kin(pid: u32) -> Vec<u32> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').skip(1).take(3).map(|id| id.parse().unwrap()).collect()
}

#[tokio::test]
async fn a_turn_outlives_any_end_of_its_server_and_then_the_runner_goes_too() {
    let endings = ENDINGS.iter().map(async |end| {
        let home = home(&[], json!({}));
        let mut server = home.serve().await;
        let turn = server.call("tasks_delegate", job(json!({}))).await;
        let second = server.call("tasks_delegate", job(json!({}))).await;
        let starter = server.child.id().unwrap();
        let [runner] = runners(&mut server).await[..] else { panic!("{turn}") };
        #[cfg(target_os = "linux")]
        {
            let (its, starters) = (kin(runner), kin(starter));
            assert!(its[0] != starter && its[1] != starters[1] && its[2] != starters[2], "{its:?} {starters:?}");
        }
        end(starter);
        server.finish().await;

        go(&home);
        let mut server = home.serve().await;
        let ids = json!([turn["sessionId"], second["sessionId"]]);
        let waited = server.call("sessions_wait", json!({"sessionIds": ids, "until": "all"})).await;
        assert!(waited["sessions"].as_array().unwrap().iter().all(|one| one["success"] == true), "{waited}");
        assert_eq!(settled(&mut server, &turn).await["text"], "begun, done");
        until(async || !is_alive(runner)).await;
        assert_has(std::fs::read_to_string(home.path().join("state/runner.log")).unwrap(), &["no more to do"]);
    });
    futures::future::join_all(endings).await;
}

#[cfg(windows)]
#[tokio::test]
async fn the_runner_leaves_its_clients_job_if_it_may_and_else_says_so() {
    for (may_leave, stop_reason) in [(true, "end_turn"), (false, "interrupted")] {
        let home = home(&[], json!({}));
        let mut server = home.serve().await;
        let client = crate::support::process::Job::around(server.child.id().unwrap(), may_leave);
        let turn = server.call("tasks_delegate", job(json!({}))).await;
        until(async || !heard(home.path(), "session/prompt").is_empty()).await;
        drop(client);
        server.finish().await;
        may_leave.then(|| go(&home));
        assert_eq!(settled(&mut home.serve().await, &turn).await["stopReason"], stop_reason);
        let log = std::fs::read_to_string(home.path().join("state/runner.log")).unwrap();
        assert_eq!(log.contains("may end with its client"), !may_leave, "{log}");
    }
}

#[tokio::test]
async fn a_killed_runner_takes_its_worker_along_and_its_turn_is_interrupted() {
    let home = home(&[], json!({"background": true}));
    let mut server = home.serve().await;
    let stuck = server.call("tasks_delegate", json!({"agentId": "w", "prompt": "wait", "waitMs": 0})).await;
    let worker = delegate(&mut server, "pid").await.parse().unwrap();
    let runner = runners(&mut server).await[0];
    assert_has(printed(&home, &["doctor"]).await, &[&format!("runner {runner}: "), "runner.log"]);
    kill(runner);
    until(async || !is_alive(worker)).await;
    assert_eq!(settled(&mut server, &stuck).await["stopReason"], "interrupted");
    assert_eq!(delegate(&mut server, "a new runner").await, "a new runner");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_runner_has_the_binary_and_the_config_that_its_starter_began_with() {
    let home = home(&[], json!({"env": {"ROLE": "as it was"}}));
    let binary = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = binary.path().join("callboard");
    std::fs::hard_link(crate::support::binary(), &binary).unwrap();
    let mut server = Server::ready(home.program(&binary, &["serve"])).await;

    std::fs::remove_file(&binary).unwrap();
    std::fs::write(&binary, "not even a program").unwrap();
    std::fs::write(home.path().join("callboard.json"), "not even JSON").unwrap();
    let turn = server.call("tasks_delegate", job(json!({"prompt": "env ROLE", "waitMs": 25_000}))).await;
    assert_eq!(turn["text"], "as it was", "{turn}");
}

#[tokio::test]
async fn a_request_waits_for_a_person_at_another_process_who_can_also_cancel() {
    let worker = scripted(&[], json!({"permissions": "ask"}));
    let home = Home::new(json!({"workers": {"w": worker}, "limits": {"permissionTimeoutMs": 1}}));
    let id = printed(&home, &["run", "--background", "ask", "edit"]).await;
    assert_has(printed(&home, &["sessions", "wait", &id]).await, &["needs you"]);
    assert_has(printed(&home, &["sessions", "list", "--waiting"]).await, &[&id]);
    printed(&home, &["sessions", "permit", &id, "--allow"]).await;
    assert_eq!(printed(&home, &["sessions", "watch", &id]).await, "<allow_once>");

    printed(&home, &["resume", &id, "--background", "wait"]).await;
    let impatient = home.command(&["sessions", "wait", &id, "--wait-ms", "1"]).output().await.unwrap();
    assert_eq!(impatient.status.code(), Some(1));
    printed(&home, &["sessions", "cancel", &id]).await;
    assert_has(printed(&home, &["sessions", "wait", "last"]).await, &["cancelled"]);
}

#[tokio::test]
async fn a_call_that_is_cancelled_leaves_its_background_turn_running() {
    let home = home(&[], json!({}));
    let mut server = home.serve().await;
    let call = server.start("tasks_delegate", job(json!({"waitMs": 25_000}))).await;
    until(async || !heard(home.path(), "session/prompt").is_empty()).await;
    server.notify("notifications/cancelled", json!({"requestId": call})).await;
    let listed = server.call("sessions_list", json!({})).await;
    go(&home);
    assert_eq!(settled(&mut server, &listed["sessions"][0]).await["text"], "begun, done");
}

#[tokio::test]
async fn a_fan_out_goes_on_and_so_does_a_run_whose_runner_died_at_its_gate() {
    let step = |id: &str, gate: bool| json!({"id": id, "agentId": "w", "inputs": {"prompt": id}, "gate": gate});
    let recipe = json!({"steps": [step("first", true), step("second", false)]});
    let home = Home::new(json!({"workers": {"w": scripted(&[], json!({}))}, "workflows": {"gated": recipe}}));
    let contest = printed(&home, &["run", "--background", "-a", "w", "-a", "echo", "places"]).await;
    assert_has(printed(&home, &["sessions", "watch", &contest]).await, &["## 1. w", "## 2. echo"]);

    for dies in [false, true] {
        let run = printed(&home, &["workflow", "run", "gated", "--background"]).await;
        assert_has(printed(&home, &["sessions", "wait", &run]).await, &["needs you"]);
        let mut server = home.serve().await;
        let runners = if dies { runners(&mut server).await } else { Vec::new() };
        server.finish().await;
        for runner in runners {
            // An earlier one may be leaving by itself.
            kill(runner);
            until(async || !is_alive(runner)).await;
        }
        printed(&home, &["sessions", "permit", &run, "--allow"]).await;
        assert_has(printed(&home, &["sessions", "wait", &run]).await, &["done"]);
    }
}

#[tokio::test]
async fn a_server_with_a_store_in_memory_refuses_it_and_a_host_runs_it_itself() {
    let home = Home::new(json!({"store": "memory"}));
    let refused = home.serve().await.call("tasks_delegate", job(json!({"agentId": "echo"}))).await;
    assert_has(refused["error"].as_str().unwrap(), &["memory", "sqlite"]);
    assert_eq!(Rig::new(&[]).await.task(Prompt::new("here").in_background()).await.text, "here");
}

#[cfg(unix)]
#[tokio::test]
async fn a_foreground_turn_that_a_signal_cuts_off_has_its_receipt_and_the_remedies() {
    let home = home(&["--stay"], json!({}));
    let mut server = home.serve().await;
    // It ignores the cancel.
    let prompt = play(json!([call("edit it", "edit", json!({"status": "completed"})), "waiting", {"await": "never"}]));
    let turn = server.call("tasks_delegate", json!({"prompt": prompt, "waitMs": 0})).await;
    until(async || server.call("sessions_status", json!({"sessionId": turn["sessionId"]})).await["text"] == "waiting")
        .await;
    signal(server.child.id().unwrap(), Signal::INT);
    server.finish().await;
    let turn = settled(&mut home.serve().await, &turn).await;
    assert_eq!(turn["receipt"]["toolCalls"][0]["title"], "edit it", "{turn}");
    assert_has(&turn["failure"]["error"], &["fromSessionId", "background"]);
}
