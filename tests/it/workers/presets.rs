//! Finding the agents that people have, and adding their adapters.

use std::{fs, process::Output};

use super::*;

/// A machine whose `PATH` has only the programs that a test puts there. Its Ollama is a mock that has no model.
struct Machine {
    home: Home,
    ollama: String,
    _serving: tokio_util::task::AbortOnDropHandle<()>,
}

impl Machine {
    async fn with(programs: &[&str]) -> Self {
        let home = Home::new(json!({}));
        fs::create_dir(home.path().join("bin")).unwrap();
        for name in programs {
            install(&home.path().join("bin").join(name));
        }
        let router = axum::Router::new().fallback(axum::Json(json!({"models": [], "data": []})));
        let (ollama, _serving) = listen(router).await;
        Self { home, ollama, _serving }
    }

    /// Stands in for npm: it notes its arguments, installs the scripted worker as Claude's adapter, and exits so.
    fn with_npm(self, status: u8) -> Self {
        let script = format!(
            "#!/bin/sh\nPATH=/usr/bin:/bin\necho \"$@\" >'{}'\nmkdir -p node_modules/.bin\n\
             ln -s '{}' node_modules/.bin/claude-agent-acp\nexit {status}\n",
            self.home.path().join("npm-heard").display(),
            example("scripted-worker").display(),
        );
        fs::write(self.home.path().join("text"), script).unwrap();
        // Copied by another process, since a file that this one has open for writing cannot be run.
        let mut copy = std::process::Command::new("install");
        assert!(copy.args(["text", "bin/npm"]).current_dir(self.home.path()).status().unwrap().success());
        self
    }

    fn command(&self, args: &[&str]) -> tokio::process::Command {
        let mut command = self.home.command(args);
        command.env_remove("CALLBOARD_CONFIG").env("PATH", self.home.path().join("bin"));
        command.env("OLLAMA_HOST", &self.ollama).stdin(std::process::Stdio::null());
        command
    }

    async fn run(&self, args: &[&str]) -> (bool, String) {
        said(soon(self.command(args).output()).await.unwrap())
    }
}

