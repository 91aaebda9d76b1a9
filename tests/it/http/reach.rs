//! What one caller may use.

use callboard::{
    Caller, Reach, Runtime, agent_fn,
    host::McpServer,
    mcp::ToolSet,
    providers::{ModelAgent, ProviderConfig, ProviderType},
};
use serde_json::{Value, json};

use super::{Client, Rig};
use crate::support::{Model, example};

async fn bounded(mut config: Value, mut bounds: Value) -> (Rig, Client) {
    bounds["token"] = "k".into();
    config["http"] = json!({"tokens": {"kim": bounds}});
    let relay = agent_fn("relay", |turn| async move { Ok(turn.delegate(turn.prompt(), "from a child").await?.text) });
    let rig = Rig::serving(&[ToolSet::Core, ToolSet::Specialists], config, |builder| builder.agent(relay)).await;
    let kim = rig.client.token("k");
    (rig, kim)
}

async fn outcome(client: &Client, path: &str, body: Value) -> String {
    let response = client.post(path, body).await;
    if response.status == 200 { "ok".to_owned() } else { response.refusal().await }
}

const REFUSED: &str = "403 not_allowed";

#[tokio::test]
async fn agents_are_bounded_by_every_way_to_them() {
    let model = Model::start().await;
    let (rig, kim) = bounded(model.config(json!({})), json!({"agents": ["rel*", "echo"]})).await;
    let step = |agent: &str| json!({"steps": [{"id": "a", "agentId": agent, "inputs": {"prompt": "p"}}]});
    for (agent, expected) in [("echo", "ok"), ("model", REFUSED)] {
        for (path, body) in [
            ("/api/sessions", json!({"agentId": agent})),
            ("/api/tasks", json!({"agentId": agent, "prompt": "p"})),
            ("/api/tasks", json!({"agentId": "relay", "prompt": agent})),
            ("/api/tools/workflow_run", json!({"recipe": step(agent)})),
        ] {
            assert_eq!(outcome(&kim, path, body.clone()).await, expected, "{body}");
        }
    }
    let fanned = kim
        .post("/api/tools/tasks_fanout", json!({"prompt": "p", "targets": [{"agentId": "echo"}, {"agentId": "model"}]}))
        .await;
    assert!(fanned.text().await.contains("not_allowed"));
    let listed = kim.get("/api/agents").await.ok().await;
    let listed: Vec<_> =
        listed["agents"].as_array().unwrap().iter().map(|agent| json!([agent["id"], agent["default"]])).collect();
    assert_eq!(json!(listed), json!([["relay", true], ["echo", null]]));
    assert_eq!(kim.post("/api/sessions", json!({})).await.ok().await["agentId"], "relay");

    let older = rig.runtime.as_caller(Caller::named("kim")).create_session("model").await.unwrap().session_id;
    assert_eq!(outcome(&kim, &format!("/api/sessions/{older}/prompts"), json!({"prompt": "p"})).await, REFUSED);
    assert_eq!(model.heard(), [""; 0]);
}

#[tokio::test]
async fn models_are_bounded_whoever_names_them() {
    let model = Model::start().await;
    let mut config = model.config(json!({}));
    config["agents"]["model"]["fallback"] = json!([{"provider": "local", "model": "dear"}]);
    let (_rig, kim) = bounded(config, json!({"models": ["cheap-*"]})).await;
    for (task, expected) in [
        (json!({"prompt": "the default"}), REFUSED),
        (json!({"prompt": "named", "runtimeParams": {"model": "dear"}}), REFUSED),
        (
            json!({"prompt": "by the session", "agentId": "echo", "metadata": {"runtimeParams": {"model": "dear"}}}),
            REFUSED,
        ),
        (
            json!({"prompt": "routed", "runtimeParams": {"model": "cheap-1", "providerSpecific": {"models": ["dear"]}}}),
            REFUSED,
        ),
        (json!({"prompt": "allowed", "runtimeParams": {"model": "cheap-1"}}), "ok"),
    ] {
        assert_eq!(outcome(&kim, "/api/tasks", task.clone()).await, expected, "{task}");
    }
    let failing = json!({"prompt": "refuse", "runtimeParams": {"model": "cheap-1"}});
    assert_ne!(outcome(&kim, "/api/tasks", failing).await, REFUSED);
    assert_eq!(model.heard(), ["allowed", "refuse"]);
}

