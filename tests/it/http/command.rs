//! `callboard serve --http`, as a process.

use std::process::Stdio;

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr, Command},
};

use super::{Client, Response};
use crate::support::{
    Home, example,
    process::{Signal, signal},
    soon, until,
};

pub(super) struct Node {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
}

impl Node {
    pub async fn start(command: &mut Command) -> (Self, Client) {
        let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut node = Self { log: BufReader::new(child.stderr.take().unwrap()).lines(), child };
        let address = node.word_after("listening on http://").await.parse().unwrap();
        (node, Client::new(address))
    }

    async fn word_after(&mut self, prefix: &str) -> String {
        loop {
            let line = soon(self.log.next_line()).await.unwrap().unwrap_or_else(|| panic!("it never said {prefix:?}"));
            if let Some((_, rest)) = line.split_once(prefix) {
                return rest.split(' ').next().unwrap().to_owned();
            }
        }
    }

    fn terminate(&self) {
        signal(self.child.id().unwrap(), Signal::TERM);
    }

    async fn exits_cleanly(mut self) {
        assert_eq!(soon(self.child.wait()).await.unwrap().code(), Some(0));
    }
}

async fn with_worker(http: Value) -> (Home, Node, Client) {
    let home = Home::new(json!({"workers": {"w": {"command": example("scripted-worker")}}, "http": http}));
    let (node, client) = Node::start(&mut home.command(&["serve", "--http", "0", "--no-auth"])).await;
    (home, node, client)
}

#[tokio::test]
async fn the_token_is_given_or_else_made_and_printed() {
    let (home, args) = (Home::new(json!({})), ["serve", "--http", "localhost:0"]);
    let (mut node, client) = Node::start(&mut home.command(&args)).await;
    let made = node.word_after("token ").await;
    assert_eq!(client.get("/api/health").await.status, 401);
    assert_eq!(client.token(&made).get("/api/health").await.status, 200);

    let (mut node, client) =
        Node::start(home.command(&args).env("CALLBOARD_TOKEN", "s3cret").env("CALLBOARD_LOG", "trace")).await;
    let log = tokio::spawn(async move {
        while let Some(line) = node.log.next_line().await.unwrap() {
            assert!(!line.contains("s3cret"), "{line}");
        }
    });
    assert_eq!(client.token(&made).get("/api/health").await.status, 401);
    let task = json!({"agentId": "echo", "prompt": "p"});
    assert_eq!(super::mcp::call(&client.token("s3cret"), "tasks_delegate", task).await["text"], "p");
    signal(node.child.id().unwrap(), Signal::TERM);
    soon(log).await.unwrap();
}

#[tokio::test]
async fn wrong_usage_names_its_cause_and_exits_with_2() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (config, args, cause) in [
        (json!({}), &["--http", "0.0.0.0:0", "--no-auth"][..], "--no-auth would let anybody"),
        (json!({}), &["--no-auth"], "--http"),
        (json!({}), &["--http", "127.0.0.1"], "is not an address"),
        (json!({}), &["--http", &taken], "cannot listen on"),
        (json!({"http": {"tokens": {"a": {"token": ""}}}}), &["--http", "0"], "http.tokens.a must"),
        (json!({"http": {"tokens": {"a": "s3cret"}}}), &["--http", "0"], "http.tokens.a"),
        (json!({"http": {"maxConnections": 0}}), &["--http", "0"], "http.maxConnections"),
    ] {
        let output = soon(Home::new(config).command(&["serve"]).args(args).output()).await.unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(cause), "{args:?}: {message}");
        assert!(!message.contains("s3cret"), "{message}");
    }
}

