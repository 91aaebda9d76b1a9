//! Times each filter of `sessions_list` on a large store: `benches/run lists`.
//!
//! `BENCH_SESSIONS` is the store's size (100,000). PostgreSQL is measured too if `CALLBOARD_TEST_POSTGRES` names one.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

use std::time::{Duration, Instant};

use callboard::{
    Builder, Caller, ListQuery, NewSession, Runtime,
    store::{PostgresStore, SqliteStore},
};
use futures::{StreamExt, stream};
use serde_json::{from_value, json};

const AT_ONCE: usize = 48;
const ROUNDS: usize = 7;

#[tokio::main]
async fn main() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let sqlite = SqliteStore::open(scratch.path().join("db")).await.unwrap();
    measure("SQLite", Runtime::builder().store(sqlite)).await;
    if let Ok(server) = std::env::var("CALLBOARD_TEST_POSTGRES") {
        let postgres = PostgresStore::open(&format!("{server}/postgres"), Duration::from_secs(60)).await.unwrap();
        measure("PostgreSQL", Runtime::builder().store(postgres)).await;
    }
}

async fn measure(store: &str, builder: Builder) {
    let sessions: usize = std::env::var("BENCH_SESSIONS").map_or(100_000, |value| value.parse().unwrap());
    let runtime = builder.start().await.unwrap();
    let task = async |number: usize| {
        let prompt = format!("Find out why the test numbered {number} fails, and fix it with the smallest change");
        runtime.delegate(NewSession::from("echo").with_cwd(env!("CARGO_MANIFEST_DIR")), prompt).await.unwrap();
    };
    stream::iter(0..sessions).for_each_concurrent(AT_ONCE, task).await;

    println!("{store}, {sessions} sessions, medians of {ROUNDS}");
    // A filter that nothing matches is the slowest, since the search cannot stop at a full page.
    for filter in [
        json!({}),
        json!({"children": false}),
        json!({"agentId": "other"}),
        json!({"status": "failed"}),
        json!({"waiting": true}),
        json!({"success": false}),
        json!({"unapplied": true}),
        json!({"cwd": "/elsewhere"}),
        json!({"query": "no such words"}),
    ] {
        println!("  {filter}: {:.1?}", median(&runtime, from_value(filter.clone()).unwrap()).await);
    }
    let stranger = runtime.as_caller(Caller::named("other"));
    println!("  another caller's: {:.1?}", median(&stranger, ListQuery::default()).await);
    let mut suffix = ListQuery::default();
    suffix.id_end = Some("none".into());
    println!("  the end of an id: {:.1?}", median(&runtime, suffix).await);
    runtime.shutdown(Duration::ZERO).await;
}

async fn median(runtime: &Runtime, query: ListQuery) -> Duration {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        runtime.list(query.clone()).await.unwrap();
        times.push(start.elapsed());
    }
    times.sort();
    times[ROUNDS / 2]
}
