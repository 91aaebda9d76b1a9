//! What the tests share.

mod model;
pub mod process;
pub mod repository;
mod server;
mod stalling;
mod supervisor;

use std::{fmt::Display, path::PathBuf, time::Duration};

use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

pub use {
    model::Model,
    server::{Home, Server},
    stalling::Stalling,
    supervisor::supervisor,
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

#[track_caller]
pub fn assert_has(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// The object `base`, with the members of `more` laid over it.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Serves `router` on a free port until the handle is dropped, and gives its URL.
pub async fn listen(router: axum::Router) -> (String, AbortOnDropHandle<()>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    (url, AbortOnDropHandle::new(serving))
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
