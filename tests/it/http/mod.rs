//! The HTTP server, over real sockets on the loopback address.

mod api;
#[cfg(unix)]
mod command;
mod door;
mod embedding;
mod events;
mod lagging;
mod mcp;
mod reach;
#[cfg(target_os = "linux")]
mod reload;
mod sign_on;
mod spending;
#[cfg(target_os = "linux")]
mod steady;
mod views;

use std::{net::SocketAddr, sync::Arc};

use callboard::{Builder, Caller, Config, PermissionRequest, Runtime, agent_fn, http::Server, mcp::ToolSet};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_util::task::AbortOnDropHandle;

use crate::support::soon;

/// A runtime behind a server whose admin token is `root`.
struct Rig {
    runtime: Runtime,
    client: Client,
    /// Each permit lets one turn of the agent `held` finish.
    release: Arc<Semaphore>,
    _serving: AbortOnDropHandle<callboard::Result<()>>,
}

impl Rig {
    async fn new(config: Value) -> Self {
        Self::built(config, |builder| builder).await
    }

    async fn built(config: Value, change: impl FnOnce(Builder) -> Builder) -> Self {
        Self::serving(&[ToolSet::Core], config, change).await
    }

    async fn serving(tools: &[ToolSet], mut config: Value, change: impl FnOnce(Builder) -> Builder) -> Self {
        config["store"] = "memory".into();
        let config: Config = config.to_string().parse().unwrap();
        let release = Arc::new(Semaphore::new(0));
        let gate = release.clone();
        let held = agent_fn("held", move |turn| {
            let gate = gate.clone();
            async move {
                turn.write("begun ");
                gate.acquire().await.unwrap().forget();
                turn.write("ended");
                Ok(())
            }
        });
        let asker = agent_fn("asker", |turn| async move {
            Ok(turn.ask(PermissionRequest::new("go on", "other")).await?.to_string())
        });
        let counter = agent_fn("count \"er\"", |turn| async move {
            for number in 0..turn.prompt().parse().unwrap_or(0) {
                turn.write(&format!("{number:<4095}\n"));
                turn.commit().await?;
            }
            turn.add_usage(callboard::Usage::new(3, 5));
            Ok(())
        });
        let runtime =
            change(config.builder().await.unwrap()).agent(held).agent(asker).agent(counter).start().await.unwrap();
        let (listener, client) = listen().await;
        let server =
            Server::from_config(runtime.clone(), &config).token("root", Caller::default()).tools(tools.to_vec());
        let serving = tokio::spawn(server.serve(listener, std::future::pending()));
        Self { runtime, client, release, _serving: AbortOnDropHandle::new(serving) }
    }
}

const COUNTER: &str = "count \"er\"";

async fn listen() -> (TcpListener, Client) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(listener.local_addr().unwrap()).token("root");
    (listener, client)
}

/// Speaks HTTP/1.0, so that a body is simply what comes before the connection closes.
#[derive(Clone)]
struct Client {
    address: SocketAddr,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    fn new(address: SocketAddr) -> Self {
        Self { address, headers: vec![("host", address.to_string()), ("content-type", "application/json".into())] }
    }

    fn with(&self, name: &'static str, value: impl ToString) -> Self {
        let others = self.headers.iter().filter(|(other, _)| *other != name).cloned();
        Self { address: self.address, headers: others.chain([(name, value.to_string())]).collect() }
    }

    fn token(&self, token: &str) -> Self {
        self.with("authorization", format!("Bearer {token}"))
    }

    /// Sends a request, such as `GET /healthz`, and reads nothing.
    async fn start(&self, request: &str, body: &str) -> TcpStream {
        let mut headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        if !headers.contains("content-length") {
            headers += &format!("content-length: {}\r\n", body.len());
        }
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        socket.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes()).await.unwrap();
        socket
    }

    async fn send(&self, request: &str, body: &str) -> Response {
        Response::read(self.start(request, body).await).await
    }

    async fn get(&self, path: &str) -> Response {
        self.send(&format!("GET {path}"), "").await
    }

    async fn post(&self, path: &str, body: Value) -> Response {
        self.send(&format!("POST {path}"), &body.to_string()).await
    }

    /// The path of a new session.
    async fn session(&self, agent: &str) -> String {
        let session = self.post("/api/sessions", json!({"agentId": agent})).await.ok().await;
        format!("/api/sessions/{}", session["sessionId"].as_str().unwrap())
    }

    /// The value of one series of `/metrics`.
    async fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").await.text().await;
        text.lines().find_map(|line| line.strip_prefix("callboard_")?.strip_prefix(series)?.trim().parse().ok())
    }
}

struct Response {
    status: u16,
    head: String,
    body: BufReader<TcpStream>,
}

impl Response {
    async fn read(socket: TcpStream) -> Self {
        let (mut body, mut head) = (BufReader::new(socket), String::new());
        while soon(body.read_line(&mut head)).await.unwrap() > 2 {}
        Self { status: head.split(' ').nth(1).expect("no response").parse().unwrap(), head, body }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    async fn text(mut self) -> String {
        let (length, mut text) =
            (self.header("content-length").map_or(u64::MAX, |n| n.parse().unwrap()), String::new());
        soon((&mut self.body).take(length).read_to_string(&mut text)).await.unwrap();
        text
    }

    async fn ok(self) -> Value {
        let (status, text) = (self.status, self.text().await);
        assert_eq!(status, 200, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    /// The status and the reason, such as `404 session_not_found`.
    async fn refusal(self) -> String {
        let (status, body) = (self.status, self.text().await);
        let failure: Value = serde_json::from_str(&body).unwrap_or_else(|_| panic!("{status} {body}"));
        format!("{status} {}", failure["data"]["reason"].as_str().unwrap_or(&body))
    }

    /// The data of the next server-sent event, or `None` at the end.
    async fn event(&mut self) -> Option<Value> {
        let mut id = None;
        loop {
            let mut line = String::new();
            if soon(self.body.read_line(&mut line)).await.unwrap() == 0 {
                return None;
            }
            id = line.strip_prefix("id: ").map(|id| id.trim().parse::<u64>().unwrap()).or(id);
            if let Some(data) = line.strip_prefix("data: ") {
                let data: Value = serde_json::from_str(data).unwrap();
                assert_eq!(data["seq"].as_u64(), id);
                return Some(data);
            }
        }
    }

    /// The events up to and with the first of this type.
    async fn through(&mut self, kind: &str) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while events.last().is_none_or(|entry| entry["event"]["type"] != kind) {
            events.push(self.event().await.expect("the stream ended"));
        }
        events
    }
}
