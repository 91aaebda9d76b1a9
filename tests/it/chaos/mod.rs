//! Many callers at once mix prompts, cancels, timeouts and closes with panics, worker kills and provider failures.
//!
//! The seed fixes what each caller does. The scheduler decides how they interleave.

mod client;
mod kills;
#[cfg(target_os = "linux")]
mod neighbours;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::Duration,
};

use callboard::{Config, Event, ListQuery, Runtime, StatusQuery};
use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    runtime::Scripted,
    support::{Model, PATIENCE, example, soon, until},
};
use client::Client;

const CALLERS: u64 = 16;
const AGENTS: [(&str, &[&str]); 3] = [
    ("actor", &["hello", "hello", "recall", "hang", "panic", "fail", "ask may I"]),
    ("model", &["hello", "hello", "recall", "hang", "slow 10", "refuse", "cut"]),
    ("worker", &["hello", "hello", "hello", "recall", "recall", "wait", "wait", "fail", "deaf", "crash"]),
];
/// Set in the process that the run has to itself.
const ALONE: &str = "CHAOS_ALONE";

/// What a leak would show in. Every actor is a task.
#[derive(Debug, PartialEq)]
struct Counts {
    permits: usize,
    sessions: usize,
    tasks: usize,
    descriptors: usize,
    children: usize,
}

fn tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

fn children() -> Vec<Pid> {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_child =
        |pid: &i32| std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|s| s.contains(&parent));
    pids.filter(is_child).filter_map(Pid::from_raw).collect()
}

struct Stage {
    runtime: Runtime,
    client: Client,
    /// The sessions that callers pick from, each with its agent's prompts.
    sessions: Mutex<Vec<(Value, &'static [&'static str])>>,
    /// Every answer that named a turn.
    answers: Mutex<Vec<Value>>,
}

impl Stage {
    async fn call(&self, tool: &str, arguments: Value) -> Value {
        let answer = self.client.call(tool, arguments).await;
        let is_our_panic = answer["error"].as_str().is_some_and(|error| error.contains("on purpose"));
        assert!(answer["data"]["type"] != "INTERNAL" || is_our_panic, "{answer}");
        if answer["requestId"].is_string() {
            self.answers.lock().unwrap().push(answer.clone());
        }
        answer
    }

    async fn act(&self, rng: &mut Rng) {
        let (agent, prompts) = AGENTS[rng.usize(..AGENTS.len())];
        let slot = rng.usize(..self.sessions.lock().unwrap().len());
        let (session, its_prompts) = self.sessions.lock().unwrap()[slot].clone();
        let (wait, timeout) = (rng.u64(..60), rng.u64(1..300));
        let task = json!({"agentId": agent, "prompt": rng.choice(prompts), "waitMs": wait, "timeout": timeout});
        let turn = json!({"sessionId": session, "prompt": rng.choice(its_prompts), "waitMs": wait, "timeout": timeout});
        let (allow, pause) = (rng.bool(), tokio::time::sleep(Duration::from_millis(rng.u64(..20))));
        let answer = match rng.u32(..100) {
            0..30 => self.call("sessions_prompt", turn).await,
            30..55 => self.call("tasks_delegate", task).await,
            // Only the cancellation can end this one.
            55..62 => {
                return self
                    .client
                    .give_up("tasks_delegate", json!({"agentId": "model", "prompt": "hang"}), pause)
                    .await;
            }
            62..77 => self.call("sessions_cancel", json!({"sessionId": session})).await,
            77..90 => self.call("sessions_status", json!({"sessionId": session, "waitMs": wait})).await,
            90..95 => {
                let id = self.call("sessions_create", json!({"agentId": agent})).await["sessionId"].take();
                let old = std::mem::replace(&mut self.sessions.lock().unwrap()[slot], (id, prompts)).0;
                return assert_eq!(self.call("sessions_close", json!({"sessionId": old})).await["closed"], true);
            }
            95..99 => return assert_eq!(self.call("bridge_health", json!({})).await["healthy"], true),
            _ => return children().into_iter().for_each(|child| _ = kill_process(child, Signal::KILL)),
        };
        if let Some(id) = answer["permission"].get("permissionId") {
            let decision =
                json!({"sessionId": answer["sessionId"], "permissionId": id, "allow": allow, "waitMs": wait});
            self.call("sessions_permit", decision).await;
        } else if answer["data"]["reason"] == "overloaded" {
            pause.await;
        }
    }

