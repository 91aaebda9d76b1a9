//! Workers, against real processes of `tests/support/scripted_worker.rs`.

mod acp_server;
mod afterwards;
mod background;
mod cancel;
mod dialects;
mod follow_ups;
#[cfg(unix)]
mod isolated;
mod launch;
mod lifecycle;
mod notices;
mod orphans;
mod permissions;
mod places;
mod policy;
mod presets;
mod protocol;
mod receipts;
mod requests;
mod restore;
mod rules;
#[cfg(unix)]
mod sandbox;
mod settings;
#[cfg(target_os = "linux")]
mod soak;
mod spending;
mod steering;
#[cfg(windows)]
mod windows;

use std::{path::Path, time::Duration};

use callboard::{BackendState, BackendStatus, Config, Error, Prompt, Runtime, SessionId, TurnHandle, TurnView};

use serde_json::{Value, json};
use tempfile::TempDir;

#[cfg(unix)]
use crate::support::process::{Signal, signal};
use crate::support::{
    Home, Server, assert_has, example, listen,
    process::{is_alive, kill},
    soon, until, with,
};

/// The config of a scripted worker, with `more` laid over it.
fn scripted(flags: &[&str], more: Value) -> Value {
    with(json!({"command": example("scripted-worker"), "args": flags}), more)
}

/// The parameters of each `method` call that the workers in `folder` got.
fn heard(folder: &Path, method: &str) -> Vec<Value> {
    let lines = std::fs::read_to_string(folder.join("heard")).unwrap_or_default();
    let messages = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    messages.filter(|message| message["method"] == method).map(|message| message["params"].clone()).collect()
}

/// A prompt that has the scripted worker act out `steps`.
fn play(steps: Value) -> String {
    format!("play {steps}")
}

/// The step that answers the prompt.
fn answer(stop_reason: &str) -> Value {
    json!({"answer": {"stopReason": stop_reason}})
}

/// The step that reports a tool call, with `more` laid over it.
fn call(id: &str, kind: &str, more: Value) -> Value {
    with(json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": id, "kind": kind}), more)
}

/// Puts the scripted worker at `place`, as npm installs a program.
fn install(place: &Path) {
    #[cfg(unix)]
    std::os::unix::fs::symlink(example("scripted-worker"), place).unwrap();
    #[cfg(windows)]
    {
        // The file with no ending is for Git's bash, and is no program to Windows.
        std::fs::write(place, "#!/bin/sh\n").unwrap();
        let script = format!("@ECHO off\r\n\"{}\" %*\r\n", example("scripted-worker").display());
        std::fs::write(place.with_extension("cmd"), script).unwrap();
    }
}

/// A home for the binary, with one worker, `w`.
fn home(flags: &[&str], more: Value) -> Home {
    Home::new(json!({"workers": {"w": scripted(flags, more)}}))
}

const EXITED_WITH_3: &str = if cfg!(unix) { "exit status: 3" } else { "exit code: 3" };

/// The ways in which a client ends its server, besides closing its input.
const ENDINGS: &[fn(u32)] = &[
    |_| {},
    kill,
    #[cfg(unix)]
    |pid| signal(pid, Signal::TERM),
    #[cfg(unix)]
    |pid| signal(pid, Signal::HUP),
];

/// The text of one turn of `w` in a new session of the binary.
async fn delegate(server: &mut Server, prompt: &str) -> String {
    let turn = server.call("tasks_delegate", json!({"agentId": "w", "prompt": prompt})).await;
    turn["text"].as_str().unwrap_or_else(|| panic!("{turn}")).to_owned()
}

/// What a command of the binary prints. It must succeed.
async fn printed(home: &Home, args: &[&str]) -> String {
    let output = soon(home.command(args).stdin(std::process::Stdio::null()).output()).await.unwrap();
    assert!(output.status.success(), "{args:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// The latest turn of the session that `turn` is in, once it has ended or needs a decision.
async fn settled(server: &mut Server, turn: &Value) -> Value {
    server.call("sessions_status", json!({"sessionId": turn["sessionId"], "waitMs": 25_000})).await
}

/// A runtime with one worker, `w`, which works in a scratch folder.
struct Rig {
    runtime: Runtime,
    folder: TempDir,
}

impl Rig {
    async fn new(flags: &[&str]) -> Self {
        Self::with(flags, json!({}), json!({})).await
    }

    async fn with(flags: &[&str], worker: Value, mut config: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        config["store"] = "memory".into();
        config["workers"] = json!({"w": scripted(flags, worker)});
        config["workers"]["w"]["cwd"] = json!(folder.path());
        let builder = config.to_string().parse::<Config>().unwrap().builder().await.unwrap();
        Self { runtime: builder.start().await.unwrap(), folder }
    }

    async fn session(&self) -> SessionId {
        self.runtime.create_session("w").await.unwrap().session_id
    }

    async fn say(&self, session: &SessionId, prompt: impl Into<Prompt>) -> TurnView {
        soon(self.runtime.prompt(session, prompt)).await.unwrap()
    }

    /// One turn in a new session.
    async fn task(&self, prompt: impl Into<Prompt>) -> TurnView {
        self.say(&self.session().await, prompt).await
    }

    async fn failure(&self, prompt: impl Into<Prompt>) -> Error {
        soon(self.runtime.delegate("w", prompt)).await.unwrap_err()
    }

    /// Starts a turn that does not end by itself, and waits until the worker has it.
    async fn begin(&self, session: &SessionId, prompt: &str) -> TurnHandle {
        let turn = self.runtime.submit(session, prompt).await.unwrap();
        until(async || turn.wait(Some(Duration::ZERO)).await.unwrap().text == "waiting").await;
        turn
    }

    async fn health(&self) -> BackendStatus {
        self.runtime.health().await.unwrap().workers.remove(0)
    }

    async fn reaches(&self, state: BackendState) {
        until(async || self.health().await.state == state).await;
    }

    async fn kill(&self) {
        let pid = self.health().await.pid.unwrap();
        kill(pid);
        until(async || !is_alive(pid)).await;
    }

    /// Lets a `play` go past its step `{"await": file}`.
    fn cue(&self, file: &str) {
        std::fs::write(self.folder.path().join(file), "").unwrap();
    }

    fn heard(&self, method: &str) -> Vec<Value> {
        heard(self.folder.path(), method)
    }
}
