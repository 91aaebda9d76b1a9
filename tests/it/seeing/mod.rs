//! Traces and logs, from the binary.

mod logs;
#[cfg(feature = "otel")]
mod traces;

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, Command},
};

use crate::support::{
    listen,
    process::{Signal, signal},
    soon,
};

/// `callboard serve --http`, with its log in JSON.
struct Node {
    child: Child,
    log: BufReader<ChildStderr>,
    url: String,
}

impl Node {
    async fn start(command: &mut Command) -> Self {
        let mut child = command.env("CALLBOARD_LOG_FORMAT", "json").stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap());
        loop {
            let mut line = String::new();
            soon(log.read_line(&mut line)).await.unwrap();
            let line: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            if let Some(url) = line["message"].as_str().unwrap().split(' ').find(|word| word.starts_with("http://")) {
                return Self { child, log, url: url.to_owned() };
            }
        }
    }

    /// The answer to a task, from a request with these headers.
    async fn task(&self, headers: &str, task: Value) -> Value {
        self.post("/api/tasks", headers, task).await
    }

    async fn post(&self, path: &str, headers: &str, body: Value) -> Value {
        let (address, body) = (self.url.trim_start_matches("http://"), body.to_string());
        let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
        let head = format!("POST {path} HTTP/1.0\r\nhost: {address}\r\ncontent-length: {}\r\n", body.len());
        socket.write_all(format!("{head}{headers}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let mut response = String::new();
        soon(socket.read_to_string(&mut response)).await.unwrap();
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    /// Stops it, and gives the rest of its log.
    async fn stop(mut self) -> Vec<Value> {
        signal(self.child.id().unwrap(), Signal::TERM);
        let mut log = String::new();
        soon(self.log.read_to_string(&mut log)).await.unwrap();
        assert!(soon(self.child.wait()).await.unwrap().success());
        log.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
    }
}
