//! Other programs' config files, and files of variables.

use super::*;
use crate::support::{Home, Model};

fn write(home: &Home, place: &str, text: impl ToString) {
    let path = home.path().join(place);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text.to_string()).unwrap();
}

#[tokio::test]
async fn a_clients_file_with_a_broken_entry_and_a_clash_gives_a_working_agent() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"mcpConfig": ["~/.cursor/mcp.json", "gone.json"]})));
    let locked = json!({"command": "npx", "env": {"KEY": "${input:key}"}});
    let itself = json!({"command": crate::support::binary(), "args": ["serve"]});
    let servers = json!({"a": entry(&["--rich"]), "locked": locked, "b": entry(&["--rich"]), "callboard": itself});
    write(&home, ".cursor/mcp.json", json!({"mcpServers": servers}));

    let (code, answer, warnings) = finish(&mut home.command(&["run", "call b__search"])).await;
    assert_eq!((code, &*answer), (0, "hosted\n"), "{warnings}");
    for words in ["\"locked\" is left out", "gone.json: cannot read", "their names: a__count, a__report"] {
        assert!(warnings.contains(words), "{warnings}");
    }
    assert_eq!(finish(&mut home.command(&["call", "a__search"])).await.1, "hosted\n");

    let (_, report, _) = finish(&mut home.command(&["doctor"])).await;
    assert!(
        report.contains("warning  MCP server locked: left out") && !report.contains("MCP server callboard"),
        "{report}"
    );
    assert!(report.contains("MCP server a: 6 tools, which add about 90 tokens"), "{report}");
}

#[tokio::test]
async fn init_offers_the_files_that_it_finds_and_takes_none_unasked() {
    let (home, (ollama, _socket)) = (Home::new(json!({})), closed_port());
    write(&home, ".codex/config.toml", format!("[mcp_servers.mine]\ncommand = {}", entry(&[])["command"]));
    write(&home, ".gemini/settings.json", json!({"theme": "dark"}));
    let (_, _, remarks) = finish(home.command(&["init", "--config", "new.json"]).env("OLLAMA_HOST", ollama)).await;
    assert!(remarks.contains("MCP servers of Codex in") && !remarks.contains("Gemini CLI in"), "{remarks}");

    let tools = async || finish(&mut home.command(&["tools", "--config", "new.json"])).await.1.lines().count();
    assert_eq!(tools().await, 0);
    let config = std::fs::read_to_string(home.path().join("new.json")).unwrap();
    let line = config.lines().find(|line| line.contains("Codex: mine")).unwrap();
    write(&home, "new.json", config.replace(line, &line.replacen("//", "", 1)));
    assert_eq!(tools().await, TOOLS + 1);
}

#[tokio::test]
async fn an_env_file_feeds_the_config_or_one_server_and_nothing_else() {
    let mut server = entry(&[]);
    (server["env"], server["envFile"]) = (json!({"NAMED": "${KEY}|${SHELL_WINS}"}), json!("server.env"));
    let home = Home::new(json!({"mcpServers": {"s": server}}));
    write(&home, ".env", "KEY='a\"$b\\c'\nSHELL_WINS=file\n");
    write(&home, "server.env", "\u{feff}OWN=yes\r\nNAMED=loses\r\n");
    assert!(finish(&mut home.command(&["tools"])).await.2.contains("KEY is not set"));
    for (name, value) in [("NAMED", "a\"$b\\c|shell\n"), ("OWN", "yes\n"), ("KEY", "unset\n")] {
        let mut command = home.command(&["--env-file", ".env", "call", "env", &json!({"text": name}).to_string()]);
        let (_, output, errors) = finish(command.env("SHELL_WINS", "shell")).await;
        assert_eq!(output, value, "{errors}");
    }
}

#[tokio::test]
async fn piped_text_is_read_as_people_have_it() {
    let home = Home::new(json!({"mcpServers": {"s": entry(&[])}}));
    let cases: [(&[&str], &[u8], &str, &str); 3] = [
        (&["run", "-a", "echo"], b"+Jos\xe9\n", "+Jos\u{fffd}\n", "not UTF-8"),
        (&["run", "-a", "echo"], b"one\rtwo\r", "one\ntwo\n", ""),
        (&["call", "echo", "-"], b"// a note\n{\"text\": \"hi\",}", "hi\n", ""),
    ];
    for (args, input, output, warning) in cases {
        std::fs::write(home.path().join("input"), input).unwrap();
        let ended = finish(home.command(args).stdin(std::fs::File::open(home.path().join("input")).unwrap())).await;
        assert!((ended.0, &*ended.1) == (0, output) && ended.2.contains(warning), "{ended:?}");
    }
}
