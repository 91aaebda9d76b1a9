//! Specialists, workflows and fan-out. The model and the web APIs are mocks on loopback.

#[cfg(unix)]
mod checks;
#[cfg(all(unix, feature = "postgres"))]
mod cluster;
mod commands;
mod compose;
mod crashes;
mod failures;
mod fanout;
mod gates;
mod outside;
mod pipelines;
mod runs;
mod specialists;
mod unattended;
mod web;

use std::process::Stdio;

use callboard::{Builder, Runtime, TurnView, Usage, agent_fn, workflows::Run};
use serde_json::{Value, json};

use crate::support::{Home, Server, assert_has, soon, with};
use web::Web;

/// A runtime whose default agent, `mind`, answers as `reply` says, at 10 tokens in and 5 out.
fn thinking(reply: impl Fn(&str) -> Value + Send + Sync + 'static) -> Builder {
    Runtime::builder().agent(agent_fn("mind", move |turn| {
        let reply = reply(turn.prompt());
        turn.add_usage(Usage::new(10, 5));
        async move { Ok(reply.to_string()) }
    }))
}

async fn run(runtime: &Runtime, recipe: Value, input: Value) -> TurnView {
    soon(runtime.submit_run(Run::new(recipe).with_input(input)).await.unwrap().wait(None)).await.unwrap()
}

fn ran(turn: &TurnView) -> Vec<&str> {
    turn.extra["steps"].as_object().unwrap().keys().map(String::as_str).collect()
}

/// A step that gives `prompt` to an agent.
fn say(id: &str, agent: &str, prompt: &str) -> Value {
    json!({"id": id, "agentId": agent, "inputs": {"prompt": prompt}})
}

/// A step that has the default agent summarize `text`.
fn summarize(id: &str, text: &str) -> Value {
    json!({"id": id, "specialist": "summarize", "inputs": {"text": text, "brief": "short"}})
}

/// `callboard serve` with both sets of tools, after the handshake.
async fn serve(home: &Home) -> Server {
    Server::ready(home.command(&["serve", "--tools", "core,specialists"])).await
}

/// Runs a command, checks its exit status, and gives its stdout and stderr.
async fn callboard(home: &Home, status: i32, args: &[&str]) -> (String, String) {
    let output = soon(home.command(args).stdin(Stdio::null()).output()).await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}\n{err}");
    (out, err)
}

/// The file of one of the example recipes.
fn recipe(name: &str) -> String {
    std::path::absolute(format!("{}/examples/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap().display().to_string()
}
