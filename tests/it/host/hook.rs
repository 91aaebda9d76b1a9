//! The host's hook, before turns and tool calls.

use std::sync::{Arc, Mutex};

use callboard::{
    Builder, Caller, Config, Error, Hook, ListQuery, PendingCall, PendingTurn, Prompt, agent_fn, async_trait,
    providers::tool_fn,
};

use super::*;
use crate::support::Model;

/// Does what the prompt, or the tool's name and arguments, tell it to, and keeps a line about each.
#[derive(Clone, Default)]
struct Censor(Arc<Mutex<Vec<String>>>);

impl Censor {
    fn seen(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[async_trait]
impl Hook for Censor {
    async fn before_turn(&self, turn: &mut PendingTurn) -> Result<()> {
        let (caller, agent) = (turn.caller().name().unwrap_or("-"), &turn.session().agent_id);
        self.0.lock().unwrap().push(format!("{caller} {agent} {}", turn.depth()));
        match turn.prompt.as_str() {
            "forbidden" => return Err(Error::not_allowed("not that")),
            "panic" => panic!("a bug"),
            "stall" => std::future::pending().await,
            "empty" => turn.prompt.clear(),
            "secret" => (turn.prompt, turn.runtime_params.temperature) = ("[redacted]".into(), Some(0.5)),
            _ => {}
        }
        Ok(())
    }

    async fn before_tool_call(&self, call: &mut PendingCall) -> Result<()> {
        let (caller, server) = (call.caller().name().unwrap_or("-"), call.server().unwrap_or("-"));
        self.0.lock().unwrap().push(format!("{caller} {server} {} {}", call.name(), call.turn().is_some()));
        match call.name() {
            "die" | "execute" => return Err(Error::not_allowed("not that")),
            "hang" => panic!("a bug"),
            "echo" => call.arguments["text"] = "changed".into(),
            "count" => call.arguments = json!({"number": "many"}),
            _ => {}
        }
        Ok(())
    }
}

async fn start(builder: Builder) -> (Runtime, Censor) {
    let censor = Censor::default();
    (builder.hook(censor.clone()).start().await.unwrap(), censor)
}

async fn configured(mut config: Value) -> Builder {
    config["store"] = "memory".into();
    config.to_string().parse::<Config>().unwrap().builder().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_the_hook_refuses_spoils_or_fails_on_is_never_stored() {
    let (runtime, _) = start(Runtime::builder()).await;
    for (prompt, reason) in
        [("forbidden", "not_allowed"), ("panic", "panic"), ("stall", "timeout"), ("empty", "invalid_arguments")]
    {
        assert_eq!(runtime.delegate("echo", prompt).await.unwrap_err().reason(), reason);
    }
    assert!(runtime.list(ListQuery::default()).await.unwrap().sessions.is_empty());
    assert_eq!(runtime.health().await.unwrap().requests.active, 0);
    assert_eq!(runtime.delegate("echo", "fine").await.unwrap().text, "fine");
}

#[tokio::test]
async fn only_the_changed_prompt_is_stored_and_a_repeat_still_joins_it() {
    let (runtime, _) = start(Runtime::builder()).await;
    let prompt = || Prompt::new("secret").with_idempotency_key("k");
    let turn = runtime.delegate("echo", prompt()).await.unwrap();
    let journal = json!(runtime.journal(&turn.session_id, 0, 100).await.unwrap()).to_string();
    assert!(turn.text == "[redacted]" && !journal.contains("secret") && journal.contains("0.5"), "{journal}");
    assert_eq!(runtime.delegate("echo", prompt()).await.unwrap().request_id, turn.request_id);
}

#[tokio::test]
async fn children_and_steering_prompts_pass_every_hook() {
    let parent = agent_fn("parent", |turn| async move { Ok(turn.delegate("echo", "forbidden").await?.text) });
    let held = agent_fn("held", |turn| async move {
        turn.write("begun");
        std::future::pending::<Result<()>>().await
    });
    let first = Censor::default();
    let (runtime, second) = start(Runtime::builder().agent(parent).agent(held).hook(first.clone())).await;
    let ada = runtime.as_caller(Caller::named("ada"));
    assert_eq!(soon(ada.delegate("parent", "p")).await.unwrap_err().reason(), "not_allowed");
    assert_eq!(first.seen(), ["ada parent 0", "ada echo 1"]);
    assert_eq!(second.seen(), ["ada parent 0"]);

    let running = ada.submit_task("held", "p").await.unwrap();
    until(async || running.wait(Some(std::time::Duration::ZERO)).await.unwrap().text == "begun").await;
    let steering = ada.submit(running.session_id(), Prompt::new("forbidden").steering()).await;
    assert_eq!(steering.err().unwrap().reason(), "not_allowed");
}

#[tokio::test]
async fn a_models_calls_are_changed_or_refused_whatever_sort_the_tool_is() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Count {
        number: Option<u8>,
    }
    let (model, log) = (Model::start().await, Log::new());
    let mut server = entry(&["--log", log.path()]);
    server["prefix_tools"] = true.into();
    let agents = json!({"model": {"permissions": "allow", "tools": ["execute"]}});
    let count = tool_fn("count", "Counts.", |count: Count| async move { Ok(format!("{:?}", count.number)) });
    let builder = configured(model.config(json!({"mcpServers": {"s": server}, "agents": agents}))).await;
    let (runtime, censor) = start(builder.tool(count)).await;
    for (tool, seen, result, denied) in [
        ("s__echo", "- s echo true", "changed", 0),
        ("s__die", "- s die true", "the tool was not run: not that", 1),
        ("s__hang", "- s hang true", "the tool was not run: the hook panicked", 1),
        ("execute", "- - execute true", "the tool was not run: not that", 1),
        ("count", "- native count true", "the tool was not run: arguments", 0),
    ] {
        let turn = soon(runtime.delegate("model", format!("call {tool}"))).await.unwrap();
        assert!(turn.text.contains(result) && turn.outcome.denied == denied, "{turn:?}");
        assert_eq!(censor.seen(), ["- model 0", seen]);
    }
    assert_eq!(log.of("tools/call").len(), 1);
}

#[tokio::test]
async fn calls_that_no_model_makes_pass_it_under_either_name() {
    let (program, log) = (example("scripted-server"), Log::new());
    let integrations = json!({"mcpCall": {"allowCommands": [[program]]}});
    let config = json!({"mcpServers": {"s": entry(&[])}, "integrations": integrations});
    let (runtime, censor) = start(configured(config).await).await;
    assert_eq!(call(&runtime, "echo", "given").await.unwrap(), "changed");
    assert_eq!(call(&runtime, "s__die", "").await.unwrap_err().reason(), "not_allowed");
    assert_eq!(runtime.call_server_tool("s", "s__die", json!({})).await.unwrap_err().reason(), "not_allowed");
    assert_eq!(censor.seen(), ["- s echo false", "- s die false", "- s die false"]);

    for server in [json!("s"), json!({"command": program, "args": ["--log", log.path()]})] {
        let call =
            async |tool: &str| soon(runtime.call_specialist("mcp_call", json!({"server": server, "tool": tool}))).await;
        assert_eq!(call("die").await.unwrap_err().reason(), "not_allowed");
        assert!(["not_allowed", "tool_not_found"].contains(&call("mcp_call__die").await.unwrap_err().reason()));
        assert_eq!(call("echo").await.unwrap()["result"], "changed");
    }
    assert_eq!(log.of("tools/call").len(), 1);
}
