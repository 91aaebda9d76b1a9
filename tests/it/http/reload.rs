//! `POST /api/reload`, on a real process.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};

use super::{Client, command::Node, mcp};
use crate::support::{Home, Model, example, until};

pub(super) struct Team {
    pub home: Home,
    pub config: Value,
    pub admin: Client,
    _node: Node,
}

impl Team {
    pub async fn start(config: Value, keys: &str) -> Self {
        let home = Home::new(config.clone());
        std::fs::write(home.path().join("keys"), keys).unwrap();
        let mut command = home.command(&["serve", "--http", "0", "--env-file", "keys", "--tools", "core,specialists"]);
        let (_node, client) = Node::start(command.env("CALLBOARD_TOKEN", "root").env("INHERITED", "at large")).await;
        Self { home, config, admin: client.token("root"), _node }
    }

    pub fn write(&self, name: &str, text: impl ToString) {
        std::fs::write(self.home.path().join(name), text.to_string()).unwrap();
    }

    /// What the reload did, without the empty lists.
    pub async fn reload(&mut self, change: impl FnOnce(&mut Value)) -> Value {
        change(&mut self.config);
        self.write("callboard.json", &self.config);
        let mut done = self.admin.post("/api/reload", json!({})).await.ok().await;
        done.as_object_mut().unwrap().retain(|_, list| *list != json!([]));
        done
    }

    async fn ask(&self, agent: &str, prompt: &str) -> String {
        let turn = self.admin.post("/api/tasks", json!({"agentId": agent, "prompt": prompt})).await.ok().await;
        turn["text"].as_str().unwrap().to_owned()
    }

    async fn server_pid(&self, server: &str) -> Value {
        let call = json!({"input": {"server": server, "tool": "pid"}});
        self.admin.post("/api/tools/mcp_call", call).await.ok().await["result"].take()
    }
}

pub(super) fn worker() -> Value {
    json!({"command": example("scripted-worker")})
}

fn remove(section: &mut Value, key: &str) {
    section.as_object_mut().unwrap().shift_remove(key).unwrap();
}

async fn until_gone(pid: &str) {
    until(async || !Path::new("/proc").join(pid).exists()).await;
}

#[tokio::test]
async fn only_what_changed_is_restarted_and_only_when_asked() {
    let server = json!({"command": example("scripted-server"), "prefix_tools": true});
    let config = json!({
        "workers": {"same": worker(), "edited": worker(), "gone": worker()},
        "mcpServers": {"same": server, "edited": server},
    });
    let mut team = Team::start(config, "").await;
    team.write("callboard.json", "{}");
    let (same, edited, gone) =
        (team.ask("same", "pid").await, team.ask("edited", "pid").await, team.ask("gone", "pid").await);
    let servers = (team.server_pid("same").await, team.server_pid("edited").await);
    assert_eq!(team.reload(|_| {}).await, json!({}));

    let done = team.reload(|config| {
        config["workers"]["edited"]["env"] = json!({"ACT": "two"});
        config["mcpServers"]["edited"]["env"] = json!({"ACT": "two"});
        remove(&mut config["workers"], "gone");
        config["workers"]["new"] = worker();
        config["limits"] = json!({"maxDepth": 2});
    });
    let expected = json!({
        "added": ["workers.new"],
        "changed": ["mcpServers.edited", "workers.edited"],
        "removed": ["workers.gone"],
        "needsRestart": ["limits"],
    });
    assert_eq!(done.await, expected);
    assert_eq!((team.ask("same", "pid").await, team.server_pid("same").await), (same, servers.0));
    assert_eq!((&*team.ask("edited", "env ACT").await, &*team.ask("new", "hello").await), ("two", "hello"));
    assert_ne!(team.server_pid("edited").await, servers.1);
    let task = json!({"agentId": "gone", "prompt": "p"});
    assert_eq!(team.admin.post("/api/tasks", task).await.refusal().await, "404 agent_not_found");
    for pid in [&edited, &gone, servers.1.as_str().unwrap()] {
        until_gone(pid).await;
    }
    assert_eq!(team.reload(|_| {}).await, json!({"needsRestart": ["limits"]}));
}

