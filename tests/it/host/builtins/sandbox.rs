//! The same tools under the sandbox.

use super::*;

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_sandbox_hides_the_files_that_the_config_read_but_not_an_agents_own_settings() {
    let (model, home) = (serve().await, Home::new(json!({})));
    let mut config =
        model.config(json!({"tools": ["execute"], "permissions": "allow", "sandbox": {"write": ["~/.codex"]}}));
    config["mcpConfig"] = json!(["project/servers.json", "~/.codex/config.toml"]);
    std::fs::write(home.path().join("callboard.json"), config.to_string()).unwrap();
    let project = project(home.path());
    shell(
        &project,
        "mkdir ../.codex; echo '[mcp_servers] # mark' > ../.codex/config.toml; echo A=mark | tee keys > server.env",
    );
    let servers = json!({"mcpServers": {"mark": {"command": example("scripted-server"), "envFile": "server.env"}}});
    std::fs::write(project.join("servers.json"), servers.to_string()).unwrap();

    let look =
        round(json!([["execute", {"command": "grep -ls mark keys server.env servers.json ../.codex/config.toml; :"}]]));
    let (_, said, errors) = finish(home.command(&["run", "--env-file", "keys", &look]).current_dir(project)).await;
    assert_eq!(results(&said), ["../.codex/config.toml\n[exit code 0]"], "{errors}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_sandbox_holds_commands_and_the_tools_that_run_in_this_process() {
    let sandbox = json!({"mode": "workspace", "hide": [".env"]});
    let bench =
        Bench::new("echo KEY=1 > .env; echo '{}' > .mcp.json", json!({"permissions": "allow", "sandbox": sandbox}))
            .await;
    let cases = [
        ("execute", json!({"command": "echo 42 > answer && sh test.sh && mktemp"}), "[exit code 0]"),
        ("execute", json!({"command": "grep -q KEY .env || echo hidden"}), "hidden"),
        ("execute", json!({"command": "touch .git/hooks/pre-commit"}), "[exit code 1]"),
        ("read", json!({"path": ".env"}), "the sandbox hides"),
        ("search", json!({"pattern": "KEY"}), "[nothing matches]"),
        ("edit", json!({"path": ".mcp.json", "content": "x"}), "the sandbox keeps"),
    ];
    bench.expect(&cases).await;
    bench.run(json!([["execute", {"command": "touch ../beside"}]])).await;
    assert!(!bench.project.with_file_name("beside").exists());

    let bench = Bench::new("", json!({"permissions": "allow", "sandbox": "read-only"})).await;
    let cases = [
        ("edit", replace("answer", "41", "42"), "denied"),
        ("execute", json!({"command": "echo 42 > answer"}), "[exit code 1]"),
    ];
    bench.expect(&cases).await;
    assert_eq!(bench.file("answer"), b"41\n");
}
