//! Servers over HTTP, against a mock that speaks both transports.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response, Sse, sse::Event},
    routing::{any, get, post},
};
use callboard::{ErrorKind, host::McpServer};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::*;

const TOKEN: &str = "Bearer very-secret-token";

type Shared = Arc<Mutex<Mock>>;

#[derive(Default)]
struct Mock {
    /// Only the latest session is known.
    session: usize,
    /// Refuse an unknown session with 400, as many servers do, and not with 404.
    says_bad_request: bool,
    /// Answer with JSON, and not with an event stream.
    is_plain: bool,
    stream: Option<mpsc::UnboundedSender<String>>,
    calls: Vec<String>,
    deleted: bool,
}

impl Mock {
    /// The answer as text. There is none to a notification, or to the tool `cut`.
    fn answer(&mut self, message: &Value) -> Option<String> {
        let (id, params) = (message.get("id")?, &message["params"]);
        let result = match message["method"].as_str()? {
            "initialize" => {
                let info = json!({"name": "mock", "version": "0"});
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info})
            }
            "tools/list" => json!({"tools": (["echo", "cut"].map(|name| json!({"name": name, "inputSchema": {}})))}),
            "tools/call" => {
                self.calls.push(params["name"].as_str()?.to_owned());
                (params["name"] == "echo")
                    .then(|| json!({"content": [{"type": "text", "text": params["arguments"]["text"]}]}))?
            }
            _ => {
                return Some(
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no"}}).to_string(),
                );
            }
        };
        let answer = json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string().replace("HALF", r"\ud83d");
        Some(answer.replace(r#""HEAP""#, &format!(r#""", "_meta": {{"heap": [{}0]}}"#, "{},".repeat(200_000))))
    }
}

async fn streamable(State(mock): State<Shared>, headers: HeaderMap, Json(message): Json<Value>) -> Response {
    let mut mock = mock.lock().unwrap();
    if message["method"] == "initialize" {
        mock.session += 1;
    } else if headers.get("mcp-session-id").is_none_or(|id| *id != mock.session.to_string()) {
        let error = json!({"code": -32000, "message": "Bad Request: No valid session ID provided"});
        let status = if mock.says_bad_request { StatusCode::BAD_REQUEST } else { StatusCode::NOT_FOUND };
        return (status, Json(json!({"jsonrpc": "2.0", "error": error}))).into_response();
    }
    if message.get("id").is_none() {
        return StatusCode::ACCEPTED.into_response();
    }
    let answer = mock.answer(&message);
    let (kind, body) = match mock.is_plain {
        true => ("application/json", answer.unwrap_or_default()),
        false => ("text/event-stream", answer.map(|answer| format!("data: {answer}\n\n")).unwrap_or_default()),
    };
    ([("content-type", kind.to_owned()), ("mcp-session-id", mock.session.to_string())], body).into_response()
}

async fn open_stream(State(mock): State<Shared>) -> Response {
    let (sender, mut answers) = mpsc::unbounded_channel();
    mock.lock().unwrap().stream = Some(sender);
    let answers =
        futures::stream::poll_fn(move |cx| answers.poll_recv(cx).map(|text| Some(Event::default().data(text?))));
    let events =
        futures::StreamExt::chain(futures::stream::iter([Event::default().event("endpoint").data("/in?s=1")]), answers);
    Sse::new(futures::StreamExt::map(events, Ok::<_, Infallible>)).into_response()
}

async fn post_to_stream(State(mock): State<Shared>, Json(message): Json<Value>) -> StatusCode {
    let mut mock = mock.lock().unwrap();
    match mock.answer(&message) {
        Some(answer) => drop(mock.stream.as_ref().unwrap().send(answer)),
        None if message["params"]["name"] == "cut" => mock.stream = None,
        None => {}
    }
    StatusCode::ACCEPTED
}

async fn start() -> (String, Shared, impl Sized) {
    let mock = Shared::default();
    let delete = async |State(mock): State<Shared>| mock.lock().unwrap().deleted = true;
    let check_token = async |request: axum::extract::Request, next: axum::middleware::Next| match request
        .headers()
        .get("authorization")
        .map(|token| token.to_str().unwrap().to_owned())
    {
        Some(token) if token == TOKEN => next.run(request).await,
        token => (StatusCode::UNAUTHORIZED, format!("{} is wrong", token.unwrap_or_default())).into_response(),
    };
    let (elsewhere, socket) = closed_port();
    let foreign = ([("content-type", "text/event-stream")], format!("event: endpoint\ndata: {elsewhere}/in\n\n"));
    let router = Router::new()
        .route("/mcp", post(streamable).delete(delete))
        .route("/sse", get(open_stream))
        .route("/in", post(post_to_stream))
        .route("/foreign", get(foreign))
        .route("/moved", any(Redirect::temporary("/mcp")))
        .route("/away", any(Redirect::temporary(&elsewhere)))
        .route("/page", any(axum::response::Html("<html>")))
        .layer(axum::middleware::from_fn(check_token))
        .with_state(mock.clone());
    let (base, serving) = listen(router).await;
    (base, mock, (serving, socket))
}

