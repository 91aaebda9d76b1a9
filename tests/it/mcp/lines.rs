//! Input that is broken, too large or too fast.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{delegation, home};
use crate::support::Server;

#[tokio::test]
async fn every_bad_line_gets_an_error_with_its_id_and_the_server_goes_on() {
    let (_model, home) = home(json!({"limits": {"maxAttachmentBytes": 1000, "maxPromptBytes": 1000}})).await;
    let call = |prompt: &[u8]| {
        let start =
            br#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"tasks_delegate","arguments":{"prompt":"#;
        [start, prompt, br#"}},"id":"late"}"#].concat()
    };
    let cases: [(Vec<u8>, Value, i64); 9] = [
        (b"hello".into(), Value::Null, -32700),
        (br#"{"jsonrpc":"2.0","id":7,"method":"#.into(), json!(7), -32700),
        (call(br#""half \ud83c""#), json!("late"), -32700),
        (call(b"\"\xff\""), json!("late"), -32700),
        (call(&[b"[".repeat(5000), b"]".repeat(5000)].concat()), json!("late"), -32700),
        (call(format!("\"{}\"", "x".repeat(8 << 20)).as_bytes()), json!("late"), -32600),
        (br#"{"id":7,"method":"ping"}"#.into(), json!(7), -32600),
        (br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#.into(), json!(1.5), -32600),
        (b"42".into(), Value::Null, -32600),
    ];
    let mut server = Server::spawn(home.command(&["serve"]));
    for shaken_hands in [false, true] {
        for (line, id, code) in &cases {
            server.write([line.as_slice(), b"\r\n\n"].concat()).await;
            let reply = server.read().await.unwrap();
            assert_eq!((&reply["id"], &reply["error"]["code"]), (id, &json!(code)), "{reply}");
        }
        server
            .write(
                "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n[{\"jsonrpc\":\"2.0\",\"id\":8,\"method\":\"ping\"}]\n",
            )
            .await;
        assert_eq!(server.read().await.unwrap()[0]["id"], 8);
        if !shaken_hands {
            server.initialize(json!({})).await;
        }
    }
    assert_eq!(server.call("tasks_delegate", json!({"prompt": "still here"})).await["text"], "still here");
}

#[tokio::test]
async fn a_request_that_reuses_a_running_id_is_refused() {
    let (_model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let id = server.send("tools/call", delegation("model", "hang")).await;
    server.write(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "ping"}))).await;
    assert_eq!(server.reply(id).await["error"]["code"], -32600);
}

#[tokio::test]
async fn a_client_that_does_not_read_is_paused_and_then_gets_every_reply() {
    let (_model, home) = home(json!({})).await;
    let mut server = home.serve().await;
    let mut stdin = server.stdin.take().unwrap();
    let mut sent = 0;
    // Lines this short are written whole or not at all.
    let line = |id: usize| {
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": delegation("echo", &"x".repeat(300))})
        )
    };
    while tokio::time::timeout(Duration::from_secs(1), stdin.write_all(line(sent).as_bytes())).await.is_ok() {
        sent += 1;
        assert!(sent < 30_000, "the server never stopped reading");
    }
    let mut answered = std::collections::HashSet::new();
    while answered.len() < sent {
        assert!(answered.insert(server.read().await.unwrap()["id"].as_u64().unwrap()));
    }
}

#[tokio::test]
async fn a_call_with_very_many_values_is_done_or_refused_like_any_other() {
    let home = crate::support::Home::new(json!({}));
    let mut server = Server::ready(home.command(&["serve", "--tools", "core,specialists"])).await;
    let many = json!({"numbers": vec![1; 50_000], "word": "places"});
    let recipe = json!({"steps": [{"id": "only", "agentId": "echo", "inputs": {"prompt": "payload.word"}}]});
    let run = server.call("workflow_run", json!({"recipe": recipe, "input": many})).await;
    assert_eq!(run["text"], "places", "{run}");
    let refused = server.call("sessions_create", json!({"agentId": "echo", "metadata": many})).await;
    assert_eq!(refused["data"]["reason"], "too_large");
}
