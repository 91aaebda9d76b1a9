//! The promises beside frozen processes, clients that do not read, greedy peers and disks that fail.

#![cfg(target_os = "linux")]

mod disks;
mod frozen;
mod greed;
mod passers_by;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::support::{
    Home, Server, assert_has,
    process::{self, Signal},
    until,
};

fn pid(server: &Server) -> Pid {
    Pid::from_raw(server.child.id().unwrap() as i32).unwrap()
}

pub fn signal(server: &Server, signal: Signal) {
    process::signal(server.child.id().unwrap(), signal);
}

/// With a limit of 16 KiB, the store cannot be written and a small file can.
pub fn limit_files(server: &Server, is_limited: bool) {
    let limit = Rlimit { current: is_limited.then_some(16 << 10), maximum: None };
    prlimit(Some(pid(server)), Resource::Fsize, limit).unwrap();
}

/// Holds the store's lock, as a process does that is stopped inside a commit.
pub fn lock_store(home: &Home) -> rusqlite::Connection {
    let db = rusqlite::Connection::open(home.path().join("state/callboard.db")).unwrap();
    db.busy_timeout(crate::support::PATIENCE).unwrap();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    db
}

/// Starts a task that has said its first words, and gives the arguments that name its session.
async fn under_way(server: &mut Server, mut task: Value) -> Value {
    task["waitMs"] = 0.into();
    let session = json!({"sessionId": server.call("tasks_delegate", task).await["sessionId"]});
    until(async || server.call("sessions_status", session.clone()).await["activity"] == "answering").await;
    session
}

async fn ended(server: &mut Server, session: &Value) -> Value {
    server.call("sessions_status", json!({"sessionId": session["sessionId"], "waitMs": 25_000})).await
}

async fn health(server: &mut Server) -> Value {
    server.call("bridge_health", json!({})).await
}