fn at(base: &str, path: &str) -> McpServer {
    McpServer::http("s", format!("{base}{path}")).header("Authorization", TOKEN)
}

#[tokio::test]
async fn both_transports_send_the_headers_and_the_older_is_found_unasked() {
    let (base, _mock, _serving) = start().await;
    let named = McpServer::sse("s", format!("{base}/sse")).header("Authorization", TOKEN);
    for server in [at(&base, "/mcp"), at(&base, "/moved"), at(&base, "/sse"), named] {
        let runtime = host([server]).await;
        assert_eq!(call(&runtime, "echo", "wide 漢 HALF").await.unwrap(), "wide 漢 \u{fffd}");
    }
}

#[tokio::test]
async fn an_answer_is_weighed_and_mended_whether_it_is_plain_or_streamed() {
    for is_plain in [false, true] {
        let (base, mock, _serving) = start().await;
        mock.lock().unwrap().is_plain = is_plain;
        let runtime = host([at(&base, "/mcp")]).await;
        let refusal = call(&runtime, "echo", "HEAP").await.unwrap_err().to_string();
        assert!(refusal.contains("too many values"), "{refusal}");
        assert_eq!(call(&runtime, "echo", "HALF").await.unwrap(), "\u{fffd}");
    }
}

#[tokio::test]
async fn a_forgotten_session_is_replaced_and_the_call_runs_once() {
    for says_bad_request in [false, true] {
        let (base, mock, _serving) = start().await;
        mock.lock().unwrap().says_bad_request = says_bad_request;
        let runtime = host([at(&base, "/mcp")]).await;
        call(&runtime, "echo", "first").await.unwrap();
        mock.lock().unwrap().session += 1;
        assert_eq!(call(&runtime, "echo", "second").await.unwrap(), "second");
        assert_eq!(mock.lock().unwrap().calls.len(), 2);
        assert_eq!(status(&runtime).await.restarts, 1);
    }
}

#[tokio::test]
async fn a_call_whose_answer_breaks_off_fails_and_is_not_repeated() {
    for path in ["/mcp", "/sse"] {
        let (base, mock, _serving) = start().await;
        let runtime = host([at(&base, path)]).await;
        let error = call(&runtime, "cut", "").await.unwrap_err();
        assert!(error.kind() == ErrorKind::Transport && error.message().contains("was not repeated"), "{error}");
        assert_eq!(call(&runtime, "echo", "on").await.unwrap(), "on");
        assert_eq!(mock.lock().unwrap().calls, ["cut", "echo"]);
    }
}

#[tokio::test]
async fn shutdown_ends_the_session() {
    let (base, mock, _serving) = start().await;
    let runtime = host([at(&base, "/mcp")]).await;
    call(&runtime, "echo", "").await.unwrap();
    runtime.shutdown(std::time::Duration::ZERO).await;
    until(async || mock.lock().unwrap().deleted).await;
}

#[tokio::test]
async fn a_wrong_address_or_token_is_explained_with_no_secret() {
    let (base, _mock, _serving) = start().await;
    let (closed, _socket) = closed_port();
    for (server, reason, words) in [
        (at(&base, "/mcp").header("Authorization", "Bearer other-secret"), "unauthorized", "HTTP 401"),
        (at(&base, "/none?key=query-secret"), "bad_response", "HTTP 404"),
        (at(&base, "/page"), "bad_response", "text/html"),
        (at(&base, "/away"), "redirected", "HTTP 307"),
        (at(&closed, "/path-secret"), "connection_failed", "start it or correct its url"),
        (
            McpServer::sse("s", format!("{base}/foreign")).header("Authorization", TOKEN),
            "bad_response",
            "another origin",
        ),
    ] {
        let error = soon(host([server]).await.server_tools("s")).await.unwrap_err();
        assert!(error.reason() == reason && error.message().contains(words), "{error:?}");
        assert!(!error.message().contains("-secret"), "{error}");
    }
}
