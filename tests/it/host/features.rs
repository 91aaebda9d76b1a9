//! What a server has besides plain tools: instructions, resources, prompts, questions and tasks, in both eras.

use callboard::{Decision, TurnHandle};

use super::{
    script::{Script, results, round},
    *,
};
use crate::support::Home;

const ERAS: [&[&str]; 2] = [&["--rich"], &["--rich", "--modern"]];

async fn agent(server: Value) -> (Script, Runtime) {
    let model = Script::default();
    let runtime =
        model.start(json!({"agents": {"a": {"systemPrompt": "Be brief."}}, "mcpServers": {"s": server}})).await;
    (model, runtime)
}

async fn decide(runtime: &Runtime, turn: &TurnHandle, decision: Decision) -> Value {
    let question = soon(turn.wait(None)).await.unwrap().permission.unwrap();
    runtime.decide(turn.session_id(), &question.permission_id, decision).await.unwrap();
    soon(turn.wait_past(&question.permission_id, None)).await.unwrap();
    json!(question)
}

#[tokio::test]
async fn all_that_a_server_gives_reaches_the_model() {
    for flags in ERAS {
        let (model, runtime) = agent(entry(flags)).await;
        let calls = json!([
            ["report", {}],
            ["s__read_resource", {"uri": "note://a"}],
            ["s__read_resource", {"uri": ""}],
            ["count", {"limit": null}],
            ["job", {}],
        ]);
        let turn = soon(runtime.delegate("a", round(calls))).await.unwrap();
        let report = "Found 2\n[hologram: model/glb]\n[resource link: note://a]\n{\"ids\":[1,2]}";
        assert_eq!(results(&turn.text), [report, "noted", "note://a - A note\n", "{}", "done"], "{flags:?}");
        assert!(model.system().starts_with("Be brief.\n\n") && model.system().contains("Count before you report."));
    }
}

#[tokio::test]
async fn cancelling_a_turn_cancels_its_task_at_the_server() {
    for (flags, waits_in) in ERAS.into_iter().zip(["tasks/result", "tasks/get"]) {
        let log = Log::new();
        let (_, runtime) = agent(entry(&[flags, &["--log", log.path()]].concat())).await;
        let turn = runtime.submit_task("a", round(json!([["job", {"text": "endless"}]]))).await.unwrap();
        log.first(waits_in).await;
        turn.cancel().await.unwrap();
        assert_eq!(log.first("tasks/cancel").await["params"]["taskId"], "endless");
    }
}

