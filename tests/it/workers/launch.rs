//! What the binary finds and what it hands down.

use super::*;

#[tokio::test]
async fn a_worker_inherits_no_keys_secrets_or_markers_unless_its_env_names_them() {
    let provider = json!({"type": "openai", "baseUrl": "http://127.0.0.1:1", "apiKey": "${TEAM_LLM}", "headers": {"X-User": "${USER}"}});
    let worker = scripted(&[], json!({"env": {"GEMINI_API_KEY": "${GEMINI_API_KEY}"}}));
    let home = Home::new(json!({"providers": {"team": provider}, "workers": {"w": worker}}));
    let table = [
        ("EDITOR", "set"),
        ("USER", "set"),
        ("GEMINI_API_KEY", "set"),
        ("ANTHROPIC_API_KEY", "unset"),
        ("CALLBOARD_TOKEN", "unset"),
        ("CLAUDECODE", "unset"),
        ("TEAM_LLM", "unset"),
    ];
    let mut command = home.command(&["serve"]);
    command.envs(table.map(|(name, _)| (name, "set")));
    let mut server = Server::ready(command).await;
    for (name, seen) in table {
        assert_eq!(delegate(&mut server, &format!("env {name}")).await, seen, "{name}");
    }
}

#[tokio::test]
async fn known_agents_on_path_become_workers_with_no_config() {
    let home = Home::new(json!({}));
    install(&home.path().join("gemini"));
    let mut command = home.command(&["serve"]);
    command.env_remove("CALLBOARD_CONFIG").env("PATH", home.path());
    let mut server = Server::ready(command).await;
    let found = server.call("agents_discover", json!({"capability": "code"})).await;
    assert_eq!(found["agents"].as_array().unwrap().iter().map(|agent| &agent["id"]).collect::<Vec<_>>(), ["gemini"]);
    assert!(heard(home.path(), "initialize").is_empty());
    assert_eq!(server.call("tasks_delegate", json!({"agentId": "gemini", "prompt": "hello"})).await["text"], "hello");
}

#[cfg(unix)]
#[tokio::test]
async fn a_script_whose_interpreter_is_missing_is_explained() {
    use std::os::unix::fs::PermissionsExt;

    let home = home(&[], json!({"command": "./agent"}));
    std::fs::write(home.path().join("text"), "#!/no/such/python\r\n").unwrap();
    // Copied by another process, since a file that this one has open for writing cannot be run.
    assert!(
        std::process::Command::new("cp").args(["text", "agent"]).current_dir(home.path()).status().unwrap().success()
    );
    std::fs::set_permissions(home.path().join("agent"), PermissionsExt::from_mode(0o755)).unwrap();
    let error = home.serve().await.call("tasks_delegate", json!({"agentId": "w", "prompt": "hello"})).await;
    assert_eq!(error["data"]["type"], "CONFIG");
    assert_has(&error["error"], &["agent could not be run", "#! line"]);
}
