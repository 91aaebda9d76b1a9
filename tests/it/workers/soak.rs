//! Crashes a worker again and again under the real binary, and compares what the server holds before and after.

use super::*;

#[derive(Debug)]
struct Footprint {
    /// Anonymous memory, which leaves out the pages of the binary and of the database file.
    memory_kib: u64,
    descriptors: usize,
    processes: usize,
}

fn status_field(pid: u32, name: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn pids() -> impl Iterator<Item = u32> {
    std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

async fn footprint(server: &mut Server, home: &Home) -> Footprint {
    delegate(server, "a worker is up").await;
    let (pid, folder) = (server.child.id().unwrap(), dunce::canonicalize(home.path()).unwrap());
    // An orphan keeps its folder and a zombie its parent, so between them nothing is missed.
    let is_ours = |other: &u32| {
        std::fs::read_link(format!("/proc/{other}/cwd")).is_ok_and(|cwd| cwd == folder)
            || status_field(*other, "PPid:") == Some(pid.into())
    };
    Footprint {
        memory_kib: status_field(pid, "RssAnon:").unwrap(),
        descriptors: std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
        processes: pids().filter(is_ours).count(),
    }
}

/// Each round leaves a daemon behind, crashes the worker in mid-turn, and restores the session.
async fn crash(server: &mut Server, times: usize) {
    for _ in 0..times {
        let session = server.session("w").await;
        let mut prompt =
            async |text: &str| server.call("sessions_prompt", json!({"sessionId": session, "prompt": text})).await;
        prompt("sh setsid sleep 300 >/dev/null 2>&1 &").await;
        assert_eq!(prompt("crash").await["data"]["reason"], "worker_crashed");
        assert_has(&prompt("recall").await["text"], &["|crash"]);
        server.call("sessions_close", json!({"sessionId": session})).await;
    }
}

async fn soak(warm_up: usize, crashes: usize, allowed_growth_kib: u64) {
    let worker = scripted(&["--resume"], json!({"restart": {"minBackoffMs": 1}}));
    let home = Home::new(json!({"workers": {"w": worker}}));
    let mut command = home.command(&["serve"]);
    command.env("CALLBOARD_LOG", "error");
    let mut server = Server::ready(command).await;

    crash(&mut server, warm_up).await;
    let before = footprint(&mut server, &home).await;
    crash(&mut server, crashes).await;
    let after = footprint(&mut server, &home).await;
    eprintln!("after {warm_up} crashes: {before:?}\nafter {crashes} more: {after:?}");

    assert_eq!(server.call("bridge_health", json!({})).await["workers"][0]["restarts"], warm_up + crashes);
    assert_eq!((before.processes, after.processes), (3, 3), "the server, one reaper and one worker");
    assert!(after.descriptors <= before.descriptors + 4, "a leak would be at least one for each crash");
    assert!(after.memory_kib <= before.memory_kib + allowed_growth_kib);
}

#[tokio::test]
async fn twenty_crashes_leave_nothing_behind() {
    soak(5, 20, 2048).await;
}

#[tokio::test]
#[ignore = "takes a few minutes; run it with `cargo test thousand_crashes -- --ignored --nocapture`"]
async fn a_thousand_crashes_leave_memory_descriptors_and_processes_flat() {
    // The warm-up fills the store's cache.
    soak(1000, 1000, 1024).await;
}
