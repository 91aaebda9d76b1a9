use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::{Node, listen};
use crate::support::{Home, Model, Server, example, soon, until};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

fn traceparent(flags: &str) -> String {
    format!("00-{TRACE}-{CALLER}-{flags}")
}

/// Takes OTLP in JSON from those who send its key. A span's attributes are made fields of it.
struct Collector {
    url: String,
    spans: Arc<Mutex<Vec<Value>>>,
    _serving: AbortOnDropHandle<()>,
}

impl Collector {
    async fn start() -> Self {
        let spans = Arc::new(Mutex::new(Vec::new()));
        let kept = spans.clone();
        let take = async move |headers: HeaderMap, Json(export): Json<Value>| {
            assert_eq!(headers["x-key"], "a b");
            let export = &export["resourceSpans"][0];
            for mut span in export["scopeSpans"][0]["spans"].as_array().unwrap().clone() {
                let attributes = [span["attributes"].take(), export["resource"]["attributes"].clone()];
                for pair in attributes.iter().flat_map(|all| all.as_array().unwrap()) {
                    let value = pair["value"].as_object().unwrap().values().next().unwrap();
                    span[pair["key"].as_str().unwrap()] = value.clone();
                }
                kept.lock().unwrap().push(span);
            }
            Json(json!({}))
        };
        let (url, _serving) = listen(Router::new().route("/v1/traces", post(take))).await;
        Self { url, spans, _serving }
    }

    fn command(&self, home: &Home, args: &[&str]) -> Command {
        let mut command = home.command(args);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
        command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b").env("OTEL_BSP_SCHEDULE_DELAY", "20");
        command
    }

    /// All the spans, once there are `count`.
    async fn spans(&self, count: usize) -> Vec<Value> {
        until(async || self.spans.lock().unwrap().len() >= count).await;
        self.spans.lock().unwrap().clone()
    }
}

/// The names of the spans below `parent`, in the order that they began, each with its own in brackets.
fn tree(spans: &[Value], parent: &str) -> String {
    let mut children: Vec<_> = spans.iter().filter(|span| span["parentSpanId"] == parent).collect();
    children.sort_by_key(|span| span["startTimeUnixNano"].as_str());
    let show = |span: &Value| match (span["name"].as_str().unwrap(), tree(spans, span["spanId"].as_str().unwrap())) {
        (name, below) if below.is_empty() => name.to_owned(),
        (name, below) => format!("{name} [{below}]"),
    };
    children.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn named<'a>(spans: &'a [Value], name: &str) -> &'a Value {
    spans.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("no {name} in {spans:#?}"))
}

#[tokio::test]
async fn one_trace_runs_from_an_mcp_call_through_a_run_its_child_the_model_and_a_hosted_tool() {
    let (collector, model, folder) = (Collector::start().await, Model::start().await, tempfile::tempdir().unwrap());
    let heard = folder.path().join("heard");
    let servers = json!({"s": {"command": example("scripted-server"), "args": ["--log", heard]}});
    let agents = json!({"model": {"permissions": "allow"}});
    let home = Home::new(model.config(json!({"mcpServers": servers, "agents": agents})));
    let mut server = Server::ready(collector.command(&home, &["serve", "--tools", "core,specialists"])).await;
    let recipe = json!({"steps": [{"id": "ask", "agentId": "model", "inputs": {"prompt": "call pid rhubarb"}}]});
    let meta = json!({"traceparent": traceparent("01")});
    let call = json!({"name": "workflow_run", "arguments": {"recipe": recipe}, "_meta": meta});
    let reply = server.request("tools/call", call).await;
    assert_ne!(reply["result"]["isError"], true, "{reply}");

    let spans = collector.spans(6).await;
    let expected =
        "invoke_workflow callboard:workflow [execute_tool ask [invoke_agent model [chat m, execute_tool pid, chat m]]]";
    assert_eq!(tree(&spans, CALLER), expected);
    assert!(spans.iter().all(|span| span["traceId"] == TRACE && span["service.name"] == "callboard"));
    assert!(!json!(spans).to_string().contains("rhubarb"));
    let (agent, chat) = (named(&spans, "invoke_agent model"), named(&spans, "chat m"));
    assert_eq!(
        json!([chat["gen_ai.provider.name"], chat["gen_ai.request.model"], chat["kind"]]),
        json!(["openai", "m", 3])
    );
    assert_eq!(chat["gen_ai.response.finish_reasons"], json!({"values": [{"stringValue": "tool_call"}]}));
    assert!(chat["gen_ai.conversation.id"].is_string());
    assert_eq!(chat["gen_ai.conversation.id"], agent["gen_ai.conversation.id"]);

    let passed_on = format!("00-{TRACE}-{}-01", named(&spans, "execute_tool pid")["spanId"].as_str().unwrap());
    assert!(std::fs::read_to_string(heard).unwrap().contains(&passed_on));
}

