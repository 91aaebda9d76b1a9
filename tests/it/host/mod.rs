//! Hosted MCP servers, and the commands `tools`, `call`, `init` and `doctor`.

mod agent;
#[cfg(unix)]
mod builtins;
mod commands;
mod features;
mod hook;
mod imports;
mod login;
mod remote;
mod script;
mod setup;
mod stdio;

use std::path::PathBuf;

use callboard::{BackendStatus, Result, Runtime, host::McpServer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{example, listen, soon, until};

/// How many tools the scripted server has.
const TOOLS: usize = 13;

fn scripted(id: &str, flags: &[&str]) -> McpServer {
    McpServer::stdio(id, example("scripted-server").to_str().unwrap()).args(flags.iter().copied())
}

/// The scripted server as an entry of `mcpServers`.
fn entry(flags: &[&str]) -> Value {
    json!({"command": example("scripted-server"), "args": flags})
}

async fn host(servers: impl IntoIterator<Item = McpServer>) -> Runtime {
    servers.into_iter().fold(Runtime::builder(), |builder, server| builder.mcp_server(server)).start().await.unwrap()
}

async fn call(runtime: &Runtime, tool: &str, text: &str) -> Result<String> {
    soon(runtime.call_tool(tool, json!({"text": text}))).await.map(|result| result.text())
}

async fn status(runtime: &Runtime) -> BackendStatus {
    runtime.health().await.unwrap().mcp_servers.remove(0)
}

/// What a scripted server was sent.
struct Log(PathBuf, #[allow(dead_code)] TempDir);

impl Log {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self(folder.path().join("log"), folder)
    }

    fn path(&self) -> &str {
        self.0.to_str().unwrap()
    }

    fn of(&self, method: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(&self.0).unwrap_or_default();
        let messages = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        messages.filter(|message| message["method"] == method).collect()
    }

    async fn first(&self, method: &str) -> Value {
        until(async || !self.of(method).is_empty()).await;
        self.of(method).remove(0)
    }
}

/// The exit status, stdout and stderr of a command.
async fn finish(command: &mut tokio::process::Command) -> (i32, String, String) {
    let output = soon(command.output()).await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

/// A port of ours that refuses connections for as long as the socket is kept.
fn closed_port() -> (String, tokio::net::TcpSocket) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), socket)
}
