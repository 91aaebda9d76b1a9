//! `callboard acp`, as an editor sees it.

use super::*;
use crate::support::Model;

async fn editor(home: &Home, agent: &str) -> (Server, Value) {
    let mut server = Server::spawn(home.command(&["acp", "--agent", agent]));
    assert_eq!(server.request("initialize", json!({"protocolVersion": 1})).await["result"]["protocolVersion"], 1);
    let opened = server.request("session/new", json!({"cwd": home.path(), "mcpServers": []})).await;
    (server, opened["result"]["sessionId"].clone())
}

fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

/// The text of the updates of one kind that have come so far.
fn texts(server: &Server, kind: &str) -> Vec<String> {
    let updates = server.others.iter().map(|message| &message["params"]["update"]);
    let wanted = updates.filter(|update| update["sessionUpdate"] == kind);
    wanted.map(|update| update["content"]["text"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn an_editor_prompts_lists_and_loads_a_conversation() {
    let home = Home::new(json!({}));
    let (mut server, session) = editor(&home, "echo").await;
    for text in ["one", "two"] {
        assert_eq!(server.request("session/prompt", prompt(&session, text)).await["result"]["stopReason"], "end_turn");
    }
    assert_eq!(texts(&server, "agent_message_chunk"), ["one", "two"]);
    server.request("session/close", json!({"sessionId": session})).await;
    let listed = server.request("session/list", json!({"cwd": home.path()})).await;
    assert_eq!(listed["result"]["sessions"][0]["sessionId"], session);

    server.others.clear();
    let loaded =
        server.request("session/load", json!({"sessionId": session, "cwd": home.path(), "mcpServers": []})).await;
    assert_eq!(loaded["result"], json!({}));
    assert_eq!([texts(&server, "user_message_chunk"), texts(&server, "agent_message_chunk")], [["one", "two"]; 2]);
    assert!(server.finish().await.success());
}

#[tokio::test]
async fn an_editor_answers_permissions_and_cancels() {
    let home = home(&[], json!({}));
    let (mut server, session) = editor(&home, "w").await;
    for (option, chosen) in [("allow", "<allow_once>"), ("reject", "<reject_once>")] {
        let turn = server.send("session/prompt", prompt(&session, "ask edit")).await;
        let asked = server.expect("session/request_permission").await;
        let call = &asked["params"]["toolCall"];
        assert_eq!([&call["toolCallId"], &call["title"], &call["kind"]], ["edit", "do edit", "edit"]);
        assert_eq!(call["rawInput"], json!({"path": "a"}));
        assert!(call["content"][0]["content"]["text"].as_str().unwrap().contains("w asks for permission"), "{call}");
        let answer = json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}});
        server.write(format!("{answer}\n")).await;
        server.reply(turn).await;
        assert_eq!(texts(&server, "agent_message_chunk").pop().unwrap(), chosen);
    }

    for waits_for_the_worker in [true, false] {
        let turn = server.send("session/prompt", prompt(&session, "wait")).await;
        until(async || !waits_for_the_worker || home.path().join("waiting").exists()).await;
        server.notify("session/cancel", json!({"sessionId": session})).await;
        assert_eq!(server.reply(turn).await["result"]["stopReason"], "cancelled");
    }
    assert_eq!(server.request("session/prompt", prompt(&session, "next")).await["result"]["stopReason"], "end_turn");
}

#[tokio::test]
async fn cancelling_a_request_stops_that_prompt_alone() {
    let home = home(&[], json!({}));
    let (mut server, session) = editor(&home, "w").await;
    let running = server.send("session/prompt", prompt(&session, "wait")).await;
    until(async || home.path().join("waiting").exists()).await;
    let queued = server.send("session/prompt", prompt(&session, "next")).await;
    for id in [json!("unknown"), json!(running)] {
        server.notify("$/cancel_request", json!({"requestId": id})).await;
    }
    assert_eq!(server.reply(running).await["result"]["stopReason"], "cancelled");
    assert_eq!(server.reply(queued).await["result"]["stopReason"], "end_turn");
}

#[tokio::test]
async fn a_question_that_is_answered_elsewhere_is_withdrawn_from_the_editor() {
    let home = home(&[], json!({}));
    let (mut server, session) = editor(&home, "w").await;
    server.send("session/prompt", prompt(&session, "ask edit")).await;
    let asked = server.expect("session/request_permission").await;
    assert!(soon(home.command(&["sessions", "permit", "last", "--allow"]).output()).await.unwrap().status.success());
    assert_eq!(server.expect("$/cancel_request").await["params"]["requestId"], asked["id"]);
}

const TOKEN: &str = "the-editors-token";