#[tokio::test]
async fn a_header_names_the_parent_and_decides_the_sampling_and_a_failure_has_its_reason() {
    let (collector, model) = (Collector::start().await, Model::start().await);
    let home = Home::new(model.config(json!({"http": {"tokens": {"ada": {"token": "adas-token"}}}})));
    let node = Node::start(collector.command(&home, &["serve", "--http", "0"]).env("OTEL_SERVICE_NAME", "stage")).await;
    let headers = |traceparent: &str| format!("authorization: Bearer adas-token\r\ntraceparent: {traceparent}");
    node.task(&headers(&traceparent("00")), json!({"agentId": "model", "prompt": "unsampled"})).await;
    let failure = node.task(&headers(&traceparent("01")), json!({"agentId": "model", "prompt": "refuse"})).await;
    node.task(&headers(&format!("00-{:032}-{CALLER}-01", 0)), json!({"agentId": "echo", "prompt": "p"})).await;

    let spans = collector.spans(3).await;
    assert_eq!((&*tree(&spans, CALLER), &*tree(&spans, "")), ("invoke_agent model [chat m]", "invoke_agent echo"));
    let turn = named(&spans, "invoke_agent model");
    assert_eq!(json!([turn["user.id"], turn["service.name"]]), json!(["ada", "stage"]));
    assert_eq!(turn["callboard.turn.id"], failure["requestId"]);
    for span in [turn, named(&spans, "chat m")] {
        assert_eq!((&span["error.type"], &span["status"]["code"]), (&failure["data"]["reason"], &json!(2)));
        assert!(span["status"]["message"].as_str().unwrap_or_default().is_empty(), "{span}");
    }
}

#[tokio::test]
async fn text_is_exported_only_when_asked_and_a_workers_titles_never() {
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "cat beetroot", "kind": "execute",
                      "status": "completed", "rawInput": {"command": "cat turnip"}});
    let prompt = format!("play {}", json!([call, "rhubarb"]));
    for is_asked in [false, true] {
        let collector = Collector::start().await;
        let home = Home::new(json!({"workers": {"w": {"command": example("scripted-worker")}}}));
        let mut command = collector.command(&home, &["run", "--agent", "w", &prompt]);
        command.env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", is_asked.to_string());
        // Only the exit sends them.
        command.env("OTEL_BSP_SCHEDULE_DELAY", "600000").env("TRACEPARENT", traceparent("01"));
        assert!(soon(command.stdin(std::process::Stdio::null()).output()).await.unwrap().status.success());

        let spans = collector.spans(2).await;
        assert_eq!(tree(&spans, CALLER), "invoke_agent w [execute_tool execute]");
        let (tool, turn) = (named(&spans, "execute_tool execute").to_string(), named(&spans, "invoke_agent w"));
        assert_eq!((tool.contains("turnip"), tool.contains("beetroot")), (is_asked, false));
        assert_eq!(turn.to_string().contains("rhubarb"), is_asked);
        if let Some(output) = turn["gen_ai.output.messages"].as_str() {
            let parts = json!([{"type": "text", "content": "rhubarb"}]);
            assert_eq!(output, json!([{"role": "assistant", "parts": parts, "finish_reason": "stop"}]).to_string());
        }
    }
}