#[tokio::test]
async fn a_servers_question_goes_to_whoever_answers_permissions() {
    for flags in ERAS {
        let (_, runtime) = agent(entry(flags)).await;
        let answer = |turn: callboard::TurnView| serde_json::from_str::<Value>(&results(&turn.text)[0]).unwrap();
        let turn = runtime.submit_task("a", round(json!([["ask", {}]]))).await.unwrap();
        let question = decide(&runtime, &turn, true.into()).await;
        assert_eq!(
            (&question["kind"], &question["title"]),
            (&json!("input"), &json!("MCP server \"s\" asks: Who is there?"))
        );
        let values = json!({"name": "Ada"}).as_object().unwrap().clone();
        let again = decide(&runtime, &turn, Decision::from(true).with_values(values)).await;
        assert!(again["detail"]["problem"].as_str().unwrap().contains("\"name\" is a required"), "{again}");
        let accepted = json!({"action": "accept", "content": {"name": "Ada", "loud": false}});
        assert_eq!(answer(soon(turn.finished()).await.unwrap()), accepted);

        let turn = runtime.submit_task("a", round(json!([["ask", {}]]))).await.unwrap();
        decide(&runtime, &turn, false.into()).await;
        assert_eq!(answer(soon(turn.finished()).await.unwrap()), json!({"action": "decline"}));
        assert_eq!(call(&runtime, "ask", "").await.unwrap(), r#"{"action":"cancel"}"#);
    }
}

#[tokio::test]
async fn a_question_that_could_be_another_sessions_is_shown_to_nobody() {
    let log = Log::new();
    let (_, runtime) = agent(entry(&["--rich", "--log", log.path()])).await;
    let other = runtime.submit_task("a", round(json!([["job", {"text": "endless"}]]))).await.unwrap();
    log.first("tasks/result").await;
    let turn = soon(runtime.delegate("a", round(json!([["ask", {}]])))).await.unwrap();
    assert_eq!(results(&turn.text), [r#"{"action":"cancel"}"#]);
    assert!(other.wait(Some(std::time::Duration::ZERO)).await.unwrap().permission.is_none());
}

#[tokio::test]
async fn a_calling_model_or_a_clients_form_fills_in_a_servers_form() {
    let home = Home::new(json!({"mcpServers": {"s": entry(&["--rich"])}}));
    let (serve, ask) = (["serve", "--tools", "core,specialists"], json!({"input": {"server": "s", "tool": "ask"}}));
    let accepted = r#"{"action":"accept","content":{"name":"Ada","loud":false}}"#;

    let mut server = crate::support::Server::ready(home.command(&serve)).await;
    let turn = server.call("mcp_call", ask.clone()).await;
    let permit = json!({"sessionId": turn["sessionId"], "permissionId": turn["permission"]["permissionId"], "allow": true, "values": {"name": "Ada"}});
    assert_eq!(server.call("sessions_permit", permit).await["result"], accepted);

    let mut server = crate::support::Server::spawn(home.command(&serve));
    server.initialize(json!({"elicitation": {}})).await;
    let call = server.start("mcp_call", ask).await;
    let form = server.expect("elicitation/create").await;
    assert_eq!(form["params"]["requestedSchema"]["required"], json!(["allow", "form_name"]));
    let filled = json!({"action": "accept", "content": {"allow": true, "form_name": "Ada"}});
    server.write(format!("{}\n", json!({"jsonrpc": "2.0", "id": form["id"], "result": filled}))).await;
    assert_eq!(server.result(call).await["result"], accepted);
}

#[tokio::test]
async fn chat_lists_a_servers_prompts_and_sends_one() {
    let home = Home::new(json!({"mcpServers": {"s": entry(&["--rich"]), "plain": entry(&[])}}));
    std::fs::write(home.path().join("lines"), "/prompts\n/prompt greet the whole cast\n").unwrap();
    let lines = std::fs::File::open(home.path().join("lines")).unwrap();
    let (code, said, told) = finish(home.command(&["chat", "--agent", "echo"]).stdin(lines)).await;
    assert!(code == 0 && told.contains("/prompt s:greet whom=…"), "{told}");
    assert_eq!(said, "Greet the whole cast\n");
}

#[tokio::test]
async fn filters_bind_a_model_a_recipe_and_a_direct_call() {
    let (log, mut server) = (Log::new(), entry(&[]));
    server["args"] = json!(["--rich", "--log", log.path()]);
    (server["includeTools"], server["excludeTools"]) = (json!(["co*", "report"]), json!(["report"]));
    let (model, runtime) = agent(server.clone()).await;
    let turn = soon(runtime.delegate("a", round(json!([["report", {}]])))).await.unwrap();
    assert!(results(&turn.text)[0].contains("there is no tool") && model.tools() == ["count"], "{}", turn.text);

    let home = Home::new(json!({"mcpServers": {"s": server}}));
    let step = json!({"server": "s", "tool": "report"}).to_string();
    for args in [&["report"][..], &["--server", "s", "s__report"], &["s__read_resource"], &["mcp_call", &step]] {
        let (code, _, errors) = finish(home.command(&["call"]).args(args)).await;
        assert!(code == 1 && errors.contains("no tool"), "{args:?}: {errors}");
    }
    assert_eq!(log.of("tools/call").len(), 0);
}