#[tokio::test]
async fn a_callers_roots_take_the_place_of_the_shared_ones() {
    let top = tempfile::tempdir().unwrap();
    let [own, shared] = ["own", "shared"].map(|name| dunce::canonicalize(top.path()).unwrap().join(name));
    for folder in [&own, &shared] {
        std::fs::create_dir(folder).unwrap();
        std::fs::write(folder.join("file"), "text").unwrap();
    }
    let (rig, kim) = bounded(json!({"roots": [shared]}), json!({"roots": [own]})).await;
    for (folder, expected) in [(&own, "ok"), (&shared, "400 invalid_arguments")] {
        for (key, value) in [("cwd", json!(folder)), ("files", json!([folder.join("file")]))] {
            assert_eq!(
                outcome(&kim, "/api/tasks", json!({"agentId": "echo", "prompt": "p", key: value})).await,
                expected
            );
        }
    }
    let unasked = kim.session("echo").await;
    assert_eq!(rig.runtime.session(&unasked.rsplit('/').next().unwrap().into()).await.unwrap().folder(None), own);
    let older = callboard::NewSession::from("echo").with_cwd(shared);
    let older = rig.runtime.as_caller(Caller::named("kim")).create_session(older).await.unwrap().session_id;
    assert_eq!(outcome(&kim, &format!("/api/sessions/{older}/prompts"), json!({"prompt": "p"})).await, REFUSED);
}

#[tokio::test]
async fn specialists_recipes_and_servers_are_for_those_who_are_given_them() {
    let server = json!({"command": example("scripted-server"), "prefix_tools": true});
    let input = |server: Value| json!({"server": server, "tool": "pid"});
    let recipe = |name: &str| json!({"name": name, "steps": [{"id": "a", "specialist": "mcp_call", "inputs": input("open".into())}]});
    let config = json!({
        "mcpServers": {"open": server, "closed": server},
        "workflows": {"given": recipe("given"), "kept": recipe("kept")},
        "integrations": {"mcpCall": {"allowCommands": [[example("scripted-server")]]}},
    });
    let mut namesake = recipe("given");
    namesake["steps"][0]["id"] = "b".into();
    let calls = [
        ("mcp_call", json!({"input": input("open".into())})),
        ("mcp_call", json!({"input": input("closed".into())})),
        ("mcp_call", json!({"input": input(json!({"command": example("scripted-server")}))})),
        ("workflow_run", json!({"name": "given"})),
        ("workflow_run", json!({"name": "kept"})),
        ("workflow_run", json!({"recipe": namesake})),
    ];
    for (bounds, expected) in [
        (json!({}), "++++++"),
        (json!({"mcpServers": ["open"]}), "+--+++"),
        (json!({"specialists": ["summarize"]}), "---++-"),
        (json!({"workflows": ["given"]}), "++++--"),
    ] {
        let (_rig, kim) = bounded(config.clone(), bounds.clone()).await;
        for ((tool, call), sign) in calls.iter().zip(expected.chars()) {
            let got = outcome(&kim, &format!("/api/tools/{tool}"), call.clone()).await;
            assert_eq!(got, if sign == '+' { "ok" } else { REFUSED }, "{bounds} {call}");
        }
    }
    let (_rig, kim) = bounded(config, json!({"workflows": []})).await;
    assert_eq!(outcome(&kim, "/api/tools/compose_and_run", json!({"use_case": "anything"})).await, REFUSED);
}

#[tokio::test]
async fn a_callers_handle_bounds_tool_calls_and_administration() {
    let server = |id: &str| McpServer::stdio(id, example("scripted-server").to_str().unwrap());
    let runtime = Runtime::builder().mcp_server(server("closed")).start().await.unwrap();
    let kim = runtime.as_caller(Caller::named("kim").within(Reach::default().with_mcp_servers(["open"])));
    assert!(kim.tools().await.unwrap().tools.is_empty());
    assert_eq!(kim.call_tool("pid", json!({})).await.unwrap_err().reason(), "tool_not_found");
    assert_eq!(kim.call_server_tool("closed", "pid", json!({})).await.unwrap_err().reason(), "not_allowed");
    for refused in [
        kim.add_model_agent("m", ModelAgent::default()),
        kim.add_mcp_server(server("open")),
        kim.replace_mcp_server(server("closed")),
        kim.remove_mcp_server("closed").map(drop),
        kim.restart_mcp_server("closed").await,
        kim.restart_worker("w").await,
        kim.remove_provider("p").map(drop),
        ProviderConfig::new(ProviderType::Ollama).replace_in(&kim, "p"),
    ] {
        assert_eq!(refused.unwrap_err().reason(), "admin_only");
    }
    assert!(!kim.remove_agent("echo").await);

    let admin = runtime.as_caller(Caller::named("ops").admin());
    let pid = async || runtime.call_tool("pid", json!({})).await.map(|result| result.text());
    let first = pid().await.unwrap();
    admin.replace_mcp_server(server("closed")).unwrap();
    assert_ne!(pid().await.unwrap(), first);
    assert!(admin.remove_mcp_server("closed").unwrap() && pid().await.is_err());
}