#[tokio::test]
async fn a_retry_has_a_span_of_its_own_and_tokens_are_counted() {
    let usage = json!({"prompt_tokens": 30, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 10}});
    let chunk =
        json!({"choices": [{"index": 0, "delta": {"content": "a"}, "finish_reason": "length"}], "usage": usage});
    let statuses = Arc::new(Mutex::new(vec![StatusCode::OK, StatusCode::BAD_GATEWAY]));
    let answer = async move || {
        let status = statuses.lock().unwrap().pop().unwrap();
        (status, [("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let (url, _provider) = listen(Router::new().route("/chat/completions", post(answer))).await;
    let provider = json!({"type": "openai", "baseUrl": url, "apiKey": "test", "models": ["m"]});
    let prices = json!({"m": {"inputPerMillion": 0, "outputPerMillion": 1e6}});
    let home = Home::new(json!({"providers": {"p": provider}, "agents": {"a": {}}, "prices": prices}));
    let collector = Collector::start().await;
    soon(collector.command(&home, &["run", "p"]).stdin(std::process::Stdio::null()).output()).await.unwrap();

    let spans = collector.spans(3).await;
    assert_eq!(tree(&spans, ""), "invoke_agent a [chat m, chat m]");
    assert_eq!(json!([spans[0]["status"]["code"], spans[1]["status"]["code"]]), json!([2, 0]));
    assert_eq!(spans[1]["gen_ai.response.finish_reasons"]["values"][0]["stringValue"], "length");
    for span in &spans[1..] {
        let tokens = ["input", "output", "cache_read.input"].map(|sort| &span[format!("gen_ai.usage.{sort}_tokens")]);
        assert_eq!(tokens, ["30", "7", "10"]);
    }
    assert_eq!(spans[2]["callboard.cost_usd"], 7.0);
}

#[tokio::test]
async fn a_background_turn_is_traced_by_its_runner() {
    let (collector, home) = (Collector::start().await, Home::new(json!({})));
    let mut command = collector.command(&home, &["run", "--background", "--agent", "echo", "p"]);
    command.env("TRACEPARENT", traceparent("01")).stdin(std::process::Stdio::null());
    assert!(soon(command.output()).await.unwrap().status.success());
    assert_eq!(tree(&collector.spans(1).await, CALLER), "invoke_agent echo");
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_turn_and_no_exit() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let home = Home::new(json!({"store": "memory"}));
    let mut command = home.command(&["serve"]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()));
    // An export lasts far longer than the test's patience, and the queue is soon full.
    command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000").env("OTEL_BSP_MAX_QUEUE_SIZE", "4");
    command.stderr(std::process::Stdio::null());
    let mut server = Server::ready(command).await;
    for _ in 0..50 {
        assert_eq!(server.call("tasks_delegate", json!({"agentId": "echo", "prompt": "p"})).await["text"], "p");
    }
    let _asked = soon(silent.accept()).await.unwrap();
    assert!(server.finish().await.success());
}

#[tokio::test]
async fn a_refusing_collector_and_a_bad_setting_are_each_told_once_and_stop_nothing() {
    let (url, _refusing) = listen(Router::new().fallback(async || StatusCode::FORBIDDEN)).await;
    let home = Home::new(json!({}));
    for (protocol, words) in [("http/protobuf", "403 Forbidden"), ("grpc", "traces are not exported")] {
        let mut command = home.command(&["run", "--agent", "echo", "p"]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{url}?key=s3cret")).env("CALLBOARD_LOG", "warn");
        command.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol).stdin(std::process::Stdio::null());
        let output = soon(command.output()).await.unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && log.matches(words).count() == 1 && !log.contains("s3cret"), "{log}");
    }
}
