//! Real servers on one file take prompts while they are frozen and killed, the store fails, and others pass by.
//!
//! What the callers were told is then compared with the store, and with what the model was asked.

use std::{collections::HashSet, time::Duration};

use fastrand::Rng;
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    neighbours::{limit_files, signal},
    support::{Home, Model},
};

const SERVERS: u64 = 3;
const LEASE: Duration = Duration::from_secs(1);

/// Gives each prompt with what its caller was told. Every call must be answered, unless its server is killed.
async fn live(home: &Home, sessions: &[Value], mut rng: Rng, rounds: u64) -> Vec<(String, Value)> {
    let (mut server, mut told) = (home.serve_quietly().await, Vec::new());
    for round in 0..rounds {
        let mut calls = Vec::new();
        for _ in 0..4 {
            let prompt = format!("slow {} {}", rng.u8(..), rng.u64(..));
            let turn = json!({"sessionId": rng.choice(sessions), "prompt": prompt, "waitMs": rng.choice([0, 1000])});
            calls.push((prompt, server.start("sessions_prompt", turn).await));
        }
        sleep(Duration::from_millis(rng.u64(..100))).await;

        let trouble = (round + rng.u64(..2)) % 5;
        match trouble {
            // Some freezes fall inside a commit, and so lock the others out.
            0 => {
                signal(&server, Signal::STOP);
                sleep(LEASE.mul_f64(rng.f64() * 3.0)).await;
                signal(&server, Signal::CONT);
            }
            1 => limit_files(&server, true),
            2 => {
                let mut passing = home.serve_quietly().await;
                passing.request("tools/list", json!({})).await;
                passing.finish().await;
            }
            _ => {}
        }
        for (prompt, call) in calls {
            told.push((prompt, server.result(call).await));
        }
        limit_files(&server, false);
        if trouble == 3 || (trouble == 1 && rng.bool()) {
            server.child.kill().await.unwrap();
            server = home.serve_quietly().await;
        }
    }
    server.finish().await;
    told
}

/// `CHAOS_SEED` and `CHAOS_STEPS` choose another run, or a longer one.
#[tokio::test]
async fn no_answer_is_lost_and_no_prompt_repeated() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (mut rng, rounds) = (Rng::with_seed(setting("CHAOS_SEED", 1)), setting("CHAOS_STEPS", 3000) / 300);
    let model = Model::start().await;
    let home =
        Home::new(model.config(json!({"limits": {"leaseMs": LEASE.as_millis() as u64, "maxQueuedPrompts": 50}})));
    let (mut first, mut sessions) = (home.serve_quietly().await, Vec::new());
    for _ in 0..12 {
        sessions.push(first.session("model").await);
    }
    first.finish().await;
    let told = join_all((0..SERVERS).map(|_| live(&home, &sessions, rng.fork(), rounds))).await.concat();

    let (mut last, mut answered) = (home.serve_quietly().await, 0);
    for (prompt, report) in &told {
        assert!(report.get("error").is_none() || report["data"]["retryable"] == true, "{report}");
        if report.get("requestId").is_none() {
            assert!(!model.heard().contains(prompt), "a prompt that was refused has run: {report}");
            continue;
        }
        let turn = json!({"sessionId": report["sessionId"], "requestId": report["requestId"], "waitMs": 25_000});
        let stored = last.call("sessions_status", turn).await;
        assert!(stored["done"] == true && stored["unsaved"].is_null(), "{stored}");
        if report["done"] == true {
            assert_eq!((&stored["text"], &stored["stopReason"]), (&report["text"], &report["stopReason"]), "{report}");
        }
        answered += usize::from(stored["text"] == "so far, done");
    }
    let heard = model.heard();
    assert_eq!(heard.iter().collect::<HashSet<_>>().len(), heard.len(), "a prompt ran twice");
    let unsaved = told.iter().filter(|(_, report)| report["unsaved"] == true).count();
    eprintln!("{} prompts, {answered} answered, {unsaved} of them given unsaved", told.len());
    assert!(answered > told.len() / 4, "the run must be mostly real work");
}
