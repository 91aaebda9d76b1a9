//! What the tests share.

mod model;
pub mod process;
pub mod repository;
mod server;
mod stalling;

use std::{path::PathBuf, time::Duration};

pub use {
    model::Model,
    server::{Home, Server},
    stalling::Stalling,
};

/// Long enough for anything that works, on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for `work`, and fails the test if it hangs.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it did not happen in time")
}

/// Polls `check` until it holds.
pub async fn until(mut check: impl AsyncFnMut() -> bool) {
    soon(async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// The binary to test: the one that `CALLBOARD_BIN` names, or the one that was built with the tests.
pub fn binary() -> PathBuf {
    std::env::var_os("CALLBOARD_BIN").map_or_else(built, PathBuf::from)
}

/// Under wine the path that cargo gives lacks its drive.
fn built() -> PathBuf {
    std::path::absolute(env!("CARGO_BIN_EXE_callboard")).unwrap()
}

/// A built example. A plain `cargo test` builds them; with `--test`, add `--examples`.
pub fn example(name: &str) -> PathBuf {
    let path = built().with_file_name("examples").join(name);
    let path = path.with_extension(std::env::consts::EXE_EXTENSION);
    assert!(path.exists(), "build the examples first: cargo build --examples");
    path
}
