//! No descendant outlives its worker or the binary.

use super::*;

#[cfg(unix)]
fn parent(pid: u32) -> u32 {
    #[cfg(target_os = "linux")]
    let text =
        std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().split("PPid:").nth(1).unwrap().to_owned();
    #[cfg(not(target_os = "linux"))]
    let text = crate::support::repository::shell("/".as_ref(), &format!("ps -o ppid= -p {pid}"));
    text.split_whitespace().next().unwrap().parse().unwrap()
}

/// The variables for each way of finding descendants that this system has. The second is that of macOS.
const WAYS: &[&[(&str, &str)]] = &[
    &[],
    #[cfg(target_os = "linux")]
    &[("CALLBOARD_NO_ADOPTION", "1")],
];

/// The server, and the pids of its worker, the worker's descendants and the worker's reaper.
async fn family(home: &Home, way: &[(&str, &str)]) -> (Server, Vec<u32>) {
    let mut command = home.command(&["serve"]);
    command.envs(way.iter().copied());
    let mut server = Server::ready(command).await;
    let worker = delegate(&mut server, "pid").await.parse().unwrap();
    delegate(&mut server, "breed").await;
    let bred = || std::fs::read_to_string(home.path().join("pids")).unwrap_or_default();
    until(async || bred().lines().count() == 3).await;
    let pids = Vec::from_iter([worker].into_iter().chain(bred().lines().map(|pid| pid.parse().unwrap())));
    #[cfg(unix)]
    let pids = [pids, vec![parent(worker)]].concat();
    (server, pids)
}

async fn all_gone(pids: &[u32]) {
    until(async || !pids.iter().any(|pid| is_alive(*pid))).await;
}

#[tokio::test]
async fn nothing_is_left_however_the_binary_ends() {
    let cases = WAYS.iter().flat_map(|way| ENDINGS.iter().map(move |end| (way, end)));
    let endings = cases.map(async |(way, end)| {
        let home = home(&["--stay"], json!({}));
        let (server, pids) = family(&home, way).await;
        assert!(pids.iter().all(|pid| is_alive(*pid)));
        end(server.child.id().unwrap());
        server.finish().await;
        all_gone(&pids).await;
    });
    futures::future::join_all(endings).await;
}

#[tokio::test]
async fn nothing_is_left_of_a_killed_worker_before_the_next_starts_and_a_stranger_is_spared() {
    for way in WAYS {
        let home = home(&[], json!({}));
        let (mut server, pids) = family(&home, way).await;
        let mut stranger = tokio::process::Command::new(example("scripted-worker"));
        let mut stranger = stranger.arg("--idle").current_dir(home.path()).kill_on_drop(true).spawn().unwrap();
        kill(pids[0]);
        all_gone(&pids[..1]).await;
        assert_eq!(delegate(&mut server, "hello").await, "hello");
        assert!(!pids.iter().any(|pid| is_alive(*pid)));
        assert!(stranger.try_wait().unwrap().is_none());
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_worker_whose_reaper_is_killed_is_ended_and_restarted() {
    let home = home(&["--stay"], json!({}));
    let mut server = home.serve().await;
    let worker = delegate(&mut server, "pid").await.parse().unwrap();
    kill(parent(worker));
    all_gone(&[worker]).await;
    assert_ne!(delegate(&mut server, "pid").await, worker.to_string());
}

#[cfg(unix)]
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

#[cfg(unix)]
#[tokio::test]
async fn the_real_agent_dies_with_its_killed_launcher() {
    let launcher =
        json!({"command": "sh", "args": ["-c", "trap '' TERM; \"$0\" --resume; :", example("scripted-worker")]});
    let home = home(&[], launcher);
    let mut server = home.serve().await;
    let agent = delegate(&mut server, "pid").await.parse().unwrap();
    let turn = server.start("tasks_delegate", json!({"agentId": "w", "prompt": "linger"})).await;
    until(async || home.path().join("waiting").exists()).await;
    kill(parent(agent));
    assert_has(&server.result(turn).await["error"], &["SIGKILL"]);
    all_gone(&[agent]).await;
}
