//! Servers in a child process, through the library.

use std::time::Duration;

use callboard::{
    BackendState, ErrorKind, Runtime,
    host::{Handshake, McpServer},
    providers::tool_fn,
};
use serde_json::json;

use super::*;

const ERAS: [&str; 2] = ["--legacy", "--modern"];

#[tokio::test]
async fn every_page_of_tools_is_listed_once_and_a_change_is_noticed() {
    for era in ERAS {
        let log = Log::new();
        let runtime = host([scripted("s", &[era, "--log", log.path()])]).await;
        assert_eq!(status(&runtime).await.state, BackendState::Idle);
        let tools = soon(runtime.tools()).await.unwrap().tools;
        assert_eq!((tools.len(), &*tools[0].name, &*tools[0].server, tools[0].read_only), (TOOLS, "echo", "s", true));
        assert_eq!((&tools[1].input_schema, tools[1].read_only), (&json!({"type": "object"}), false));

        assert_eq!(call(&runtime, "echo", "héllo").await.unwrap(), "héllo");
        let asked = log.of("tools/list").len();
        runtime.tools().await.unwrap();
        assert_eq!(log.of("tools/list").len(), asked, "{era}");

        call(&runtime, "grow", "fresh").await.unwrap();
        until(async || runtime.tools().await.unwrap().tools.iter().any(|tool| tool.name == "fresh")).await;
        assert_eq!(log.of("initialize").len(), usize::from(era == "--legacy"));
    }
}

#[tokio::test]
async fn a_server_that_exits_on_the_probe_is_started_again_with_the_old_handshake() {
    let log = Log::new();
    let runtime = host([scripted("s", &["--strict", "--log", log.path()])]).await;
    assert_eq!(call(&runtime, "echo", "a").await.unwrap(), "a");
    runtime.restart_mcp_server("s").await.unwrap();
    assert_eq!(call(&runtime, "echo", "b").await.unwrap(), "b");
    assert_eq!((log.of("server/discover").len(), log.of("initialize").len()), (1, 2));
}

#[tokio::test]
async fn a_fixed_handshake_is_the_only_one_tried() {
    let runtime = host([scripted("s", &["--modern"]).handshake(Handshake::Initialize)]).await;
    let error = soon(runtime.server_tools("s")).await.unwrap_err();
    assert!(error.message().contains("refused the handshake"), "{error}");
}

#[tokio::test]
async fn servers_start_side_by_side() {
    let log = Log::new();
    // The first cannot start until the second has.
    let servers = [scripted("a", &["--after", log.path()]), scripted("b", &["--log", log.path()]).prefix_tools(true)];
    let list = soon(host(servers).await.tools()).await.unwrap();
    assert_eq!((list.tools.len(), list.failures.len()), (2 * TOOLS, 0));
}

#[tokio::test]
async fn broken_servers_are_reported_and_the_rest_works() {
    let runtime = host([
        McpServer::stdio("missing", "no-such-program"),
        scripted("crashing", &["--crash"]).env("API_TOKEN", "sk-very-secret"),
        scripted("silent", &["--silent"]).start_timeout(Duration::from_secs(2)),
        scripted("circular", &["--circular"]),
        scripted("good", &[]),
    ])
    .await;
    let list = soon(runtime.tools()).await.unwrap();
    assert_eq!(list.tools.len(), TOOLS);
    for (server, reason, words) in [
        ("missing", "not_installed", "\"no-such-program\" is not on PATH"),
        ("crashing", "server_crashed", "the token [secret] was refused"),
        ("silent", "start_timeout", "did not answer the handshake within 2s"),
        ("circular", "bad_response", "one cursor twice"),
    ] {
        let error = &list.failures[server];
        assert!(error.reason() == reason && error.message().contains(words), "{error:?}");
    }
    assert_eq!(call(&runtime, "echo", "fine").await.unwrap(), "fine");
}

