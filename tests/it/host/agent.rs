//! A model agent with a hosted server's tools.

use callboard::{
    Event, Message, PermissionPolicy, Result, Runtime, StopReason, ToolCall, async_trait,
    host::McpServer,
    providers::{About, Answer, ModelAgent, ModelRequest, Provider, ProviderSettings},
};
use serde_json::json;

use super::*;

/// Calls each tool that the prompt names, by the name it was shown, and then answers with the results.
struct Caller;

#[async_trait]
impl Provider for Caller {
    type Options = serde_json::Map<String, serde_json::Value>;

    fn about(&self) -> About {
        About::new("caller").tools(true)
    }

    async fn complete(&self, request: &ModelRequest<'_>, _: Self::Options, answer: &mut Answer) -> Result<StopReason> {
        if let Some(Message::ToolResults(results)) = request.messages.last() {
            answer.write(&results.iter().map(|result| result.text.as_str()).collect::<Vec<_>>().join("|"));
            return Ok(StopReason::EndTurn);
        }
        for word in request.input.prompt.split(' ') {
            let shown = request.tools.iter().find(|tool| tool.name.starts_with(word)).unwrap();
            assert!(shown.name.chars().all(|char| char.is_ascii_alphanumeric() || "_-".contains(char)));
            answer.call(ToolCall::new("", &shown.name, json!({"text": "hi"})), None);
        }
        Ok(StopReason::EndTurn)
    }
}

async fn agent(permissions: PermissionPolicy, servers: impl IntoIterator<Item = McpServer>) -> Runtime {
    let builder = Runtime::builder()
        .provider("caller", Caller, ProviderSettings::default().with_model("m"))
        .model_agent("a", ModelAgent::default().with_permissions(permissions));
    servers.into_iter().fold(builder, |builder, server| builder.mcp_server(server)).start().await.unwrap()
}

#[tokio::test]
async fn calls_run_side_by_side_and_each_is_journalled() {
    let runtime = agent(PermissionPolicy::Allow, [scripted("s", &[])]).await;
    let turn = soon(runtime.delegate("a", "meet mail meet fail")).await.unwrap();
    assert_eq!(turn.text, r#"met|{"text":"hi"}|met|no such file"#);
    let journal = runtime.journal(&turn.session_id, 0, 100).await.unwrap();
    let results = journal.iter().filter_map(|entry| match &entry.event {
        Event::ToolResult(result) => Some((result.name.as_str(), result.is_error)),
        _ => None,
    });
    let mut results: Vec<_> = results.collect();
    results.sort();
    assert_eq!(results, [("fail", true), ("mail.send", false), ("meet", false), ("meet", false)]);
}

#[tokio::test]
async fn images_and_resources_are_kept_for_the_model() {
    let runtime = agent(PermissionPolicy::Allow, [scripted("s", &[])]).await;
    let turn = soon(runtime.delegate("a", "media")).await.unwrap();
    assert!(turn.text.starts_with("look\ninside\n[blob resource: file:///a.zip]"), "{}", turn.text);
    let journal = runtime.journal(&turn.session_id, 0, 100).await.unwrap();
    assert!(json!(journal).to_string().contains("data:image/png;base64,AAAA"));
}

#[tokio::test]
async fn sessions_share_one_connection_and_a_missing_server_costs_a_warning() {
    let runtime =
        agent(PermissionPolicy::Allow, [McpServer::stdio("gone", "no-such-program"), scripted("s", &[])]).await;
    let turns = soon(futures::future::try_join_all((0..8).map(|_| runtime.delegate("a", "pid")))).await.unwrap();
    for turn in &turns {
        assert_eq!(turn.text.parse::<u32>().unwrap(), turns[0].text.parse::<u32>().unwrap());
        assert!(turn.outcome.warnings[0].contains("no-such-program"), "{:?}", turn.outcome.warnings);
    }
}

#[tokio::test]
async fn the_model_hears_that_the_server_died_and_the_next_turn_works() {
    let runtime = agent(PermissionPolicy::Allow, [scripted("s", &[])]).await;
    assert!(soon(runtime.delegate("a", "die")).await.unwrap().text.contains("was not repeated"));
    assert_eq!(soon(runtime.delegate("a", "echo")).await.unwrap().text, "hi");
}

#[tokio::test]
async fn cancelling_a_turn_cancels_its_call_at_the_server() {
    let log = Log::new();
    let runtime = agent(PermissionPolicy::Allow, [scripted("s", &["--log", log.path()])]).await;
    let turn = runtime.submit_task("a", "hang").await.unwrap();
    let id = log.first("tools/call").await["id"].clone();
    turn.cancel().await.unwrap();
    assert_eq!(log.first("notifications/cancelled").await["params"]["requestId"], id);
}

#[tokio::test]
async fn the_read_only_hint_decides_what_is_asked() {
    let log = Log::new();
    let runtime = agent(PermissionPolicy::AllowReads, [scripted("s", &["--log", log.path()])]).await;
    assert_eq!(soon(runtime.delegate("a", "echo")).await.unwrap().text, "hi");

    let turn = runtime.submit_task("a", "pid").await.unwrap();
    let permission = soon(turn.wait(None)).await.unwrap().permission.unwrap();
    runtime.permit(turn.session_id(), &permission.permission_id, false).await.unwrap();
    assert!(soon(turn.finished()).await.unwrap().text.contains("permission was denied"));
    assert_eq!(log.of("tools/call").len(), 1);
}
