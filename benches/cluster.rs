//! Measures one, three and six nodes on PostgreSQL: `benches/run cluster`.
//!
//! `CALLBOARD_BIN` names another build to measure, and `BENCH_SECONDS` is the length of each load (10).

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]
#![allow(dead_code, reason = "the tests use the rest of the modules shared with them")]

#[path = "../tests/it/cluster/database.rs"]
mod database;
#[path = "../tests/it/support/model.rs"]
mod model;
#[path = "../tests/it/cluster/nodes/node.rs"]
mod node;

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;
use tokio::{process::Command, time::sleep};

use database::Database;
use model::Model;
use node::Node;

/// Callers, each with one `echo` task in flight, shared out among the nodes.
const CALLERS: usize = 30;
const CANCELS: usize = 100;
const STREAMS: usize = 1000;

const TRANSACTIONS: &str = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()";
const WRITES: &str = "SELECT sum(version)::bigint FROM callboard.sessions";
const BYTES: &str = "SELECT pg_database_size(current_database())";
const CONNECTIONS: &str = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'callboard %'";

fn config_for(database: &Database, model: &Model) -> serde_json::Value {
    let mut config = model.config(json!({"store": database.url(), "limits": {"maxConcurrentRequests": 2 * STREAMS}}));
    config["providers"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|provider| provider["maxConcurrent"] = STREAMS.into());
    config
}

async fn start(count: usize, database: &Database, model: &Model) -> Vec<Node> {
    let binary = std::env::var_os("CALLBOARD_BIN").unwrap_or(env!("CARGO_BIN_EXE_callboard").into());
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, config_for(database, model).to_string()).unwrap();
    let node = |_| {
        let mut command = Command::new(&binary);
        command.env("CALLBOARD_CONFIG", config.path());
        Node::start(command)
    };
    join_all((0..count).map(node)).await
}

/// Runs tasks for `length`, and gives how many ended.
async fn load(nodes: &[Node], length: Duration) -> f64 {
    let end = Instant::now() + length;
    let caller = async |node: &Node| {
        let mut turns = 0.0;
        while Instant::now() < end {
            let turn = node.post("tasks", json!({"agentId": "echo", "prompt": "places, please"})).await;
            assert_eq!(turn["text"], "places, please", "{turn}");
            turns += 1.0;
        }
        turns
    };
    join_all(nodes.iter().cycle().take(CALLERS).map(caller)).await.into_iter().sum()
}

/// From a cancel sent to the next node until its reply, which comes when the turn's end is committed. Sorted, in ms.
async fn cancels(nodes: &[Node]) -> Vec<f64> {
    let mut times = Vec::new();
    for round in 0..CANCELS {
        let (runner, other) = (&nodes[round % nodes.len()], &nodes[(round + 1) % nodes.len()]);
        let session = runner.session("model").await;
        runner.begin(&session, "hang").await;
        while other.get(&session).await["text"] != "so far" {
            sleep(Duration::from_millis(20)).await;
        }
        let sent = Instant::now();
        other.post(&format!("{session}/cancel"), json!({})).await;
        times.push(sent.elapsed().as_secs_f64() * 1000.0);
        assert_eq!(other.get(&session).await["stopReason"], "cancelled");
    }
    times.sort_by(f64::total_cmp);
    times
}

/// A connection reports the last of its transactions when it ends.
async fn stop(nodes: Vec<Node>, database: &Database) {
    drop(nodes);
    while database.number(CONNECTIONS).await > 0 {
        sleep(Duration::from_millis(100)).await;
    }
}

/// What each sort of work writes, on one node, and what that node asks of the database while it has none.
async fn costs(model: &Model, length: Duration) {
    let database = Database::new().await;
    let nodes = start(1, &database, model).await;
    let prompts = format!("{}/prompts", nodes[0].session("model").await);
    let step = |number| json!({"id": format!("s{number}"), "agentId": "model", "inputs": {"prompt": "places"}});
    let recipe = json!({"steps": (0..10).map(step).collect::<Vec<_>>()});
    println!("\n| Work | Writes |\n|---|---|");
    for (work, path, body) in [
        ("A task that is answered at once", "tasks", json!({"prompt": "places"})),
        ("A prompt that is answered at once", &prompts, json!({"prompt": "places"})),
        ("A prompt that is answered in a stream of 10 s", &prompts, json!({"prompt": "drip 10000"})),
        ("A workflow of 10 steps, each answered at once", "tools/workflow_run", json!({"recipe": recipe})),
    ] {
        let before = database.number(WRITES).await;
        assert_eq!(nodes[0].post(path, body).await["stopReason"], "end_turn");
        println!("| {work} | {} |", database.number(WRITES).await - before);
    }
    stop(nodes, &database).await;

    let idle = async |length| {
        let (before, nodes) = (database.number(TRANSACTIONS).await, start(1, &database, model).await);
        sleep(length).await;
        stop(nodes, &database).await;
        (database.number(TRANSACTIONS).await - before) as f64
    };
    let rate = (idle(length).await - idle(Duration::ZERO).await) / length.as_secs_f64();
    println!("\nAn idle node makes {rate:.0} transactions a second.");
}

/// The write transactions a second of a node on which a thousand turns stream. Each takes the next transaction id.
async fn streams(model: &Model) -> f64 {
    let database = Database::new().await;
    let nodes = start(1, &database, model).await;
    for _ in 0..STREAMS / 20 {
        join_all((0..20).map(|_| nodes[0].post("tasks", json!({"prompt": "drip 120000 100", "waitMs": 0})))).await;
    }
    sleep(Duration::from_secs(3)).await;
    let next_id = async || database.number("SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint").await;
    let before = next_id().await;
    sleep(Duration::from_secs(5)).await;
    let rate = (next_id().await - before) as f64 / 5.0;
    assert_eq!(database.number("SELECT count(*) FROM callboard.sessions WHERE holders <> '{}'").await, STREAMS as i64);
    rate
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let length = Duration::from_secs(std::env::var("BENCH_SECONDS").map_or(10, |seconds| seconds.parse().unwrap()));
    let model = Model::start().await;
    println!(
        "| Nodes | Turns a second | Writes a turn | All transactions a turn | Bytes a turn | Cancel, median | Cancel, 95th |"
    );
    println!("|---|---|---|---|---|---|---|");
    for count in [1, 3, 6] {
        let database = Database::new().await;
        let nodes = start(count, &database, &model).await;
        let (empty, began) = (database.number(BYTES).await, Instant::now());
        let turns = load(&nodes, length).await;
        let rate = turns / began.elapsed().as_secs_f64();
        stop(nodes, &database).await;
        let all = database.number(TRANSACTIONS).await as f64 / turns;
        let writes = database.number(WRITES).await as f64 / turns;
        let bytes = (database.number(BYTES).await - empty) as f64 / turns;

        let times = cancels(&start(count, &database, &model).await).await;
        let (median, high) = (times[CANCELS / 2], times[CANCELS * 95 / 100]);
        println!("| {count} | {rate:.0} | {writes:.2} | {all:.2} | {bytes:.0} | {median:.1} ms | {high:.1} ms |");
    }
    costs(&model, length).await;
    println!("\nWith {STREAMS} turns streaming, it makes {:.0} write transactions a second.", streams(&model).await);
}