    /// The counts once every agent has answered and nothing moves any more.
    async fn at_rest(&self, settled: impl Fn(&Counts) -> bool) -> Counts {
        for (agent, _) in AGENTS {
            let task = json!({"agentId": agent, "prompt": "hello"});
            until(async || self.call("tasks_delegate", task.clone()).await["success"] == true).await;
        }
        let (mut last, mut same, deadline) = (None, 0, tokio::time::Instant::now() + PATIENCE);
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let health = self.runtime.health().await.unwrap();
            let counts = Counts {
                permits: health.requests.active,
                sessions: health.sessions.active,
                tasks: tasks(),
                descriptors: std::fs::read_dir("/proc/self/fd").unwrap().count(),
                children: children().len(),
            };
            same = if last.as_ref() == Some(&counts) { same + 1 } else { 0 };
            if same >= 6 && settled(&counts) || deadline.elapsed() > Duration::ZERO {
                return counts;
            }
            last = Some(counts);
        }
    }

    /// Checks that every stored turn ended once, as its caller was told, and counts how they ended.
    async fn audit(&self) -> BTreeMap<String, usize> {
        let (mut endings, mut query) = (HashMap::new(), Some(ListQuery::default()));
        while let Some(page) = query.take() {
            let page = self.runtime.list(page).await.unwrap();
            for id in page.sessions.iter().map(|session| &session.session_id) {
                let journal = self.runtime.journal(id, 0, usize::MAX).await.unwrap();
                let turns = |wanted: fn(&Event) -> bool| {
                    let entries = journal.iter().filter(|entry| wanted(&entry.event));
                    let mut turns: Vec<_> = entries.map(|entry| entry.request_id.clone().unwrap()).collect();
                    turns.sort();
                    turns
                };
                let accepted = turns(|event| matches!(event, Event::Accepted(_)));
                assert_eq!(accepted, turns(|event| matches!(event, Event::Finished(_))), "in {id}");
                for turn in accepted {
                    let view =
                        self.runtime.status(id, StatusQuery::default().with_request(turn.clone())).await.unwrap();
                    endings.insert(turn.to_string(), ending(&json!(view)).unwrap());
                }
            }
            query = page.next_cursor.map(|cursor| ListQuery::default().with_cursor(cursor));
        }
        for answer in self.answers.lock().unwrap().iter() {
            let stored = endings.get(answer["requestId"].as_str().unwrap()).unwrap_or_else(|| panic!("lost: {answer}"));
            assert!(ending(answer).is_none_or(|told| told == *stored), "stored as {stored}: {answer}");
        }
        endings.into_values().fold(BTreeMap::new(), |mut tally, ending| {
            *tally.entry(ending).or_default() += 1;
            tally
        })
    }
}

/// How the turn in an answer ended, if it has.
fn ending(answer: &Value) -> Option<String> {
    let reason = answer.get("failure").unwrap_or(answer)["data"].get("reason");
    Some(reason.or(answer.get("stopReason").filter(|_| answer["done"] == true))?.as_str()?.to_owned())
}

async fn run(seed: u64, steps: u64) {
    let (model, folder) = (Model::start().await, tempfile::tempdir().unwrap());
    let restart = json!({"minBackoffMs": 1, "maxBackoffMs": 20, "retryAfterMs": 20});
    let worker =
        json!({"command": example("scripted-worker"), "args": ["--resume"], "cwd": folder.path(), "restart": restart});
    let limits =
        json!({"maxConcurrentRequests": 12, "maxQueuedPrompts": 2, "cancelGraceMs": 100, "sessionIdleMs": 100});
    let config = model.config(json!({"store": "memory", "workers": {"worker": worker}, "limits": limits}));
    let builder = config.to_string().parse::<Config>().unwrap().builder().await.unwrap();
    let store = callboard::store::SqliteStore::open(folder.path().join("db")).await.unwrap();
    let before_start = tasks();
    let runtime = builder.store(store).agent(Scripted::default()).start().await.unwrap();
    let client = Client::connect(runtime.clone()).await;
    let stage = Stage { runtime, client, sessions: Mutex::default(), answers: Mutex::default() };
    for (agent, prompts) in AGENTS.into_iter().cycle().take(9) {
        let id = stage.call("sessions_create", json!({"agentId": agent})).await["sessionId"].take();
        stage.sessions.lock().unwrap().push((id, prompts));
    }
    let before = stage.at_rest(|counts| counts.permits == 0 && counts.sessions == 0).await;

    let mut rng = Rng::with_seed(seed);
    let caller = async |mut rng: Rng| {
        for _ in 0..steps / CALLERS {
            stage.act(&mut rng).await;
        }
    };
    futures::future::join_all((0..CALLERS).map(|_| caller(rng.fork()))).await;

    until(async || stage.runtime.health().await.unwrap().requests.active == 0).await;
    let after = stage.at_rest(|counts| *counts == before).await;
    let endings = stage.audit().await;
    eprintln!("seed {seed}, {steps} steps\nbefore: {before:?}\nafter:  {after:?}\nendings: {endings:?}");
    assert_eq!(after, before);
    assert_eq!(model.open(), 0);
    for ending in ["end_turn", "cancelled", "timeout", "panic", "worker_crashed"] {
        assert!(endings.contains_key(ending), "no turn ended in {ending}");
    }

    stage.client.finish().await;
    soon(stage.runtime.shutdown(PATIENCE)).await;
    until(async || tasks() == before_start && children().is_empty()).await;
}

/// `CHAOS_SEED` and `CHAOS_STEPS` choose another run, or a longer one.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_call_gets_one_answer_and_nothing_is_left_behind() {
    if std::env::var_os(ALONE).is_some() {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if panic.payload_as_str() != Some("on purpose") {
                report(panic);
            }
        }));
        let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
        return run(setting("CHAOS_SEED", 1), setting("CHAOS_STEPS", 3000)).await;
    }
    // Descriptors and children belong to a process, so the run cannot share one with other tests.
    let mut alone = tokio::process::Command::new(std::env::current_exe().unwrap());
    alone.args(["chaos::every_call", "--nocapture"]).env(ALONE, "1").kill_on_drop(true);
    let output = alone.output().await.unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    eprintln!("{report}");
    assert!(output.status.success() && report.contains("endings"));
}
