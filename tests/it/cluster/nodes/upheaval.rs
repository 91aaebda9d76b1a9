//! Three nodes under traffic, while one is killed, one is frozen and thawed, and the database crashes.
//!
//! Three records are then compared: what the clients were told, what the journal holds, and what the model was asked.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use callboard::{Entry, Event, StopReason};
use callboard_actors::store::Store;
use futures::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Api, Cluster, Node};
use crate::{
    cluster::{SHORT_LEASE, open, server_file},
    support::until,
};

const CLIENTS: usize = 8;
/// Prompts that a client queues before it waits for them.
const BURST: usize = 3;

/// A load balancer that knows nothing of its nodes, with clients that try again.
struct Traffic {
    nodes: Mutex<Vec<Api>>,
    calls: AtomicUsize,
    answers: AtomicUsize,
    over: AtomicBool,
}

impl Traffic {
    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        loop {
            let node = self.nodes.lock().unwrap()[self.calls.fetch_add(1, SeqCst) % 3].clone();
            match timeout(Duration::from_secs(1), node.call(method.clone(), path, body)).await {
                Ok(Ok(reply)) if reply.get("error").is_none() => return reply,
                // A turn that failed was accepted all the same.
                Ok(Ok(reply)) if reply["data"]["reason"] == "interrupted" => return reply,
                Ok(Ok(reply)) => assert_eq!(reply["data"]["retryable"], true, "{reply}"),
                Ok(Err(_)) | Err(_) => {}
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Each prompt in the order in which it was accepted, with its turn as the client last saw it.
    async fn client(&self, client: usize, session: &str) -> Vec<(String, Value)> {
        let (mut turns, mut random) = (Vec::new(), fastrand::Rng::with_seed(client as u64));
        while !self.over.load(SeqCst) {
            let mut burst = Vec::new();
            for _ in 0..BURST {
                let prompt = format!("slow {} from {client}, number {}", random.u32(..400), turns.len() + burst.len());
                let body = json!({"prompt": prompt, "idempotencyKey": prompt, "waitMs": 0});
                let accepted = self.call(Method::POST, &format!("{session}/prompts"), Some(&body)).await;
                burst.push((prompt, accepted["requestId"].as_str().unwrap().to_owned()));
            }
            for (prompt, id) in burst {
                let mut turn = Value::Null;
                while turn["done"] != true {
                    turn = self.call(Method::GET, &format!("{session}?requestId={id}&waitMs=500"), None).await;
                }
                self.answers.fetch_add(1, SeqCst);
                turns.push((prompt, turn));
            }
        }
        turns
    }

    async fn flows(&self) {
        let before = self.answers.load(SeqCst);
        until(async || self.answers.load(SeqCst) >= before + CLIENTS * BURST * 2).await;
    }
}

async fn database_control(arguments: &[&str]) {
    assert!(tokio::process::Command::new(server_file("control")).args(arguments).status().await.unwrap().success());
}

/// Starts a turn on `node` that is sure to be running when it fails, and gives the path that waits for it. Once
/// `witness` shows its text, that is stored.
async fn doom(node: &Node, witness: &Node, name: &str) -> String {
    let session = node.session("model").await;
    let turn = node.begin(&session, &format!("hang {name}")).await;
    witness.shows(&session, "so far").await;
    turn
}

async fn is_interrupted(turn: &str, witness: &Node) {
    let turn = witness.get(turn).await;
    assert!(turn["stopReason"] == "interrupted" && turn["text"] == "so far", "{turn}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, and restarts it: tests/it/cluster/run"]
async fn no_prompt_is_lost_repeated_or_reordered() {
    let cluster = Cluster::new(SHORT_LEASE).await;
    let (a, b, c) = tokio::join!(cluster.node(), cluster.node(), cluster.node());
    let sessions = join_all((0..CLIENTS).map(|_| a.session("model"))).await;
    let (calls, answers, over) = Default::default();
    let traffic =
        Traffic { nodes: Mutex::new(vec![a.api.clone(), b.api.clone(), c.api.clone()]), calls, answers, over };

    let upheaval = async {
        traffic.flows().await;
        let turn = doom(&a, &c, "killed").await;
        a.signal(Signal::KILL);
        is_interrupted(&turn, &c).await;
        traffic.flows().await;
        let a = cluster.node().await;
        traffic.nodes.lock().unwrap()[0] = a.api.clone();

        let turn = doom(&b, &c, "frozen").await;
        b.signal(Signal::STOP);
        is_interrupted(&turn, &c).await;
        b.signal(Signal::CONT);
        b.sees(3).await;
        is_interrupted(&turn, &b).await;
        traffic.flows().await;

        database_control(&["restart", "--mode", "immediate"]).await;
        traffic.flows().await;

        // This time it stays away until every lease has run out.
        let turn = doom(&c, &a, "cut off").await;
        database_control(&["stop", "--mode", "immediate"]).await;
        assert_eq!(a.get("sessions").await["data"]["retryable"], true);
        until(async || cluster.model.open() == 0).await;
        database_control(&["start"]).await;
        tokio::join!(a.sees(3), b.sees(3), c.sees(3));
        is_interrupted(&turn, &a).await;
        traffic.flows().await;
        traffic.over.store(true, SeqCst);
        a
    };
    let clients = join_all(sessions.iter().enumerate().map(|(client, session)| traffic.client(client, session)));
    let (told, a) = timeout(Duration::from_secs(150), async { tokio::join!(clients, upheaval) }).await.unwrap();

    let heard = cluster.model.heard();
    let order: HashMap<&String, usize> = heard.iter().zip(0..).collect();
    assert_eq!(order.len(), heard.len(), "the model got a prompt twice");
    let store = open(&cluster.database.url()).await;
    for (session, told) in sessions.iter().zip(&told) {
        let journal = store.journal(&session.trim_start_matches("sessions/").into(), 0, usize::MAX).await.unwrap();
        check(&journal, told);
        // A node that froze as it called the model completes that call when it thaws, after later turns have run.
        let answered = told.iter().filter(|(_, turn)| turn["stopReason"] != "interrupted");
        assert!(answered.map(|(prompt, _)| order[prompt]).is_sorted(), "the model got them out of order: {heard:?}");
    }
    assert_eq!(cluster.database.number("SELECT count(*) FROM callboard.sessions WHERE holders <> '{}'").await, 0);
    for node in [&a, &b, &c] {
        until(async || node.get("health").await["requests"]["active"] == 0).await;
    }
    let interrupted = told.iter().flatten().filter(|(_, turn)| turn["stopReason"] == "interrupted").count();
    eprintln!("{} turns, {interrupted} of them interrupted", told.iter().flatten().count());
}

/// One session's journal must tell the story that its client was told.
fn check(journal: &[Entry], told: &[(String, Value)]) {
    assert!(journal.iter().map(|entry| entry.seq).eq(1..=journal.len() as u64), "the journal has a gap");
    // An answer that its node could not save follows the interruption that was recorded in its place.
    let mut ended = HashSet::new();
    let (late, in_order): (Vec<_>, Vec<_>) = journal.iter().partition(|entry| match entry.event {
        Event::Finished(_) => !ended.insert(&entry.request_id),
        _ => ended.contains(&entry.request_id),
    });
    let (mut accepted, mut finished, mut running) = (0, 0, None);
    for Entry { request_id, event, .. } in in_order {
        let id = request_id.as_ref().unwrap().as_str();
        if let Event::Accepted(input) = event {
            assert!(input.prompt == told[accepted].0 && told[accepted].1["requestId"] == id, "{id} is out of place");
            accepted += 1;
            continue;
        }
        let turn = &told[finished].1;
        assert_eq!(turn["requestId"], id, "a turn wrote out of its place");
        match event {
            Event::Started => assert_eq!(running.replace(String::new()), None, "{id} started twice"),
            Event::Suspended => {
                assert_eq!(running.take().as_deref(), Some(""), "{id} was queued again after it had begun")
            }
            Event::Text { text, .. } => running.as_mut().unwrap().push_str(text),
            Event::Finished(outcome) => {
                let (mut text, mut reason) = (running.take().unwrap(), &outcome.stop_reason);
                let was_told =
                    |text: &str, reason: &StopReason| turn["text"] == text && turn["stopReason"] == reason.to_string();
                let was_told_first = was_told(&text, reason) && turn["unsaved"] != true;
                for entry in late.iter().filter(|entry| entry.request_id == *request_id) {
                    assert_eq!(outcome.stop_reason, StopReason::Interrupted, "{id} ended twice");
                    match &entry.event {
                        Event::Text { text: more, .. } => text.push_str(more),
                        Event::Finished(saved) => reason = &saved.stop_reason,
                        other => panic!("{id} wrote {other:?} after its end"),
                    }
                }
                assert!(was_told_first || was_told(&text, reason), "{turn}");
                assert!(text == "so far, done" || *reason == StopReason::Interrupted, "{turn}");
                finished += 1;
            }
            _ => assert!(running.is_some(), "{id} wrote before it started"),
        }
    }
    assert_eq!((accepted, finished), (told.len(), told.len()));
}
