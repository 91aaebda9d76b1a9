//! Serving MCP and HTTP from a program of one's own.

use std::fmt::Debug;

use callboard::{
    Result, Runtime,
    mcp::{Service, ToolSet},
};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::{Later, Plain, Shared};
use crate::support::soon;

traits! {
    ToolSet: [Plain + Copy + Debug + Eq];
    Service: [Shared + Debug];
}

variants! { ToolSet { Core, Specialists } }

functions! { Service:
    fn new(runtime: Runtime) -> Service;
    fn tools(it: Service, sets: impl IntoIterator<Item = ToolSet>) -> Service;
    fn serve_stdio(it: Service) -> impl Later<Result<()>>;
    fn serve(
        it: Service, input: impl AsyncRead + Send + Unpin + 'static, output: impl AsyncWrite + Send + Unpin + 'static
    ) -> impl Later<Result<()>>;
}

#[cfg(feature = "cli")]
traits! { ToolSet: [clap::ValueEnum]; }

const _: fn(Runtime) -> BoxFuture<'static, Result<()>> = |runtime| Box::pin(callboard::mcp::serve_stdio(runtime));

fn serve(
    runtime: Runtime,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> impl Later<Result<()>> {
    callboard::mcp::serve(runtime, input, output)
}

#[tokio::test]
async fn mcp_is_served_on_any_pair_of_pipes() {
    let ((mut requests, input), (output, replies)) = (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
    let serving = tokio::spawn(serve(Runtime::builder().start().await.unwrap(), input, output));
    let mut replies = BufReader::new(replies).lines();
    let mut ask = async |id: u8, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        requests.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        serde_json::from_str::<Value>(&soon(replies.next_line()).await.unwrap().unwrap()).unwrap()
    };
    let client = json!({"name": "test", "version": "0"});
    ask(1, "initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})).await;
    let call = json!({"name": "tasks_delegate", "arguments": {"agentId": "echo", "prompt": "places"}});
    assert_eq!(ask(2, "tools/call", call).await["result"]["structuredContent"]["text"], "places");
    drop(requests);
    assert_eq!(soon(serving).await.unwrap(), Ok(()));
}

#[cfg(feature = "http")]
mod http {
    use std::fmt::Debug;

    use callboard::{Caller, Config, Result, Runtime, http::Server, mcp::ToolSet};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, TcpStream},
    };

    use super::{Later, Shared, soon};

    traits! { Server: [Shared + Debug]; }

    functions! { Server:
        fn new(runtime: Runtime) -> Server;
        fn from_config(runtime: Runtime, config: &Config) -> Server;
        fn token(it: Server, token: impl Into<String>, caller: Caller) -> Server;
        fn without_auth(it: Server) -> Server;
        fn allow_host(it: Server, name: impl Into<String>) -> Server;
        fn allow_origin(it: Server, origin: impl Into<String>) -> Server;
        fn tools(it: Server, sets: impl IntoIterator<Item = ToolSet>) -> Server;
        fn router(it: Server) -> Result<axum::Router>;
        fn serve(it: Server, listener: TcpListener, stop: impl Later<()>) -> impl Later<Result<()>>;
    }

    #[tokio::test]
    async fn the_web_api_lets_in_a_token_and_nobody_else() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), tokio::sync::oneshot::channel());
        let server = Server::new(Runtime::builder().start().await.unwrap()).allow_host("stage.example");
        let server = server.token("key", Caller::named("ada"));
        let serving = tokio::spawn(server.serve(listener, async { stopped.await.unwrap() }));
        for (token, expected) in [("key", r#""text":"places""#), ("other", "bad_token")] {
            let (mut socket, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
            let headers = format!("host: stage.example\r\nauthorization: Bearer {token}\r\ncontent-length: 0");
            let request = format!("POST /api/tasks?agentId=echo&prompt=places HTTP/1.0\r\n{headers}\r\n\r\n");
            socket.write_all(request.as_bytes()).await.unwrap();
            soon(socket.read_to_string(&mut response)).await.unwrap();
            assert!(response.contains(expected), "{response}");
        }
        stop.send(()).unwrap();
        assert_eq!(soon(serving).await.unwrap(), Ok(()));
    }
}
