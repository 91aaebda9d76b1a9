//! `callboard tools` and `callboard call`.

use serde_json::{Value, json};

use super::*;
use crate::support::Home;

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("not JSON: {text}"))
}

#[tokio::test]
async fn tools_lists_what_works_and_reports_the_rest() {
    let off = json!({"command": "${UNSET}", "disabled": true});
    let home = Home::new(json!({"mcpServers": {"gone": {"command": "no-such-program"}, "off": off}}));
    let (code, _, errors) = finish(&mut home.command(&["tools"])).await;
    assert!(code == 1 && errors.contains("\"no-such-program\" is not on PATH"), "{errors}");

    let mut other = json!({"servers": {"s": entry(&[])}});
    other["servers"]["s"]["excludeTools"] = json!(["pid"]);
    other["servers"]["s"]["runAs"] = json!("root");
    std::fs::write(home.path().join("other.json"), other.to_string()).unwrap();
    let (code, table, errors) = finish(&mut home.command(&["--mcp-config", "other.json", "tools"])).await;
    assert_eq!((code, table.lines().count()), (0, TOOLS));
    assert!(errors.contains("warning: other.json: servers.s.runAs belongs to another program"), "{errors}");

    let list = parsed(&finish(&mut home.command(&["tools", "--json", "--mcp-config", "other.json"])).await.1);
    let echo = &list["tools"][0];
    assert_eq!(
        (&echo["name"], &echo["server"], &echo["inputSchema"]["required"]),
        (&json!("echo"), &json!("s"), &json!(["text"]))
    );
    assert_eq!(list["failures"]["gone"]["data"]["reason"], "not_installed");
}

#[tokio::test]
async fn a_collision_or_a_bad_entry_is_a_configuration_error() {
    for (servers, words) in [
        (json!({"a": entry(&[]), "b": entry(&[])}), "prefix_tools"),
        (json!({"a": {"type": "http", "command": "x"}}), "mcpServers.a is reached over HTTP, so it needs a url"),
        (json!({"a": {"url": "localhost:1/mcp"}}), "mcpServers.a.url must be an address"),
        (json!({"a": {"comand": "x"}}), "the nearest known one is \"command\""),
    ] {
        let (code, output, errors) = finish(&mut Home::new(json!({"mcpServers": servers})).command(&["tools"])).await;
        assert!(code == 2 && output.is_empty() && errors.contains(words), "{errors}");
    }
}

#[tokio::test]
async fn call_prints_the_result_and_its_status_tells_how_it_went() {
    let home = Home::new(json!({"mcpServers": {"s": entry(&[])}}));
    let cases: [(&[&str], i32, &str, &str); 7] = [
        (&["echo", r#"{"text": "a\u001b[2Jb"}"#], 0, "ab\n", ""),
        (&["--server", "s", "mail.send", r#"{"n": 1}"#], 0, "{\"n\":1}\n", ""),
        (&["fail"], 1, "", "no such file"),
        (
            &["fail", "--json"],
            1,
            "{\"content\":[{\"type\":\"text\",\"text\":\"no such file\"}],\"isError\":true}\n",
            "",
        ),
        (&["nope"], 1, "", "there is no tool \"nope\""),
        (&["echo"], 2, "", "\"text\" is a required property"),
        (&["echo", "text=a"], 2, "", "the arguments are not JSON"),
    ];
    for (args, code, output, words) in cases {
        let ended = finish(home.command(&["call"]).args(args)).await;
        assert!((ended.0, &*ended.1) == (code, output) && ended.2.contains(words), "{args:?}: {ended:?}");
    }
    let marked = "\u{feff}{\"text\": \"piped\"}";
    for bytes in [marked[3..].into(), marked.into(), Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes))] {
        std::fs::write(home.path().join("input"), bytes).unwrap();
        let input = std::fs::File::open(home.path().join("input")).unwrap();
        assert_eq!(finish(home.command(&["call", "echo", "-"]).stdin(input)).await.1, "piped\n");
    }
}

#[tokio::test]
async fn call_reaches_callboards_own_tools_and_sees_a_turn_through() {
    let home = Home::new(json!({}));
    assert!(finish(&mut home.command(&["tools", "--own"])).await.1.contains("tasks_delegate"));
    let task = json!({"agentId": "echo", "prompt": "hello", "waitMs": 0}).to_string();
    let turn = parsed(&finish(&mut home.command(&["call", "tasks_delegate", &task])).await.1);
    assert_eq!((&turn["text"], &turn["success"]), (&json!("hello"), &json!(true)));

    let query = json!({"sessionId": turn["sessionId"]}).to_string();
    assert_eq!(parsed(&finish(&mut home.command(&["call", "sessions_status", &query])).await.1)["text"], "hello");

    let (code, output, _) = finish(&mut home.command(&["call", "tasks_delegate", "--json"])).await;
    assert_eq!((code, &parsed(&output)["success"]), (2, &json!(false)));
}

#[tokio::test]
async fn a_server_inherits_no_secret_that_its_env_does_not_name() {
    let mut server = entry(&[]);
    server["env"] = json!({"NAMED": "${OPENAI_API_KEY}"});
    let home = Home::new(json!({"mcpServers": {"s": server}}));
    let (closed, _socket) = closed_port();
    let other = json!([{"name": "r", "url": closed, "headers": {"x-key": "${REMOTE_KEY}"}}]);
    std::fs::write(home.path().join("other.json"), other.to_string()).unwrap();
    for (name, value) in [("OPENAI_API_KEY", "unset\n"), ("REMOTE_KEY", "unset\n"), ("NAMED", "key\n")] {
        let mut command = home.command(&["call", "--mcp-config", "other.json", "--server", "s", "env"]);
        command.arg(json!({"text": name}).to_string()).env("OPENAI_API_KEY", "key").env("REMOTE_KEY", "key");
        assert_eq!(finish(&mut command).await.1, value, "{name}");
    }
}