#[tokio::test]
async fn a_running_turn_keeps_its_worker_and_its_rules_and_a_queued_one_gets_the_new() {
    let mut team = Team::start(json!({"workers": {"w": worker()}}), "").await;
    let (first, session) = (team.ask("w", "pid").await, team.admin.session("w").await);
    let prompts = format!("{session}/prompts");
    let asked = team.admin.post(&prompts, json!({"prompt": "ask edit"})).await.ok().await;
    let queued = team.admin.post(&prompts, json!({"prompt": "ask edit", "waitMs": 0})).await.ok().await;
    team.reload(|config| config["workers"]["w"]["permissions"] = "deny".into()).await;
    assert!(Path::new("/proc").join(&first).exists());

    let decision = json!({"permissionId": asked["permission"]["permissionId"], "allow": true});
    let ended = team.admin.post(&format!("{session}/permit"), decision).await.ok().await;
    assert_eq!((&ended["stopReason"], &ended["receipt"]["denied"]), (&json!("end_turn"), &Value::Null), "{ended}");
    let later = format!("{session}?requestId={}&waitMs=30000", queued["requestId"].as_str().unwrap());
    let later = team.admin.get(&later).await.ok().await;
    assert!(later["done"] == true && later["text"] != ended["text"], "{later} {ended}");
    until_gone(&first).await;
}

#[tokio::test]
async fn a_running_turn_keeps_its_provider_and_its_hosted_server() {
    let model = Model::start().await;
    let config = model.config(json!({"mcpServers": {"s": {"command": example("scripted-server")}}}));
    let mut team = Team::start(config, "").await;
    team.reload(|config| config["agents"]["model"]["permissions"] = "ask".into()).await;
    let (pid, session) = (team.server_pid("s").await, team.admin.session("model").await);
    let asked = team.admin.post(&format!("{session}/prompts"), json!({"prompt": "call pid"})).await.ok().await;
    team.reload(|config| *config = json!({"prices": config["prices"]})).await;

    let decision = json!({"permissionId": asked["permission"]["permissionId"], "allow": true});
    assert_eq!(team.admin.post(&format!("{session}/permit"), decision).await.ok().await["text"], pid);
    until_gone(pid.as_str().unwrap()).await;
}

#[tokio::test]
async fn a_bad_config_changes_nothing_and_starts_nothing() {
    let model = Model::start().await;
    let recipe = json!({"steps": [{"id": "a", "agentId": "echo", "inputs": {"prompt": "p"}}]});
    let mut config = model.config(json!({
        "workflows": {"r": recipe},
        "schedules": {"yearly": {"cron": "0 0 29 2 *", "workflow": "r"}},
        "http": {"tokens": {"ada": {"token": "a"}}},
    }));
    config["agents"]["model"]["providers"] = json!(["local"]);
    let mut team = Team::start(config, "").await;
    let eager = json!({"command": "touch", "args": ["started"], "start": "eager"});
    for (pointer, key, value, cause) in [
        ("", "providers", json!({}), "agents.model.providers names \"local\""),
        ("", "workflows", json!({}), "schedules.yearly.workflow"),
        ("", "defaultAgentId", json!("nobody"), "defaultAgentId"),
        ("", "roots", json!(["missing"]), "roots"),
        ("", "agent", json!({}), "\"agents\""),
        ("/providers/local", "apiKey", json!("${UNSET}"), "UNSET is not set"),
        ("/http", "tokens", json!({"bob": {"token": "${UNSET}"}}), "http.tokens.bob.token"),
        ("/http/tokens/ada", "agent", json!([]), "http.tokens.ada: unknown key \"agent\""),
        ("/http/tokens/ada", "roots", json!(["missing"]), "http.tokens.ada.roots"),
        ("/http", "oauth", json!({"issuer": "http://issuer.test", "audience": "a"}), "http.oauth.issuer must be"),
    ] {
        let mut bad = team.config.clone();
        bad["workers"] = json!({"eager": eager});
        bad.pointer_mut(pointer).unwrap()[key] = value;
        team.write("callboard.json", bad);
        let refusal = team.admin.post("/api/reload", json!({})).await;
        assert_eq!(refusal.status, 400);
        let refusal: Value = serde_json::from_str(&refusal.text().await).unwrap();
        assert!(refusal["error"].as_str().unwrap().contains(cause), "{refusal}");
        assert_eq!(
            team.admin.token("a").post("/api/tasks", json!({"prompt": "still"})).await.ok().await["text"],
            "still"
        );
    }
    assert!(!team.home.path().join("started").exists());
    assert_eq!(team.admin.token("a").post("/api/reload", json!({})).await.refusal().await, "403 admin_only");
    assert_eq!(team.reload(|_| {}).await, json!({}));
}