fn opening(home: &Home, session: &Value, args: &[&str]) -> Value {
    let env = [json!({"name": "API_TOKEN", "value": TOKEN})];
    let own = json!({"name": "ide", "command": example("scripted-server"), "args": args, "env": env});
    let remote = json!({"type": "http", "name": "web", "url": "http://127.0.0.1:1", "headers": []});
    json!({"sessionId": session, "cwd": home.path(), "mcpServers": [own, remote]})
}

fn assert_token_is_not_stored(home: &Home) {
    let files: Vec<_> =
        std::fs::read_dir(home.path().join("state")).unwrap().map(|file| file.unwrap().path()).collect();
    let stored: String =
        files.iter().flat_map(std::fs::read).map(|it| String::from_utf8_lossy(&it).into_owned()).collect();
    assert!(stored.contains("hello") && !stored.contains(TOKEN));
}

#[tokio::test]
async fn a_model_has_the_editors_servers_for_that_session_and_until_it_is_closed() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({"agents": {"model": {"permissions": "allow"}}})));
    let (mut server, other) = editor(&home, "model").await;
    let session = server.request("session/new", opening(&home, &Value::Null, &[])).await["result"]["sessionId"].take();
    let pid = async |server: &mut Server, session: &Value| {
        server.others.clear();
        server.request("session/prompt", prompt(session, "call ide__pid")).await;
        texts(server, "agent_message_chunk").concat().parse::<u32>().ok()
    };
    let first = pid(&mut server, &session).await.unwrap();
    assert_eq!(pid(&mut server, &other).await, None);
    server.request("session/resume", opening(&home, &session, &[])).await;
    assert_eq!(pid(&mut server, &session).await, Some(first));

    server.request("session/close", json!({"sessionId": session})).await;
    until(async || !is_alive(first)).await;
    server.request("session/load", opening(&home, &session, &[])).await;
    let second = pid(&mut server, &session).await.unwrap();

    server.request("session/resume", opening(&home, &session, &["--crash"])).await;
    until(async || !is_alive(second)).await;
    server.request("session/prompt", prompt(&session, "hello")).await;
    assert!(texts(&server, "agent_thought_chunk").concat().contains("[secret]"), "{:?}", server.others);
    assert_token_is_not_stored(&home);
}

#[tokio::test]
async fn a_worker_is_given_the_editors_servers_for_that_session_and_lets_go_when_it_is_closed() {
    let home = home(&["--resume", "--close"], json!({}));
    let (mut server, other) = editor(&home, "w").await;
    let opening = |session| opening(&home, session, &[]);
    let session = server.request("session/new", opening(&Value::Null)).await["result"]["sessionId"].take();
    for session in [&session, &other] {
        server.request("session/prompt", prompt(session, "hello")).await;
    }
    let given = |method| heard(home.path(), method).into_iter().map(|it| it["mcpServers"].clone()).collect::<Vec<_>>();
    let own = json!([opening(&Value::Null)["mcpServers"][0]]);
    assert_eq!(given("session/new"), [own.clone(), json!([])]);

    server.request("session/close", json!({"sessionId": session})).await;
    until(async || heard(home.path(), "session/close").len() == 1).await;
    server.request("session/resume", opening(&session)).await;
    server.request("session/prompt", prompt(&session, "again")).await;
    assert_eq!(given("session/resume"), [own]);
    assert_token_is_not_stored(&home);
}

#[tokio::test]
async fn bad_requests_get_errors_and_the_server_goes_on() {
    let home = home(&["--login"], json!({}));
    let (mut server, session) = editor(&home, "w").await;
    server.write("not JSON\n").await;
    assert_eq!(server.read().await.unwrap()["error"]["code"], -32700);
    let table = [
        ("session/fork", json!({}), -32601),
        ("session/new", json!({}), -32602),
        ("session/prompt", json!({"sessionId": session, "prompt": [{"type": "audio"}]}), -32602),
        ("session/load", json!({"sessionId": "unknown"}), -32002),
        ("session/prompt", prompt(&session, "hello"), -32000),
    ];
    for (method, params, code) in table {
        assert_eq!(server.request(method, params).await["error"]["code"], code, "{method}");
    }
    let unknown = soon(home.command(&["acp", "--agent", "nobody"]).output()).await.unwrap();
    assert_eq!((unknown.status.code(), unknown.stdout.len()), (Some(2), 0));
}

#[tokio::test]
async fn callboard_can_be_its_own_eager_worker() {
    let inner = json!({"command": crate::support::binary(), "args": ["acp", "--agent", "echo"], "start": "eager"});
    let home = Home::new(json!({"workers": {"inner": inner}}));
    let (mut server, session) = editor(&home, "inner").await;
    server.request("session/prompt", prompt(&session, "through two")).await;
    assert_eq!(texts(&server, "agent_message_chunk"), ["through two"]);
}
