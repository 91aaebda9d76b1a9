//! Hosted MCP servers, workers and stores.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    path::{Path, PathBuf},
    time::Duration,
};

use callboard::{
    BackendKind, BackendState, Error, PermissionPolicy, Result, Runtime, StatusQuery,
    host::{CallResult, Handshake, HostedTool, IntoServer, McpServer, ToolList},
    store::SqliteStore,
    workers::{IntoWorker, Protocol, RestartConfig, Start, Worker, WorkerConfig},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Later, Plain, Serde};
use crate::support::{PATIENCE, example, soon};

traits! {
    Handshake: [Plain + Copy + Debug + Default + DeserializeOwned + Eq + JsonSchema];
    CallResult: [Plain + Clone + Debug + Default + PartialEq + Serde];
    HostedTool: [Plain + Clone + Debug + PartialEq + Serialize];
    McpServer: [Plain + Clone + Debug + IntoServer];
    ToolList: [Plain + Clone + Debug + Default + Serialize];
    SqliteStore: [Plain];
    Protocol, Start, RestartConfig: [Plain + Copy + Debug + Default + Eq + JsonSchema + Serde];
    Worker: [Plain + Debug + IntoWorker];
    WorkerConfig: [Plain + Clone + Debug + Default + DeserializeOwned + JsonSchema];
}

variants! { Handshake { Auto, Initialize, Discover } }
fields! { CallResult { content: Vec<Value>, structured_content: Option<Value>, is_error: bool } }

functions! { CallResult:
    fn text(it: &CallResult) -> String;
}

fields! { HostedTool { name: String, server: String, description: String, input_schema: Value, read_only: bool } }

functions! { McpServer:
    fn stdio(id: impl Into<String>, command: impl Into<String>) -> McpServer;
    fn http(id: impl Into<String>, url: impl Into<String>) -> McpServer;
    fn sse(id: impl Into<String>, url: impl Into<String>) -> McpServer;
    fn args(it: McpServer, args: impl IntoIterator<Item = impl Into<String>>) -> McpServer;
    fn env(it: McpServer, name: impl Into<String>, value: impl Into<String>) -> McpServer;
    fn cwd(it: McpServer, folder: impl Into<PathBuf>) -> McpServer;
    fn header(it: McpServer, name: impl Into<String>, value: impl Into<String>) -> McpServer;
    fn prefix_tools(it: McpServer, prefix: bool) -> McpServer;
    fn handshake(it: McpServer, handshake: Handshake) -> McpServer;
    fn start_timeout(it: McpServer, limit: Duration) -> McpServer;
    fn call_timeout(it: McpServer, limit: Duration) -> McpServer;
}

fields! { ToolList { tools: Vec<HostedTool>, failures: BTreeMap<String, Error> } }

functions! { SqliteStore:
    fn open(path: impl AsRef<Path> + Send) -> impl Later<Result<SqliteStore>>;
}

variants! { Protocol { Acp, Stdiobus } }
variants! { Start { Lazy, Eager } }

fields! { RestartConfig {
    min_backoff_ms: u64, max_backoff_ms: u64, max_restarts: u32, window_ms: u64, retry_after_ms: u64,
} }

functions! { Worker:
    fn new(id: impl Into<String>, command: impl Into<String>) -> Worker;
    fn from_config(id: impl Into<String>, config: WorkerConfig) -> Worker;
    fn args(it: Worker, args: impl IntoIterator<Item = impl Into<String>>) -> Worker;
    fn env(it: Worker, name: impl Into<String>, value: impl Into<String>) -> Worker;
    fn configure(it: Worker, change: impl FnOnce(&mut WorkerConfig)) -> Worker;
}

fields! { WorkerConfig {
    command: Option<String>, args: Vec<String>, env: BTreeMap<String, String>, cwd: Option<PathBuf>,
    description: Option<String>, capabilities: Vec<String>, protocol: Protocol, permissions: PermissionPolicy,
    start: Start, instances: usize, model: Option<String>, mode: Option<String>, auth_method: Option<String>,
    worker_tcp_host: Option<String>, worker_tcp_port: Option<u16>, start_timeout_ms: u64,
    silence_timeout_ms: Option<u64>, idle_timeout_ms: Option<u64>, restart: RestartConfig,
} }

const _: fn() = callboard::process::reap_if_asked;

#[cfg(feature = "postgres")]
mod postgres {
    use std::time::Duration;

    use callboard::{Builder, Result, store::PostgresStore};

    use crate::release::client::{Later, Shared};

    traits! { PostgresStore: [Shared]; }

    functions! { PostgresStore:
        fn open(url: &str, lease: Duration) -> impl Later<Result<PostgresStore>>;
    }

    functions! { Builder:
        fn store(it: Builder, store: PostgresStore) -> Builder;
    }
}

#[tokio::test]
async fn a_hosted_servers_tools_are_listed_and_called() {
    let server = McpServer::stdio("crew", example("scripted-server").to_str().unwrap()).env("CUE", "lights");
    let runtime = Runtime::builder().mcp_server(server.prefix_tools(true)).start().await.unwrap();
    let listed = soon(runtime.tools()).await.unwrap();
    assert!(listed.tools.iter().any(|tool| tool.name == "crew__echo" && tool.server == "crew" && tool.read_only));
    assert_eq!(soon(runtime.call_tool("crew__env", json!({"text": "CUE"}))).await.unwrap().text(), "lights");
    soon(runtime.restart_mcp_server("crew")).await.unwrap();
    assert!(soon(runtime.call_server_tool("crew", "fail", json!({}))).await.unwrap().is_error);
    runtime.shutdown(PATIENCE).await;
}

#[tokio::test]
async fn a_workers_answer_outlasts_the_runtime_in_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let stored = async || Runtime::builder().store(SqliteStore::open(folder.path().join("db")).await.unwrap());
    let worker = Worker::new("hand", example("scripted-worker").to_str().unwrap());
    let worker = worker.configure(|config| config.cwd = Some(folder.path().into()));
    let runtime = stored().await.worker(worker).start().await.unwrap();
    soon(runtime.check_worker("hand")).await.unwrap();
    let turn = soon(runtime.delegate("hand", "places")).await.unwrap();
    let backend = runtime.health().await.unwrap().workers.remove(0);
    assert_eq!((backend.kind, backend.state, backend.pid.is_some()), (BackendKind::Worker, BackendState::Ready, true));
    runtime.shutdown(PATIENCE).await;

    let runtime = stored().await.start().await.unwrap();
    assert_eq!(runtime.status(&turn.session_id, StatusQuery::default()).await.unwrap().turn.unwrap().text, "places");
}