fn said(Output { status, stdout, stderr }: Output) -> (bool, String) {
    (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[cfg(unix)]
#[tokio::test]
async fn a_missing_adapter_is_named_everywhere_and_installed_only_when_asked() {
    let machine = Machine::with(&["claude"]).await.with_npm(0);
    for args in [&["doctor"][..], &["run", "--agent", "claude", "hello"], &["init"], &["doctor"]] {
        assert_has(machine.run(args).await.1, &["`callboard agents add claude`"]);
    }
    let bare = Machine::with(&["claude"]).await;
    let mut unnamed = bare.command(&["run", "hello"]);
    unnamed.env_remove("OLLAMA_HOST").env("ANTHROPIC_API_KEY", "k").env("ANTHROPIC_BASE_URL", &bare.ollama);
    assert_has(said(soon(unnamed.output()).await.unwrap()).1, &["`callboard agents add claude`"]);
    let npm_heard = machine.home.path().join("npm-heard");
    assert!(!npm_heard.exists());

    let (added, output) = machine.run(&["agents", "add", "claude"]).await;
    assert!(added, "{output}");
    assert_has(fs::read_to_string(npm_heard).unwrap(), &["--ignore-scripts", "/claude-agent-acp@0."]);
    assert_has(machine.run(&["run", "--agent", "claude", "rhubarb"]).await.1, &["rhubarb"]);
    let (healthy, report) = machine.run(&["doctor"]).await;
    assert!(healthy && !report.contains("agents add"), "{report}");
}

#[cfg(unix)]
#[tokio::test]
async fn an_added_adapter_is_found_with_no_config_and_a_failed_install_leaves_nothing() {
    let machine = Machine::with(&[]).await.with_npm(1);
    assert_has(machine.run(&["agents", "add", "claude"]).await.1, &["npm ended with"]);
    assert_eq!(fs::read_dir(machine.home.path().join("state/agents")).unwrap().count(), 0);
    assert_has(machine.run(&["agents", "add", "goose"]).await.1, &["not on PATH"]);
    assert_has(machine.run(&["agents", "add", "../x"]).await.1, &["no known agent", "claude, codex"]);

    let machine = machine.with_npm(0);
    assert!(machine.run(&["agents", "add", "claude"]).await.0);
    assert_has(machine.run(&["run", "--agent", "claude", "rhubarb"]).await.1, &["rhubarb"]);
}

#[tokio::test]
async fn a_worker_is_added_to_a_config_that_was_saved_on_windows() {
    let machine = Machine::with(&["goose"]).await;
    let (path, text) = (machine.home.path().join("saved.json"), "\u{feff}{\r\n  // é\r\n}\r\n");
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        fs::write(&path, bytes).unwrap();
        let mut command = machine.command(&["agents", "add", "goose"]);
        assert_has(said(soon(command.env("CALLBOARD_CONFIG", &path).output()).await.unwrap()).1, &["Added workers"]);
        let edited = fs::read_to_string(&path).unwrap();
        assert!(!edited.replace("\r\n", "").contains('\n'), "{edited:?}");
        assert_has(edited, &["\"goose\": {", "// é"]);
    }
}

#[tokio::test]
async fn with_no_usable_model_the_default_is_a_worker_unless_the_work_names_a_model() {
    let machine = Machine::with(&["qwen"]).await;
    let with_key = |args: &[&str]| {
        let mut command = machine.command(args);
        command.env_remove("OLLAMA_HOST").env("ANTHROPIC_API_KEY", "k").env("ANTHROPIC_BASE_URL", &machine.ollama);
        command
    };
    assert_has(said(soon(with_key(&["run", "rhubarb"]).output()).await.unwrap()).1, &["rhubarb"]);
    let named = said(soon(with_key(&["run", "--model", "m", "rhubarb"]).output()).await.unwrap());
    assert_has(named.1, &["anthropic"]);
    let mut server = Server::ready(with_key(&["serve"])).await;
    let params = json!({"runtimeParams": {"model": "m"}});
    assert_eq!(server.call("sessions_create", json!({})).await["agentId"], "qwen");
    assert_eq!(server.call("sessions_create", json!({"metadata": params})).await["agentId"], "assistant");
    let task = server.call("tasks_delegate", json!({"prompt": "hi", "runtimeParams": {"model": "m"}})).await;
    assert_has(task, &["anthropic"]);

    // Only `init` asks Ollama, and so sees that it has no model.
    assert!(machine.run(&["init"]).await.0);
    assert_has(machine.run(&["run", "rhubarb"]).await.1, &["rhubarb"]);
}

#[tokio::test]
async fn init_prints_snippets_for_opencode_and_for_http() {
    let machine = Machine::with(&[]).await;
    let snippet = async |client: &str| {
        let output = soon(machine.command(&["init", "--client", client]).output()).await.unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let local = snippet("opencode").await["mcp"]["callboard"].take();
    assert_eq!((&local["type"], &local["command"][1]), (&json!("local"), &json!("serve")));
    assert_eq!(snippet("http").await["mcpServers"]["callboard"]["url"], "http://127.0.0.1:8080/mcp");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_new_worker_may_edit_and_test_only_where_its_sandbox_can_be_turned_on() {
    for (bwrap, decisions) in
        [("/bin/true", ["allow", "allow", "deny", "deny"]), ("/bin/false", ["ask", "ask", "deny", "ask"])]
    {
        let machine = Machine::with(&["gemini"]).await.with_npm(0);
        std::os::unix::fs::symlink(bwrap, machine.home.path().join("bin/bwrap")).unwrap();
        assert!(machine.run(&["init"]).await.0 && machine.run(&["agents", "add", "claude"]).await.0);
        let requests = ["edit(src/a)", "execute(cargo test)", "execute(git push)", "edit(/etc/a)"];
        for (request, decision) in requests.into_iter().zip(decisions) {
            for agent in ["gemini", "claude"] {
                let (_, verdict) = machine.run(&["permissions", "explain", "--agent", agent, request]).await;
                assert!(verdict.starts_with(decision), "{request}: {verdict}");
            }
        }
    }
}