#[tokio::test]
async fn a_server_that_dies_is_restarted_and_its_call_is_not_repeated() {
    for era in ERAS {
        let log = Log::new();
        let runtime = host([scripted("s", &[era, "--log", log.path()])]).await;
        let first = call(&runtime, "pid", "").await.unwrap();
        let error = call(&runtime, "die", "").await.unwrap_err();
        assert_eq!((error.kind(), error.reason()), (ErrorKind::Transport, "server_crashed"));
        assert!(error.message().contains("was not repeated") && error.message().contains("giving up"), "{error}");

        assert_ne!(call(&runtime, "pid", "").await.unwrap(), first);
        assert_eq!(log.of("tools/call").iter().filter(|call| call["params"]["name"] == "die").count(), 1);
        assert_eq!(status(&runtime).await.restarts, 1);
    }
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled_at_the_server() {
    for era in ERAS {
        let log = Log::new();
        let server = scripted("s", &[era, "--log", log.path()]).call_timeout(Duration::from_millis(500));
        let runtime = host([server]).await;
        assert_eq!(call(&runtime, "hang", "").await.unwrap_err().reason(), "tool_timeout");
        let cancelled = log.first("notifications/cancelled").await;
        assert_eq!(cancelled["params"]["requestId"], log.first("tools/call").await["id"]);
        assert_eq!(status(&runtime).await.restarts, 0);
    }
}

#[tokio::test]
async fn no_answer_is_lost_for_being_odd_or_too_large() {
    let runtime = host([scripted("s", &[])]).await;
    assert_eq!(call(&runtime, "half", "").await.unwrap(), "a\u{fffd}");
    assert_eq!(call(&runtime, "flood", "").await.unwrap_err().reason(), "too_large");
    assert_eq!(call(&runtime, "echo", "again").await.unwrap(), "again");
}

#[tokio::test]
async fn each_failure_of_a_call_has_its_own_form() {
    let runtime = host([scripted("s", &[])]).await;
    let failed = soon(runtime.call_tool("fail", json!({}))).await.unwrap();
    assert_eq!((failed.is_error, &*failed.text()), (true, "no such file"));
    for (server, tool, reason, words) in [
        ("s", "refuse", "server_error", "not today"),
        ("s", "echo", "invalid_arguments", "\"text\" is a required property"),
        ("s", "nope", "tool_not_found", "the tools are: echo, pid"),
        ("t", "echo", "unknown_server", "the servers are: s"),
    ] {
        let error = soon(runtime.call_server_tool(server, tool, json!({}))).await.unwrap_err();
        assert!(error.reason() == reason && error.message().contains(words), "{error:?}");
    }
}

#[tokio::test]
async fn two_servers_with_one_tool_name_need_a_prefix() {
    let error = soon(host([scripted("a", &[]), scripted("b", &[])]).await.tools()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.message().contains("\"a\" and \"b\"") && error.message().contains("prefix_tools"), "{error}");

    let runtime = host([scripted("a", &[]), scripted("b", &[]).prefix_tools(true)]).await;
    let of_b = call(&runtime, "b__pid", "").await.unwrap();
    assert_ne!(call(&runtime, "pid", "").await.unwrap(), of_b);
    assert_eq!(runtime.call_server_tool("b", "pid", json!({})).await.unwrap().text(), of_b);
}

#[tokio::test]
async fn native_tools_are_listed_and_called_beside_a_server_added_later() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Words {
        text: String,
    }
    let shout = tool_fn("shout", "Shouts.", |words: Words| async move { Ok(words.text.to_uppercase()) });
    let runtime = Runtime::builder().tool(shout).start().await.unwrap();
    runtime.add_mcp_server(scripted("s", &[])).unwrap();
    assert!(runtime.add_mcp_server(scripted("s", &[])).is_err());
    let tools = soon(runtime.tools()).await.unwrap().tools;
    assert_eq!((tools.len(), &*tools[0].server), (TOOLS + 1, "native"));
    assert_eq!(call(&runtime, "shout", "hi").await.unwrap(), "HI");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn shutdown_ends_the_server() {
    let runtime = host([scripted("s", &[])]).await;
    let pid = call(&runtime, "pid", "").await.unwrap();
    assert_eq!(status(&runtime).await.pid.unwrap().to_string(), pid);
    soon(runtime.shutdown(Duration::ZERO)).await;
    assert!(!std::path::Path::new("/proc").join(pid).exists());
}
