//! What a release promised, held against today's build.
//!
//! Each folder `tests/fixtures/release-VERSION` was captured from that release, and is never written again. When a test
//! here fails, the product has to change.

#[cfg(all(unix, feature = "postgres"))]
mod beside;
mod client;
mod commands;
mod config;
pub mod jobs;
#[cfg(feature = "http")]
mod routes;
mod schema;
pub mod stored;
mod tools;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Output, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Home, Server, soon};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The folder of every release.
pub fn releases() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(fixture("")).unwrap().map(Result::unwrap);
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("release-"));
    let folders: Vec<_> = named.map(|entry| entry.path()).collect();
    assert!(!folders.is_empty(), "tests/fixtures holds no release");
    folders
}

/// Where a file that is captured from this build belongs.
fn of_this_release(name: &str) -> PathBuf {
    fixture(concat!("release-", env!("CARGO_PKG_VERSION"))).join(name)
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn write_once(path: &Path, bytes: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = std::fs::File::create_new(path).expect("a fixture is never written again");
    file.write_all(bytes.as_ref()).unwrap();
}

pub fn write_json_once(path: &Path, json: &Value) {
    write_once(path, format!("{json:#}\n"));
}

/// `found` may have more fields than `expected`, and no fewer.
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, field)| assert_holds(&found[key], field, &format!("{place}.{key}")));
        }
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => {
            for (index, (item, wanted)) in items.iter().zip(wanted).enumerate() {
                assert_holds(item, wanted, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "at {place}"),
    }
}

#[track_caller]
fn assert_unbroken(release: &Path, faults: &[String]) {
    assert!(faults.is_empty(), "this breaks {}:\n{}", release.file_name().unwrap().display(), faults.join("\n"));
}

async fn callboard(home: &Home, args: &[&str]) -> Output {
    soon(home.command(args).stdin(Stdio::null()).output()).await.unwrap()
}

/// `callboard serve` with these sets of tools, after the handshake.
async fn serve(home: &Home, sets: &str) -> Server {
    let mut server = Server::spawn(home.command(&["serve", "--tools", sets]));
    server.initialize(json!({})).await;
    server
}
