//! The command line, as the real binary on pipes. What needs a terminal is in `tests/interop/terminal.test.mjs`.

#[cfg(unix)]
mod changes;
mod chat;
mod portable;
mod run;
mod sessions;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Child,
};

use crate::support::{Home, assert_has, example, soon};

/// A home whose default agent is the scripted worker `w`.
fn home() -> Home {
    Home::new(json!({"workers": {"w": {"command": example("scripted-worker"), "args": ["--load"]}}}))
}

fn spawn(home: &Home, args: &[&str], stdin: Stdio) -> Child {
    home.command(args).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Runs a command with `input` piped in.
async fn piped(home: &Home, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let mut child = spawn(home, args, Stdio::piped());
    let mut stdin = child.stdin.take().unwrap();
    // A command may refuse its input before it has read all of it.
    let feed = async move { drop(stdin.write_all(input.as_ref()).await) };
    tokio::join!(feed, ended(child)).1
}

async fn callboard(home: &Home, args: &[&str]) -> Ran {
    ended(spawn(home, args, Stdio::null())).await
}

/// Starts a turn that does not end by itself, and waits until its first word has been streamed.
async fn waiting(home: &Home) -> Child {
    let (mut child, mut word) = (spawn(home, &["run", "wait"], Stdio::null()), [0; 7]);
    soon(child.stdout.as_mut().unwrap().read_exact(&mut word)).await.unwrap();
    assert_eq!(&word, b"waiting");
    child
}

async fn ended(child: Child) -> Ran {
    let output = soon(child.wait_with_output()).await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code(), out, err }
}

async fn last(home: &Home) -> Value {
    callboard(home, &["sessions", "show", "last", "--json"]).await.json()
}

#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Ran {
    /// The output of a command that succeeded.
    #[track_caller]
    fn ok(&self) -> &str {
        assert_eq!(self.status, Some(0), "{self:?}");
        &self.out
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    #[track_caller]
    fn fails(&self, status: i32, words: &str) {
        assert!(self.status == Some(status) && self.err.contains(words), "{self:?}");
    }
}

#[tokio::test]
async fn agents_are_listed_as_a_table_and_as_the_tool_returns_them() {
    let home = home();
    assert_has(callboard(&home, &["agents"]).await.ok(), &["AGENT ", "w (default)  ready", "echo"]);
    let discovered = home.serve().await.call("agents_discover", json!({})).await;
    assert_eq!(callboard(&home, &["--json", "agents"]).await.json(), discovered);
}

#[tokio::test]
async fn completions_are_made_for_each_shell() {
    let home = home();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert_has(callboard(&home, &["completions", shell]).await.ok(), &["resume", "permissions"]);
    }
    callboard(&home, &["completions", "csh"]).await.fails(2, "bash");
}

#[cfg(feature = "tui")]
#[tokio::test]
async fn the_full_screen_refuses_a_pipe() {
    callboard(&home(), &["tui"]).await.fails(2, "needs a terminal");
}
