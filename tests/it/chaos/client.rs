//! An MCP client that many tasks share, and that fails on a reply nobody waits for.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use callboard::Runtime;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream},
    sync::oneshot,
    task::JoinHandle,
};

use crate::support::soon;

pub struct Client {
    output: tokio::sync::Mutex<DuplexStream>,
    waiting: Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>,
    next_id: AtomicU64,
    tasks: [JoinHandle<()>; 2],
}

impl Client {
    pub async fn connect(runtime: Runtime) -> Self {
        let ((output, requests), (replies, input)) = (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
        let server = tokio::spawn(async { callboard::mcp::serve(runtime, requests, replies).await.unwrap() });
        let waiting = Arc::new(Mutex::new(HashMap::<u64, oneshot::Sender<Value>>::new()));
        let shared = waiting.clone();
        let reader = tokio::spawn(async move {
            let mut lines = BufReader::new(input).lines();
            while let Some(line) = lines.next_line().await.unwrap() {
                let reply: Value = serde_json::from_str(&line).unwrap();
                let caller = reply["id"].as_u64().and_then(|id| shared.lock().unwrap().remove(&id));
                let _ = caller.unwrap_or_else(|| panic!("a second reply, or one to no call: {line}")).send(reply);
            }
        });
        let client = Self { output: output.into(), waiting, next_id: AtomicU64::new(0), tasks: [server, reader] };
        let info = json!({"name": "chaos", "version": "0"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
        soon(client.send("initialize", hello).await.1).await.unwrap();
        client.write(json!({"method": "notifications/initialized"})).await;
        client
    }

    async fn write(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.output.lock().await.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn send(&self, method: &str, params: Value) -> (u64, oneshot::Receiver<Value>) {
        let (id, (caller, reply)) = (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.waiting.lock().unwrap().insert(id, caller);
        self.write(json!({"id": id, "method": method, "params": params})).await;
        (id, reply)
    }

    /// The object that the tool returns, whether a result or an error.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let (_, reply) = self.send("tools/call", json!({"name": tool, "arguments": arguments})).await;
        let mut reply = soon(reply).await.unwrap();
        assert!(reply["result"]["structuredContent"].is_object(), "{reply}");
        reply["result"]["structuredContent"].take()
    }

    /// Makes a call and cancels it once `patience` ends. MCP lets such a call go unanswered.
    pub async fn give_up(&self, tool: &str, arguments: Value, patience: impl Future) {
        let (id, _) = self.send("tools/call", json!({"name": tool, "arguments": arguments})).await;
        patience.await;
        self.write(json!({"method": "notifications/cancelled", "params": {"requestId": id}})).await;
    }

    /// Ends the input, and reads what is left.
    pub async fn finish(self) {
        drop(self.output);
        for task in self.tasks {
            soon(task).await.unwrap();
        }
    }
}
