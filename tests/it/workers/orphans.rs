//! No descendant outlives its worker or the binary.

use super::*;

/// Starts a child in the worker's group, and a daemon with a session of its own that ignores `SIGTERM` and has a
/// child too. Each adds its pid to a file.
const BREED: &str = r#"sh exec >/dev/null 2>&1; sleep 300 & echo $! >> pids; setsid sh -c 'trap "" TERM; sleep 300 & echo $! $$ >> pids; wait' &"#;

fn parent(pid: u32) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap()
}

/// The server, and the pids of its worker, the worker's reaper and the worker's descendants.
async fn family(home: &Home) -> (Server, Vec<u32>) {
    let mut server = home.serve().await;
    let worker = delegate(&mut server, "pid").await.parse().unwrap();
    delegate(&mut server, BREED).await;
    let bred = || std::fs::read_to_string(home.path().join("pids")).unwrap_or_default();
    until(async || bred().split_whitespace().count() == 3).await;
    let pids =
        [worker, parent(worker)].into_iter().chain(bred().split_whitespace().map(|pid| pid.parse().unwrap())).collect();
    (server, pids)
}

async fn all_gone(pids: &[u32]) {
    until(async || !pids.iter().any(|pid| is_alive(*pid))).await;
}

#[tokio::test]
async fn nothing_is_left_however_the_binary_ends() {
    let endings = [Some(Signal::KILL), Some(Signal::TERM), None].map(async |ending| {
        let home = home(&["--stay"], json!({}));
        let (server, pids) = family(&home).await;
        assert!(pids.iter().all(|pid| is_alive(*pid)));
        ending.into_iter().for_each(|ending| signal(server.child.id().unwrap(), ending));
        server.finish().await;
        all_gone(&pids).await;
    });
    futures::future::join_all(endings).await;
}

#[tokio::test]
async fn nothing_is_left_of_a_killed_worker_before_the_next_starts_and_a_stranger_is_spared() {
    let mut stranger = tokio::process::Command::new("sleep").arg("300").kill_on_drop(true).spawn().unwrap();
    let home = home(&[], json!({}));
    let (mut server, pids) = family(&home).await;
    signal(pids[0], Signal::KILL);
    all_gone(&pids[..1]).await;
    assert_eq!(delegate(&mut server, "hello").await, "hello");
    assert!(!pids.iter().any(|pid| is_alive(*pid)));
    assert!(stranger.try_wait().unwrap().is_none());
}

#[tokio::test]
async fn a_worker_whose_reaper_is_killed_is_ended_and_restarted() {
    let home = home(&["--stay"], json!({}));
    let mut server = home.serve().await;
    let worker = delegate(&mut server, "pid").await.parse().unwrap();
    signal(parent(worker), Signal::KILL);
    all_gone(&[worker]).await;
    assert_ne!(delegate(&mut server, "pid").await, worker.to_string());
}

#[tokio::test]
async fn without_a_reaper_the_process_group_is_ended() {
    let rig = Rig::new(&[]).await;
    let child = rig.task("sh sleep 300 >/dev/null 2>&1 & echo $!").await.text.trim().parse().unwrap();
    assert!(is_alive(child));
    rig.kill().await;
    all_gone(&[child]).await;
}

#[tokio::test]
async fn dropping_the_runtime_ends_its_workers() {
    let rig = Rig::new(&["--stay"]).await;
    let worker = rig.task("pid").await.text.parse().unwrap();
    drop(rig);
    all_gone(&[worker]).await;
}

#[tokio::test]
async fn the_real_agent_dies_with_its_killed_launcher() {
    let launcher =
        json!({"command": "sh", "args": ["-c", "trap '' TERM; \"$0\" --resume; :", example("scripted-worker")]});
    let home = home(&[], launcher);
    let mut server = home.serve().await;
    let agent = delegate(&mut server, "pid").await.parse().unwrap();
    let turn = server.start("tasks_delegate", json!({"agentId": "w", "prompt": "linger"})).await;
    until(async || home.path().join("waiting").exists()).await;
    signal(parent(agent), Signal::KILL);
    assert_has(&server.result(turn).await["error"], &["SIGKILL"]);
    all_gone(&[agent]).await;
}