#[tokio::test]
async fn sigterm_refuses_new_work_and_lets_a_running_turn_finish() {
    let (_home, node, client) = with_worker(json!({"drainMs": 600_000})).await;
    let session = client.session("w").await;
    let asked = client.post(&format!("{session}/prompts"), json!({"prompt": "ask edit"})).await.ok().await;
    let mut stream = client.get(&format!("{session}/events")).await;
    node.terminate();

    until(async || client.get("/healthz").await.status == 503).await;
    let refused = client.post("/api/tasks", json!({"agentId": "echo", "prompt": "p"})).await;
    assert_eq!(refused.header("retry-after"), Some("1"));
    assert_eq!(refused.refusal().await, "503 shutting_down");
    let decision = json!({"permissionId": asked["permission"]["permissionId"], "allow": true});
    assert_eq!(client.post(&format!("{session}/permit"), decision).await.ok().await["text"], "<allow_once>");
    assert_eq!(stream.through("finished").await.pop().unwrap()["event"]["stopReason"], "end_turn");
    node.exits_cleanly().await;
}

#[tokio::test]
async fn the_deadline_or_a_second_signal_interrupts_a_turn_and_its_caller_is_told() {
    for drain_ms in [100, 600_000] {
        let (_home, mut node, client) = with_worker(json!({"drainMs": drain_ms})).await;
        let session = client.session("w").await;
        let waiting = client.start(&format!("POST {session}/prompts"), r#"{"prompt":"wait"}"#).await;
        until(async || client.get(&session).await.ok().await["text"] == "waiting").await;
        let worker = client.get("/api/health").await.ok().await["workers"][0]["pid"].as_i64().unwrap();
        node.terminate();
        if drain_ms > 100 {
            node.word_after("stopping").await;
            node.terminate();
        }
        assert_eq!(Response::read(waiting).await.refusal().await, "502 interrupted");
        node.exits_cleanly().await;
        assert!(test_kill_process(Pid::from_raw(worker as i32).unwrap()).is_err());
    }
}

#[tokio::test]
async fn a_turns_log_lines_carry_its_session_and_the_callers_traceparent() {
    let home = Home::new(json!({}));
    let mut command = home.command(&["serve", "--http", "0", "--no-auth"]);
    let (mut node, client) = Node::start(command.env("CALLBOARD_LOG", "callboard=debug").env("NO_COLOR", "1")).await;
    let traceparent = format!("00-{:032x}-{:016x}-01", 7, 9);
    let traced = client.with("traceparent", &traceparent);
    let turn = traced.post("/api/tasks", json!({"agentId": "echo", "prompt": "p"})).await.ok().await;
    let (session, turn) = (turn["sessionId"].as_str().unwrap(), turn["requestId"].as_str().unwrap());
    let logged = node.word_after(&format!("turn{{session={session} turn={turn} agent=\"echo\" traceparent=")).await;
    assert!(logged.contains(&traceparent), "{logged}");
}

#[tokio::test]
async fn the_dashboard_opens_to_its_own_link_alone_and_its_jobs_outlast_it() {
    let workers = json!({"w": {"command": example("scripted-worker")}});
    let home = Home::new(json!({"workers": workers, "http": {"tokens": {"ada": {"token": "a"}}}}));
    let start = async || {
        let mut command = home.command(&["dashboard", "--port", "0"]);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let link = soon(BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line()).await.unwrap().unwrap();
        let (address, token) = link.strip_prefix("http://").unwrap().split_once("/#token=").unwrap();
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        (Node { child, log }, Client::new(address.parse().unwrap()).token(token))
    };
    let (node, client) = start().await;
    assert!(client.address.ip().is_loopback());
    assert_eq!(client.token("a").get("/api/me").await.status, 401);
    assert_eq!(client.get("/api/me").await.ok().await["name"], "local");
    // No roots are configured, and the user may still name any folder.
    let folder = tempfile::tempdir().unwrap();
    let job = json!({"agentId": "w", "prompt": "ask edit", "cwd": folder.path(), "background": true});
    let asked = client.post("/api/tasks", job).await.ok().await;
    node.terminate();
    node.exits_cleanly().await;

    let (node, client) = start().await;
    let decision = json!({"permissionId": asked["permission"]["permissionId"], "allow": true});
    let path = format!("/api/sessions/{}/permit", asked["sessionId"].as_str().unwrap());
    assert_eq!(client.post(&path, decision).await.ok().await["success"], true);
    node.terminate();
    node.exits_cleanly().await;
}
