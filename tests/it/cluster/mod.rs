//! Several nodes on PostgreSQL. `tests/it/cluster/run` starts a server and runs the tests that are ignored here.

#![cfg(unix)]

mod connect;
mod copy;
mod database;
mod formats;
mod hosting;
mod network;
#[cfg(feature = "http")]
mod nodes;
mod relay;
mod scratch;
mod store;

use std::{path::PathBuf, time::Duration};

use callboard::store::PostgresStore;

pub use database::Database;

/// For a test that waits for a lease to run out.
const SHORT_LEASE: Duration = Duration::from_secs(3);
/// For one in which none may.
const LONG_LEASE: Duration = Duration::from_secs(120);

async fn open(url: &str) -> PostgresStore {
    PostgresStore::open(url, LONG_LEASE).await.unwrap()
}

/// A certificate or script that `run` made.
fn server_file(name: &str) -> PathBuf {
    let folder =
        std::env::var_os("CALLBOARD_TEST_POSTGRES_DIR").expect("this needs the server of tests/it/cluster/run");
    PathBuf::from(folder).join(name)
}
