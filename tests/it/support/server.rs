//! The real binary as an MCP server, driven line by line.

use std::{collections::HashMap, ffi::OsStr, path::Path, process::Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::soon;

/// A scratch home folder with a config file and a state folder. Servers started from one share its store.
pub struct Home(TempDir);

impl Home {
    pub fn new(config: Value) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        std::fs::write(home.path().join("callboard.json"), config.to_string()).unwrap();
        home
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The binary with these arguments.
    pub fn command(&self, args: &[&str]) -> Command {
        self.program(crate::support::binary(), args)
    }

    /// Any program, in this home and with nothing from the environment but `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path()).kill_on_drop(true).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path());
        // Windows has no sockets without the first, and finds no program without the second.
        command.envs(["SystemRoot", "PATHEXT"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let folders = [
            ("USERPROFILE", self.path().to_owned()),
            ("APPDATA", self.path().join(".config")),
            ("LOCALAPPDATA", self.path().join(".local")),
        ];
        command.envs(folders.into_iter().filter(|_| cfg!(windows)));
        command.env("CALLBOARD_CONFIG", self.path().join("callboard.json"));
        command.env("CALLBOARD_STATE_DIR", self.path().join("state"));
        command
    }

    /// `callboard serve`, after the handshake.
    pub async fn serve(&self) -> Server {
        Server::ready(self.command(&["serve"])).await
    }

    /// As [`Home::serve`], for a server whose errors are meant and would fill the test run's stderr.
    pub async fn serve_quietly(&self) -> Server {
        let mut command = self.command(&["serve"]);
        command.stderr(Stdio::null());
        Server::ready(command).await
    }
}

pub struct Server {
    pub child: Child,
    pub stdin: Option<ChildStdin>,
    stdout: Lines<BufReader<ChildStdout>>,
    next_id: u64,
    replies: HashMap<u64, Value>,
    /// Notifications, requests and replies to no known id, in the order they came.
    pub others: Vec<Value>,
}

impl Server {
    pub fn spawn(mut command: Command) -> Self {
        // Its stderr is the test run's, and many turns fail on purpose.
        if command.as_std().get_envs().all(|(name, _)| name != "CALLBOARD_LOG") {
            command
                .env("CALLBOARD_LOG", "warn,rmcp=off,deadpool=off,callboard::failures=off,callboard::cli::runner=info");
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdin, stdout) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()).lines());
        Self { child, stdin, stdout, next_id: 0, replies: HashMap::new(), others: Vec::new() }
    }

    /// As [`Server::spawn`], after the handshake of a client with no capabilities.
    pub async fn ready(command: Command) -> Self {
        let mut server = Self::spawn(command);
        server.initialize(json!({})).await;
        server
    }

    pub async fn initialize(&mut self, capabilities: Value) -> Value {
        let client = json!({"name": "test", "version": "0"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
        let reply = self.request("initialize", params).await;
        self.notify("notifications/initialized", json!({})).await;
        reply["result"].clone()
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().unwrap().write_all(bytes.as_ref()).await.unwrap();
    }

    /// The next message, or `None` at the end of output.
    pub async fn read(&mut self) -> Option<Value> {
        let line = soon(self.stdout.next_line()).await.unwrap()?;
        Some(serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON on stdout: {line}")))
    }

    /// As [`Server::read`], from a server that may have been killed in the middle of a line.
    pub async fn read_whole(&mut self) -> Option<Value> {
        serde_json::from_str(&soon(self.stdout.next_line()).await.ok()??).ok()
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.write(format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params}))).await;
    }

    /// Sends a request and returns its id.
    pub async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params});
        self.write(format!("{request}\n")).await;
        self.next_id
    }

    async fn sort_next(&mut self) {
        let message = self.read().await.expect("the server closed its output");
        match message["id"].as_u64().filter(|_| message.get("method").is_none()) {
            Some(id) => assert!(self.replies.insert(id, message).is_none(), "two replies to {id}"),
            None => self.others.push(message),
        }
    }

    /// The whole JSON-RPC reply to `id`.
    pub async fn reply(&mut self, id: u64) -> Value {
        while !self.replies.contains_key(&id) {
            self.sort_next().await;
        }
        self.replies.remove(&id).unwrap()
    }

    /// The next notification or request from the server with this method.
    pub async fn expect(&mut self, method: &str) -> Value {
        loop {
            match self.others.iter().position(|message| message["method"] == method) {
                Some(index) => return self.others.remove(index),
                None => self.sort_next().await,
            }
        }
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        self.reply(id).await
    }

    /// Starts a tool call and returns its id, for [`Server::result`].
    pub async fn start(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// The object that a tool call returned, whether a result or an error.
    pub async fn result(&mut self, id: u64) -> Value {
        let reply = self.reply(id).await;
        let (result, object) = (&reply["result"], &reply["result"]["structuredContent"]);
        let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no tool result: {reply}"));
        assert_eq!(&serde_json::from_str::<Value>(text).unwrap(), object);
        assert_eq!(result["isError"] == true, object.get("error").is_some(), "{reply}");
        object.clone()
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.start(tool, arguments).await;
        self.result(id).await
    }

    /// A new session's id.
    pub async fn session(&mut self, agent: &str) -> Value {
        let session = self.call("sessions_create", json!({"agentId": agent})).await;
        assert!(session["sessionId"].is_string(), "{session}");
        session["sessionId"].clone()
    }

    /// Closes stdin and waits for the exit.
    pub async fn finish(mut self) -> std::process::ExitStatus {
        self.stdin = None;
        while self.read().await.is_some() {}
        soon(self.child.wait()).await.unwrap()
    }
}
