//! Measures a private copy and its diff against git's own commands: `benches/run copies`.
//!
//! `BENCH_FILES` is the size of the repository (50,000), and `BENCH_ROUNDS` how often each is timed (3).

#![allow(clippy::unwrap_used, clippy::print_stdout)]

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use callboard::{SessionId, copies::GitCopies};
use callboard_actors::workspace::Copies;

const FILES_PER_FOLDER: usize = 50;
const EDITED_FILES: usize = 10;

fn main() {
    // The binary starts git under a reaper, which is part of the cost.
    callboard::process::reap_if_asked();
    tokio::runtime::Runtime::new().unwrap().block_on(measure());
}

async fn measure() {
    let setting = |name: &str, default: usize| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (files, rounds) = (setting("BENCH_FILES", 50_000), setting("BENCH_ROUNDS", 3));
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let repository = scratch.path().join("repository");
    make_repository(&repository, files);
    let copies = GitCopies::new(scratch.path().join("copies"), vec![], vec![], vec![]);

    let [mut worktree, mut copy, mut status, mut list, mut patch] = [const { Vec::new() }; 5];
    for round in 0..rounds {
        let (session, linked) = (SessionId::generate(), format!("../worktree-{round}"));
        worktree.push(timed(async { git(&repository, &["worktree", "add", "-q", "--detach", &linked]) }).await);
        copy.push(timed(async { copies.open(&session, &repository).await.unwrap() }).await);
        let (tree, linked) = (copies.path(&session), repository.join(linked));
        for folder in [&tree, &linked] {
            (0..EDITED_FILES).for_each(|file| fs::write(folder.join(name(file)), "edited\n").unwrap());
        }
        // Git reads again each file that is as young as its index, until it has saved the index in a later second.
        tokio::time::sleep(Duration::from_secs(1)).await;
        git(&linked, &["status", "--porcelain"]);
        assert_eq!(copies.files(&session, &[]).await.unwrap().unwrap().len(), EDITED_FILES);
        for _ in 0..3 {
            status.push(timed(async { git(&linked, &["status", "--porcelain"]) }).await);
            list.push(timed(async { copies.files(&session, &[]).await.unwrap() }).await);
            patch.push(timed(async { copies.patch(&session, &[]).await.unwrap() }).await);
        }
    }
    println!("{files} files, medians of {rounds} rounds");
    compare("a copy", copy, "git worktree add", worktree);
    compare("its changed files", list, "git status", status.clone());
    compare("its patch", patch, "git status", status);
}

fn make_repository(top: &Path, files: usize) {
    for file in 0..files {
        let path = top.join(name(file));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("a line of file {file}\n").repeat(40)).unwrap();
    }
    git(top, &["init", "-q"]);
    // This makes one pack, as a clone has.
    git(top, &["-c", "core.bigFileThreshold=1", "add", "-A"]);
    git(top, &["-c", "user.name=b", "-c", "user.email=b@example.com", "-c", "gc.auto=0", "commit", "-qm", "files"]);
    git(top, &["repack", "-adq", "--window=0"]);
}

fn name(file: usize) -> String {
    format!("folder-{}/file-{file}.txt", file / FILES_PER_FOLDER)
}

fn git(folder: &Path, arguments: &[&str]) {
    let output = Command::new("git").args(arguments).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").output();
    assert!(output.unwrap().status.success(), "git {arguments:?} failed");
}

async fn timed(work: impl Future) -> Duration {
    let start = Instant::now();
    work.await;
    start.elapsed()
}

fn compare(ours: &str, our_times: Vec<Duration>, gits: &str, gits_times: Vec<Duration>) {
    let [our_time, gits_time] = [our_times, gits_times].map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    println!("{ours}: {our_time:.0?}, {:.2} times {gits} ({gits_time:.0?})", our_time.div_duration_f64(gits_time));
}