#[tokio::test]
async fn a_revoked_tokens_streams_end_and_its_turns_go_on() {
    let model = Model::start().await;
    let tokens = json!({"ada": {"token": "${ADA}"}, "bob": {"token": "b"}});
    let mut team = Team::start(model.config(json!({"http": {"tokens": tokens}})), "ADA=first").await;
    let (ada, bob) = (team.admin.token("first"), team.admin.token("b"));
    let (hers, his) = (ada.session("model").await, bob.session("model").await);
    let (mut her_events, mut his_events) =
        (ada.get(&format!("{hers}/events")).await, bob.get(&format!("{his}/events")).await);
    let prompt = json!({"sessionId": hers.rsplit('/').next(), "prompt": "hang"});
    let mut her_call = mcp::speaking(&ada).send("POST /mcp", &mcp::tool_call("sessions_prompt", prompt)).await;
    her_events.through("text").await;

    team.write("keys", "ADA=second");
    assert_eq!(team.reload(|_| {}).await, json!({"changed": ["http.tokens.ada"]}));
    assert_eq!((her_events.event().await, her_call.event().await), (None, None));
    assert_eq!(ada.get(&hers).await.refusal().await, "401 bad_token");
    bob.post(&format!("{his}/prompts"), json!({"prompt": "p"})).await.ok().await;
    his_events.through("finished").await;
    assert_eq!(team.admin.token("second").get(&hers).await.ok().await["done"], false);
}

#[tokio::test]
async fn defaults_recipes_checks_and_schedules_follow_the_file() {
    let mut team = Team::start(json!({"workers": {"second": worker()}, "workflows": {}}), "").await;
    team.write("r.json", json!({"steps": [{"id": "a", "check": "fine"}]}));
    team.reload(|config| {
        config["workers"] = json!({"first": worker(), "second": worker()});
        config["checks"] = json!({"fine": {"command": "true"}});
        config["workflows"]["often"] = "r.json".into();
        config["schedules"] = json!({"s": {"cron": "* * * * * *", "workflow": "often"}});
    })
    .await;
    assert_eq!(team.admin.post("/api/tasks", json!({"prompt": "p"})).await.ok().await["agentId"], "first");
    let listed = mcp::speaking(&team.admin).send("POST /mcp", &mcp::request("tools/list", json!({}))).await;
    assert!(listed.text().await.contains("one of: often"));
    let runs = async |admin: &Client| {
        admin.get("/api/sessions?query=schedule").await.ok().await["sessions"].as_array().unwrap().len()
    };
    until(async || runs(&team.admin).await > 0).await;

    team.write("r.json", json!({"steps": [{"id": "a", "agentId": "echo", "inputs": {"prompt": "rewritten"}}]}));
    let done = team.reload(|config| remove(config, "schedules")).await;
    assert_eq!(done, json!({"changed": ["workflows.often"], "removed": ["schedules.s"]}));
    assert_eq!(
        team.admin.post("/api/tools/workflow_run", json!({"name": "often"})).await.ok().await["text"],
        "rewritten"
    );
    let before = runs(&team.admin).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert_eq!(runs(&team.admin).await, before);
}

#[tokio::test]
async fn a_variable_that_has_been_a_secret_is_kept_from_workers() {
    let mut team = Team::start(json!({"workers": {"w": worker()}}), "").await;
    assert_eq!(team.ask("w", "env INHERITED").await, "at large");
    let provider = json!({"type": "openai", "apiKey": "${INHERITED}"});
    team.reload(|config| config["providers"] = json!({"p": provider})).await;
    assert_eq!(team.ask("w", "env INHERITED").await, "unset");
    let done = team.reload(|config| remove(config, "providers")).await;
    assert_eq!(done, json!({"removed": ["providers.p", "agents.assistant"]}));
    assert_eq!(team.ask("w", "env INHERITED").await, "unset");
}

#[tokio::test]
async fn only_a_server_needs_the_tokens_variables() {
    let home = Home::new(json!({"http": {"tokens": {"ada": {"token": "${ADA}"}}}}));
    assert!(home.command(&["sessions", "list"]).output().await.unwrap().status.success());
    let refused = home.command(&["serve", "--http", "0"]).output().await.unwrap();
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(
        !refused.status.success() && said.contains("http.tokens.ada.token: the environment variable ADA"),
        "{said}"
    );
}
